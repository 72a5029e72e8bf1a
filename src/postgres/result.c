#include "walrelay/postgres/result.h"

#include <stdlib.h>

#include "connection_private.h"
#include "walrelay/model/position.h"
#include "walrelay/model/relation.h"

void result_destroy(struct result *result) {
    PQclear((PGresult *)result);
}

int result_get_row_count(const struct result *result) {
    return PQntuples(result_to_libpq(result));
}

int result_get_column_count(const struct result *result) {
    return PQnfields(result_to_libpq(result));
}

uint64_t result_get_affected_row_count(struct result *result) {
    return strtoull(PQcmdTuples((PGresult *)result), nullptr, 10);
}

bool result_is_null(const struct result *result, int row, int column) {
    return PQgetisnull(result_to_libpq(result), row, column);
}

const char *result_get_string(const struct result *result, int row, int column) {
    return PQgetvalue(result_to_libpq(result), row, column);
}

struct slice result_get_slice(const struct result *result, int row, int column) {
    size_t length = (size_t)PQgetlength(result_to_libpq(result), row, column);
    if (length == 0 && result_is_null(result, row, column)) return (struct slice){};
    return (struct slice){.ptr = result_get_string(result, row, column), .len = length};
}

bool result_get_bool(const struct result *result, int row, int column) {
    return *result_get_string(result, row, column) == 't';
}

uint64_t result_get_u64(const struct result *result, int row, int column) {
    return strtoull(result_get_string(result, row, column), nullptr, 10);
}

int64_t result_get_i64(const struct result *result, int row, int column) {
    return strtoll(result_get_string(result, row, column), nullptr, 10);
}

uint64_t result_get_lsn(const struct result *result, int row, int column) {
    return lsn_parse(result_get_string(result, row, column));
}

struct slice result_get_bytea(const struct result *result, int row, int column, struct buffer *storage) {
    return bytea_decode(result_get_slice(result, row, column), storage);
}
