"""The slot or the publication is removed while a relay runs. The resulting gap is always reported."""

import pytest

from harness.delivery_checker import compare_records
from harness.wait import wait_until


def start_and_deliver(pipeline, *flags):
    relay = pipeline.start(*flags)
    pipeline.deliver()
    return relay


def assert_backfill_closes_the_gap(pipeline, *flags):
    pipeline.launch("slot create", *flags).expect_exit(0)
    pipeline.deliver()
    pipeline.verify(duplicates=True)


def assert_replacing_the_slot_closes_the_gap(pipeline, *flags):
    pipeline.launch("slot drop", "--force", *flags).expect_exit(0)
    assert_backfill_closes_the_gap(pipeline, *flags)


def assert_hint_closes_the_gap(pipeline, message):
    """A relay must be running."""
    assert "`walrelay slot recover`" in message
    pipeline.recover()
    pipeline.deliver()
    assert compare_records(pipeline.get_committed_events(), pipeline.read_records()).lost == []


def test_dropped_slot_blocks(pipeline, mode):
    relay = start_and_deliver(pipeline, *mode.flags)
    with relay.suspend_process():
        pipeline.slot.terminate_holder()
        pipeline.slot.drop()
        pipeline.insert(10)
    assert "walrelay slot recover" in relay.wait_for_message("blocked: ")
    assert pipeline.database.list_slots() == []
    assert_backfill_closes_the_gap(pipeline, *mode.flags)
    assert relay.get_errors() == relay.get_messages("blocked: ")


def test_dropped_slot_and_publication_are_not_treated_as_a_first_start(pipeline):
    relay = start_and_deliver(pipeline)
    with relay.suspend_process():
        pipeline.slot.terminate_holder()
        pipeline.slot.drop()
        pipeline.sql("DROP PUBLICATION walrelay")
        pipeline.insert(10)
    wait_until("the hint", lambda: any("walrelay slot recover" in line for line in relay.get_messages("blocked: ")))
    assert pipeline.database.list_slots() == []
    assert_backfill_closes_the_gap(pipeline)


def test_slot_and_publication_dropped_while_the_relay_is_down_are_a_gap(pipeline):
    start_and_deliver(pipeline).stop()
    pipeline.slot.drop()
    pipeline.sql("DROP PUBLICATION walrelay")
    pipeline.insert(10)
    assert_hint_closes_the_gap(pipeline, pipeline.launch("run").wait_for_message("blocked: "))


@pytest.mark.slow
@pytest.mark.all_postgres_versions
def test_invalidated_slot_blocks(private_pipeline, mode):
    pipeline = private_pipeline
    pipeline.database.server.restart(max_slot_wal_keep_size=0)
    relay = start_and_deliver(pipeline, *mode.flags)

    def try_invalidate_slot():
        pipeline.insert()
        pipeline.sql("SELECT pg_switch_wal(); CHECKPOINT")
        return pipeline.slot.get("wal_status") == "lost"

    with relay.suspend_process():
        wait_until("the slot to be invalidated", try_invalidate_slot)
    assert "invalidated" in relay.wait_for_message("blocked: ")
    assert_backfill_closes_the_gap(pipeline, *mode.flags)


def recreate_slot_around_events(pipeline):
    pipeline.slot.terminate_holder()
    pipeline.slot.drop()
    pipeline.insert(10)
    pipeline.slot.create()


@pytest.mark.parametrize("is_held", [False, True], ids=["inactive", "held by pg_recvlogical"])
def test_slot_recreated_between_two_terms_blocks(pipeline, cleanup, is_held):
    relay = start_and_deliver(pipeline)
    with relay.suspend_process():
        recreate_slot_around_events(pipeline)
        holder = is_held and cleanup.enter_context(pipeline.slot.hold_with_pg_recvlogical())
    if holder:
        wait_until(
            "the relay to report the holder",
            lambda: any("pg_recvlogical" in line for line in relay.get_messages("standby: ")),
        )
        holder.kill()
    message = relay.wait_for_message("blocked: ")
    assert "recreated" in message
    assert_hint_closes_the_gap(pipeline, message)


@pytest.mark.slow
def test_slot_recreated_blocks_exactly_once_even_across_a_restart(pipeline):
    start_and_deliver(pipeline, "--exactly-once").stop()
    recreate_slot_around_events(pipeline)
    assert "recreated" in pipeline.launch("run", "--exactly-once").wait_for_message("blocked: ")
    assert_replacing_the_slot_closes_the_gap(pipeline, "--exactly-once")


