"""Without marks, --retain keeps and counts the rows that no snapshot and no stream has carried."""

import pytest

from harness.endpoint import Endpoint
from harness.findings import connect_as_new_role
from harness.marks import ONE_DAY_AGO, select_ids, wait_for_ids
from harness.wait import wait_until

RETENTION_FLAGS = ("--retain", "10s")
ONE_WEEK_AGO = "now() - interval '7 days'"
KEPT_ROWS_PREFIX = "clean-up: keeping "
CREATE_PUBLICATION = "CREATE PUBLICATION walrelay FOR TABLE outbox WITH (publish = 'insert')"


def get_ids_after_delete_pass(pipeline, table="outbox"):
    """Inserts an expired probe row, waits until it is delivered and deleted, and returns the remaining ids."""
    pipeline.insert(1, table, created_at="now() - interval '1 hour'", aggregate_id="'probe'")
    wait_for_ids(pipeline, [], "aggregate_id = 'probe'", table)
    return select_ids(pipeline, table=table)


def test_rows_skipped_by_backfill_none_are_kept_and_counted_until_they_are_sent(pipeline):
    pipeline.insert(3, created_at="timestamptz '2020-01-01Z' + n * interval '1 day'")
    pipeline.create_slot()
    endpoint = Endpoint(pipeline, *RETENTION_FLAGS)
    assert get_ids_after_delete_pass(pipeline) == [1, 2, 3]
    endpoint.wait_for_metric("unsent_rows", 3)
    pipeline.sql("UPDATE outbox SET type = 'Updated'")
    pipeline.sql("VACUUM FULL outbox")
    assert get_ids_after_delete_pass(pipeline) == [1, 2, 3]
    assert endpoint.relay.stop().get_messages(KEPT_ROWS_PREFIX) == [
        "clean-up: keeping 3 expired rows of public.outbox, from 2020-01-02 00:00:00+00 to 2020-01-04 00:00:00+00,"
        " that may not have been sent. Remedy: Send every row with `walrelay slot recover --resend all`,"
        " or delete them."
    ]

    pipeline.recover("--resend", "all")
    endpoint = Endpoint(pipeline, *RETENTION_FLAGS)
    wait_for_ids(pipeline, [])
    endpoint.wait_for_metric("unsent_rows", 0)
    assert pipeline.get_delivered_ids() == [1, 2, 3, 4, 5]


def test_backfill_age_keeps_only_the_older_rows_out_of_the_archive(pipeline):
    pipeline.sql("CREATE TABLE history (LIKE outbox)")
    pipeline.insert(2, created_at=ONE_WEEK_AGO)
    pipeline.insert(2, created_at=ONE_DAY_AGO)
    pipeline.launch("slot create", "--backfill", "2d").expect_exit(0)
    pipeline.start(*RETENTION_FLAGS, "--archive-table", "history")
    assert get_ids_after_delete_pass(pipeline) == [1, 2]
    assert select_ids(pipeline, table="history") == pipeline.get_delivered_ids() == [3, 4, 5]


def test_unsent_rows_with_extreme_times_do_not_keep_later_rows(pipeline):
    for time in ["'-infinity'", "'infinity'", "'200000-01-01'", "NULL", ONE_WEEK_AGO]:
        pipeline.insert(1, created_at=time)
    pipeline.create_slot()
    pipeline.start(*RETENTION_FLAGS)
    assert get_ids_after_delete_pass(pipeline) == [1, 2, 3, 4, 5]


@pytest.mark.parametrize("alteration", ["ADD note text", "DROP created_at"], ids=["both_columns", "first_is_dropped"])
def test_unsent_rows_are_kept_when_the_time_column_changes(pipeline, alteration):
    pipeline.sql(f"ALTER TABLE outbox ADD inserted_at timestamptz DEFAULT {ONE_DAY_AGO}")
    pipeline.insert(2, created_at=f"CASE n WHEN 1 THEN {ONE_WEEK_AGO} END")
    pipeline.create_slot()
    pipeline.sql(f"ALTER TABLE outbox {alteration}")
    pipeline.start(*RETENTION_FLAGS, "--time-column", "inserted_at")
    pipeline.insert(1, inserted_at="now() - interval '1 hour'")
    wait_for_ids(pipeline, [1, 2])


