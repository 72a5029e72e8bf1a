/* The result of one SQL statement. The caller owns it, and the strings that it returns are valid until result_destroy.
 * One thread at a time. Rows and columns count from 0. */
#pragma once

#include "walrelay/base/buffer.h"

struct result;

/* Accepts nullptr. */
void result_destroy(struct result *result);

/* Both return 0 for nullptr. */
[[nodiscard]] int result_get_row_count(const struct result *result);
[[nodiscard]] int result_get_column_count(const struct result *result);
/* The number of rows that an INSERT, UPDATE, DELETE or MOVE processed. */
[[nodiscard]] uint64_t result_get_affected_row_count(struct result *result);

[[nodiscard]] bool result_is_null(const struct result *result, int row, int column);
/* Returns "" for NULL. */
[[nodiscard]] const char *result_get_string(const struct result *result, int row, int column);
/* Returns a null pointer for NULL. The bytes are followed by a NUL. */
[[nodiscard]] struct slice result_get_slice(const struct result *result, int row, int column);
/* Returns false for NULL. */
[[nodiscard]] bool result_get_bool(const struct result *result, int row, int column);
/* These three return 0 for NULL. */
[[nodiscard]] uint64_t result_get_u64(const struct result *result, int row, int column);
[[nodiscard]] int64_t result_get_i64(const struct result *result, int row, int column);
[[nodiscard]] uint64_t result_get_lsn(const struct result *result, int row, int column);
/* Decodes a bytea value into `storage`, replacing its contents. Returns a null pointer for NULL. */
[[nodiscard]] struct slice result_get_bytea(const struct result *result, int row, int column, struct buffer *storage);
