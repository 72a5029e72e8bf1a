/* Parses a literal in a transform's configuration as Connect's Values.parseString does. The type is inferred from the
 * text and the value is reformatted, so "007" becomes 7. Any thread. */
#pragma once

#include "walrelay/model/schema.h"

/* Returns a boolean, a number, or a date, time or timestamp in Connect's format; otherwise `literal`, borrowed, as a
 * string. Everything else is allocated in `arena`. */
[[nodiscard]] struct datum literal_parse(struct arena *arena, const char *literal);
