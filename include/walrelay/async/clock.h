/* The monotonic clock, for any thread. It has the same origin as uv_now. */
#pragma once

#include <stdint.h>
#include <uv.h>

static inline uint64_t clock_get_monotonic_us(void) {
    return uv_hrtime() / 1'000;
}

static inline uint64_t clock_get_monotonic_ms(void) {
    return uv_hrtime() / 1'000'000;
}
