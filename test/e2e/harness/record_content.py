"""Helpers and constants for the tests of what a record contains."""

from harness.kafka import Record
from harness.pipeline import Pipeline

TRACE_ID = "0af7651916cd43dd8448eb211c80319c"
SPAN_ID = "b7ad6b7169203331"
TRACEPARENT = f"00-{TRACE_ID}-{SPAN_ID}-01"


def get_content(record: Record) -> tuple:
    """Returns the parts of `record` that do not depend on when it was sent."""
    return record.topic, record.key, record.value, record.headers


def relay_by_snapshot_and_stream(pipeline: Pipeline, insert_sql: str, *flags: str) -> Record:
    """Runs `insert_sql` before the first start and again after it, and returns the record, which must be identical."""
    for _ in "snapshot", "stream":
        pipeline.sql(insert_sql)
        pipeline.catch_up(*flags)
    from_snapshot, from_stream = pipeline.read_records()
    assert get_content(from_snapshot) == get_content(from_stream)
    return from_stream