def test_unpublished_table_blocks_and_the_missed_events_can_be_resent(pipeline):
    relay = start_and_deliver(pipeline)
    pipeline.sql("ALTER PUBLICATION walrelay DROP TABLE outbox")
    removal_lsn = pipeline.database.get_wal_position()
    pipeline.insert(10)
    message = relay.wait_for_message("blocked: ")
    assert pipeline.slot.get_confirmed_lsn() <= removal_lsn
    relay.stop()
    pipeline.execute_hint_sql(message)
    pipeline.expect_blocked()
    pipeline.launch("run")
    assert_hint_closes_the_gap(pipeline, message)


INSERT_SQL = "INSERT INTO outbox (aggregate_type, aggregate_id) VALUES ('order', 'missed')"
TEMPORARY_OMISSIONS = {
    "table removed": ("DROP TABLE outbox", "ADD TABLE outbox"),
    "inserts not published": ("SET (publish = 'truncate')", "SET (publish = 'insert')"),
}


def assert_omission_is_reported(pipeline, omit_clause, restore_clause):
    relay = start_and_deliver(pipeline)
    pipeline.sql(f"ALTER PUBLICATION walrelay {omit_clause}; {INSERT_SQL}; ALTER PUBLICATION walrelay {restore_clause}")
    message = relay.wait_for_message("blocked: ")
    result = compare_records(pipeline.get_committed_events(), pipeline.read_records())
    assert vars(result) == {"lost": ["11"], "phantom": [], "reordered": [], "duplicated": []}
    assert_hint_closes_the_gap(pipeline, message)


@pytest.mark.parametrize(("omit_clause", "restore_clause"), TEMPORARY_OMISSIONS.values(), ids=TEMPORARY_OMISSIONS)
def test_omission_between_two_publication_checks_is_reported(pipeline, omit_clause, restore_clause):
    assert_omission_is_reported(pipeline, omit_clause, restore_clause)


@pytest.mark.postgres_from(15)
def test_omission_of_a_published_schema_is_reported(pipeline):
    pipeline.sql("CREATE PUBLICATION walrelay FOR TABLES IN SCHEMA public")
    pipeline.create_slot()
    assert_omission_is_reported(pipeline, "DROP TABLES IN SCHEMA public", "ADD TABLES IN SCHEMA public")


RECREATE_PUBLICATION_SQL = (
    "DROP PUBLICATION walrelay; {}; CREATE PUBLICATION walrelay FOR TABLE outbox WITH (publish = 'insert')"
)


@pytest.mark.all_postgres_versions
def test_recovery_of_a_recreated_publication_delivers_what_the_slot_can_decode(pipeline, mode):
    """Up to version 17 the server ends the stream with an error. From 18 it skips the event, with only a warning."""
    start_and_deliver(pipeline, *mode.flags).stop()
    pipeline.insert(10, aggregate_id="'only in the slot'")
    earlier_events = pipeline.get_committed_events()
    pipeline.sql("DELETE FROM outbox")
    pipeline.sql(RECREATE_PUBLICATION_SQL.format(INSERT_SQL))
    assert "walrelay slot recover" in pipeline.expect_blocked(*mode.flags)
    pipeline.recover(*mode.flags)
    pipeline.insert(10)
    assert pipeline.catch_up(*mode.flags).get_errors() == []
    pipeline.kafka.wait_for_open_transactions(pipeline.prefix)
    expected_events = earlier_events + pipeline.get_committed_events()
    compare_records(expected_events, pipeline.read_records()).assert_valid(duplicates=True)


def test_publication_recreated_around_an_event_blocks(pipeline):
    relay = start_and_deliver(pipeline)
    pipeline.sql(RECREATE_PUBLICATION_SQL.format(INSERT_SQL))
    assert_hint_closes_the_gap(pipeline, relay.wait_for_message("blocked: "))


