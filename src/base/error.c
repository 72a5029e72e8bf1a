#include "walrelay/base/error.h"

#include <stdarg.h>
#include <stdio.h>

#include "walrelay/base/slice.h"

/* Formats into a temporary array first, because an argument may point into `destination`. */
PRINTF_LIKE(2, 0) static void format_text(char destination[ERROR_TEXT_SIZE], const char *format, va_list arguments) {
    char text[ERROR_TEXT_SIZE + 1]; /* the extra byte shows whether truncation would split a UTF-8 sequence */
    vsnprintf(text, sizeof text, format, arguments);
    size_t length = slice_get_truncated_length(slice_from_string(text), ERROR_TEXT_SIZE - 1);
    memcpy(destination, text, length);
    destination[length] = '\0';
}

bool error_set(struct error *error, enum error_kind kind, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    format_text(error->message, format, arguments);
    va_end(arguments);
    error->kind = kind;
    error->cause = CAUSE_NONE;
    error->code = ERROR_CODE_NONE;
    error->hint[0] = '\0';
    return false;
}

bool error_set_hint(struct error *error, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    format_text(error->hint, format, arguments);
    va_end(arguments);
    return false;
}

bool error_set_message(struct error *error, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    format_text(error->message, format, arguments);
    va_end(arguments);
    return false;
}

bool error_add_context(struct error *error, const char *format, ...) {
    char context[ERROR_TEXT_SIZE];
    va_list arguments;
    va_start(arguments, format);
    format_text(context, format, arguments);
    va_end(arguments);
    return error_set_message(error, "%s: %s", context, error->message);
}

bool error_set_code(struct error *error, enum error_code code) {
    error->code = code;
    return false;
}

bool error_set_default_cause(struct error *error, enum error_cause cause) {
    if (error->cause == CAUSE_NONE) error->cause = cause;
    return false;
}
