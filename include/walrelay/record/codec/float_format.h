/* Formats floating-point numbers exactly as Java does, and converts numbers without silent rounding. Each `text` is a
 * decimal number from JSON or PostgreSQL, with an optional exponent. `is_single_precision` selects float instead of
 * double. Results are in `arena` or borrow from `text`. No I/O; any thread.
 *
 * A number "round-trips" when its nearest double, printed with as many digits as the number has, gives the number. */
#pragma once

#include "walrelay/base/arena.h"

enum scale_result { SCALE_EXACT, SCALE_INEXACT, SCALE_OVERFLOW };

/* Rewrites `text`, which already has the fewest digits that identify its value, in the notation of Double.toString. */
[[nodiscard]] struct slice float_format_java_notation(struct arena *arena, struct slice text);
/* Returns Double.toString of the double nearest to `text`, or Float.toString of the nearest float. */
[[nodiscard]] struct slice float_format_nearest(struct arena *arena, struct slice text, bool is_single_precision);
/* Like float_format_nearest for a double, but returns `text` unchanged when the number does not round-trip. */
[[nodiscard]] struct slice float_format_if_round_trips(struct arena *arena, struct slice text);
/* Sets `value` to the nearest double or float, and returns whether the number round-trips. */
[[nodiscard]] bool float_parse_round_trip(struct arena *arena, struct slice text, bool is_single_precision,
                                          double *value);
/* Sets `digits` to the integer `text` times 10^`scale`, as an optional sign and at most `precision` digits. */
[[nodiscard]] enum scale_result float_scale_to_integer(struct arena *arena, struct slice text, uint32_t scale,
                                                       uint32_t precision, struct slice *digits);