@pytest.mark.all_postgres_versions
@pytest.mark.parametrize("checkpoint", ["kafka", "none"])
@pytest.mark.parametrize("is_unattended", [False, True], ids=["slot recover", "on-gap recover"])
def test_adopted_slot_that_is_older_than_its_publication_is_recovered(pipeline, is_unattended, checkpoint):
    pipeline.options["--checkpoint"] = checkpoint
    pipeline.slot.create()
    pipeline.insert(10)
    pipeline.sql("CREATE PUBLICATION walrelay FOR TABLE outbox")
    assert "walrelay slot recover" in pipeline.expect_blocked()
    if not is_unattended:
        pipeline.recover()
    pipeline.insert(10)
    pipeline.catch_up(*(["--on-gap", "recover"] if is_unattended else []))
    pipeline.verify(duplicates=True)


@pytest.mark.all_postgres_versions
@pytest.mark.parametrize(
    "clause", ["SET (publish = 'insert, truncate')", "SET (publish_via_partition_root = false)", "OWNER TO pg_monitor"]
)
def test_one_alteration_of_the_publication_is_not_a_gap(pipeline, clause):
    pipeline.catch_up()
    pipeline.insert(3)
    pipeline.sql(f"ALTER PUBLICATION walrelay {clause}")
    pipeline.insert(3)
    assert pipeline.catch_up().get_errors() == []
    pipeline.verify()


def test_inserts_published_again_with_other_options_are_a_gap(pipeline):
    pipeline.catch_up()
    pipeline.sql("ALTER PUBLICATION walrelay SET (publish = 'truncate')")
    pipeline.insert(3)
    pipeline.sql("ALTER PUBLICATION walrelay SET (publish = 'insert, truncate')")
    assert "may have omitted inserts" in pipeline.expect_blocked()


def test_recovery_publishes_inserts_and_keeps_the_other_operations(pipeline):
    pipeline.catch_up()
    pipeline.sql("ALTER PUBLICATION walrelay SET (publish = 'truncate')")
    pipeline.insert(3)
    pipeline.recover()
    assert pipeline.sql("SELECT pubinsert, pubupdate, pubtruncate FROM pg_publication") == [(True, False, True)]
    pipeline.verify()


def test_recovery_waits_for_a_transaction_that_inserted_while_the_table_was_unpublished(pipeline):
    pipeline.catch_up()
    pipeline.sql("ALTER PUBLICATION walrelay DROP TABLE outbox")
    with pipeline.database.connect() as application, application.transaction():
        application.execute(INSERT_SQL)
        recovery = pipeline.launch("slot recover")
        assert "transactions that were open" in recovery.wait_for_message("waiting: ")
    recovery.expect_exit(0)
    pipeline.catch_up()
    pipeline.verify()


def test_recovery_replaces_a_swapped_table_in_the_publication_and_sends_its_older_rows(pipeline):
    pipeline.create_table("new_outbox")
    pipeline.insert(3, "new_outbox")
    pipeline.catch_up()
    pipeline.sql("ALTER TABLE outbox RENAME TO old_outbox; ALTER TABLE new_outbox RENAME TO outbox")
    pipeline.insert(3)
    pipeline.catch_up("--on-gap", "recover")
    assert pipeline.database.column("SELECT tablename FROM pg_publication_tables") == ["outbox"]
    pipeline.verify()


@pytest.mark.postgres_from(15)
def test_recovery_does_not_publish_a_table_without_its_row_filter(pipeline):
    pipeline.sql(
        "CREATE PUBLICATION walrelay FOR TABLE outbox WHERE (aggregate_id <> 'secret') WITH (publish = 'insert')"
    )
    pipeline.create_slot()
    pipeline.sql("ALTER PUBLICATION walrelay DROP TABLE outbox")
    pipeline.insert(aggregate_id="'secret'")
    assert "row filter" in pipeline.expect_blocked(command="slot recover")
    assert pipeline.read_records() == []


@pytest.mark.parametrize("missed_count", [0, 3])
def test_child_table_that_is_published_late_is_a_gap_only_with_earlier_rows(pipeline, missed_count):
    pipeline.catch_up()
    pipeline.sql("CREATE TABLE child () INHERITS (outbox)")
    pipeline.insert(missed_count, "child")
    pipeline.sql("ALTER PUBLICATION walrelay ADD TABLE child")
    pipeline.insert(3, "child")
    if missed_count:
        assert "walrelay slot recover" in pipeline.expect_blocked()
        pipeline.recover()
    pipeline.catch_up()
    pipeline.verify(duplicates=missed_count > 0)
