"""Confluent's own deserializers read walrelay's records, with a real registry and across a schema change."""

from datetime import UTC, datetime
from decimal import Decimal

import pytest
from confluent_kafka.schema_registry import SchemaRegistryClient
from confluent_kafka.schema_registry.avro import AvroDeserializer
from confluent_kafka.schema_registry.protobuf import ProtobufDeserializer
from confluent_kafka.serialization import MessageField, SerializationContext
from google.protobuf import descriptor_pb2, descriptor_pool, message_factory

from harness.registry import Apicurio, build_record_schema, insert_json

DECIMAL_TYPE = {"type": "bytes", "logicalType": "decimal", "precision": 10, "scale": 2}
TIMESTAMP_TYPE = {"type": "long", "logicalType": "timestamp-micros"}
PROTO_TEMPLATE = (
    'syntax = "proto3"; package shop; message Placed {{ int64 total = 1; }} message Paid {{ string card = 1; {} }}'
)


def build_message_classes():
    """Returns the message classes of the second version of PROTO_TEMPLATE."""
    file = descriptor_pb2.FileDescriptorProto(name="shop.proto", package="shop", syntax="proto3")
    field = descriptor_pb2.FieldDescriptorProto
    file.message_type.add(name="Placed").field.add(name="total", number=1, type=field.TYPE_INT64)
    paid = file.message_type.add(name="Paid")
    paid.field.add(name="card", number=1, type=field.TYPE_STRING)
    paid.field.add(name="tip", number=2, type=field.TYPE_INT32)
    descriptors = descriptor_pool.DescriptorPool().Add(file).message_types_by_name
    return [message_factory.GetMessageClass(descriptors[name]) for name in ("Placed", "Paid")]


def read_values(pipeline):
    context = SerializationContext(pipeline.topic(), MessageField.VALUE)
    return [(record.value, context) for record in pipeline.read_records()]


def check_avro_records(pipeline, registry):
    subject = f"{pipeline.topic()}-value"
    registry.register(subject, build_record_schema(total=DECIMAL_TYPE, at=TIMESTAMP_TYPE))
    pipeline.start("--value-format", "avro", "--schema-registry", registry.url)
    insert_json(pipeline, '{"total": 19.90, "at": "2027-01-31T15:00:00.25+01:00"}')
    pipeline.slot.wait_until_confirmed()
    registry.register(
        subject, build_record_schema(total=DECIMAL_TYPE, at=TIMESTAMP_TYPE, coupon=(["null", "string"], None))
    )
    insert_json(pipeline, {"total": "5", "at": 0, "coupon": "SPRING"}, {"total": 1, "at": 0})
    pipeline.slot.wait_until_confirmed()

    deserialize = AvroDeserializer(
        SchemaRegistryClient({"url": registry.url}), conf={"subject.name.strategy.type": "TOPIC"}
    )
    epoch = datetime.fromtimestamp(0, UTC)
    first, second, third = (deserialize(*value) for value in read_values(pipeline))
    assert first == {"total": Decimal("19.90"), "at": datetime(2027, 1, 31, 14, 0, 0, 250_000, UTC)}
    assert second == {"total": Decimal(5), "at": epoch, "coupon": "SPRING"}
    assert (third["total"], third.get("coupon")) == (1, None)


def check_protobuf_records(pipeline, registry):
    placed, paid = build_message_classes()
    events = [placed(total=2**40), paid(card="visa"), paid(card="amex", tip=3)]
    insert = "INSERT INTO outbox (aggregate_type, aggregate_id, type, payload) VALUES ('order', 'key', %s, %s)"
    pipeline.sql("ALTER TABLE outbox ALTER payload TYPE bytea USING NULL")
    ids = []
    for batch, tip in [(events[:2], ""), (events[2:], "int32 tip = 2;")]:
        ids += [registry.register(f"{pipeline.topic()}-value", PROTO_TEMPLATE.format(tip), "PROTOBUF")] * len(batch)
        for event in batch:
            pipeline.sql(insert, event.DESCRIPTOR.name, event.SerializeToString())
        pipeline.catch_up("--value-format", "protobuf", "--schema-registry", registry.url)

    values = read_values(pipeline)
    assert [ProtobufDeserializer(type(event))(*value) for event, value in zip(events, values, strict=True)] == events
    assert [int.from_bytes(value[1:5]) for value, _ in values] == ids
    assert ids[0] != ids[2]
    assert (values[0][0][5:6], values[1][0][5:7]) == (b"\0", b"\2\2")


@pytest.fixture
def registry(only_loopback):
    with Apicurio() as server:
        yield server


def test_confluent_deserializers_read_avro_and_protobuf_across_schema_change(new_pipeline, registry):
    """Both formats share one test, because the registry takes seconds to start."""
    check_avro_records(new_pipeline(), registry)
    check_protobuf_records(new_pipeline(), registry)
