#include "walrelay/postgres/copy.h"

#include <stdlib.h>
#include <time.h>

#include "connection_private.h"

/* The server writes 8 kB at a time, and waking up for each write costs both sides more than the rows in it. So while
 * more than BURST_MIN_ROWS rows are outstanding, an empty socket is first left to fill for BURST_DELAY_NS. */
constexpr uint64_t BURST_MIN_ROWS = 256;
constexpr long BURST_DELAY_NS = 300'000;

/* The server writes no octal or hexadecimal escape. Returns '\0' for any other character that it does not escape. */
static char decode_escape(char character) {
    static const char DECODED[128] = {
        ['b'] = '\b', ['f'] = '\f', ['n'] = '\n', ['r'] = '\r', ['t'] = '\t', ['v'] = '\v', ['\\'] = '\\',
    };
    return (unsigned char)character < sizeof DECODED ? DECODED[(unsigned char)character] : '\0';
}

static bool unescape_value(char *start, const char *end, struct slice *value) {
    if (end - start == 2 && start[0] == '\\' && start[1] == 'N') {
        *value = (struct slice){};
        return true;
    }
    char *output = start;
    for (const char *input = start;;) {
        const char *backslash = memchr(input, '\\', (size_t)(end - input));
        size_t run_length = (size_t)((backslash ? backslash : end) - input);
        if (output != input) memmove(output, input, run_length);
        output += run_length;
        if (!backslash) break;
        if (backslash + 1 == end) return false;
        char decoded = decode_escape(backslash[1]);
        if (!decoded) return false;
        *output++ = decoded;
        input = backslash + 2;
    }
    *value = slice_from_range(start, output);
    return true;
}

bool copy_parse_row(char *row, size_t length, struct slice *values, size_t column_count) {
    if (length == 0 || row[length - 1] != '\n') return false;
    char *row_end = row + length - 1;
    char *start = row;
    for (size_t i = 0; i < column_count; i++) {
        char *tab = memchr(start, '\t', (size_t)(row_end - start));
        bool is_last_column = i + 1 == column_count;
        if (is_last_column != (tab == nullptr)) return false;
        char *end = tab ? tab : row_end;
        if (!unescape_value(start, end, &values[i])) return false;
        start = end + 1;
    }
    return true;
}

/* `empty_read_count` is the number of calls since the last complete row. */
static bool receive_input(struct connection *connection, const char *operation, bool are_many_outstanding,
                          unsigned empty_read_count, struct error *error) {
    if (!are_many_outstanding || empty_read_count > 1) return connection_wait_for_input(connection, operation, error);
    if (!cancel_token_check(connection->cancel_token, operation, error)) return false;
    if (empty_read_count == 1) nanosleep(&(struct timespec){.tv_nsec = BURST_DELAY_NS}, nullptr);
    return connection_read_input(connection, operation, error);
}

static bool receive_rows(struct connection *connection, const char *operation, const struct copy_handler *handler,
                         struct slice *values, struct error *error) {
    uint64_t row_count = 0;
    unsigned empty_read_count = 0;
    for (;;) {
        int length = connection_next_copy_data(connection);
        if (length == COPY_DATA_END) return true;
        if (length < 0) return connection_set_error(connection, nullptr, operation, error);
        if (length == COPY_DATA_PENDING) {
            bool are_many_outstanding = row_count > 0 && row_count + BURST_MIN_ROWS < handler->expected_row_count;
            if (!receive_input(connection, operation, are_many_outstanding, empty_read_count++, error)) return false;
            continue;
        }
        if (!copy_parse_row(connection->copy_data, (size_t)length, values, handler->column_count))
            return error_set(error, ERROR_TRANSIENT, "cannot %s: a COPY row is malformed or does not have %zu columns",
                             operation, handler->column_count);
        handler->handle_row(handler->context, values);
        row_count++;
        empty_read_count = 0;
    }
}

static struct result *receive_last_result(struct connection *connection, const char *operation, struct error *error) {
    PGresult *last = nullptr;
    for (;;) {
        PGresult *next;
        bool ok = connection_next_result(connection, operation, &next, error);
        if (ok && !next) break;
        PQclear(last);
        if (!ok) return nullptr;
        last = next;
    }
    if (!last) connection_set_error(connection, nullptr, operation, error);
    return result_from_libpq(last);
}

struct result *copy_read_rows(struct connection *connection, const char *operation, struct sql_statement statement,
                              const struct copy_handler *handler, struct error *error) {
    if (!connection_execute(connection, operation, statement, error)) return nullptr;
    struct slice *values = memory_allocate(handler->column_count, sizeof *values);
    bool ok = receive_rows(connection, operation, handler, values, error);
    free(values);
    return ok ? receive_last_result(connection, operation, error) : nullptr;
}
