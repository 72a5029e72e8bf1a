#include "walrelay/command/instant.h"

#include <stdlib.h>

#include "walrelay/base/strings.h"
#include "walrelay/record/codec/datetime.h"

bool instant_parse(const char *text, struct instant *instant) {
    struct slice trimmed = slice_trim(slice_from_string(text));
    char *trimmed_copy = memory_copy_substring(trimmed.ptr, trimmed.len);
    uint64_t age_ms;
    instant->is_relative = string_parse_duration_ms(trimmed_copy, &age_ms);
    free(trimmed_copy);
    if (!instant->is_relative) return datetime_parse_iso_epoch_us(trimmed, &instant->offset_us);
    instant->offset_us = -(int64_t)age_ms * 1'000;
    return true;
}

static int64_t get_epoch_us(struct instant instant, int64_t now_us) {
    return instant.is_relative ? now_us + instant.offset_us : instant.offset_us;
}

bool instant_is_before(struct instant left, struct instant right, int64_t now_us) {
    return get_epoch_us(left, now_us) < get_epoch_us(right, now_us);
}
