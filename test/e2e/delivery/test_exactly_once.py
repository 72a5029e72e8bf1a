"""With --exactly-once, a read_committed consumer sees each streamed event once, after any failure."""

import json
import signal

import pytest

from harness.kafka_proxy import END_TRANSACTION, KafkaProxy
from harness.modes import EXACTLY_ONCE
from harness.postgres import IMMEDIATE
from harness.wait import wait_until
from harness.writers import Writers

EXACTLY_ONCE_FLAG = "--exactly-once"
OVERSIZED_PAYLOAD = "to_jsonb(repeat('x', 2000000))"


def get_system_id(pipeline):
    return pipeline.database.value("SELECT system_identifier FROM pg_control_system()")


def get_position_topic(pipeline):
    return f"walrelay.position.{get_system_id(pipeline)}.{pipeline.slot.name}"


def get_position_key(pipeline):
    return f"walrelay.{get_system_id(pipeline)}.{pipeline.database.name}.{pipeline.slot.name}".encode()


def read_position_record(pipeline):
    topic = get_position_topic(pipeline)
    pipeline.kafka.wait_for_open_transactions(topic)
    return [record for record in pipeline.kafka.read(topic) if record.topic == topic][-1]


def get_stored_lsn(pipeline):
    return int(
        pipeline.database.value("SELECT %s::pg_lsn - '0/0'", json.loads(read_position_record(pipeline).value)["lsn"])
    )


def catch_up_and_verify(pipeline, *flags):
    pipeline.catch_up(EXACTLY_ONCE_FLAG, *flags)
    pipeline.kafka.wait_for_open_transactions(pipeline.prefix)
    pipeline.verify()


@pytest.fixture
def checkpointed_pipeline(pipeline):
    """A pipeline that has stored a position, and has no relay running."""
    pipeline.create_slot()
    pipeline.insert(5)
    pipeline.catch_up(EXACTLY_ONCE_FLAG)
    pipeline.slot.wait_until_released()
    return pipeline


@pytest.mark.parametrize("kill_count", [4, pytest.param(50, marks=pytest.mark.slow)])
def test_kills_under_load_cause_no_loss_or_duplicate(pipeline, kill_count):
    pipeline.create_slot()
    with Writers(pipeline.database) as writers:
        for number in range(kill_count):
            relay = pipeline.start(EXACTLY_ONCE_FLAG)
            writers.wait_for_commits(10 + number * 37 % 120)
            relay.kill()
    catch_up_and_verify(pipeline)


def resume_and_wait_for_reconnect(relay):
    def count_connections():
        return len(relay.get_messages("standby: ") + relay.get_messages("streaming from slot"))

    initial_count = count_connections()
    relay.send(signal.SIGCONT)
    wait_until("the resumed relay to reconnect", lambda: count_connections() > initial_count)


@pytest.mark.parametrize("round_count", [1, pytest.param(10, marks=pytest.mark.slow)])
def test_suspended_leader_resumes_after_standby_took_over(pipeline, round_count):
    leader, standby = pipeline.start(EXACTLY_ONCE_FLAG), pipeline.launch("run", EXACTLY_ONCE_FLAG)
    with Writers(pipeline.database) as writers:
        for _ in range(round_count):
            standby.wait_for_message("standby: ")
            writers.wait_for_commits(50)
            leader.send(signal.SIGSTOP)
            writers.wait_for_commits(50)  # The leader reads these from its socket buffer when it resumes.
            pipeline.slot.get("pg_terminate_backend(active_pid)")  # As wal_sender_timeout would.
            standby.wait_until_streaming()
            pipeline.slot.wait_until_confirmed()
            resume_and_wait_for_reconnect(leader)
            leader.stop()
            writers.wait_for_commits(10)
            pipeline.slot.wait_until_confirmed()
            leader, standby = standby, pipeline.launch("run", EXACTLY_ONCE_FLAG)
    EXACTLY_ONCE.verify(pipeline)


