/* The configuration checks that every command runs before it opens a connection. Any thread. */
#pragma once

#include "walrelay/base/error.h"
#include "walrelay/config/pipeline_config.h"

/* Returns false and sets an ERROR_USAGE for the first invalid value or combination of values in `config`. Missing
 * brokers are an error only when `requires_kafka` is true. */
[[nodiscard]] bool pipeline_config_validate(const struct pipeline_config *config, bool requires_kafka,
                                            struct error *error);
