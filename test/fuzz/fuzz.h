/* Shared by the fuzz targets, which report a violated invariant as a failed assertion. */
#pragma once

#undef NDEBUG
#include <assert.h>
#include <stdlib.h>

#include "walrelay/base/cursor.h"
#include "walrelay/base/error.h"

/* libFuzzer's entry point, which each target defines. Returns 0. */
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

/* Asserts that `error` is of `kind`, and has both a message and a hint. */
static inline void assert_error_has_hint(const struct error *error, enum error_kind kind) {
    assert(error->kind == kind && *error->message && *error->hint);
}

/* Asserts that Kafka would accept `name` as a topic name. */
static inline void assert_valid_topic_name(struct slice name) {
    assert(name.len >= 1 && name.len <= 249);
    assert(!slice_equals(name, slice_from_string(".")) && !slice_equals(name, slice_from_string("..")));
    for (size_t i = 0; i < name.len; i++)
        assert(name.ptr[i] && strchr("abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789._-", name.ptr[i]));
}
