"""Tables that are created, dropped and altered while a Debezium file's filters select them."""

import pytest

from harness.connector import NO_CONVERTERS, expect_usage_error
from harness.wait import wait_until


def create_debezium_publication_and_slot(pipeline, tables="ALL TABLES"):
    """Creates them as Debezium does: all operations are published, and partitions under their own names."""
    pipeline.sql(f"CREATE PUBLICATION dbz_publication FOR {tables}")
    pipeline.slot.create()


def create_partitioned_outbox(pipeline):
    pipeline.sql("DROP TABLE outbox")
    pipeline.create_table("outbox", "PARTITION BY RANGE (id)")
    pipeline.sql("CREATE TABLE outbox_1 PARTITION OF outbox FOR VALUES FROM (0) TO (3)")
    pipeline.sql("CREATE TABLE outbox_2 PARTITION OF outbox FOR VALUES FROM (3) TO (99)")


def test_slot_advances_after_a_matched_partition_is_dropped(pipeline, connector):
    create_partitioned_outbox(pipeline)
    create_debezium_publication_and_slot(pipeline)
    connector(**{"table.include.list": "public.outbox_.*"})
    pipeline.start()
    pipeline.deliver(2)
    pipeline.sql("DROP TABLE outbox_1")
    pipeline.insert(2)
    pipeline.slot.wait_until_confirmed()
    assert pipeline.get_delivered_ids() == [1, 2, 3, 4]


def test_partition_detached_with_undelivered_events_blocks_until_attached(pipeline, connector):
    create_partitioned_outbox(pipeline)
    create_debezium_publication_and_slot(pipeline)
    connector()
    pipeline.insert(4)
    pipeline.sql("ALTER TABLE outbox DETACH PARTITION outbox_1")
    assert "may be a partition that was detached" in pipeline.expect_blocked()
    pipeline.sql("ALTER TABLE outbox ATTACH PARTITION outbox_1 FOR VALUES FROM (0) TO (3)")
    pipeline.catch_up()
    pipeline.verify()


@pytest.mark.parametrize(
    ("break_sql", "fix_sql"),
    [
        ("ALTER TABLE second RENAME payload TO body", "ALTER TABLE second RENAME body TO payload"),
        ("ALTER PUBLICATION dbz_publication DROP TABLE second", "ALTER PUBLICATION dbz_publication ADD TABLE second"),
    ],
    ids=["column renamed", "unpublished"],
)
def test_outbox_discovered_without_a_filter_blocks_when_it_becomes_invalid(pipeline, connector, break_sql, fix_sql):
    pipeline.create_table("second")
    create_debezium_publication_and_slot(pipeline, "TABLE outbox, second")
    connector(**{"table.include.list": None})
    relay = pipeline.start()
    pipeline.sql(break_sql)
    relay.wait_for_message("blocked: ")
    commit_count_sql = "SELECT xact_commit FROM pg_stat_database WHERE datname = %s"
    admin, name = pipeline.database.server.admin, pipeline.database.name
    initial_commit_count = admin.value(commit_count_sql, name)
    wait_until("several retries", lambda: admin.value(commit_count_sql, name) >= initial_commit_count + 100)
    assert not relay.get_messages("resumed")
    pipeline.sql(fix_sql)
    if "PUBLICATION" in fix_sql:  # The time outside the publication remains a gap.
        pipeline.recover()
    relay.wait_for_message("resumed")


def test_new_table_that_the_filter_matches_blocks_while_unpublished(pipeline, connector):
    connector(**{"table.include.list": "public.outbox.*", "publication.autocreate.mode": "filtered"})
    relay = pipeline.start()
    pipeline.create_table("outbox_b")
    pipeline.execute_hint_sql(relay.wait_for_message("blocked: table public.outbox_b is not in publication"))
    pipeline.insert(2, table="outbox_b")
    pipeline.slot.wait_until_confirmed()
    pipeline.verify("outbox_b")


def test_table_without_a_replica_identity_is_not_added_where_deletes_are_published(pipeline, connector):
    pipeline.create_table("second")
    create_debezium_publication_and_slot(pipeline, "TABLE outbox")
    connector(**{"table.include.list": "public.(outbox|second)", "publication.autocreate.mode": "filtered"})
    pipeline.execute_hint_sql(pipeline.expect_blocked())
    pipeline.insert(1, table="second")
    assert pipeline.sql("DELETE FROM second RETURNING id") == [(1,)]
    pipeline.catch_up()
    assert pipeline.get_delivered_ids() == [1]


def test_snapshot_reads_an_inheritance_child_once(pipeline, connector):
    pipeline.sql("CREATE TABLE outbox_old () INHERITS (outbox)")
    pipeline.insert(2, table="outbox_old")
    connector(**{"table.include.list": "public.outbox.*"})
    pipeline.catch_up()
    pipeline.verify()


def test_lock_on_another_table_does_not_delay_delivery(pipeline, connector):
    pipeline.sql("CREATE TABLE orders (id int)")
    create_debezium_publication_and_slot(pipeline)
    connector()
    with pipeline.database.connect() as migration, migration.transaction():
        migration.execute("LOCK orders")
        pipeline.insert(2)
        pipeline.catch_up()
    pipeline.verify()


def test_default_converters_are_not_assumed_for_a_slot_that_replaces_the_files_slot(pipeline, connector):
    pipeline.slot.create("test_decoding")
    connector(**NO_CONVERTERS)
    assert f'did not start slot "{pipeline.slot.name}"' in expect_usage_error(
        pipeline, "--slot", f"{pipeline.slot.name}_new"
    )


def test_standby_logs_the_error_that_will_block_it(pipeline, connector):
    pipeline.sql("CREATE PUBLICATION walrelay FOR ALL TABLES")
    pipeline.slot.create()
    connector(**{"publication.name": "walrelay", "transforms.outbox.table.field.event.key": "missing"})
    with pipeline.slot.hold_with_pg_recvlogical():
        relay = pipeline.launch("run")
        relay.wait_for_message("standby: ")
    assert 'has no published column "missing"' in relay.get_messages("this will block once the slot is free: ")[0]
