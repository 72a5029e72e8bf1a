"""Shared functions of the mark, retention and polling tests."""

from harness.wait import wait_until

MARK_FLAGS = ("--mark-published",)
POLL_FLAGS = ("--source", "poll", *MARK_FLAGS)
ONE_DAY_AGO = "now() - interval '1 day'"


def add_mark_columns(pipeline, columns="published boolean NOT NULL DEFAULT false, published_at timestamptz"):
    additions = "".join(f", ADD {column}" for column in columns.split(", "))
    pipeline.sql(f"ALTER TABLE outbox ADD PRIMARY KEY (id){additions}")


def select_ids(pipeline, where="true", table="outbox"):
    return pipeline.database.column(f"SELECT id FROM {table} WHERE {where} ORDER BY id")


def wait_for_ids(pipeline, expected, where="true", table="outbox"):
    wait_until(
        f"rows {expected} to be those with {where}", lambda: select_ids(pipeline, where, table) == list(expected)
    )


def wait_until_marked(pipeline):
    wait_for_ids(pipeline, [], "NOT published")


def assert_marked_rows_were_delivered(pipeline):
    """Reads the table before Kafka, so that a later delivery cannot hide a premature mark."""
    marked = set(select_ids(pipeline, "published"))
    pipeline.kafka.wait_for_open_transactions(pipeline.prefix)
    assert marked <= set(pipeline.get_delivered_ids())
