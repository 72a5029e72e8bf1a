/* The process-wide logger. Each call writes one line to stderr, from any thread. Control characters are escaped, so a
 * user's value cannot forge a line. Never pass a payload or a secret. */
#pragma once

#include "walrelay/base/error.h"

enum log_level { LOG_LEVEL_INFO, LOG_LEVEL_WARNING, LOG_LEVEL_ERROR };

/* Switches to one JSON object a line, including what libraries write to `stderr`. Call it before any thread starts. */
void log_use_json(void);

/* Sets the pipeline name for the calling thread's lines: "[name] " before the message, or the JSON field "pipeline".
 * nullptr, the default, adds nothing. Borrows `pipeline_name` until the next call or the end of the thread. */
void log_set_context(const char *pipeline_name);
/* Returns the calling thread's pipeline name, or nullptr. */
[[nodiscard]] const char *log_get_context(void);

/* Logs the formatted message. */
PRINTF_LIKE(2, 3) void log_message(enum log_level level, const char *format, ...);
/* Logs "<prefix><message>. Remedy: <hint>". In JSON the hint is the separate field "remedy". */
void log_error(enum log_level level, const char *prefix, const struct error *error);

/* True when the log is plain text and stderr is a terminal. */
[[nodiscard]] bool log_is_terminal(void);
/* Shows `text` on a line that the next log line or call overwrites. nullptr erases the line. */
void log_set_progress_line(const char *text);
