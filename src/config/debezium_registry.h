/* Reads the schema registry client's keys, which a connector or worker file lists among those of its Avro converter.
 * Used while the configuration is loaded, on one thread. */
#pragma once

#include "walrelay/config/debezium.h"

/* Fills reader->config->registry from the converter's keys in `scope`. A failure is reported through `scope`. */
void debezium_read_registry(struct debezium_reader *reader, struct property_scope scope);