@pytest.mark.all_postgres_versions
def test_adopted_slot_keeps_only_the_rows_that_it_does_not_hold(pipeline):
    pipeline.insert(2, created_at=ONE_WEEK_AGO)
    pipeline.sql(CREATE_PUBLICATION)
    pipeline.slot.create()
    pipeline.insert(3, created_at=ONE_DAY_AGO)
    pipeline.catch_up()
    pipeline.insert(1, created_at=ONE_DAY_AGO)
    pipeline.start(*RETENTION_FLAGS)
    assert get_ids_after_delete_pass(pipeline) == [1, 2]
    assert pipeline.get_delivered_ids() == [3, 4, 5, 6, 7]


def test_rows_of_a_gap_are_kept_while_blocked_and_after_resend_none(pipeline):
    pipeline.create_slot()
    pipeline.insert(2, created_at=ONE_DAY_AGO)
    pipeline.slot.advance()
    relay = pipeline.launch("run", *RETENTION_FLAGS)
    relay.wait_for_message("blocked: ")
    relay.stop()
    pipeline.recover("--resend", "none")
    pipeline.start(*RETENTION_FLAGS)
    assert get_ids_after_delete_pass(pipeline) == [1, 2]


def test_rows_of_a_recovered_gap_expire(pipeline):
    pipeline.insert(1, created_at=ONE_WEEK_AGO)
    pipeline.create_slot()
    pipeline.insert(2, created_at=ONE_DAY_AGO)
    pipeline.slot.advance()
    pipeline.start(*RETENTION_FLAGS, "--on-gap", "recover")
    assert get_ids_after_delete_pass(pipeline) == [1]
    assert {2, 3} <= set(pipeline.get_delivered_ids())


def test_added_table_keeps_rows_inserted_before_it_was_published(pipeline):
    """Row 2 is inserted before the table is published, and commits after the relay has started."""
    pipeline.create_table("added")
    pipeline.insert(1, "added", created_at=ONE_WEEK_AGO)
    pipeline.create_slot()
    with pipeline.database.connect() as writer, writer.transaction():
        writer.execute(f"INSERT INTO added (aggregate_type, created_at) VALUES ('order', {ONE_DAY_AGO})")
        pipeline.sql("ALTER PUBLICATION walrelay ADD TABLE added")
        relay = pipeline.start(*RETENTION_FLAGS, "--table", "outbox", "--table", "added")
    relay.wait_for_message(KEPT_ROWS_PREFIX)
    assert {1, 2} <= set(get_ids_after_delete_pass(pipeline, "added")) | set(pipeline.get_delivered_ids())


@pytest.mark.all_postgres_versions
@pytest.mark.postgres_from(15)
def test_row_filter_keeps_every_row_and_its_removal_keeps_the_earlier_ones(pipeline):
    pipeline.sql(CREATE_PUBLICATION.replace(" WITH", " WHERE (aggregate_id = 'key-1') WITH"))
    pipeline.create_slot()
    pipeline.insert(3, created_at=ONE_DAY_AGO)
    pipeline.sql("UPDATE outbox SET aggregate_id = 'key-1' WHERE id = 2")
    endpoint = Endpoint(pipeline, *RETENTION_FLAGS)
    endpoint.wait_for_metric("unsent_rows", 3)
    [message] = endpoint.relay.stop().get_messages(KEPT_ROWS_PREFIX)
    assert "Remedy: Add --mark-published: under the publication's row filter" in message

    pipeline.sql("ALTER PUBLICATION walrelay SET TABLE outbox")
    pipeline.start(*RETENTION_FLAGS, "--on-gap", "recover")
    assert {1, 2, 3} <= set(get_ids_after_delete_pass(pipeline)) | set(pipeline.get_delivered_ids())


