"""The record that a row becomes. Each case is read by the snapshot and from the stream, which must agree."""

import hashlib
import time

import pytest

from harness.record_content import get_content, relay_by_snapshot_and_stream

EVENT_ID = "0b9f8a52-6c1e-4d3a-9f10-5a7c2e8b4d61"


def replace_outbox(pipeline, definition):
    pipeline.sql(f"DROP TABLE outbox; CREATE TABLE {definition}")


TABLE_LAYOUTS = {
    "debezium": ("outbox", "id uuid, aggregatetype varchar, aggregateid varchar, type varchar, payload jsonb", []),
    "snake case": (
        "outbox",
        "id uuid, aggregate_type varchar, aggregate_id varchar, type varchar, payload jsonb, created_at timestamptz",
        [],
    ),
    "with a published column": (
        "outbox_events",
        """id uuid, aggregate_type varchar, aggregate_id varchar, event_type varchar, payload jsonb,
           created_at timestamptz, published boolean DEFAULT false, published_at timestamptz""",
        ["--table", "outbox_events"],
    ),
    "prisma": (
        '"OutboxEvent"',
        'id text, "aggregateType" text, "aggregateId" text, "eventType" text, payload jsonb, "createdAt" timestamp(3)',
        ["--table", 'public."OutboxEvent"'],
    ),
}


@pytest.mark.parametrize(("table", "columns", "flags"), TABLE_LAYOUTS.values(), ids=TABLE_LAYOUTS)
def test_common_table_layouts_need_no_column_flags(pipeline, table, columns, flags):
    replace_outbox(pipeline, f"{table} ({columns})")
    insert_sql = f"""INSERT INTO {table} VALUES ('{EVENT_ID}', 'order', '42', 'OrderPlaced', '{{"total":1.10}}')"""
    record = relay_by_snapshot_and_stream(pipeline, insert_sql, *flags)
    headers = {"id": EVENT_ID.encode(), "eventType": b"OrderPlaced"}
    assert get_content(record) == (pipeline.topic("order"), b"42", b'{"total": 1.10}', headers)


def test_default_topic_is_named_after_the_aggregate_type(pipeline, kafka):
    del pipeline.options["--topic"]
    pipeline.insert(aggregate_type="'Invoice'")
    pipeline.catch_up()
    assert [record.topic for record in kafka.read("outbox.event.")] == ["outbox.event.Invoice"]


def test_flags_select_other_columns_and_headers(pipeline):
    replace_outbox(pipeline, "outbox (seq int, kind text, entity int, body json, tenant text, region text)")
    columns = ["--id-column", "seq", "--route-by", "kind", "--key-column", "entity", "--payload-column", "body"]
    headers = ["--header", "tenant", "--header", "region:x-region"]
    insert_sql = """INSERT INTO outbox VALUES (7, 'order', 42, '{ "b":1,  "a":2 }', 'acme', 'eu')"""
    record = relay_by_snapshot_and_stream(pipeline, insert_sql, *columns, *headers)
    assert (record.key, record.value) == (b"42", b'{ "b":1,  "a":2 }')
    assert record.headers == {"id": b"7", "tenant": b"acme", "x-region": b"eu"}


def test_bytea_payload_is_sent_raw(pipeline):
    replace_outbox(pipeline, "outbox (id int, aggregate_type text, aggregate_id text, payload bytea)")
    pipeline.sql(f"ALTER DATABASE {pipeline.database.name} SET bytea_output = 'escape'")
    all_bytes = bytes(range(256))
    record = relay_by_snapshot_and_stream(
        pipeline, f"INSERT INTO outbox VALUES (1, 'order', 'k', '\\x{all_bytes.hex()}')"
    )
    assert record.value == all_bytes


@pytest.mark.parametrize(("literal", "expected"), [("NULL", None), ("''", b"")], ids=["null", "empty"])
def test_null_and_empty_values_are_distinct(pipeline, literal, expected):
    replace_outbox(pipeline, "outbox (id int, aggregate_type text, aggregate_id text, type text, payload text)")
    record = relay_by_snapshot_and_stream(
        pipeline, f"INSERT INTO outbox VALUES (1, 'order', {literal}, {literal}, {literal})"
    )
    assert (record.key, record.value, record.headers.get("eventType")) == (expected, expected, expected)


def test_toasted_payload_is_sent_completely(pipeline):
    replace_outbox(pipeline, "outbox (id int, aggregate_type text, aggregate_id text, payload text)")
    incompressible_sql = "string_agg(md5(n::text), '' ORDER BY n) FROM generate_series(1, 20000) AS n"
    record = relay_by_snapshot_and_stream(pipeline, f"INSERT INTO outbox SELECT 1, 'order', 'k', {incompressible_sql}")
    assert record.value.decode() == "".join(hashlib.md5(str(n).encode()).hexdigest() for n in range(1, 20001))


@pytest.mark.parametrize("encoding", ["UTF8", "LATIN1", "SQL_ASCII"])
def test_text_is_sent_as_utf8(new_pipeline, encoding):
    pipeline = new_pipeline(encoding=encoding)
    replace_outbox(pipeline, "outbox (id int, aggregate_type text, aggregate_id text, type text, payload json)")
    record = relay_by_snapshot_and_stream(
        pipeline, """INSERT INTO outbox VALUES (1, 'order', 'clé', 'Créé', '"grüße"')"""
    )
    assert [record.key, record.headers["eventType"], record.value] == [
        text.encode() for text in ("clé", "Créé", '"grüße"')
    ]


def test_sql_ascii_byte_that_is_not_utf8_is_sent_as_stored(new_pipeline):
    pipeline = new_pipeline(encoding="SQL_ASCII")
    replace_outbox(pipeline, "outbox (id int, aggregate_type text, aggregate_id text, payload text)")
    assert (
        relay_by_snapshot_and_stream(pipeline, r"INSERT INTO outbox VALUES (1, 'order', 'k', E'caf\xe9')").value
        == b"caf\xe9"
    )


def test_role_settings_do_not_change_values(pipeline):
    settings = {"DateStyle": "German", "TimeZone": "Asia/Tokyo", "IntervalStyle": "iso_8601", "extra_float_digits": -5}
    for name, value in settings.items():
        pipeline.sql(f"ALTER ROLE postgres IN DATABASE {pipeline.database.name} SET {name} = '{value}'")
    replace_outbox(
        pipeline,
        "outbox (id int, aggregate_type text, aggregate_id date, payload timestamptz, span interval, ratio float8)",
    )
    values = "1, 'order', '2024-03-04', '2024-03-04 05:06:07+00', '1 day 2 hours', 0.1234567890123456"
    record = relay_by_snapshot_and_stream(
        pipeline, f"INSERT INTO outbox VALUES ({values})", "--header", "span", "--header", "ratio"
    )
    assert (record.key, record.value) == (b"2024-03-04", b"2024-03-04 05:06:07+00")
    assert record.headers == {"id": b"1", "span": b"1 day 02:00:00", "ratio": b"0.1234567890123456"}


def test_timestamp_is_the_time_of_sending(pipeline):
    pipeline.insert(created_at="'2001-01-01'")
    start_time = time.time()
    pipeline.catch_up()
    [record] = pipeline.read_records()
    assert int(start_time) <= record.timestamp_ms / 1000 <= time.time()