def test_kill_inside_one_large_transaction_causes_no_loss_or_duplicate(pipeline):
    pipeline.create_slot()
    pipeline.insert_bulk()
    with pipeline.throttle_connection():
        relay = pipeline.start(EXACTLY_ONCE_FLAG)
        wait_until("part of the transaction to be committed", pipeline.read_records)
        relay.kill()
    assert len(pipeline.read_records()) < 10_000
    catch_up_and_verify(pipeline)


def test_postgres_crash_that_rewinds_the_slot_causes_no_duplicate(private_pipeline):
    def deliver_and_crash():
        relay = pipeline.start(EXACTLY_ONCE_FLAG)
        pipeline.insert(20)
        pipeline.slot.wait_until_confirmed()
        relay.kill()  # So that only Kafka knows the position.
        pipeline.database.server.restart(IMMEDIATE)
        return pipeline.slot.count_unconfirmed_events()

    pipeline = private_pipeline
    wait_until("a crash that rewinds the slot", deliver_and_crash)  # The slot may have just been persisted.
    pipeline.insert(20)
    catch_up_and_verify(pipeline)


@pytest.mark.slow
def test_postgres_crashes_under_load_cause_no_loss_or_duplicate(private_pipeline):
    pipeline = private_pipeline
    relay = pipeline.start(EXACTLY_ONCE_FLAG)
    with Writers(pipeline.database) as writers:
        for crash_count in range(1, 6):
            writers.wait_for_commits(100)
            pipeline.database.server.restart(IMMEDIATE)
            relay.wait_until_streaming(count=crash_count + 1)
    EXACTLY_ONCE.verify(pipeline)


@pytest.mark.parametrize("is_committed", [True, pytest.param(False, marks=pytest.mark.slow)], ids=["committed", "lost"])
def test_commit_of_unknown_outcome_causes_no_loss_or_duplicate(pipeline, kafka, cleanup, is_committed):
    def drop_response(request):
        if is_committed:
            request.forward()

    proxy = cleanup.enter_context(KafkaProxy(kafka))
    pipeline.options["--brokers"] = proxy.address
    pipeline.create_slot()
    pipeline.insert(20)
    proxy.apply_once(
        lambda request: request.kind == END_TRANSACTION and sum(kafka.get_end_offsets(pipeline.prefix)),
        drop_response,
    )
    relay = pipeline.start(EXACTLY_ONCE_FLAG)
    relay.wait_for_message("waiting: cannot commit")
    pipeline.insert(20)
    EXACTLY_ONCE.verify(pipeline)
    is_resent = len(kafka.read(pipeline.prefix, "read_uncommitted")) > 40
    assert is_resent != is_committed


def test_slot_advances_while_idle_but_never_past_the_stored_position(pipeline):
    relay = pipeline.start(EXACTLY_ONCE_FLAG)
    for _ in range(2):
        initial_lsn = pipeline.slot.get_confirmed_lsn()
        pipeline.sql("CREATE TABLE busy AS SELECT generate_series(1, 1000); DROP TABLE busy")
        pipeline.slot.wait_until_confirmed()
        assert initial_lsn < pipeline.slot.get_confirmed_lsn() <= get_stored_lsn(pipeline)
    relay.stop()
    assert pipeline.slot.get_confirmed_lsn() <= get_stored_lsn(pipeline)


def test_first_start_with_snapshot_under_load_delivers_each_event_once(pipeline):
    pipeline.insert(3000)
    with Writers(pipeline.database) as writers:
        writers.wait_for_commits(20)
        relay = pipeline.start(EXACTLY_ONCE_FLAG)
        writers.wait_for_commits(50)
    EXACTLY_ONCE.verify(pipeline)
    assert relay.get_messages("waiting: cannot use the checkpoint") == []


