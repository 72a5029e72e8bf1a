"""Every gap blocks the relay until a recovery, which loses nothing and keeps each key's order."""

import pytest

from harness.delivery_checker import compare_records
from harness.endpoint import Endpoint
from harness.replica import Replica
from harness.wait import wait_until

# A restore rewinds the id sequence. Later ids start here, so that the checker can tell the events apart.
FIRST_ID_AFTER_RESTORE = 5000


def advance_slot(pipeline):
    pipeline.insert(10)
    pipeline.slot.advance()


def drop_slot(pipeline):
    pipeline.insert(10)
    pipeline.slot.drop()


def recreate_slot(pipeline):
    drop_slot(pipeline)
    pipeline.slot.create()


def republish_table(pipeline):
    pipeline.sql("ALTER PUBLICATION walrelay DROP TABLE outbox")
    pipeline.insert(10)
    pipeline.sql("ALTER PUBLICATION walrelay ADD TABLE outbox")


def recreate_publication(pipeline):
    pipeline.sql("DROP PUBLICATION walrelay")
    pipeline.insert(10)
    pipeline.sql("CREATE PUBLICATION walrelay FOR TABLE outbox WITH (publish = 'insert')")


def suspend_insert_publishing(pipeline):
    pipeline.sql("ALTER PUBLICATION walrelay SET (publish = '')")
    pipeline.insert(10)
    pipeline.sql("ALTER PUBLICATION walrelay SET (publish = 'insert')")


def recreate_table(pipeline):
    pipeline.sql("DROP TABLE outbox")
    pipeline.create_table("outbox")
    pipeline.insert(10)
    pipeline.sql("ALTER PUBLICATION walrelay ADD TABLE outbox")


def swap_table_by_rename(pipeline):
    pipeline.create_table("new_outbox")
    pipeline.sql("ALTER TABLE outbox RENAME TO old_outbox; ALTER TABLE new_outbox RENAME TO outbox")
    pipeline.insert(10)
    pipeline.sql("ALTER PUBLICATION walrelay SET TABLE outbox")


def parametrize_gaps(quick_gaps):
    gaps = [advance_slot, drop_slot, recreate_slot, republish_table, recreate_publication]
    gaps += [suspend_insert_publishing, recreate_table, swap_table_by_rename]
    cases = [pytest.param(gap, marks=[] if gap in quick_gaps else pytest.mark.slow) for gap in gaps]
    return pytest.mark.parametrize("create_gap", cases)


def deliver_initial_events(pipeline, *flags):
    """Streams ten events, and returns them."""
    pipeline.catch_up(*flags)
    pipeline.insert(10)
    pipeline.catch_up(*flags)
    return pipeline.get_committed_events()


def assert_blocked_twice(pipeline, *flags):
    """Asserts that two consecutive starts exit with code 3 (blocked), and returns the error message."""
    delivered_ids = pipeline.get_delivered_ids()
    for _ in range(2):
        message = pipeline.expect_blocked(*flags)
        assert "walrelay slot recover" in message
    assert pipeline.get_delivered_ids() == delivered_ids
    return message


def assert_no_loss(pipeline, earlier_events):
    """Kafka holds `earlier_events`, which may have left the table since, followed by the table's other rows."""
    pipeline.kafka.wait_for_open_transactions(pipeline.prefix)
    expected_events = list(dict.fromkeys(earlier_events + pipeline.get_committed_events()))
    compare_records(expected_events, pipeline.read_records()).assert_valid(duplicates=True)


def recover_and_verify(pipeline, earlier_events, *flags):
    pipeline.recover(*flags)
    pipeline.insert(10)
    assert pipeline.catch_up(*flags).get_errors() == []
    assert_no_loss(pipeline, earlier_events)


@parametrize_gaps([advance_slot, drop_slot, recreate_slot, republish_table, recreate_table, swap_table_by_rename])
def test_gap_blocks_every_start_until_slot_recover(pipeline, mode, create_gap):
    earlier_events = deliver_initial_events(pipeline, *mode.flags)
    create_gap(pipeline)
    pipeline.insert(10)
    assert_blocked_twice(pipeline, *mode.flags)
    recover_and_verify(pipeline, earlier_events, *mode.flags)


@parametrize_gaps([drop_slot, republish_table])
def test_on_gap_recover_repairs_a_gap_at_the_start(pipeline, mode, create_gap):
    earlier_events = deliver_initial_events(pipeline, *mode.flags)
    create_gap(pipeline)
    pipeline.insert(10)
    pipeline.catch_up("--on-gap", "recover", *mode.flags)
    assert_no_loss(pipeline, earlier_events)
    assert pipeline.catch_up(*mode.flags).get_errors() == []


