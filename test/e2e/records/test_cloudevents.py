"""The CloudEvents SDK can parse the records, and a row yields the same CloudEvent however it is read."""

import json
from datetime import UTC, datetime

import pytest
from cloudevents.core.bindings.kafka import KafkaMessage, from_kafka_event

from harness.connector import expect_usage_error
from harness.dead_letters import DEAD_LETTER_FLAGS
from harness.record_content import TRACEPARENT, get_content, relay_by_snapshot_and_stream
from harness.registry import build_record_schema
from harness.verification import run_verify

both_modes = pytest.mark.parametrize("mode", ["binary", "structured"])
JSON_CONTENT_TYPE = "application/json"
CLOUDEVENTS_CONNECTOR = {
    "header.converter": "org.apache.kafka.connect.json.JsonConverter",
    "transforms": "copy,outbox",
    "transforms.copy.type": "org.apache.kafka.connect.transforms.HeaderFrom$Value",
    "transforms.copy.fields": "source,op",
    "transforms.copy.headers": "source,op",
    "transforms.copy.operation": "copy",
    "transforms.outbox.table.expand.json.payload": "true",
    "transforms.outbox.table.fields.additional.placement": "type:header",
    "value.converter": "io.debezium.converters.CloudEventsConverter",
    "value.converter.metadata.source": "header",
    "value.converter.extension.attributes.enable": "false",
}


def parse_cloudevent(record):
    return from_kafka_event(KafkaMessage(record.headers, None, record.value))


def read_records_by_id(pipeline):
    return sorted(pipeline.read_records(), key=lambda record: int(record.id))


def insert_text_values(pipeline, column, values):
    pipeline.sql(f"ALTER TABLE outbox ALTER {column} DROP DEFAULT, ALTER {column} TYPE text")
    for value in values:
        pipeline.sql(f"INSERT INTO outbox (aggregate_type, {column}) VALUES ('order', %s)", value)


@both_modes
def test_attributes_come_from_the_row(pipeline, mode):
    pipeline.sql("ALTER TABLE outbox ADD traceparent text, ADD tracestate text, ADD tenant text, ADD region text")
    insert_sql = f"""INSERT INTO outbox VALUES (7, 'a b/é', 'k"1', 'Placed', '{{"total": 1.10}}',
                                           '2027-01-31 15:00:00.25+01', '{TRACEPARENT}', 'a=b', 'acme', NULL)"""
    pipeline.options["--topic"] = pipeline.topic()
    flags = ["--cloudevents", mode, "--cloudevents-source", "//shop/${routedByValue}/v1"]
    record = relay_by_snapshot_and_stream(
        pipeline, insert_sql, *flags, "--header", "tenant:ce_tenant", "--header", "region:ce_region"
    )
    assert parse_cloudevent(record).get_attributes() == {
        "specversion": "1.0",
        "id": "7",
        "source": "//shop/a%20b%2F%C3%A9/v1",
        "type": "Placed",
        "subject": 'k"1',
        "time": datetime(2027, 1, 31, 14, 0, 0, 250000, UTC),
        "datacontenttype": JSON_CONTENT_TYPE,
        "traceparent": TRACEPARENT,
        "tracestate": "a=b",
        "tenant": "acme",
    }
    assert parse_cloudevent(record).get_data() == {"total": 1.1}
    assert b'{"total": 1.10}' in record.value
    assert (record.key, record.id, record.headers["traceparent"]) == (b'k"1', "7", TRACEPARENT.encode())
    assert record.headers["content-type"].startswith(b"application/cloudevents+json") == (mode == "structured")


@both_modes
def test_text_payload_is_json_data_only_if_it_is_valid_json(pipeline, mode):
    documents = ['{"a": [1, -0.5e+3, true, null, "\\u00e9\\n😀"], "b": {}}', " [] ", "0", '"x"']
    texts = ["plain", '{"a": 1} x', '{"a": 1,}', "[1 2]", "[", '{"a"}', "01", "1.", "-", '"\\x"', '"\n"', "nul", " "]
    texts += ['1, "id": "forged"', "[" * 2000 + "]" * 2000]
    insert_text_values(pipeline, "payload", documents + texts)
    pipeline.catch_up("--cloudevents", mode)
    assert [
        (event.get_datacontenttype(), event.get_data()) for event in map(parse_cloudevent, read_records_by_id(pipeline))
    ] == [
        *((JSON_CONTENT_TYPE, json.loads(document)) for document in documents),
        *(("text/plain", text) for text in texts),
    ]