def test_until_caught_up_confirms_all_that_it_delivered(checkpointed_pipeline):
    assert checkpointed_pipeline.slot.count_unconfirmed_events() == 0
    checkpointed_pipeline.catch_up(EXACTLY_ONCE_FLAG)
    checkpointed_pipeline.insert(5)
    catch_up_and_verify(checkpointed_pipeline)
    assert checkpointed_pipeline.slot.count_unconfirmed_events() == 0


@pytest.mark.parametrize("modification", ["recreated", "advanced"])
def test_manually_moved_slot_blocks_until_slot_recover(checkpointed_pipeline, modification):
    checkpointed_pipeline.insert(5)
    if modification == "recreated":
        checkpointed_pipeline.slot.drop()
        checkpointed_pipeline.slot.create()
    else:
        checkpointed_pipeline.sql(
            "SELECT pg_replication_slot_advance(%s, pg_current_wal_lsn())", checkpointed_pipeline.slot.name
        )
    checkpointed_pipeline.sql("DELETE FROM outbox WHERE id > 5")  # The operator accepts the gap.
    checkpointed_pipeline.insert(5)
    assert "walrelay slot recover" in checkpointed_pipeline.expect_blocked(EXACTLY_ONCE_FLAG)
    assert checkpointed_pipeline.slot.count_unconfirmed_events() == 5
    checkpointed_pipeline.recover(EXACTLY_ONCE_FLAG, "--resend", "none")
    catch_up_and_verify(checkpointed_pipeline)


@pytest.mark.slow
def test_blocked_relay_resumes_after_slot_recover(checkpointed_pipeline):
    checkpointed_pipeline.sql("CREATE TABLE other_traffic ()")
    checkpointed_pipeline.sql(
        "SELECT pg_replication_slot_advance(%s, pg_current_wal_lsn())", checkpointed_pipeline.slot.name
    )
    checkpointed_pipeline.insert(5)
    relay = checkpointed_pipeline.launch("run", EXACTLY_ONCE_FLAG)
    relay.wait_for_message("blocked: ")
    checkpointed_pipeline.recover(EXACTLY_ONCE_FLAG, "--resend", "none")
    EXACTLY_ONCE.verify(checkpointed_pipeline)
    relay.wait_for_message("resumed")


def test_slot_create_for_a_lost_slot_resets_the_position(checkpointed_pipeline):
    checkpointed_pipeline.slot.drop()
    checkpointed_pipeline.create_slot(EXACTLY_ONCE_FLAG)
    assert get_stored_lsn(checkpointed_pipeline) == checkpointed_pipeline.slot.get_confirmed_lsn()
    checkpointed_pipeline.insert(5)
    catch_up_and_verify(checkpointed_pipeline)


def test_slot_create_keeps_the_position_of_a_healthy_slot(checkpointed_pipeline):
    initial_record = read_position_record(checkpointed_pipeline)
    checkpointed_pipeline.create_slot(EXACTLY_ONCE_FLAG)
    assert read_position_record(checkpointed_pipeline) == initial_record


def test_corrupt_position_blocks_until_its_topic_is_deleted(checkpointed_pipeline, kafka):
    kafka.write(
        get_position_topic(checkpointed_pipeline), get_position_key(checkpointed_pipeline), b'{"format":1,"timeli'
    )
    checkpointed_pipeline.insert(5)
    message = checkpointed_pipeline.expect_blocked(EXACTLY_ONCE_FLAG)
    assert get_position_topic(checkpointed_pipeline) in message
    assert "walrelay slot recover" in message
    assert checkpointed_pipeline.slot.count_unconfirmed_events() == 5
    kafka.delete_topic(get_position_topic(checkpointed_pipeline))
    catch_up_and_verify(checkpointed_pipeline)


