/* Turns changes into Kafka records: applies the transform chain, then the converters. It does no I/O. Only one thread
 * at a time may use a processor, and it caches a plan on each relation that it sees. */
#pragma once

#include "walrelay/model/record.h"
#include "walrelay/record/record_config.h"

struct record_processor;

/* Zeroed dependencies are valid unless the value format needs a schema registry. */
struct record_processor_dependencies {
    struct schema_provider schema_provider;
    /* Called the first time that each kind of header is left out of a record. May be nullptr. */
    void (*log_warning)(const char *message);
};

/* Borrows `config`, which must outlive the processor and every relation passed to it. */
[[nodiscard]] [[gnu::returns_nonnull]] struct record_processor *
record_processor_create(const struct record_config *config, struct record_processor_dependencies dependencies);

/* Returns the interface through which the core uses `processor`. */
[[nodiscard]] struct processor record_processor_get_interface(struct record_processor *processor);

/* Accepts nullptr. */
void record_processor_destroy(struct record_processor *processor);
