"""The cases of `make bench-format-matrix`. A {name} stands for an address or a file of the run's servers."""

from dataclasses import dataclass, field, replace

from workload import STREAMING_ROLE, Workload

from harness.connect import JSON_CONVERTER
from harness.registry import build_record_schema


@dataclass
class Case:
    workload: Workload
    flags: str = ""
    debezium: dict[str, str] | None = field(default_factory=dict)  # Equivalent properties; None if there are none.
    uses_connector_file: bool = False  # walrelay also reads the `debezium` properties.
    libpq: dict[str, str] = field(default_factory=dict)
    brokers: str = ""
    expected_bytes: bytes = b""  # Found in a record's header names or value when the feature is enabled.

    @property
    def is_control(self) -> bool:
        return not (self.flags or self.uses_connector_file or self.libpq or self.brokers)


SMALL_PAYLOAD, LARGE_PAYLOAD = Workload(300_000), Workload(20_000, payload_bytes=8192)
SINGLE_EVENT_TRANSACTIONS = replace(SMALL_PAYLOAD, events_per_transaction=1)
NESTED_PAYLOAD = Workload(5_000, payload_bytes=8192, is_nested=True)
SMALL_BYTEA, LARGE_BYTEA = replace(SMALL_PAYLOAD, is_bytea=True), replace(LARGE_PAYLOAD, is_bytea=True)

ITEMS = {"type": "array", "items": build_record_schema("Item", sku="int", quantity="int")}
ORDER = build_record_schema(
    at="double", customer="string", total="double", currency="string", items=ITEMS, note="string"
)
SCHEMAS = {"order": (ORDER, "AVRO"), "note": ('syntax = "proto3"; message Note { string text = 1; }', "PROTOBUF")}
AVRO = "--value-format avro --schema-registry {registry} --subject order"
PROTOBUF = "--value-format protobuf --schema-registry {registry} --subject note"

BINARY_CONVERTER = {"value.converter": "io.debezium.converters.BinaryDataConverter"}
JSON_WITH_SCHEMA = {"key.converter": JSON_CONVERTER, "value.converter": JSON_CONVERTER}
JSON = JSON_WITH_SCHEMA | {"key.converter.schemas.enable": "false", "value.converter.schemas.enable": "false"}
EXPAND = {"transforms.outbox.table.expand.json.payload": "true"}
PLACEMENT = "transforms.outbox.table.fields.additional.placement"
TRACE = {PLACEMENT: "type:header:eventType,traceparent:header"}
STRUCTURED = EXPAND | {
    PLACEMENT: "type:header",
    "header.converter": JSON_CONVERTER,
    "header.converter.schemas.enable": "true",
    "transforms": "meta,outbox",
    "transforms.meta.type": "org.apache.kafka.connect.transforms.HeaderFrom$Value",
    "transforms.meta.fields": "source,op,transaction",
    "transforms.meta.headers": "source,op,transaction",
    "transforms.meta.operation": "copy",
    "value.converter": "io.debezium.converters.CloudEventsConverter",
    "value.converter.metadata.source": "header",
    "value.converter.extension.attributes.enable": "false",
    "value.converter.json.schemas.enable": "false",
}

STREAMED = {"user": STREAMING_ROLE}
TLS_FLAGS = "-X security.protocol=SSL -X ssl.ca.location={ca_file}"
TLS_LIBPQ = {"sslmode": "verify-full", "sslrootcert": "{ca_file}"}
TLS = {
    **{f"database.{key}": value for key, value in TLS_LIBPQ.items()},
    "producer.override.bootstrap.servers": "{tls_brokers}",
    "producer.override.security.protocol": "SSL",
    "producer.override.ssl.truststore.type": "PEM",
    "producer.override.ssl.truststore.location": "{ca_file}",
}
DELAYED_POSTGRES = {"database.port": "{delayed_postgres_port}"}
DELAYED_KAFKA = {"producer.override.bootstrap.servers": "{delayed_brokers}"}


def create_compression_case(codec: str) -> Case:
    return Case(SMALL_PAYLOAD, f"-X compression.type={codec}", {"producer.override.compression.type": codec})


