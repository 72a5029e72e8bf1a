"""Compares walrelay's encodings with independent libraries. Each event's type is its seed, so a failure names it."""

import re
from io import BytesIO

import fastavro
import pytest
from confluent_kafka.schema_registry import SchemaRegistryClient
from confluent_kafka.schema_registry.protobuf import ProtobufSerializer
from confluent_kafka.serialization import MessageField, SerializationContext
from google.protobuf import descriptor_pb2, descriptor_pool, message_factory

from harness.avro_cases import generate_random_schema

SEEDS = range(300)
PROTO = """syntax = "proto3"; // message Commented {
package shop.eu;
option go_package = "message Quoted { \\" }";
enum Kind { KIND = 0; }
message A { message B { message C {} message D {} } /* } */ oneof choice { string message = 1; } message E {} }
service Shop { rpc Place(A) returns (F) { option deprecated = true; } }
message F { message B {} }
"""
MESSAGES = ["A", "A.B", "A.B.C", "A.B.D", "A.E", "F", "F.B"]


@pytest.fixture
def samples(registry):
    schemas = {str(seed): generate_random_schema(seed) for seed in SEEDS}
    for seed, generated in schemas.items():
        registry.register(seed, generated.schema)
    return [(seed, generated.schema, generated.sample(4)) for seed, generated in schemas.items() for _ in range(5)]


def insert_events(pipeline, column_type, events):
    """Inserts the (type, payload) pairs of `events`, with ids from 1, after changing the payload column's type."""
    pipeline.sql(f"ALTER TABLE outbox ALTER payload TYPE {column_type} USING NULL")
    pipeline.sql(
        "INSERT INTO outbox (aggregate_type, aggregate_id, type, payload)"
        f" SELECT 'order', 'key', unnest(%s::text[]), unnest(%s::{column_type}[])",
        *map(list, zip(*events, strict=True)),
    )


def deliver_and_read_values(pipeline, registry):
    pipeline.catch_up(*registry.flags(), "--subject", "${eventType}")
    return [record.value for record in pipeline.read_records()]


def list_rejection_reasons(pipeline, registry, count):
    tail = pipeline.launch(f"tail --last {count}", *registry.flags(), "--subject", "${eventType}").wait()
    assert tail.stdout == ""
    return re.findall(r"cannot be delivered: subject \"\d+\", version 1: (.*)", tail.stderr)


def encode_with_fastavro(schema, value):
    fastavro.schemaless_writer(out := BytesIO(), schema, value)
    return out.getvalue()


def test_fastavro_decodes_expected_values(pipeline, registry, samples):
    insert_events(pipeline, "text", [(seed, sample.json) for seed, _, sample in samples])
    for (seed, _, sample), value in zip(samples, deliver_and_read_values(pipeline, registry), strict=True):
        assert registry.decode(value) == (int(seed) + 1, sample.value), f"seed {seed}: {sample.json}"


def test_invalid_payload_is_rejected_with_field_path(pipeline, registry, samples):
    faults = [(seed, json, reason) for seed, _, sample in samples[::2] for json, reason in sample.faults]
    insert_events(pipeline, "text", [fault[:2] for fault in faults])
    for (seed, json, expected), reason in zip(
        faults, list_rejection_reasons(pipeline, registry, len(faults)), strict=True
    ):
        assert reason.startswith(f"payload{expected}"), f"seed {seed}: {json}"


def test_pre_encoded_bytes_are_sent_unchanged_after_prefix(pipeline, registry, samples):
    events = [(seed, encode_with_fastavro(schema, sample.value)) for seed, schema, sample in samples]
    insert_events(pipeline, "bytea", events)
    assert deliver_and_read_values(pipeline, registry) == [
        b"\0" + (int(seed) + 1).to_bytes(4) + body for seed, body in events
    ]


def test_pre_encoded_bytes_with_extra_or_missing_byte_are_rejected(pipeline, registry, samples):
    valid_events = [(seed, encode_with_fastavro(schema, sample.value)) for seed, schema, sample in samples[::5]]
    events = [(seed, changed) for seed, body in valid_events if body for changed in (body + b"\0", body[:-1])]
    insert_events(pipeline, "bytea", events)
    prefixes = [reason[:22] for reason in list_rejection_reasons(pipeline, registry, len(events))]
    assert prefixes == ["the payload has 1 trai", "the payload is not in "] * (len(events) // 2)


def test_message_indexes_match_confluent_serializer(pipeline, registry):
    file, declared = descriptor_pb2.FileDescriptorProto(name="shop.proto", package="shop.eu", syntax="proto3"), {}
    for path in MESSAGES:
        parent, _, name = path.rpartition(".")
        declared[path] = (declared[parent].nested_type if parent else file.message_type).add(name=name)
    (pool := descriptor_pool.DescriptorPool()).Add(file)
    client, expected = SchemaRegistryClient.new_client({"url": "mock://"}), []
    for path in MESSAGES:
        message = message_factory.GetMessageClass(pool.FindMessageTypeByName(f"shop.eu.{path}"))
        serialize = ProtobufSerializer(message, client, {"subject.name.strategy.type": "TOPIC"})
        expected.append(serialize(message(), SerializationContext("topic", MessageField.VALUE))[5:])
    registry.register(f"{pipeline.topic()}-value", PROTO, "PROTOBUF")
    insert_events(pipeline, "bytea", [(package + path, b"") for package in ("", "shop.eu.") for path in MESSAGES])
    pipeline.catch_up(*registry.flags("protobuf"))
    assert [record.value[5:] for record in pipeline.read_records()] == expected * 2