@parametrize_gaps([advance_slot])
@pytest.mark.parametrize("checkpoint", ["kafka", pytest.param("none", marks=pytest.mark.slow)])
def test_disconnected_relay_blocks_and_resumes_after_slot_recover(pipeline, create_gap, checkpoint):
    pipeline.options["--checkpoint"] = checkpoint
    endpoint = Endpoint(pipeline)
    endpoint.relay.wait_until_streaming()
    pipeline.deliver()
    earlier_events = pipeline.get_committed_events()
    with endpoint.relay.suspend_process():
        pipeline.database.terminate_connections()
        create_gap(pipeline)
        pipeline.insert(10)
    assert "walrelay slot recover" in endpoint.wait_for_state("blocked")["waiting_on"]["remedy"]
    assert pipeline.get_delivered_ids() == list(range(1, 11))
    assert (endpoint.get_blocked_causes(), endpoint.get_status()["gaps"]) == (["gap"], 1)

    pipeline.recover()
    if checkpoint == "none":  # The checkpoint in the relay's memory still shows the gap.
        endpoint.relay.stop()
        endpoint = Endpoint(pipeline)
    endpoint.wait_for_state("relaying")
    pipeline.deliver()
    assert_no_loss(pipeline, earlier_events)
    assert endpoint.get_metrics()["recoveries_total"] == 0


@pytest.mark.parametrize("create_gap", [republish_table, pytest.param(swap_table_by_rename, marks=pytest.mark.slow)])
def test_streaming_relay_recovers_a_table_that_left_the_publication(pipeline, create_gap):
    endpoint = Endpoint(pipeline, "--on-gap", "recover")
    endpoint.relay.wait_until_streaming()
    pipeline.deliver()
    earlier_events = pipeline.get_committed_events()
    with endpoint.relay.suspend_process():
        create_gap(pipeline)
    endpoint.wait_for_metric("recoveries_total", 1)
    pipeline.deliver()
    assert_no_loss(pipeline, earlier_events)
    status = endpoint.wait_for_state("relaying")
    assert (status["gaps"], status["recoveries"], endpoint.get_metrics()["gaps_total"]) == (1, 1, 1)


def test_slot_recover_publishes_the_table_again(pipeline):
    earlier_events = deliver_initial_events(pipeline)
    pipeline.sql("ALTER PUBLICATION walrelay DROP TABLE outbox")
    pipeline.insert(10)
    assert "public.outbox" in pipeline.expect_blocked()
    recover_and_verify(pipeline, earlier_events)


def test_recovery_delivers_the_events_of_a_dropped_table_from_the_slot(pipeline):
    deliver_initial_events(pipeline)
    pipeline.insert(10, aggregate_id="'only in the slot'")
    earlier_events = pipeline.get_committed_events()
    recreate_table(pipeline)
    assert "public.outbox" in pipeline.expect_blocked()
    recover_and_verify(pipeline, earlier_events)


@pytest.mark.slow
@pytest.mark.all_postgres_versions
def test_invalidated_slot_is_recovered(private_pipeline):
    pipeline = private_pipeline
    earlier_events = deliver_initial_events(pipeline)
    pipeline.insert(10)
    pipeline.database.server.restart(max_slot_wal_keep_size="1MB")

    def write_wal_and_check_slot():
        pipeline.sql("SELECT pg_logical_emit_message(true, 'filler', ''); SELECT pg_switch_wal(); CHECKPOINT")
        return pipeline.slot.get("wal_status") == "lost"

    wait_until("the slot to be invalidated", write_wal_and_check_slot)
    pipeline.database.server.restart(max_slot_wal_keep_size="-1")
    assert_blocked_twice(pipeline)
    recover_and_verify(pipeline, earlier_events)


@pytest.mark.slow
@pytest.mark.all_postgres_versions
def test_slot_advanced_while_the_relay_reads_batches_is_a_gap(private_pipeline):
    """The slot is inactive while the relay reads copies of it, so PostgreSQL lets another session advance it."""
    pipeline = private_pipeline
    pipeline.create_slot()
    for _ in range(3):
        pipeline.insert(5000, payload="to_jsonb(repeat('x', 300))")
        pipeline.sql("SELECT pg_switch_wal()")
    with pipeline.throttle_connection():
        relay = pipeline.start()
        wait_until("the first records of a batch", lambda: pipeline.count_records() > 100)
        assert relay.get_messages("reading a backlog")
        with relay.suspend_process():
            pipeline.insert(10)
            pipeline.slot.advance()
    pipeline.insert(10)
    assert "walrelay slot recover" in relay.wait_for_message("blocked: ")
    relay.stop()
    assert_blocked_twice(pipeline)
    recover_and_verify(pipeline, [])


