/* The program's exit codes, and the functions that report an error and select its code. Main thread only. */
#pragma once

#include "walrelay/base/error.h"

enum exit_code {
    EXIT_CODE_SUCCESS = 0,
    EXIT_CODE_PROBLEMS_FOUND = 1,
    EXIT_CODE_USAGE = 2,
    EXIT_CODE_ACTION_REQUIRED = 3,
};

/* Maps ERROR_NONE to success, ERROR_USAGE to its own code and every other kind to EXIT_CODE_ACTION_REQUIRED. */
[[nodiscard]] enum exit_code exit_code_from_error_kind(enum error_kind kind);
/* Prints "walrelay: <message>. Remedy: <hint>" on stderr, and returns EXIT_CODE_USAGE. */
[[nodiscard]] enum exit_code exit_code_report_usage_error(const struct error *error);
/* Logs `error`, and returns the code for its kind. */
[[nodiscard]] enum exit_code exit_code_report_error(const struct error *error);
/* Flushes stdout and ends the process without running exit handlers. Call it when a worker thread is still blocked,
 * because that thread uses the configuration and libraries that a normal exit would free. */
[[noreturn]] void exit_code_exit_immediately(enum exit_code code);
