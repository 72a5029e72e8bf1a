/* The Kafka properties that the user gave, with the current contents of their files. The caller owns the struct. Any
 * thread; reading files can block. */
#pragma once

#include "walrelay/base/arena.h"
#include "walrelay/kafka/kafka_config.h"

struct user_property {
    const char *name;
    const char *value;
    bool is_from_file; /* the value is a secret, and must not appear in a message */
};

/* Properties from files come last. Of two with the same name, the later one takes precedence. */
struct user_properties {
    struct arena arena; /* holds `items`; callers may allocate from it too */
    struct user_property *items;
    size_t count;
};

/* Initialises `properties`. Call user_properties_free afterwards, also after a failure. */
[[nodiscard]] bool user_properties_read(const struct kafka_config *config, struct user_properties *properties,
                                        struct error *error);
/* Frees the contents of `properties`. */
void user_properties_free(struct user_properties *properties);

/* Returns the value of `name`, or nullptr when the property is absent or empty. */
[[nodiscard]] const char *user_properties_find(const struct user_properties *properties, const char *name);
/* Returns the brokers from --brokers or from a property, or nullptr when neither names any. */
[[nodiscard]] const char *user_properties_get_brokers(const struct user_properties *properties,
                                                      const struct kafka_config *config);
/* True when --kafka-auth msk-iam or a token endpoint is configured. Either implies SASL OAUTHBEARER. */
[[nodiscard]] bool user_properties_require_oauthbearer(const struct user_properties *properties,
                                                       const struct kafka_config *config);

/* Returns a hash that changes with the contents of a property file, or of a certificate, key or key store that a
 * property names. */
[[nodiscard]] uint64_t user_properties_hash_secrets(const struct kafka_config *config);