def test_every_row_is_kept_without_a_checkpoint(pipeline):
    pipeline.insert(2, created_at=ONE_DAY_AGO)
    relay = pipeline.start(*RETENTION_FLAGS, "--checkpoint", "none")
    assert "Remedy: Add --mark-published or remove --checkpoint none" in relay.wait_for_message(KEPT_ROWS_PREFIX)
    assert select_ids(pipeline) == pipeline.get_delivered_ids() == [1, 2]


def create_partitioned_outbox(pipeline):
    pipeline.sql("DROP TABLE outbox")
    pipeline.create_table("outbox", "PARTITION BY RANGE (created_at)")
    pipeline.sql("CREATE TABLE recent PARTITION OF outbox FOR VALUES FROM ('2020-01-01') TO (MAXVALUE)")


def format_bounds(year):
    return f"FOR VALUES FROM ('{year}-01-01') TO ('{year + 1}-01-01')"


def format_insert(table, year):
    return f"INSERT INTO {table} (aggregate_type, created_at) VALUES ('order', '{year}-06-01')"


def format_attach(year):
    return f"ALTER TABLE outbox ATTACH PARTITION y{year} {format_bounds(year)}"


def list_tables(pipeline):
    return pipeline.database.column("SELECT tablename::text FROM pg_tables WHERE tablename ~ '^y' ORDER BY 1")


@pytest.mark.all_postgres_versions
@pytest.mark.parametrize("is_running", [True, False], ids=["running", "stopped"])
def test_only_partitions_that_were_attached_with_rows_are_kept(pipeline, is_running):
    create_partitioned_outbox(pipeline)
    pipeline.create_slot()
    if is_running:
        pipeline.start(*RETENTION_FLAGS)
    like_outbox = "(LIKE outbox INCLUDING ALL)"
    # Each line is one transaction.
    for statements in [
        [f"CREATE TABLE y2001 {like_outbox}", format_insert("y2001", 2001), format_attach(2001)],
        [f"CREATE TABLE y2002 {like_outbox}", format_attach(2002), format_insert("outbox", 2002)],
        [f"CREATE TABLE y2003 PARTITION OF outbox {format_bounds(2003)}", format_insert("outbox", 2003)],
        [
            f"CREATE TABLE y2004 PARTITION OF outbox {format_bounds(2004)}",
            "ALTER TABLE outbox DETACH PARTITION y2004",
            format_insert("y2004", 2004),
            format_attach(2004),
        ],
        [
            f"CREATE TABLE y2005 {like_outbox} PARTITION BY LIST (type)",
            "CREATE TABLE y2005_leaf PARTITION OF y2005 DEFAULT",
            format_insert("y2005", 2005),
            format_attach(2005),
        ],
    ]:
        pipeline.sql("; ".join(statements))
    if not is_running:
        pipeline.start(*RETENTION_FLAGS)
    expected_tables = ["y2001", "y2004", "y2005", "y2005_leaf"]
    wait_until("the delivered partitions to be dropped", lambda: list_tables(pipeline) == expected_tables)
    assert get_ids_after_delete_pass(pipeline) == [1, 4, 5]
    assert pipeline.get_delivered_ids() == [2, 3, 6]


def test_attachment_is_measured_once_with_privileges_on_the_root_only(pipeline):
    create_partitioned_outbox(pipeline)
    pipeline.create_slot()
    pipeline.sql(f"GRANT SELECT, DELETE ON outbox TO {connect_as_new_role(pipeline)}")
    relay = pipeline.start()
    pipeline.sql("CREATE TABLE y2001 (LIKE outbox INCLUDING ALL)")
    pipeline.sql(format_insert("y2001", 2001))
    pipeline.sql(format_attach(2001))
    pipeline.insert(1, created_at="'2001-07-01'")
    pipeline.slot.wait_until_confirmed()
    relay.stop()
    pipeline.start(*RETENTION_FLAGS)
    assert get_ids_after_delete_pass(pipeline) == [1]
