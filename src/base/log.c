#include "walrelay/base/log.h"

#include <jansson.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

#include "walrelay/base/buffer.h"
#include "walrelay/base/strings.h"
#include "walrelay/base/utf8.h"

#define ANSI_ERASE_LINE "\r\033[K"
#define FATAL_PREFIX "walrelay: "

constexpr int MAX_LINE_BYTES = 4 * ERROR_TEXT_SIZE;
constexpr size_t TIMESTAMP_SIZE = 64;

static const char *const level_names[] = {
    [LOG_LEVEL_INFO] = "info",
    [LOG_LEVEL_WARNING] = "warning",
    [LOG_LEVEL_ERROR] = "error",
};

static bool is_progress_line_shown; /* guarded by the lock of `stderr` */
static FILE *json_stream;           /* the original stderr after log_use_json; nullptr while the log is text */
static thread_local const char *context_pipeline_name;

static void write_to_stderr(const char *text, bool is_progress_line) {
    flockfile(stderr);
    fprintf(stderr, "%s%s", is_progress_line_shown ? ANSI_ERASE_LINE : "", text);
    is_progress_line_shown = is_progress_line;
    funlockfile(stderr);
}

static void format_current_time(char timestamp[TIMESTAMP_SIZE]) {
    struct timespec now;
    struct tm utc;
    clock_gettime(CLOCK_REALTIME, &now);
    size_t length = strftime(timestamp, TIMESTAMP_SIZE, "%Y-%m-%dT%H:%M:%S", gmtime_r(&now.tv_sec, &utc));
    snprintf(timestamp + length, TIMESTAMP_SIZE - length, ".%03ldZ", now.tv_nsec / 1'000'000);
}

static void write_json_line(enum log_level level, const char *message, const char *hint) {
    char timestamp[TIMESTAMP_SIZE];
    format_current_time(timestamp);
    json_t *object = json_pack("{ss ss}", "time", timestamp, "level", level_names[level]);
    if (context_pipeline_name) json_object_set_new(object, "pipeline", utf8_create_json_string(context_pipeline_name));
    json_object_set_new(object, "message", utf8_create_json_string(message));
    if (*hint) json_object_set_new(object, "remedy", utf8_create_json_string(hint));
    char *line = json_dumps(object, JSON_COMPACT);
    if (line) fprintf(json_stream, "%s\n", line);
    free(line);
    json_decref(object);
}

static void write_text_line(enum log_level level, const char *message) {
    char timestamp[TIMESTAMP_SIZE];
    format_current_time(timestamp);
    struct buffer line = {};
    buffer_printf(&line, "%s %s ", timestamp, level_names[level]);
    if (context_pipeline_name) {
        buffer_append_char(&line, '[');
        buffer_append_printable(&line, slice_from_string(context_pipeline_name));
        buffer_append_string(&line, "] ");
    }
    buffer_append_printable(&line, slice_from_string(message));
    buffer_append_char(&line, '\n');
    write_to_stderr(buffer_get_string(&line), false);
    buffer_free(&line);
}

/* The write function of the stream that replaces `stderr`. It converts to JSON what bypasses the logger: libpq's
 * warnings, librdkafka's debug output and this program's fatal errors. */
static ssize_t write_stderr_as_json(void *, const char *bytes, size_t size) {
    for (size_t offset = 0; offset < size;) {
        const char *start = bytes + offset;
        const char *newline = memchr(start, '\n', size - offset);
        size_t length = newline ? (size_t)(newline - start) : size - offset;
        offset += length + 1;

        char line[MAX_LINE_BYTES];
        snprintf(line, sizeof line, "%.*s", (int)length, start);
        if (string_starts_with(line, FATAL_PREFIX))
            write_json_line(LOG_LEVEL_ERROR, line + strlen(FATAL_PREFIX), "");
        else if (*line)
            write_json_line(LOG_LEVEL_WARNING, line, "");
    }
    return (ssize_t)size;
}

void log_use_json(void) {
    if (json_stream) return;
    FILE *wrapper = fopencookie(nullptr, "w", (cookie_io_functions_t){.write = write_stderr_as_json});
    if (!wrapper) abort();
    setlinebuf(wrapper);
    json_stream = stderr;
    stderr = wrapper;
}

void log_set_context(const char *pipeline_name) {
    context_pipeline_name = pipeline_name;
}

const char *log_get_context(void) {
    return context_pipeline_name;
}

void log_message(enum log_level level, const char *format, ...) {
    char message[MAX_LINE_BYTES];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);
    if (json_stream)
        write_json_line(level, message, "");
    else
        write_text_line(level, message);
}

void log_error(enum log_level level, const char *prefix, const struct error *error) {
    if (json_stream) {
        char message[MAX_LINE_BYTES];
        snprintf(message, sizeof message, "%s%s", prefix, error->message);
        write_json_line(level, message, error->hint);
        return;
    }
    size_t length = strlen(error->message);
    const char *period = length && strchr(".?", error->message[length - 1]) ? "" : ".";
    log_message(level, "%s%s%s%s%s", prefix, error->message, period, *error->hint ? " Remedy: " : "", error->hint);
}

bool log_is_terminal(void) {
    return !json_stream && isatty(STDERR_FILENO);
}

void log_set_progress_line(const char *text) {
    write_to_stderr(text ? text : "", text != nullptr);
}
