"""Marks, retention and polling on unusual tables, and on tables that change while a relay runs."""

import pytest

from harness.findings import connect_as_new_role
from harness.marks import (
    MARK_FLAGS,
    ONE_DAY_AGO,
    POLL_FLAGS,
    add_mark_columns,
    select_ids,
    wait_for_ids,
    wait_until_marked,
)
from harness.wait import wait_until

pytestmark = pytest.mark.all_postgres_versions

RETENTION_FLAGS = ("--retain", "10s")
EVENT_COLUMNS = "aggregate_type text, aggregate_id text, type text, payload jsonb, published_at timestamp"
HASH_PARTITIONS = """CREATE TABLE even PARTITION OF {0} FOR VALUES WITH (MODULUS 2, REMAINDER 0);
            CREATE TABLE odd PARTITION OF {0} FOR VALUES WITH (MODULUS 2, REMAINDER 1)"""
TABLE_DEFINITIONS = {
    "uuids in hash partitions": f"""
        CREATE TABLE outbox (id uuid PRIMARY KEY DEFAULT gen_random_uuid(), created_at timestamp, {EVENT_COLUMNS})
            PARTITION BY HASH (id); {HASH_PARTITIONS.format("outbox")}""",
    "domains in sub-partitions": f"""
        CREATE SCHEMA hidden; CREATE DOMAIN hidden.id AS uuid; CREATE DOMAIN hidden.event_time AS timestamp(3);
        CREATE TABLE outbox (id hidden.id DEFAULT gen_random_uuid(), created_at hidden.event_time, {EVENT_COLUMNS},
            PRIMARY KEY (id, created_at)) PARTITION BY RANGE (created_at);
        CREATE TABLE default_partition PARTITION OF outbox DEFAULT PARTITION BY HASH (id);
        {HASH_PARTITIONS.format("default_partition")}""",
}


@pytest.mark.parametrize("flags", [MARK_FLAGS, POLL_FLAGS], ids=["stream", "poll"])
@pytest.mark.parametrize("definition", TABLE_DEFINITIONS.values(), ids=TABLE_DEFINITIONS)
def test_rows_are_sent_once_marked_and_removed_when_old(pipeline, definition, flags):
    pipeline.sql(
        f"DROP TABLE outbox; {definition}; ALTER DATABASE {pipeline.database.name} SET timezone = 'Asia/Tokyo'"
    )
    pipeline.create_slot()
    pipeline.sql(f"GRANT SELECT, UPDATE, DELETE ON outbox TO {connect_as_new_role(pipeline)}")
    pipeline.insert(40, created_at="timezone('UTC', now()) + CASE WHEN n > 10 THEN -1 ELSE 1 END * interval '1 h'")
    pipeline.launch("run", *flags, *RETENTION_FLAGS)
    wait_until(
        "ten marked rows", lambda: pipeline.sql("SELECT count(*), count(published_at) FROM outbox") == [(10, 10)]
    )
    assert len({record.id for record in pipeline.read_records()}) == len(pipeline.read_records()) == 40


@pytest.mark.parametrize(
    "column", ["published_at auto_timestamp", "published boolean DEFAULT true", "published_at date NOT NULL"]
)
def test_column_that_marks_new_rows_is_rejected(pipeline, column):
    pipeline.sql("CREATE DOMAIN auto_timestamp AS timestamptz DEFAULT now()")
    add_mark_columns(pipeline, column)
    message = pipeline.expect_blocked(*POLL_FLAGS)
    assert "every new row would look published" in message
    pipeline.execute_hint_sql(message)
    pipeline.insert()
    pipeline.catch_up(*POLL_FLAGS)
    pipeline.verify()


def test_marks_are_rejected_for_a_table_with_inheritance_children(pipeline):
    add_mark_columns(pipeline)
    pipeline.sql("CREATE TABLE child_table () INHERITS (outbox)")
    assert "other tables inherit" in pipeline.expect_blocked(*POLL_FLAGS)


def test_trigger_that_skips_updates_blocks_polling_without_duplicates(pipeline):
    add_mark_columns(pipeline)
    pipeline.sql("""CREATE FUNCTION skip() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN RETURN NULL; END';
                    CREATE TRIGGER append_only BEFORE UPDATE ON outbox FOR EACH ROW EXECUTE FUNCTION skip()""")
    pipeline.insert(3)
    pipeline.launch("run", *POLL_FLAGS).wait_for_message("blocked: a delivered row has no mark")
    pipeline.sql("DROP TRIGGER append_only ON outbox")
    wait_until_marked(pipeline)
    pipeline.verify()


def test_rows_in_flight_are_marked_after_their_table_is_renamed(pipeline):
    add_mark_columns(pipeline)
    pipeline.insert()
    relay = pipeline.launch("run", *POLL_FLAGS)
    wait_until_marked(pipeline)
    with pipeline.kafka.suspend_process():
        pipeline.insert(3)
        relay.wait_for_message("waiting: ")
        pipeline.sql("ALTER TABLE outbox RENAME TO renamed")
    wait_for_ids(pipeline, [], "NOT published", "renamed")


