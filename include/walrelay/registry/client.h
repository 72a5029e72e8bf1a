/* A read-only client of Confluent's schema registry API. Blocks; any thread. */
#pragma once

#include "walrelay/async/cancel_token.h"
#include "walrelay/base/strings.h"
#include "walrelay/registry/registry_config.h"

/* A zeroed struct is empty. The caller frees `definitions`. */
struct fetched_schema {
    uint32_t id;
    uint32_t version;
    struct string_list definitions; /* in dependency order: the referenced schemas, and last the requested schema */
};

/* Fetches `version` of `subject`, which may be SCHEMA_VERSION_LATEST, and reads the secret files each time. Fails
 * unless the schema has the configured format. The caller frees `schema->definitions`, also after a failure. */
[[nodiscard]] bool registry_fetch_schema(const struct registry_config *config, const char *subject, uint32_t version,
                                         const struct cancel_token *cancel_token, struct fetched_schema *schema,
                                         struct error *error);
