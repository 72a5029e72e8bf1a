/* Binary-to-text encodings and quoting. Each function appends to the caller's buffer `out`. Any thread. */
#pragma once

#include "walrelay/base/buffer.h"

/* Appends two lowercase hexadecimal digits for each byte. */
void buffer_append_hex(struct buffer *out, struct slice bytes);
/* Appends padded base64 in the standard alphabet. */
void buffer_append_base64(struct buffer *out, struct slice bytes);
/* Appends padded base64 in the URL-safe alphabet. */
void buffer_append_base64_url(struct buffer *out, struct slice bytes);
/* Appends `text` enclosed in `quote`, with a backslash before each `quote` and each backslash in `text`. */
void buffer_append_quoted(struct buffer *out, struct slice text, char quote);
/* Appends `text` as one argument of a POSIX shell command, single-quoted unless it consists of a-z, 0-9 and _. */
void buffer_append_shell_argument(struct buffer *out, const char *text);
