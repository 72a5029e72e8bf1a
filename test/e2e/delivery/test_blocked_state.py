"""On an error that requires action, the relay logs it, confirms nothing beyond it, and resumes once it is fixed."""

import pytest

from harness.postgres import PASSWORD_ROLE
from harness.wait import wait_until


def assert_resumes(pipeline, relay, *tables):
    """Asserts that `relay` resumes, has sent no duplicate, and has logged the cause once."""
    relay.wait_for_message("resumed")
    pipeline.insert(5)
    pipeline.slot.wait_until_confirmed()
    pipeline.verify(*tables)
    assert len(relay.get_messages("blocked: ")) == 1


def assert_resumes_after_recovery(pipeline, relay):
    """Asserts that `relay` reports a gap, and resumes after `slot recover`, which may repeat events."""
    message = relay.wait_for_message("blocked: ")
    assert "outbox" in message
    assert "walrelay slot recover" in message
    pipeline.insert(5)
    pipeline.recover()
    relay.wait_for_message("resumed")
    pipeline.insert(5)
    pipeline.slot.wait_until_confirmed()
    pipeline.verify(duplicates=True)


def test_resumes_after_missing_table_is_created(pipeline):
    pipeline.sql("DROP TABLE outbox")
    relay = pipeline.launch("run")
    assert "outbox" in relay.wait_for_message("blocked: ")
    pipeline.create_table("outbox")
    relay.wait_until_streaming()
    assert_resumes(pipeline, relay)


def test_resumes_after_missing_column_is_added(pipeline):
    relay = pipeline.launch("run", "--header", "tenant")
    assert "tenant" in relay.wait_for_message("blocked: ")
    pipeline.sql("ALTER TABLE outbox ADD tenant text")
    relay.wait_until_streaming()
    assert_resumes(pipeline, relay)


def test_resumes_after_table_is_set_logged(pipeline):
    pipeline.sql("ALTER TABLE outbox SET UNLOGGED")
    relay = pipeline.launch("run")
    message = relay.wait_for_message("blocked: ")
    assert "unlogged" in message
    pipeline.execute_hint_sql(message)
    relay.wait_until_streaming()
    assert_resumes(pipeline, relay)


def test_resumes_after_rejected_password_is_changed(pipeline):
    role = f"{pipeline.database.name}_relay"
    pipeline.sql(f"CREATE ROLE {role} LOGIN SUPERUSER PASSWORD 'old' IN ROLE {PASSWORD_ROLE}")
    pipeline.options["--database"] = pipeline.database.uri(user=role)
    relay = pipeline.launch("run", env={"PGPASSWORD": "new"})
    assert "password" in relay.wait_for_message("blocked: ")
    pipeline.sql(f"ALTER ROLE {role} PASSWORD 'new'")
    relay.wait_until_streaming()
    assert_resumes(pipeline, relay)


def test_resumes_after_unpublished_table_is_published_again(pipeline):
    relay = pipeline.start()
    pipeline.insert(5)
    pipeline.sql("ALTER PUBLICATION walrelay DROP TABLE outbox")
    assert_resumes_after_recovery(pipeline, relay)


def test_resumes_after_replacement_table_is_published(pipeline):
    relay = pipeline.start()
    pipeline.sql("CREATE TABLE new (LIKE outbox INCLUDING ALL); DROP TABLE outbox; ALTER TABLE new RENAME TO outbox")
    assert_resumes_after_recovery(pipeline, relay)


def test_resumes_after_column_rename_is_reverted(pipeline):
    relay = pipeline.start()
    pipeline.sql("ALTER TABLE outbox RENAME payload TO body")
    assert "payload" in relay.wait_for_message("blocked: ")
    pipeline.sql("ALTER TABLE outbox RENAME body TO payload")
    assert_resumes(pipeline, relay)


def test_resumes_after_added_partition_is_set_logged(pipeline):
    pipeline.sql("DROP TABLE outbox")
    pipeline.create_table("outbox", "PARTITION BY LIST (aggregate_type)")
    pipeline.sql("CREATE TABLE orders PARTITION OF outbox FOR VALUES IN ('order')")
    relay = pipeline.start()
    pipeline.sql("CREATE UNLOGGED TABLE default_partition PARTITION OF outbox DEFAULT")
    message = relay.wait_for_message("blocked: ")
    assert "default_partition" in message
    pipeline.execute_hint_sql(message)
    assert_resumes(pipeline, relay)


def test_resumes_after_publication_publishes_inserts_again(pipeline):
    relay = pipeline.start()
    pipeline.sql("ALTER PUBLICATION walrelay SET (publish = 'truncate')")
    assert_resumes_after_recovery(pipeline, relay)


def test_resumes_after_missing_topic_is_created(pipeline, kafka):
    relay = pipeline.start("-X", "allow.auto.create.topics=false")
    pipeline.insert(5)
    pipeline.insert(aggregate_type="'invoice'")
    pipeline.insert(5)
    assert pipeline.topic("invoice") in relay.wait_for_message("blocked: ")
    assert pipeline.slot.count_unconfirmed_events() == 6
    kafka.create_topic(pipeline.topic("invoice"))
    assert_resumes(pipeline, relay)


