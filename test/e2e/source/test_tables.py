"""Which tables are relayed: several, partitioned, changing, and through publications that an administrator created."""

import pytest

from harness.delivery_checker import compare_records

# The columns of a partition, in a different order than those of its root table.
REORDERED_COLUMNS = """payload jsonb, created_at timestamptz, type text, aggregate_id text, aggregate_type text,
              id bigint NOT NULL"""


def partition_outbox(pipeline):
    pipeline.sql("DROP TABLE outbox")
    pipeline.create_table("outbox", "PARTITION BY RANGE (id)")
    pipeline.sql("CREATE TABLE first_ten PARTITION OF outbox FOR VALUES FROM (1) TO (11)")


def attach_partition(pipeline):
    pipeline.sql(f"CREATE TABLE remaining_ids ({REORDERED_COLUMNS})")
    pipeline.sql("ALTER TABLE outbox ATTACH PARTITION remaining_ids FOR VALUES FROM (11) TO (MAXVALUE)")


def create_publication_and_slot(pipeline, definition):
    """Sets up the publication and the slot as an administrator would."""
    pipeline.sql(f"CREATE PUBLICATION walrelay {definition}")
    pipeline.slot.create()


def test_several_tables_are_routed_to_their_topics(pipeline):
    pipeline.sql("CREATE SCHEMA billing")
    pipeline.create_table("billing.outbox")
    for _ in "backfill", "stream":
        pipeline.insert(10)
        pipeline.insert(10, "billing.outbox", aggregate_type="'invoice'")
        pipeline.catch_up("--table", "outbox", "--table", "billing.outbox")
    pipeline.verify("outbox", "billing.outbox")
    assert {record.topic for record in pipeline.read_records()} == {pipeline.topic("order"), pipeline.topic("invoice")}


def test_partitioned_table_is_published_through_its_root(pipeline):
    partition_outbox(pipeline)
    pipeline.insert(5)
    pipeline.start()
    attach_partition(pipeline)
    pipeline.insert(15)
    pipeline.slot.wait_until_confirmed()
    pipeline.verify()


def test_partitions_published_under_their_own_names_map_to_their_root(pipeline):
    partition_outbox(pipeline)
    create_publication_and_slot(pipeline, "FOR TABLE outbox WITH (publish_via_partition_root = false)")
    pipeline.insert(5)
    pipeline.start()
    pipeline.slot.wait_until_confirmed()
    attach_partition(pipeline)
    pipeline.insert(15)
    pipeline.slot.wait_until_confirmed()
    pipeline.verify()


def test_table_altered_while_streaming_loses_nothing(pipeline):
    pipeline.sql("DROP TABLE outbox")
    pipeline.sql("CREATE TABLE outbox (unused int, id serial, aggregate_type text, aggregate_id text, type text)")
    pipeline.sql("ALTER TABLE outbox ADD payload jsonb")
    relay = pipeline.start()
    for alter_clause in "ADD extra int DEFAULT 1", "DROP unused", "ALTER payload TYPE text", "ALTER id TYPE bigint":
        pipeline.insert(5)
        pipeline.sql(f"ALTER TABLE outbox {alter_clause}")
    pipeline.insert(5)
    pipeline.slot.wait_until_confirmed()
    pipeline.verify()
    assert relay.get_errors() == []


def test_adopted_publication_of_all_tables_relays_only_outbox_inserts(pipeline):
    pipeline.sql("ALTER TABLE outbox ADD PRIMARY KEY (id); CREATE TABLE orders (id int PRIMARY KEY)")
    pipeline.create_table("same_columns")
    create_publication_and_slot(pipeline, "FOR ALL TABLES")
    pipeline.insert(10)
    pipeline.insert(10, "same_columns")
    pipeline.sql("INSERT INTO orders VALUES (1); UPDATE orders SET id = 2; DELETE FROM orders")
    pipeline.insert(10)
    committed = pipeline.get_committed_events()
    pipeline.sql("UPDATE outbox SET payload = '{}'; DELETE FROM outbox WHERE id < 5; TRUNCATE outbox")
    pipeline.catch_up()
    compare_records(committed, pipeline.read_records()).assert_valid()
    assert pipeline.sql("SELECT puballtables, pubupdate FROM pg_publication") == [(True, True)]


@pytest.mark.postgres_from(15)
def test_row_filter_applies_to_backfill_and_stream(pipeline):
    pipeline.sql("CREATE PUBLICATION walrelay FOR TABLE outbox WHERE (type <> 'Private') WITH (publish = 'insert')")
    types = "(ARRAY['Public', 'Private', NULL])[n]"
    pipeline.insert(3, type=types)
    pipeline.launch("slot create").expect_exit(0)
    pipeline.insert(3, type=types)
    pipeline.catch_up()
    assert pipeline.get_delivered_ids() == [1, 4]


def test_own_publication_lets_the_application_update_and_delete(pipeline):
    """The table has no replica identity, so publishing updates or deletes would make them fail."""
    pipeline.create_slot()
    pipeline.insert(10)
    committed = pipeline.get_committed_events()
    pipeline.sql("UPDATE outbox SET payload = '{}'; DELETE FROM outbox")
    pipeline.catch_up()
    compare_records(committed, pipeline.read_records()).assert_valid()