@pytest.mark.slow
@pytest.mark.all_postgres_versions
def test_slot_created_on_a_promoted_replica_is_a_gap(private_pipeline, cleanup, mode):
    pipeline = private_pipeline
    replica = cleanup.enter_context(Replica(pipeline.database.server))
    pipeline.options["--database"] = replica.get_multi_host_uri(pipeline.database.name)
    earlier_events = deliver_initial_events(pipeline, *mode.flags)
    replica.catch_up()
    replica.fail_over(pipeline.database)
    pipeline.insert(10)
    pipeline.slot.create()
    pipeline.insert(10)
    assert_blocked_twice(pipeline, *mode.flags)
    recover_and_verify(pipeline, earlier_events, *mode.flags)


def restore_and_insert(pipeline, wal_megabytes):
    pipeline.database.server.restore_backup()
    pipeline.sql(f"SELECT setval('event_ids', {FIRST_ID_AFTER_RESTORE}, false)")
    pipeline.insert(10)
    pipeline.database.write_unrelated_wal(wal_megabytes)
    pipeline.insert(10)


@pytest.mark.all_postgres_versions
@pytest.mark.parametrize(
    "wal_megabytes",
    [pytest.param(0, marks=pytest.mark.slow), 2],
    ids=["WAL ends before the checkpoint", "WAL passes the checkpoint"],
)
def test_restore_on_the_same_timeline_is_a_gap(private_pipeline, mode, wal_megabytes):
    """After the restore, events commit at LSNs that the checkpoint has already passed."""
    pipeline = private_pipeline
    deliver_initial_events(pipeline, *mode.flags)
    pipeline.database.server.back_up()
    pipeline.database.write_unrelated_wal(1)
    pipeline.insert(10)
    pipeline.catch_up(*mode.flags)
    earlier_events = pipeline.get_committed_events()
    restore_and_insert(pipeline, wal_megabytes)
    assert_blocked_twice(pipeline, *mode.flags)
    recover_and_verify(pipeline, earlier_events, *mode.flags)


@pytest.mark.slow
@pytest.mark.all_postgres_versions
@pytest.mark.parametrize("has_erased_events", [True, False], ids=["events erased", "only idle WAL erased"])
def test_restore_under_a_running_relay_loses_nothing(private_pipeline, has_erased_events):
    """The restore also rewinds the transaction ids, so the new rows look older than the checkpoint."""
    pipeline = private_pipeline
    deliver_initial_events(pipeline)
    pipeline.database.server.back_up()
    relay = pipeline.start("--on-gap", "recover")
    for _ in range(20):
        pipeline.sql("SELECT pg_current_xact_id()")
    pipeline.database.write_unrelated_wal(1)
    pipeline.deliver(10 * has_erased_events)
    earlier_events = pipeline.get_committed_events()
    with relay.suspend_process():
        restore_and_insert(pipeline, wal_megabytes=2)
    pipeline.deliver()
    assert_no_loss(pipeline, earlier_events)


@pytest.mark.parametrize("include_list", ["public.outbox.*", None], ids=["table filter", "no table filter"])
def test_discovered_table_that_is_absent_at_one_start_is_a_gap_when_it_returns(pipeline, connector, include_list):
    pipeline.create_table("outbox_2")
    pipeline.sql("CREATE PUBLICATION dbz_publication FOR TABLE outbox, outbox_2 WITH (publish = 'insert')")
    connector(**{"table.include.list": include_list, "publication.autocreate.mode": "disabled"})
    pipeline.create_slot()
    pipeline.sql("DROP TABLE outbox_2")
    pipeline.catch_up()

    pipeline.create_table("outbox_2")
    pipeline.insert(3, table="outbox_2")
    pipeline.sql("ALTER PUBLICATION dbz_publication ADD TABLE outbox_2")
    assert "public.outbox_2 was recreated" in assert_blocked_twice(pipeline)
    pipeline.recover()
    pipeline.catch_up()
    pipeline.verify("outbox_2")


def test_slot_create_warns_when_it_skips_the_events_of_a_lost_slot(pipeline):
    assert not pipeline.create_slot().get_messages(f'slot "{pipeline.slot.name}" was lost')
    drop_slot(pipeline)
    [warning] = pipeline.create_slot().get_messages(f'slot "{pipeline.slot.name}" was lost')
    assert "walrelay slot recover --resend all" in warning
    pipeline.recover("--resend", "all")
    pipeline.verify()