# Of the cases that share a workload, the control case comes first.
CASES = {
    "plain": Case(SMALL_PAYLOAD),
    "streamed": Case(SMALL_PAYLOAD, libpq=STREAMED),
    "1-a-transaction": Case(SINGLE_EVENT_TRANSACTIONS),
    "1-a-transaction-streamed": Case(SINGLE_EVENT_TRANSACTIONS, libpq=STREAMED),
    "100b": Case(Workload(300_000, payload_bytes=100)),
    "8kb": Case(LARGE_PAYLOAD),
    "8kb-nested": Case(NESTED_PAYLOAD),
    "1mb": Case(Workload(150, payload_bytes=1_000_000, events_per_transaction=1)),
    "bytea": Case(SMALL_BYTEA, debezium=BINARY_CONVERTER),
    "bytea-8kb": Case(LARGE_BYTEA, debezium=BINARY_CONVERTER),
    "1-partition": Case(replace(SMALL_PAYLOAD, topic_count=1, partitions_per_topic=1)),
    "200-partitions": Case(replace(SMALL_PAYLOAD, topic_count=1, partitions_per_topic=200)),
    "other-tables": Case(Workload(30_000, unpublished_rows_per_event=19)),
    "tls": Case(SMALL_PAYLOAD, TLS_FLAGS, TLS, libpq=TLS_LIBPQ, brokers="{tls_brokers}"),
    "postgres-10ms": Case(SMALL_PAYLOAD, debezium=DELAYED_POSTGRES, libpq={"port": "{delayed_postgres_port}"}),
    "kafka-10ms": Case(SMALL_PAYLOAD, debezium=DELAYED_KAFKA, brokers="{delayed_brokers}"),
    **{codec: create_compression_case(codec) for codec in ("gzip", "snappy", "lz4", "zstd")},
    "exactly-once": Case(SMALL_PAYLOAD, "--exactly-once", None),  # A standalone worker has no transactions.
    "http": Case(SMALL_PAYLOAD, "--http {http}"),
    "string-converter": Case(SMALL_PAYLOAD, uses_connector_file=True),
    "binary-converter": Case(SMALL_BYTEA, debezium=BINARY_CONVERTER, uses_connector_file=True),
    "json-converter": Case(SMALL_PAYLOAD, debezium=JSON, uses_connector_file=True, expected_bytes=b'\\"note\\"'),
    "json-converter-schemas": Case(
        SMALL_PAYLOAD, debezium=JSON_WITH_SCHEMA, uses_connector_file=True, expected_bytes=b'"schema"'
    ),
    "expand": Case(SMALL_PAYLOAD, debezium=JSON | EXPAND, uses_connector_file=True, expected_bytes=b'"quantity":2'),
    "expand-schemas": Case(
        SMALL_PAYLOAD, debezium=JSON_WITH_SCHEMA | EXPAND, uses_connector_file=True, expected_bytes=b'"field":"sku"'
    ),
    "expand-8kb-nested": Case(
        NESTED_PAYLOAD, debezium=JSON | EXPAND, uses_connector_file=True, expected_bytes=b'"quantity":2'
    ),
    "cloudevents-binary": Case(SMALL_PAYLOAD, "--cloudevents binary", expected_bytes=b"ce_specversion"),
    "cloudevents-binary-8kb": Case(LARGE_PAYLOAD, "--cloudevents binary", expected_bytes=b"ce_specversion"),
    "cloudevents-structured": Case(
        SMALL_PAYLOAD, "--cloudevents structured", STRUCTURED, expected_bytes=b'"specversion"'
    ),
    "cloudevents-structured-8kb": Case(
        LARGE_PAYLOAD, "--cloudevents structured", STRUCTURED, expected_bytes=b'"specversion"'
    ),
    "traceparent": Case(replace(SMALL_PAYLOAD, has_traceparent=True), debezium=TRACE, expected_bytes=b"traceparent"),
    "traceparent-8kb": Case(
        replace(LARGE_PAYLOAD, has_traceparent=True), debezium=TRACE, expected_bytes=b"traceparent"
    ),
    "avro": Case(SMALL_PAYLOAD, AVRO, expected_bytes=b"\0\0\0\0\1"),
    "avro-8kb": Case(LARGE_PAYLOAD, AVRO, expected_bytes=b"\0\0\0\0\1"),
    "avro-8kb-nested": Case(NESTED_PAYLOAD, AVRO, expected_bytes=b"\0\0\0\0\1"),
    "protobuf": Case(SMALL_BYTEA, PROTOBUF, BINARY_CONVERTER, expected_bytes=b"\0\0\0\0\2"),
    "protobuf-8kb": Case(LARGE_BYTEA, PROTOBUF, BINARY_CONVERTER, expected_bytes=b"\0\0\0\0\2"),
    "1000-topics": Case(
        Workload(100_000, topic_count=1000, partitions_per_topic=1)
    ),  # Last: deleting them keeps Kafka busy.
}
