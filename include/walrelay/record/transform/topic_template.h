/* Kafka topic names, and the --topic template that builds one from the value of the route column. Any thread. */
#pragma once

#include "walrelay/base/buffer.h"
#include "walrelay/base/error.h"
#include "walrelay/record/envelope/typed_record.h"

/* Fails with ERROR_USAGE if `template` cannot expand to a valid topic name. */
[[nodiscard]] bool topic_template_validate(const char *template, struct error *error);

/* Replaces the contents of `topic` with `template`, with `route` substituted for ROUTE_PLACEHOLDER. Fails with
 * ERROR_UNDELIVERABLE if the template uses a null `route`, or if the result is not a valid topic name. */
[[nodiscard]] bool topic_template_expand(const char *template, struct slice route, struct buffer *topic,
                                         struct error *error);

/* Returns whether Kafka allows `character` in a topic name. */
[[nodiscard]] bool topic_is_valid_character(char character);

/* Fails with ERROR_UNDELIVERABLE if Kafka does not allow `name`. */
[[nodiscard]] bool topic_validate_name(struct slice name, struct error *error);

/* Sets the ERROR_UNDELIVERABLE of an event whose route column is NULL. Returns false. */
bool topic_reject_null_route(struct error *error);
