/* SASL OAUTHBEARER, with tokens from an OAuth endpoint or signed for Amazon MSK. Debian builds librdkafka without its
 * OIDC client, so walrelay fetches the tokens itself, on each client's background thread. */
#pragma once

#include <librdkafka/rdkafka.h>

#include "walrelay/kafka/user_properties.h"

/* Refreshes the tokens of one client, and keeps the error of the last refresh. The client owns it. */
struct token_refresher;

/* Returns whether this module reads the property `name`, which then must not be passed to librdkafka. */
[[nodiscard]] bool oauthbearer_handles_property(const char *name);
/* Selects OAUTHBEARER in `conf` when the user's settings imply it, and validates its properties. Call it after the
 * user's properties have been set in `conf`. */
[[nodiscard]] bool oauthbearer_configure(rd_kafka_conf_t *conf, const struct kafka_config *config,
                                         struct user_properties *properties, struct error *error);

/* Installs the refresh callback and the opaque pointer of `conf`, and borrows `config`. Returns nullptr when `conf`
 * needs no tokens from walrelay. */
[[nodiscard]] struct token_refresher *token_refresher_create(rd_kafka_conf_t *conf, const struct kafka_config *config);
/* Accepts nullptr. Call it after rd_kafka_destroy, which joins the background thread. */
void token_refresher_destroy(struct token_refresher *refresher);
/* When the last refresh failed, copies its error to `error` and returns true. Accepts nullptr. Any thread. */
[[nodiscard]] bool token_refresher_get_error(struct token_refresher *refresher, struct error *error);
