/* The output that `find` and `verify` share. It never contains an event's key or payload. Main thread only. */
#pragma once

#include <jansson.h>

#include "walrelay/cli/exit_code.h"
#include "walrelay/command/verify/verifier.h"

/* Returns the value of the JSON field "state" for `status`. */
[[nodiscard]] const char *event_status_get_name(enum event_status status);
/* Prints `report` on one line of stdout. */
void event_report_print_text(const struct event_report *report);
/* Returns a new JSON object. */
[[nodiscard]] json_t *event_report_to_json(const struct event_report *report);
/* Shows a verifier's progress. Its context is a struct progress_meter. */
verifier_progress_function event_report_show_progress;
/* Returns the exit code of `find` or `verify`. Logs an error when an undetermined event decides the code. */
[[nodiscard]] enum exit_code event_report_select_exit_code(bool has_difference, bool has_undetermined_event);