def test_stored_position_format_is_stable(checkpointed_pipeline, kafka):
    record = read_position_record(checkpointed_pipeline)
    lsn = checkpointed_pipeline.slot.get("confirmed_flush_lsn::text")
    assert record.key == get_position_key(checkpointed_pipeline)
    first_release_members = f'{{"format":1,"timeline":1,"lsn":"{lsn}","ordinal":0,"publication":"walrelay",'
    assert record.value.decode().startswith(first_release_members)
    value = json.loads(record.value)
    assert list(value)[5:] == ["version", "generation", "sequence", "last_commit", "source_state"]
    assert value["version"] == 2
    last_xid = checkpointed_pipeline.database.value("SELECT xmin::text::bigint FROM outbox ORDER BY id DESC LIMIT 1")
    assert value["last_commit"]["xid"] == last_xid
    assert [partition.topic for partition in kafka.list_partitions(record.topic)].count(record.topic) == 1
    assert kafka.get_topic_config(record.topic, "cleanup.policy") == "compact"


def test_position_is_found_behind_many_other_records(checkpointed_pipeline, kafka):
    """Aborted transactions and markers can put the stored position far from the end of its topic."""
    checkpointed_pipeline.sql(
        "SELECT pg_copy_logical_replication_slot(%s, %s)",
        checkpointed_pipeline.slot.name,
        f"{checkpointed_pipeline.slot.name}_old",
    )
    checkpointed_pipeline.insert(5)
    checkpointed_pipeline.catch_up(EXACTLY_ONCE_FLAG)
    kafka.write(get_position_topic(checkpointed_pipeline), b"another key", *[b"unrelated"] * 300)
    checkpointed_pipeline.slot.drop()
    checkpointed_pipeline.sql(
        "SELECT pg_copy_logical_replication_slot(%s, %s)",
        f"{checkpointed_pipeline.slot.name}_old",
        checkpointed_pipeline.slot.name,
    )
    assert checkpointed_pipeline.slot.count_unconfirmed_events() == 5
    catch_up_and_verify(checkpointed_pipeline)


def insert_events_around_oversized_event(pipeline):
    pipeline.create_slot()
    pipeline.insert(5)
    pipeline.insert(9, aggregate_id="'key-' || n % 3", payload=f"CASE n WHEN 4 THEN {OVERSIZED_PAYLOAD} ELSE '0' END")
    pipeline.insert(aggregate_id="'another key'")


@pytest.mark.slow
def test_oversized_event_blocks_after_earlier_events_are_committed(pipeline, kafka):
    insert_events_around_oversized_event(pipeline)
    relay = pipeline.launch("run", EXACTLY_ONCE_FLAG)
    assert "large" in relay.wait_for_message("blocked: ")
    wait_until("the earlier events", lambda: pipeline.get_delivered_ids() == list(range(1, 9)))
    kafka.configure_topic(pipeline.topic(), "max.message.bytes", "3000000")
    EXACTLY_ONCE.verify(pipeline)


def test_oversized_event_is_dead_lettered_and_other_events_arrive_once(pipeline, kafka):
    insert_events_around_oversized_event(pipeline)
    pipeline.options["--dead-letter-table"] = "dead_letters"
    pipeline.start(EXACTLY_ONCE_FLAG)
    pipeline.slot.wait_until_confirmed()
    kafka.wait_for_open_transactions(pipeline.prefix)
    assert pipeline.database.column("SELECT event_id FROM dead_letters ORDER BY number") == ["9", "12"]
    assert pipeline.get_delivered_ids() == [n for n in range(1, 16) if n not in (9, 12)]
    kafka.configure_topic(pipeline.topic(), "max.message.bytes", "3000000")
    wait_until("the limit to apply", lambda: kafka.get_topic_config(pipeline.topic(), "max.message.bytes") == "3000000")
    pipeline.launch("dead-letters retry", "--all").expect_exit(0)
    wait_until("the dead letters to be sent", lambda: not pipeline.sql("SELECT event_id FROM dead_letters"))
    EXACTLY_ONCE.verify(pipeline)
