/* Converts Java's PKCS#12 key stores and trust stores to the PEM properties of librdkafka. A store's format is detected
 * from its contents, not from its file name. Any thread; reads files. */
#pragma once

#include <librdkafka/rdkafka.h>

#include "walrelay/kafka/user_properties.h"

/* Returns whether keystore_configure reads the property `name`, which then must not be passed to librdkafka. */
[[nodiscard]] bool keystore_handles_property(const char *name);
/* Loads the stores that `properties` name into `conf`. Fails for a JKS store, with a hint that gives the command to
 * convert it. */
[[nodiscard]] bool keystore_configure(rd_kafka_conf_t *conf, struct user_properties *properties, struct error *error);
