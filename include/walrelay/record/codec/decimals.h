/* The text and binary forms of Java's BigDecimal. Each `decimal` argument is plain decimal text: an optional sign,
 * digits and an optional point, without an exponent. No I/O; any thread. */
#pragma once

#include "walrelay/base/arena.h"

/* Returns the number of digits after the point, not counting trailing zeros. */
[[nodiscard]] int decimal_get_min_scale(struct slice decimal);
/* Returns `decimal` with zeros appended, in `arena`, so that it has at least `scale` digits after the point. */
[[nodiscard]] struct slice decimal_pad_to_scale(struct arena *arena, struct slice decimal, int scale);
/* Appends what BigDecimal.toString returns, which has an exponent when the magnitude is below 10^-6. */
void decimal_append_text(struct buffer *out, struct slice decimal);
/* Overwrites `bytes` with `decimal` times 10^`scale`, truncated, in big-endian two's complement. Uses the fewest bytes,
 * but at least `min_size`. */
void decimal_encode_unscaled(struct buffer *bytes, struct slice decimal, int scale, size_t min_size);
/* Appends the base64 of the shortest result of decimal_encode_unscaled. */
void decimal_append_base64(struct buffer *out, struct slice decimal, int scale);
