/* The value of --since or --until: an age such as 90m, or an ISO 8601 time, which is UTC unless it has an offset. Any
 * thread. */
#pragma once

#include <stdint.h>

struct instant {
    bool is_relative;
    int64_t offset_us; /* from the current time when `is_relative`, otherwise from the Unix epoch */
};

/* Parses `text`, ignoring surrounding whitespace. Returns false when `text` is neither an age nor a time. */
[[nodiscard]] bool instant_parse(const char *text, struct instant *instant);
/* True when `left` is earlier than `right`. A relative instant counts from `now_us`, a Unix time. */
[[nodiscard]] bool instant_is_before(struct instant left, struct instant right, int64_t now_us);
