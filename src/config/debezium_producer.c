/* Reads the Java producer's keys into the Kafka configuration. */
#include "producer_properties.h"

static void read_brokers(struct producer_properties *producer) {
    struct debezium_reader *reader = producer->reader;
    if (option_overrides_is_set(reader->overrides, "brokers") || producer_is_overridden(producer, "bootstrap.servers"))
        return;
    option_overrides_set_from_file(reader->overrides, reader->connector, "brokers",
                                   producer_get_string(producer, "bootstrap.servers"));
}

static void validate_partitioner(const struct producer_properties *producer) {
    const char *class_name = producer_get_string(producer, "partitioner.class");
    if (class_name && strcmp(string_get_suffix_after(class_name, '.'), "DefaultPartitioner") != 0)
        property_reject(producer_find_scope(producer, "partitioner.class"), "partitioner.class",
                        "Remove the key only if record keys may move to other partitions.",
                        "is %s, but walrelay supports only Java's default partitioner", class_name);
    property_get_choice(producer_find_scope(producer, "partitioner.ignore.keys"), "partitioner.ignore.keys",
                        STRING_ARRAY("false"));
}

void debezium_read_producer(struct debezium_reader *reader) {
    struct producer_properties producer = {
        .reader = reader,
        .scopes = {property_scope_get_child(reader->connector, "producer.override."),
                   property_scope_get_child(reader->worker, "producer."), reader->worker},
    };
    read_brokers(&producer);
    producer_translate_key(&producer, "compression.type", "compression.type");
    producer_translate_key(&producer, "client.id", "client.id");
    producer_translate_key(&producer, "max.request.size", "message.max.bytes");
    debezium_read_security(&producer);
    validate_partitioner(&producer);

    /* A later property overrides an earlier one, so the properties from flags and variables are appended last. */
    struct string_list *properties = &reader->config->kafka.properties;
    for (size_t i = 0; i < properties->count; i++)
        string_list_add(&producer.translated, slice_from_string(properties->items[i]));
    string_list_free(properties);
    *properties = producer.translated;
}
