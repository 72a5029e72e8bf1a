"""Trace columns and a JSON column become headers, which OpenTelemetry's propagators read."""

import json

from opentelemetry import baggage, trace
from opentelemetry.propagate import extract

from harness.record_content import SPAN_ID, TRACE_ID, TRACEPARENT, relay_by_snapshot_and_stream
from harness.verification import run_verify

SPAN_CONTEXT = (
    f"#Sun Jan 31 14:00:00 UTC 2027\r\nbaggage=user\\=ann%20b\r\ntraceparent={TRACEPARENT}\r\ntracestate=a\\=b\\:c\r\n"
)


def get_extra_headers(record):
    return {name: value.decode() for name, value in record.headers.items() if name not in ("id", "eventType")}


def assert_propagates_trace(record):
    context = extract(get_extra_headers(record))
    span = trace.get_current_span(context).get_span_context()
    assert (span.trace_id, span.span_id, span.trace_flags.sampled) == (int(TRACE_ID, 16), int(SPAN_ID, 16), True)
    assert dict(span.trace_state) == {"a": "b:c"}
    assert baggage.get_all(context) == {"user": "ann b"}


def insert_rows(pipeline, columns, rows):
    for row in rows:
        placeholders = ", %s" * len(row)
        pipeline.sql(
            f"INSERT INTO outbox (aggregate_type, aggregate_id, {columns}) VALUES ('order', 'k'{placeholders})", *row
        )


def test_trace_columns_need_no_flag(pipeline):
    pipeline.sql('ALTER TABLE outbox ADD "traceParent" char(60), ADD trace_state text, ADD baggage text')
    row = f"INSERT INTO outbox VALUES (1, 'order', 'k', 'T', '1', NULL, '{TRACEPARENT}', 'a=b:c', 'user=ann%20b')"
    assert_propagates_trace(relay_by_snapshot_and_stream(pipeline, row))


def test_connector_file_sends_span_context_but_not_trace_columns(pipeline, connector):
    pipeline.sql("ALTER TABLE outbox ADD tracingspancontext text, ADD traceparent text, ADD span text")
    insert_rows(pipeline, "tracingspancontext", [[SPAN_CONTEXT]])
    pipeline.catch_up()
    connector(**{"transforms.outbox.tracing.span.context.field": "span", "publication.name": "walrelay"})
    insert_rows(pipeline, "span, traceparent", [[SPAN_CONTEXT, None], [None, TRACEPARENT]])
    pipeline.catch_up()
    insert_rows(pipeline, "traceparent", [[TRACEPARENT], ["junk"]])
    pipeline.catch_up("--header", "traceparent")
    by_flags, by_file, *from_trace_columns = pipeline.read_records()
    assert_propagates_trace(by_flags)
    assert_propagates_trace(by_file)
    assert list(map(get_extra_headers, from_trace_columns)) == [{}, {"traceparent": TRACEPARENT}, {}]
    # `verify` accepts the third record without the traceparent header, because Debezium would not have sent one.
    run_verify(pipeline, "--header", "traceparent", "--where", "id > 1", delivered=4)


def test_logical_message_members_become_trace_headers(pipeline):
    pipeline.options["--message-prefix"] = "outbox"
    pipeline.create_slot()
    event = {"id": 1, "aggregateType": "order", "aggregateId": "k", "payload": {}}
    trace_members = {"traceparent": TRACEPARENT, "traceState": "a=b:c", "more": {"baggage": "user=ann%20b"}}
    for content in {**event, **trace_members}, {**event, "traceparent": {"a": 1}}, event:
        pipeline.sql("SELECT pg_logical_emit_message(true, 'outbox', %s::text)", json.dumps(content))
    pipeline.catch_up("--headers-column", "more")
    first, *others = pipeline.read_records()
    assert_propagates_trace(first)
    assert list(map(get_extra_headers, others)) == [{}, {}]


def test_event_is_sent_without_its_malformed_trace_values(pipeline):
    invalid_parents = [
        "",
        "junk",
        TRACEPARENT.upper(),
        TRACEPARENT[:-1],
        f"{TRACEPARENT}-x",
        f"ff{TRACEPARENT[2:]}",
        TRACEPARENT.replace("-", "_"),
    ]
    invalid_parents += [
        TRACEPARENT.replace(TRACE_ID, "0" * 32),
        TRACEPARENT.replace(SPAN_ID, "0" * 16),
        None,
        "x" * 2_000_000,
    ]
    invalid_lists = ["junk", "a=b\nc=d", "=b", "a=é", "a b=c", "a=" + "b" * 9000]
    invalid_states = ["A=b", "a=", "a=b=c", ",".join(f"k{n}=v" for n in range(33))]
    future_version = f"01{TRACEPARENT[2:]}-more"
    pipeline.sql("ALTER TABLE outbox ADD traceparent text, ADD tracestate text, ADD baggage text")
    rows = [(parent, "a=b", "c=d") for parent in invalid_parents]
    rows += [(TRACEPARENT, text, text) for text in invalid_lists] + [
        (TRACEPARENT, state, None) for state in invalid_states
    ]
    insert_rows(pipeline, "traceparent, tracestate, baggage", [*rows, (future_version, "a=b, ,t@v=c", "k = v;p, K=")])
    log = pipeline.catch_up().stderr
    assert [log.count(f"its malformed {name}.") for name in ("traceparent", "tracestate")] == [1, 1]
    assert list(map(get_extra_headers, pipeline.read_records())) == [
        *[{"baggage": "c=d"}] * len(invalid_parents),
        *[{"traceparent": TRACEPARENT}] * len(invalid_lists + invalid_states),
        {"traceparent": future_version, "tracestate": "a=b, ,t@v=c", "baggage": "k = v;p, K="},
    ]


def test_headers_column_adds_headers_except_reserved_names(pipeline):
    reserved_names = [
        "id",
        "ID",
        "eventType",
        "ce_id",
        "CE_source",
        "walrelay.replay",
        "trace_id",
        "",
        "id\0x",
        "tracestate",
    ]
    pipeline.sql("ALTER TABLE outbox ADD headers json, ADD trace_id text DEFAULT 't-1'")
    objects = [{f"name-{n}": f'"{n}"', "n": n, "o": {"a": [True]}, "none": None} for n in range(50)]
    texts = [*map(json.dumps, objects), json.dumps(dict.fromkeys(reserved_names, "a=b")), "null", None]
    insert_rows(pipeline, "type, headers", [("T", text) for text in texts])
    flags = ("--headers-column", "headers", "--header", "trace_id")
    pipeline.catch_up(*flags)
    records = pipeline.read_records()
    assert list(map(get_extra_headers, records)) == [
        *({"trace_id": "t-1", f"name-{n}": f'"{n}"', "n": str(n), "o": '{"a": [true]}'} for n in range(50)),
        *[{"trace_id": "t-1"}] * 3,
    ]
    assert (records[50].id, records[50].headers["eventType"]) == ("51", b"T")
    insert_rows(pipeline, "headers", [["[1]"]])
    assert 'column "headers" is not a JSON object' in pipeline.expect_blocked(*flags)
