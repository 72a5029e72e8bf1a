/* The precedence of flags, the connector and the worker for the producer's keys. */
#include "support/connector_files.h"

static const struct file_case cases[] = {
    {.name = "a worker alone",
     .worker_text = "bootstrap.servers=k.invalid:1\ngroup.id=connect",
     .expected_lines = "publication: walrelay\nbrokers: k.invalid:1\nkeys: raw"},
    {.name = "producer.override.* precedes producer.*, which precedes the worker's key",
     .connector_text = MINIMAL_CONNECTOR "producer.override.compression.type=zstd\nproducer.override.linger.ms=5",
     .worker_text = "producer.compression.type=gzip\n"
                    "producer.bootstrap.servers=b\n"
                    "bootstrap.servers=a\n"
                    "producer.max.request.size=9",
     .expected_lines = "brokers: b\nkafka: compression.type=zstd\nkafka: message.max.bytes=9"},
    {.name = "flags override both files",
     .connector_text = MINIMAL_CONNECTOR "producer.override.compression.type=zstd",
     .worker_text = "bootstrap.servers=${B}",
     .flags = {"--brokers=c", "-Xcompression.type=lz4"},
     .expected_lines = "brokers: c\nkafka: compression.type=lz4",
     .absent_text = "zstd"},
    {.name = "an unsupported partitioner",
     .connector_text = MINIMAL_CONNECTOR "producer.override.partitioner.class=a.RoundRobinPartitioner",
     .expected_error = "c.properties, line 5: producer.override.partitioner.class is a.RoundRobinPartitioner, but "
                       "walrelay supports only Java's default partitioner",
     .expected_hint = "Remove the key only if record keys may move to other partitions."},
};

int main(void) {
    struct suite suite = {};
    SUITE_ADD_TABLE(&suite, cases, file_case_check);
    return suite_run(&suite, "debezium_producer");
}