@both_modes
def test_bytes_and_tombstones(pipeline, mode):
    pipeline.sql("ALTER TABLE outbox ALTER payload TYPE bytea USING NULL")
    pipeline.insert(payload="'\\xff0001'")
    pipeline.insert(payload="NULL", type="''", aggregate_id="NULL")
    pipeline.catch_up("--cloudevents", mode)
    with_data, tombstone = read_records_by_id(pipeline)
    assert (parse_cloudevent(with_data).get_datacontenttype(), parse_cloudevent(with_data).get_data()) == (
        "application/octet-stream",
        b"\xff\0\1",
    )
    assert tombstone.value is None
    event = parse_cloudevent(tombstone)
    assert (event.get_id(), event.get_source(), event.get_type()) == ("2", "/order", "order")
    assert (event.get_subject(), event.get_datacontenttype()) == (None, None)


def test_declared_content_type_determines_the_data_encoding(pipeline):
    pipeline.sql("ALTER TABLE outbox ADD kind text")
    pipeline.insert()
    pipeline.insert(kind="'application/order+JSON; v=2'")
    content_type_flags = ["--cloudevents-content-type", "text/x-order", "--header", "kind:content-type"]
    pipeline.catch_up("--cloudevents", "structured", *content_type_flags)
    assert [
        (event.get_datacontenttype(), event.get_data()) for event in map(parse_cloudevent, read_records_by_id(pipeline))
    ] == [
        ("text/x-order", '{"n": 1}'),
        ("application/order+JSON; v=2", {"n": 1}),
    ]


def test_times_are_rfc_3339_or_absent(pipeline):
    for time in "'infinity'", "'0044-03-15 BC'", "'10000-01-01'", "NULL", "'1969-12-31 23:59:59.5Z'":
        pipeline.insert(created_at=time)
    pipeline.catch_up("--cloudevents", "binary")
    texts = ["2027-01-31T15:00+01:00", "2027-01-31", "1500", "1969-12-31T23:59:59.75Z", "2027-02-30", "9" * 19]
    insert_text_values(pipeline, "created_at", texts)
    pipeline.catch_up("--cloudevents", "binary")
    assert [record.headers.get("ce_time") for record in read_records_by_id(pipeline)] == [
        *[None] * 4,
        b"1969-12-31T23:59:59.5Z",
        b"2027-01-31T14:00:00Z",
        b"2027-01-31T00:00:00Z",
        b"1970-01-01T00:00:01.5Z",
        b"1969-12-31T23:59:59.75Z",
        *[None] * 2,
    ]


@both_modes
@pytest.mark.parametrize("value_format", ["avro", "protobuf"])
def test_data_is_in_wire_format_with_a_registered_schema(pipeline, registry, mode, value_format):
    schema = (
        build_record_schema(n="long") if value_format == "avro" else 'syntax = "proto3"; message Order { int64 n = 1; }'
    )
    registry.register(f"{pipeline.topic()}-value", schema, value_format.upper())
    pipeline.sql("ALTER TABLE outbox ALTER payload TYPE bytea USING NULL")
    body = b"\x80\x01" if value_format == "avro" else b"\x08\x80\x01"
    pipeline.insert(payload=f"'\\x{body.hex()}'")
    pipeline.catch_up("--cloudevents", mode, *registry.flags(value_format))
    [event] = map(parse_cloudevent, pipeline.read_records())
    assert event.get_datacontenttype() == f"application/{value_format}"
    assert event.get_data() == b"\0\0\0\0\1" + (b"" if value_format == "avro" else b"\0") + body