def test_topic_metadata_is_fetched_together_and_missing_topic_blocks_only_later_events(pipeline, kafka):
    route_count, missing_route = 30, 20
    for route in set(range(1, route_count + 1)) - {missing_route}:
        kafka.create_topic(pipeline.topic(str(route)), partitions=1)
    pipeline.insert(route_count, aggregate_type="n")  # The snapshot reads them all in one batch.
    relay = pipeline.launch("run", "-X", "allow.auto.create.topics=false", "-X", "debug=metadata")
    wait_until(
        "the missing topic to be logged",
        lambda: f'topic "{pipeline.topic(str(missing_route))}" does not exist' in relay.stderr,
    )
    assert sorted(pipeline.get_delivered_ids()) == list(range(1, missing_route))
    assert f"Request metadata for {route_count} topic(s): application requested" in relay.stderr
    kafka.create_topic(pipeline.topic(str(missing_route)))
    wait_until("the remaining events", lambda: len(pipeline.get_delivered_ids()) == route_count)
    pipeline.verify()


def test_metadata_prefetch_is_bounded_when_each_row_has_its_own_topic(pipeline):
    pipeline.insert(400)  # The first batches of a snapshot are small.
    pipeline.insert(2000, aggregate_type="n")
    relay = pipeline.launch("run", "-X", "allow.auto.create.topics=false", "-X", "debug=topic")
    wait_until(
        "the missing topic to be logged", lambda: f'topic "{pipeline.topic("1")}" does not exist' in relay.stderr
    )
    assert relay.stderr.count(f"New local topic: {pipeline.prefix}") == 1 + 256


@pytest.mark.parametrize(
    "fix_sql", ["UPDATE outbox SET aggregate_type = 'order'", "DELETE FROM outbox"], ids=["corrected", "deleted"]
)
def test_resumes_after_snapshot_row_without_a_route_is_fixed(pipeline, fix_sql):
    pipeline.insert(9, aggregate_type="CASE WHEN n <> 5 THEN 'order' END", aggregate_id="'one key'")
    relay = pipeline.launch("run")
    assert "aggregate_type" in relay.wait_for_message("blocked: ")
    assert wait_until("the earlier rows", lambda: pipeline.get_delivered_ids()[3:]) == [4]
    pipeline.sql(f"{fix_sql} WHERE id = 5")
    assert_resumes(pipeline, relay)


UNDELIVERABLE_CASES = {
    "null route": ({"aggregate_type": "NULL"}, "NULL"),
    "illegal topic name": ({"aggregate_type": "'not a topic'"}, "not a topic"),
    "too large": ({"payload": "to_jsonb(repeat('secret', 400000))"}, "large"),
}


@pytest.mark.parametrize(("columns", "cause"), UNDELIVERABLE_CASES.values(), ids=UNDELIVERABLE_CASES)
def test_undeliverable_event_blocks_after_earlier_events_are_delivered(pipeline, columns, cause):
    pipeline.create_slot()
    pipeline.insert(3, aggregate_id="'one key'")
    pipeline.insert(**{"aggregate_id": "'one key'", "payload": """'"secret"'""", **columns})
    pipeline.insert(3, aggregate_id="'one key'")
    message = pipeline.expect_blocked()
    assert cause in message
    assert "secret" not in message
    assert pipeline.get_delivered_ids() == [1, 2, 3]
    assert pipeline.slot.count_unconfirmed_events() == 4


def test_blocked_relay_does_not_resend_the_start_of_the_transaction(pipeline):
    pipeline.create_slot()
    pipeline.insert(5, aggregate_type="CASE WHEN n <> 4 THEN 'order' END", aggregate_id="'one key'")
    relay = pipeline.launch("run")
    relay.wait_for_message("blocked: ")
    for _ in range(3):
        pipeline.slot.wait_for_status_update()
    assert len(relay.stop().get_messages("blocked: ")) == 1
    assert pipeline.get_delivered_ids() == [1, 2, 3]
    assert pipeline.slot.count_unconfirmed_events() == 5


def test_resumes_after_topic_limit_is_raised_for_oversized_record(pipeline, kafka):
    topic = pipeline.topic("small")
    kafka.create_topic(topic, config={"max.message.bytes": "10000"})
    pipeline.create_slot()
    incompressible_payload = "(SELECT to_jsonb(string_agg(md5(i::text), '')) FROM generate_series(1, 2000) AS i)"
    for payload in "'1'", incompressible_payload, "'3'":
        pipeline.insert(aggregate_type="'small'", aggregate_id="'one key'", payload=payload)
    relay = pipeline.launch("run")
    assert topic in relay.wait_for_message("blocked: ")
    assert pipeline.get_delivered_ids() == [1]
    kafka.configure_topic(topic, "max.message.bytes", "1000000")
    pipeline.slot.wait_until_confirmed()
    pipeline.verify(duplicates=True)


def test_relay_does_not_confirm_events_of_published_table_that_it_does_not_read(pipeline):
    pipeline.create_table("second_outbox")
    old_relay = pipeline.start()
    pipeline.sql("ALTER PUBLICATION walrelay ADD TABLE second_outbox")
    pipeline.insert(5, "second_outbox")
    assert "second_outbox" in old_relay.wait_for_message("blocked: ")
    old_relay.stop()
    assert pipeline.slot.count_unconfirmed_events() == 5
    pipeline.catch_up("--table", "outbox", "--table", "second_outbox")
    pipeline.verify("second_outbox")