def test_table_discovered_later_is_marked(pipeline, connector):
    add_mark_columns(pipeline)
    connector(**{"table.include.list": "public.outbox.*"})
    pipeline.launch("run", *POLL_FLAGS).wait_for_message("polling as")
    pipeline.sql("CREATE TABLE outbox_2 (LIKE outbox INCLUDING ALL)")
    pipeline.insert(3, "outbox_2")
    wait_for_ids(pipeline, [1, 2, 3], "published", "outbox_2")
    assert pipeline.get_delivered_ids() == [1, 2, 3]


@pytest.mark.postgres_from(15)
def test_retention_follows_a_changed_row_filter(pipeline):
    add_mark_columns(pipeline)
    pipeline.start(*RETENTION_FLAGS, *MARK_FLAGS, "--on-gap", "recover")
    pipeline.sql("ALTER PUBLICATION walrelay SET TABLE outbox WHERE (id > 1)")
    pipeline.insert(2, created_at=ONE_DAY_AGO)
    wait_for_ids(pipeline, [], "id = 2")
    assert (select_ids(pipeline), set(pipeline.get_delivered_ids())) == ([1], {2})


def test_retention_keeps_undelivered_rows_when_child_table_is_added_during_pass(pipeline):
    pipeline.sql("CREATE TABLE child_table (LIKE outbox INCLUDING ALL)")
    pipeline.insert(1, "child_table", created_at=ONE_DAY_AGO)
    pipeline.insert(1, created_at=ONE_DAY_AGO)
    pipeline.catch_up()
    lock_wait_query = "SELECT FROM pg_locks WHERE relation = 'outbox'::regclass AND NOT granted"
    with pipeline.database.connect() as admin:
        relay = pipeline.start("--retain", "2s")
        wait_for_ids(pipeline, [])
        with admin.transaction():
            pipeline.insert(1, created_at="now() - interval '1 s'")
            admin.execute("LOCK outbox IN SHARE MODE")
            wait_until("a delete to wait", lambda: pipeline.sql(lock_wait_query))
            admin.execute("ALTER TABLE child_table INHERIT outbox")
    relay.wait_for_message("clean-up: deleted", count=2)
    assert select_ids(pipeline) == select_ids(pipeline, table="child_table") == [1]
    assert pipeline.get_delivered_ids() == [2, 3]


def create_yearly_partitions(pipeline, years):
    pipeline.sql("DROP TABLE outbox")
    pipeline.create_table("outbox", "PARTITION BY RANGE (created_at)")
    pipeline.sql("CREATE TABLE default_partition PARTITION OF outbox DEFAULT")
    for year in years:
        bounds = f"FROM ('{year}-01-01') TO ('{year + 1}-01-01')"
        pipeline.sql(f"CREATE TABLE y{year} PARTITION OF outbox FOR VALUES {bounds}")


def test_partition_with_dependent_view_is_emptied_and_others_are_dropped(pipeline):
    create_yearly_partitions(pipeline, [2001, 2002])
    pipeline.sql("CREATE VIEW report AS SELECT FROM y2001")
    pipeline.insert(3, created_at="make_date(2000 + n, 6, 1)")
    pipeline.start(*RETENTION_FLAGS).wait_for_message("clean-up: deleted 2 rows and dropped 1 partitions")
    assert select_ids(pipeline) == []
    assert pipeline.get_delivered_ids() == [1, 2, 3]
    partitions = pipeline.database.column("SELECT relname::text FROM pg_class WHERE relispartition ORDER BY 1")
    assert partitions == ["default_partition", "y2001"]
    assert pipeline.database.value("SELECT count(*) FROM report") == 0


def test_partition_is_dropped_with_standard_conforming_strings_off(pipeline):
    create_yearly_partitions(pipeline, [2001])
    pipeline.sql(f"ALTER DATABASE {pipeline.database.name} SET standard_conforming_strings = off")
    pipeline.start(*RETENTION_FLAGS).wait_for_message("clean-up: deleted 0 rows and dropped 1 partitions")


def test_locked_root_table_causes_one_drop_attempt_per_pass(private_pipeline):
    pipeline = private_pipeline
    create_yearly_partitions(pipeline, range(2001, 2006))
    pipeline.insert(1, created_at=ONE_DAY_AGO)
    pipeline.catch_up()
    with pipeline.database.connect() as reader, reader.transaction():
        reader.execute("SELECT FROM outbox")
        pipeline.start(*RETENTION_FLAGS).wait_for_message("clean-up: deleted 1 rows")
        log = pipeline.database.server.log.read_text()
    assert "DROP TABLE public.y2001" in log
    assert "DROP TABLE public.y2002" not in log
