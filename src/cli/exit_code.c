#include "walrelay/cli/exit_code.h"

#include <stdio.h>
#include <unistd.h>

#include "walrelay/base/buffer.h"
#include "walrelay/base/log.h"

enum exit_code exit_code_from_error_kind(enum error_kind kind) {
    if (kind == ERROR_NONE) return EXIT_CODE_SUCCESS;
    return kind == ERROR_USAGE ? EXIT_CODE_USAGE : EXIT_CODE_ACTION_REQUIRED;
}

enum exit_code exit_code_report_usage_error(const struct error *error) {
    struct buffer message = {};
    buffer_append_printable(&message, slice_from_string(error->message));
    fprintf(stderr, "walrelay: %s. Remedy: %s\n", buffer_get_string(&message), error->hint);
    buffer_free(&message);
    return EXIT_CODE_USAGE;
}

enum exit_code exit_code_report_error(const struct error *error) {
    log_error(LOG_LEVEL_ERROR, "", error);
    return exit_code_from_error_kind(error->kind);
}

void exit_code_exit_immediately(enum exit_code code) {
    fflush(stdout);
    _exit((int)code);
}
