/* Reads small files that the user names: configuration, secrets and key stores. The functions block; any thread.
 *
 * Results are allocated in `arena`. A failure is ERROR_USAGE, and its message never quotes the file's contents. */
#pragma once

#include "walrelay/base/arena.h"
#include "walrelay/base/error.h"

constexpr int MAX_FILE_BYTES = 1 << 20;

/* Returns the NUL-terminated contents, or a null slice on failure. Rejects a file larger than MAX_FILE_BYTES. */
[[nodiscard]] struct slice file_read(struct arena *arena, const char *path, struct error *error);
/* Returns the contents without a UTF-8 byte order mark, or nullptr on failure. Rejects a file with NUL bytes. */
[[nodiscard]] char *file_read_text(struct arena *arena, const char *path, struct error *error);
/* Like file_read_text, without leading and trailing whitespace. Rejects a file that contains nothing else. */
[[nodiscard]] const char *file_read_secret(struct arena *arena, const char *path, struct error *error);
