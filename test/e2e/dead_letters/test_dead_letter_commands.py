"""`walrelay dead-letters` lists, retries, discards and parks events."""

import shlex
import time

import psycopg
import pytest

from harness.dead_letters import (
    BLOCKED_KEY,
    DEAD_LETTER_FLAGS,
    DEAD_LETTER_TABLE,
    LARGE_PAYLOAD,
    NO_TOPIC_CREATION_FLAGS,
    create_dead_letter_with_two_waiting,
    insert_unroutable,
)
from harness.relay import EXIT_BLOCKED, EXIT_USAGE
from harness.wait import wait_until
from harness.writers import Writers

# Listing, retrying and discarding


def test_list_and_show_describe_each_queue(pipeline, dead_letters):
    assert dead_letters.list_entries() == []
    create_dead_letter_with_two_waiting(pipeline)
    insert_unroutable(pipeline, key="'other'")
    pipeline.catch_up(*DEAD_LETTER_FLAGS)
    assert dead_letters.command("list").stdout.split()[:5] == ["ID", "KEY", "PARKED", "BEHIND", "REASON"]
    assert dead_letters.list_first_of_each_key() == [("1", "blocked", 2), ("4", "other", 0)]
    assert "waits behind" in dead_letters.show(2)["reason"]
    assert "only waits behind" in dead_letters.expect_blocked("retry", 2)
    for subcommand in ["show", "retry", "discard"]:
        assert "has no dead letter 9" in dead_letters.expect_blocked(subcommand, 9)
    dead_letters.command("retry", 4)
    assert [reason.startswith("to be retried: ") for *_, reason in dead_letters.list_entries()] == [False, True]


def test_dead_letters_with_duplicate_or_null_id_are_addressed_by_number(pipeline, dead_letters):
    pipeline.sql("ALTER TABLE outbox ALTER id DROP NOT NULL")
    pipeline.create_slot()
    pipeline.insert(3, id="CASE WHEN n < 3 THEN 7 END", aggregate_type="NULL")
    pipeline.catch_up(*DEAD_LETTER_FLAGS)
    assert [id for id, *_ in dead_letters.list_entries()] == ["7", "7", "#3"]
    assert "#1, #2" in dead_letters.expect_blocked("discard", 7)
    dead_letters.command("discard", "#2")
    assert dead_letters.show(7)["row"]["aggregate_id"] == "key-1"
    assert dead_letters.show("#3")["id"] is None


def test_retry_fails_again_then_succeeds_once_the_topic_is_fixed(pipeline, dead_letters, kafka):
    kafka.create_topic(pipeline.topic("strict"), config={"max.message.bytes": "2000"})
    relay = pipeline.start(*DEAD_LETTER_FLAGS)
    pipeline.insert(
        3, aggregate_type="'strict'", aggregate_id=BLOCKED_KEY, payload=f"CASE WHEN n = 1 THEN {LARGE_PAYLOAD} END"
    )
    pipeline.slot.wait_until_confirmed()
    dead_letters.command("retry", 1)
    assert "too large" in relay.wait_for_message("parked again: ")
    pipeline.insert(aggregate_type="'strict'", aggregate_id=BLOCKED_KEY)
    pipeline.insert(5)
    pipeline.slot.wait_until_confirmed()
    dead_letters.verify([1, 2, 3, 4])
    assert not dead_letters.show(1)["retry"]

    def retry_and_check_empty():  # The broker applies a setting asynchronously.
        pipeline.sql(f"UPDATE {DEAD_LETTER_TABLE} SET retry = true WHERE reason IS NOT NULL")
        return not dead_letters.get_ids()

    kafka.configure_topic(pipeline.topic("strict"), "max.message.bytes", "100000")
    wait_until("the retry to succeed", retry_and_check_empty)
    dead_letters.verify([])


def test_retry_sends_one_key_and_stops_at_its_next_failed_event(pipeline, dead_letters):
    create_dead_letter_with_two_waiting(pipeline)
    insert_unroutable(pipeline, behind=1)
    insert_unroutable(pipeline, key="'other'", behind=1)
    pipeline.catch_up(*DEAD_LETTER_FLAGS)
    dead_letters.fix_rows()
    dead_letters.command("retry", 1)
    pipeline.catch_up(*DEAD_LETTER_FLAGS)
    dead_letters.verify([4, 5, 6, 7])
    assert "flagged 2 " in dead_letters.command("retry", "--all").stderr
    pipeline.catch_up()
    dead_letters.verify([])


def test_retry_of_a_later_dead_letter_waits_for_the_earlier_one(pipeline, dead_letters):
    create_dead_letter_with_two_waiting(pipeline)
    insert_unroutable(pipeline)
    pipeline.catch_up(*DEAD_LETTER_FLAGS)
    dead_letters.fix_rows()
    dead_letters.command("retry", 4)
    pipeline.catch_up(*DEAD_LETTER_FLAGS)
    dead_letters.verify([1, 2, 3, 4])
    dead_letters.command("discard", 1)
    pipeline.catch_up(*DEAD_LETTER_FLAGS)
    dead_letters.verify([], discarded=[1])


