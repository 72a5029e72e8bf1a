/* HeaderFrom$Value, which is implemented only for the metadata that CloudEventsConverter reads. Any thread. */
#pragma once

#include "walrelay/record/transform/transform.h"

/* Returns whether `transform`, which must be a HeaderFrom$Value, copies the envelope's field `name` to a header. */
[[nodiscard]] bool header_from_copies_field(const struct transform *transform, const char *name);