def test_retried_dead_letter_replay_and_verify_use_the_same_cloudevent(pipeline, dead_letters):
    flags = ("--cloudevents", "structured")
    pipeline.create_slot()
    pipeline.insert(aggregate_type="NULL")
    pipeline.catch_up(*flags, *DEAD_LETTER_FLAGS)
    dead_letters.fix_rows()
    dead_letters.command("retry", "--all")
    pipeline.sql("UPDATE outbox SET aggregate_type = 'order'")
    pipeline.catch_up(*flags, *DEAD_LETTER_FLAGS)
    run_verify(pipeline, *flags, delivered=1)
    pipeline.launch("replay", "--to-original", "--id", "1", *flags).expect_exit(0)
    retried, replayed = pipeline.read_records()
    del replayed.headers["walrelay.replay"]
    assert get_content(retried) == get_content(replayed)
    assert b'"time":' in retried.value


def test_invalid_cloudevent_options_and_attributes_are_rejected(pipeline):
    assert "--cloudevents-source cannot be" in expect_usage_error(pipeline, "--cloudevents-source", "/my shop")
    assert "--cloudevents-source cannot be" in expect_usage_error(pipeline, "--cloudevents-source", "/${topic}")
    assert "a media type" in expect_usage_error(pipeline, "--cloudevents-content-type", "json")
    assert '"ce_Kind" is not a CloudEvents attribute' in expect_usage_error(
        pipeline, "--cloudevents=binary", "--header=type:ce_Kind"
    )
    pipeline.insert(type="''")
    assert "attribute id is NULL or empty" in pipeline.expect_blocked("--cloudevents", "binary", "--id-column", "type")
    assert pipeline.read_records() == []


def test_debezium_converter_uses_commit_time_or_else_time_column(pipeline, connector, dead_letters):
    connector(**CLOUDEVENTS_CONNECTOR)
    old_timestamp = "'2020-02-02 02:02:02.5Z'"
    pipeline.insert(created_at=old_timestamp)
    pipeline.catch_up(*DEAD_LETTER_FLAGS)
    [(start_time,)] = pipeline.sql("SELECT date_trunc('second', now())")
    pipeline.insert(created_at=old_timestamp)
    pipeline.insert(created_at=old_timestamp, type="NULL")
    pipeline.catch_up(*DEAD_LETTER_FLAGS)
    assert 'the header "type" is missing or NULL' in dead_letters.list_entries()[0][3]
    dead_letters.fix_rows("type", "Fixed")
    dead_letters.command("retry", "--all")
    pipeline.catch_up(*DEAD_LETTER_FLAGS)
    from_snapshot, from_stream, retried = map(parse_cloudevent, pipeline.read_records())
    assert from_snapshot.get_time() == retried.get_time() == datetime(2020, 2, 2, 2, 2, 2, 500000, UTC)
    assert start_time <= from_stream.get_time() <= datetime.now(UTC)
    assert retried.get_type() == "Fixed"
    pipeline.sql("UPDATE outbox SET type = 'Fixed' WHERE id = 3")
    run_verify(pipeline, delivered=3)
    pipeline.sql("UPDATE outbox SET payload = '{}' WHERE id = 2")
    run_verify(pipeline, delivered=2, changed=1)


def test_unsupported_converter_settings_are_rejected_by_key(pipeline, connector):
    unsupported_values = {
        "value.converter.metadata.source": "value,id:generate",
        "value.converter.data.serializer.type": "avro",
        "value.converter.opentelemetry.tracing.attributes.enable": "true",
        "header.converter": "org.apache.kafka.connect.storage.StringConverter",
        "transforms.copy.fields": "source,after",
        "transforms.copy.operation": "move",
        "transforms": "outbox",
    }
    for key, value in unsupported_values.items():
        connector(**{**CLOUDEVENTS_CONNECTOR, key: value})
        assert f": {key} " in expect_usage_error(pipeline)
    connector(**CLOUDEVENTS_CONNECTOR)
    assert "already produces CloudEvents" in expect_usage_error(pipeline, "--cloudevents", "binary")
    assert "only for CloudEventsConverter" in expect_usage_error(pipeline, "--value-format", "json")