def test_discard_unblocks_the_key_in_a_running_relay(pipeline, dead_letters):
    create_dead_letter_with_two_waiting(pipeline)
    pipeline.start(*DEAD_LETTER_FLAGS)
    dead_letters.command("discard", 2)
    dead_letters.verify([1, 3], discarded=[2])
    dead_letters.command("discard", 1)
    dead_letters.wait_until_empty()
    pipeline.insert(aggregate_id=BLOCKED_KEY)
    pipeline.slot.wait_until_confirmed()
    dead_letters.verify([], discarded=[1, 2])


def test_null_key_is_fixed_by_editing_the_dead_letter(pipeline, dead_letters, kafka):
    kafka.create_topic(pipeline.topic("strict"), config={"cleanup.policy": "compact"})
    pipeline.start(*DEAD_LETTER_FLAGS)
    pipeline.insert(2, aggregate_type="'strict'", aggregate_id="NULL")
    pipeline.slot.wait_until_confirmed()
    dead_letters.fix_rows("aggregate_id", "given")
    pipeline.sql("UPDATE outbox SET aggregate_id = 'given'")
    dead_letters.command("retry", 2)
    wait_until("the retry", lambda: dead_letters.get_ids() == [1])
    dead_letters.verify([1])


def test_retry_sends_the_edited_row(pipeline, dead_letters):
    create_dead_letter_with_two_waiting(pipeline)
    pipeline.sql(
        f"""UPDATE {DEAD_LETTER_TABLE} SET data = jsonb_set(data, '{{payload}}', '{{"a": 1}}') WHERE event_id = '1'"""
    )
    pipeline.sql("""UPDATE outbox SET payload = '{"a": 1}' WHERE id = 1""")
    dead_letters.fix_and_redeliver()
    assert {(record.topic, record.headers["eventType"]) for record in pipeline.read_records()} == {
        (pipeline.topic(), b"Changed")
    }


def test_edit_that_would_erase_the_row_is_rejected(pipeline, dead_letters):
    create_dead_letter_with_two_waiting(pipeline)
    for invalid_data in ["jsonb_set(data, '{aggregate_type}', NULL)", "'{}'", "'[1]'", "'\"order\"'"]:
        with pytest.raises(psycopg.errors.CheckViolation):
            pipeline.sql(f"UPDATE {DEAD_LETTER_TABLE} SET data = {invalid_data} WHERE event_id = '1'")
    dead_letters.fix_and_redeliver()


def test_retry_ends_under_constant_writes_to_the_key(pipeline, dead_letters):
    relay = pipeline.start(*DEAD_LETTER_FLAGS)
    insert_unroutable(pipeline, key="'key-0'")
    relay.wait_for_message("parked: ")
    with Writers(pipeline.database, keys=1) as writers:
        wait_until("a queue", lambda: len(dead_letters.get_ids()) > 100)
        dead_letters.fix_rows()
        dead_letters.command("retry", 1)
        dead_letters.wait_until_empty()
        writers.wait_for_commits(50)
    pipeline.slot.wait_until_confirmed()
    dead_letters.verify([])


QUEUES = {
    "behind one key": (20_000, BLOCKED_KEY, 1),
    "five times as long": pytest.param(100_000, BLOCKED_KEY, 1, marks=pytest.mark.slow),
    "behind many keys": pytest.param(60_000, "'key-' || n % 30000", 30_000, marks=pytest.mark.slow),
}


@pytest.mark.parametrize("source", ["stream", pytest.param("table", marks=pytest.mark.slow)])
@pytest.mark.parametrize(("count", "key", "failure_count"), QUEUES.values(), ids=QUEUES)
def test_long_queue_is_stored_and_redelivered(pipeline, dead_letters, source, count, key, failure_count):
    if source == "stream":
        pipeline.create_slot()
    pipeline.insert(count, aggregate_id=key, aggregate_type=f"CASE WHEN n > {failure_count} THEN 'order' END")
    start_time = time.monotonic()
    pipeline.catch_up(*DEAD_LETTER_FLAGS)
    stored_time = time.monotonic()
    pipeline.catch_up(*DEAD_LETTER_FLAGS)
    assert sum(behind + 1 for _, _, behind in dead_letters.list_first_of_each_key()) == count
    if failure_count == 1:
        dead_letters.fix_rows()
        dead_letters.command("retry", "--all")
    else:
        pipeline.sql(
            f"DELETE FROM {DEAD_LETTER_TABLE} WHERE reason IS NOT NULL; DELETE FROM outbox WHERE aggregate_type IS NULL"
        )
    retry_time = time.monotonic()
    pipeline.catch_up(*DEAD_LETTER_FLAGS)
    sent_time = time.monotonic()
    print(
        f"stored in {stored_time - start_time:.1f} s, restarted in {retry_time - stored_time:.1f} s,"
        f" sent in {sent_time - retry_time:.1f} s"
    )
    dead_letters.verify([])


# Park requests


