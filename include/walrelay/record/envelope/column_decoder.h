/* Gives a column the Connect schema that Debezium's connector gives it, and decodes its values from PostgreSQL's text
 * format. A decoder is immutable, so any thread may use it. */
#pragma once

#include "walrelay/base/error.h"
#include "walrelay/model/relation.h"
#include "walrelay/model/schema.h"
#include "walrelay/record/envelope/envelope_config.h"

struct column_decoder;

/* Allocates a decoder in `arena`. Borrows `column` and `modes`. Returns nullptr with ERROR_ACTION_REQUIRED if the type
 * of `column` is unsupported. */
[[nodiscard]] const struct column_decoder *column_decoder_create(struct arena *arena, const struct column *column,
                                                                 const struct type_modes *modes, struct error *error);

/* Decodes `text` into `*datum`, which borrows from `text` or is allocated in `arena`. As in Debezium, NULL yields the
 * column's default if that is a constant. Fails with ERROR_UNDELIVERABLE if the schema cannot represent the value. */
[[nodiscard]] bool column_decoder_decode(const struct column_decoder *decoder, struct arena *arena, struct slice text,
                                         struct datum *datum, struct error *error);