def test_park_unblocks_a_relay_that_has_no_table(pipeline, dead_letters):
    relay = pipeline.start()
    insert_unroutable(pipeline, behind=1)
    pipeline.insert(5)
    assert relay.wait_for_message("blocked: ").endswith("walrelay dead-letters park 1")
    dead_letters.command("park", 1)
    pipeline.slot.wait_until_confirmed()
    dead_letters.verify([1, 2])
    insert_unroutable(pipeline, key="'other'")
    assert relay.wait_for_message("blocked: ", 2).endswith("walrelay dead-letters park 8")


@pytest.mark.parametrize(
    "flags", [(), pytest.param(DEAD_LETTER_FLAGS, marks=pytest.mark.slow)], ids=["no table", "a table"]
)
def test_park_unblocks_a_relay_with_a_missing_topic(pipeline, dead_letters, kafka, flags):
    relay = pipeline.start(*NO_TOPIC_CREATION_FLAGS, *flags)
    pipeline.insert(2, aggregate_type="'invoice'", aggregate_id=BLOCKED_KEY)
    pipeline.insert(5)
    assert pipeline.topic("invoice") in relay.wait_for_message("blocked: ")
    dead_letters.command("park", 1)
    pipeline.slot.wait_until_confirmed()
    dead_letters.verify([1, 2])
    if flags:  # Slow: a topic counts as missing only after some seconds.
        dead_letters.command("retry", 1)
        assert pipeline.topic("invoice") in relay.wait_for_message("parked again: ")
    relay.stop()
    kafka.create_topic(pipeline.topic("invoice"))
    dead_letters.command("retry", 1)
    pipeline.catch_up(*NO_TOPIC_CREATION_FLAGS)
    dead_letters.verify([])


def test_park_request_is_stored_until_the_relay_starts(pipeline, dead_letters):
    pipeline.create_slot()
    insert_unroutable(pipeline, behind=1)
    pipeline.insert(5)
    assert "it will be parked when" in dead_letters.command("park", 1).stderr
    assert dead_letters.list_entries() == [("1", "-", 0, "to be parked when the relay is blocked on it")]
    assert "not parked yet" in dead_letters.show(1)["reason"]
    assert "not parked yet" in dead_letters.expect_blocked("retry", 1)
    pipeline.catch_up()
    dead_letters.verify([1, 2])
    assert dead_letters.list_first_of_each_key() == [("1", "blocked", 1)]


@pytest.mark.slow
def test_redundant_park_request_dead_letters_nothing(pipeline, dead_letters):
    create_dead_letter_with_two_waiting(pipeline)
    assert "already parked" in dead_letters.command("park", 1).stderr
    dead_letters.command("park", 4)
    pipeline.insert()
    pipeline.catch_up()
    dead_letters.verify([1, 2, 3])
    dead_letters.command("discard", 4)
    assert dead_letters.list_first_of_each_key() == [("1", "blocked", 2)]


@pytest.mark.parametrize("id", ["-h", "-5", "a b", "i" * 200], ids=["flag", "negative", "space", "long"])
def test_printed_park_command_has_the_event_id_or_a_placeholder(pipeline, dead_letters, id):
    pipeline.sql("ALTER TABLE outbox ALTER id DROP DEFAULT, ALTER id TYPE text")
    relay = pipeline.start()
    pipeline.insert(id=f"'{id}'", aggregate_type="NULL")
    arguments = shlex.split(relay.wait_for_message("blocked: ").partition("walrelay dead-letters park ")[2])
    assert arguments[-1] in (id, "ID")
    dead_letters.command("park", *arguments[:-1], id)
    pipeline.slot.wait_until_confirmed()
    assert dead_letters.show("--", id)["id"] == id


# Usage

USAGE_ERRORS = {
    "dead-letters": "unknown command",
    "dead-letters lst": "walrelay dead-letters list",
    "dead-letters list 1": "is not an option",
    "dead-letters show": "ID is missing",
    "dead-letters show --": "ID is missing",
    "dead-letters show 1 2": "is not an option",
    "dead-letters discard": "ID is missing",
    "dead-letters discard --all": "--all is not an option",
    "dead-letters park": "ID is missing",
    "dead-letters retry": "either an event's ID or --all",
    "dead-letters retry 1 --all": "either an event's ID or --all",
    "dead-letters list --dead-letter-table a.b.c": "--dead-letter-table",
}


@pytest.mark.parametrize(("command_line", "expected_message"), USAGE_ERRORS.items(), ids=USAGE_ERRORS)
def test_invalid_command_line_is_a_usage_error(walrelay, command_line, expected_message):
    relay = walrelay(*command_line.split()).expect_exit(EXIT_USAGE)
    assert expected_message in relay.stderr
    assert " Remedy: " in relay.stderr
    assert relay.stdout == ""


def test_command_times_out_on_an_unreachable_database(walrelay):
    relay = walrelay("dead-letters", "list", "--give-up-after", "100ms").expect_exit(EXIT_BLOCKED)
    assert "cannot connect to PostgreSQL" in relay.get_errors()[0]
