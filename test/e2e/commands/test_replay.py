"""`replay` sends the selected rows again, and modifies nothing else."""

import json
import signal
import time

import pytest

from harness.dead_letters import (
    BLOCKED_KEY,
    NO_TOPIC_CREATION_FLAGS,
    create_dead_letter_with_two_waiting,
    insert_unroutable,
)
from harness.delivery_checker import compare_records
from harness.marks import MARK_FLAGS, add_mark_columns, select_ids
from harness.relay import EXIT_BLOCKED, EXIT_USAGE
from harness.wait import wait_until

EXIT_PROBLEMS = 1
REPLAY_HEADER = "walrelay.replay"
ALL_ROWS_FLAGS = ("--to-original", "--where", "true")
FROM_WALRELAY_SESSIONS = "FROM pg_stat_activity WHERE application_name = 'walrelay' AND datname = current_database()"


def run_replay(pipeline, *flags, exit_code=0):
    return json.loads(pipeline.launch("replay", "--json", *flags).expect_exit(exit_code).stdout)


def get_replayed_ids(pipeline):
    return sorted(int(record.id) for record in pipeline.read_records() if REPLAY_HEADER in record.headers)


def wait_for_records(pipeline):
    wait_until("the first records", lambda: sum(pipeline.kafka.get_end_offsets(pipeline.prefix)))


def test_copies_equal_originals_except_for_replay_header(pipeline):
    pipeline.insert(5000)
    pipeline.catch_up()
    originals, confirmed_lsn = pipeline.read_records(), pipeline.slot.get_confirmed_lsn()
    copies_topic = pipeline.topic("copies")
    report = run_replay(pipeline, "--to-topic", copies_topic)
    assert (report["finished"], report["sent"], report["topics"]) == (True, 5000, {copies_topic: 5000})
    records = pipeline.kafka.read(copies_topic)
    assert {record.headers.pop(REPLAY_HEADER) for record in records} == {report["replay"].encode()}
    assert [(r.partition, r.key, r.value, r.headers) for r in records] == [
        (r.partition, r.key, r.value, r.headers) for r in originals
    ]
    assert pipeline.kafka.read(pipeline.topic()) == originals
    assert pipeline.slot.get_confirmed_lsn() == confirmed_lsn


def test_selection_options_select_rows_and_dry_run_sends_nothing(pipeline):
    pipeline.insert(10, created_at="timestamptz '2020-01-01 00:00Z' + n * interval '1 hour'")
    pipeline.insert(aggregate_id="$$it's, a'); --$$")
    del pipeline.options["--brokers"]
    for flags, expected_count, expected_last_id in [
        (["--since", "1h"], 1, "11"),
        (["--until", "1h"], 10, "10"),
        (["--since", "2020-01-01T03:00", "--until", " 2020-01-01 06:00:00Z "], 3, "5"),
        (["--until", "2020-01-01T05:30+02:30"], 2, "2"),
        (["--until", "2020-01-01T03:00:00.000001"], 3, "3"),
        (["--until", "2020-01-02"], 10, "10"),
        (["--id", "7", "--id", "2", "--id", "7"], 2, "7"),
        (["--key", "key-1"], 2, "6"),
        (["--key", "it's, a'); --"], 1, "11"),
        (["--key", "key-1", "--where", "id = 1 OR id = 2 -- the first two"], 1, "1"),
        (["--where", "aggregate_id LIKE '%;%' /* ) */"], 1, "11"),
    ]:
        report = run_replay(pipeline, "--to-original", "--dry-run", *flags)
        assert (report["topics"], report["last_id"]) == ({pipeline.topic(): expected_count}, expected_last_id), flags
    assert pipeline.read_records() == []
    assert pipeline.database.list_slots() == []


def test_selection_beyond_table_contents_is_reported(pipeline):
    pipeline.insert(3, created_at="now() - interval '1 hour'")
    command = pipeline.launch("replay", "--to-original", "--since", "2d").expect_exit(0)
    assert command.get_messages("table public.outbox has no row as old as --since 2d: its oldest row is from 2")
    assert command.stdout.split() == f"sent 3 of 3 rows 3 to {pipeline.topic()}".split()
    empty = run_replay(pipeline, "--to-original", "--since", "1m", exit_code=EXIT_PROBLEMS)
    assert (empty["rows"], empty["reaches_back"]) == (0, True)
    partial = run_replay(pipeline, "--to-original", "--id", "1", "--id", "99", exit_code=EXIT_PROBLEMS)
    assert (partial["sent"], partial["missing_ids"]) == (1, 1)


def test_invalid_options_are_rejected_before_sending(pipeline):
    pipeline.insert(3)
    invalid_times = [
        "yesterday",
        "5",
        "01/02/2027",
        "2027-02-30",
        "2027-01-31T14",
        "2027-01-31T24:00",
        "2027-01-31 14:00 CET",
    ]
    for flags, expected_message in [
        (["--since", "1h"], "either --to-topic or --to-original"),
        ([*ALL_ROWS_FLAGS, "--to-topic", "t"], "either --to-topic or --to-original"),
        (["--to-original"], "requires a row selection"),
        (["--to-topic", "a b"], "is not a valid topic name"),
        (["--to-original", "--since", "1h", "--until", "2h"], "is not before --until"),
        *((["--to-original", "--since", text], "neither an age nor a time") for text in invalid_times),
        (["--to-original", "--id", "1 OR true"], "cannot use --id: invalid input syntax"),
        (["--to-original", "--where", "nothing = 1"], 'cannot use --where: column "nothing" does not exist'),
        (["--to-original", "--since", "1h", "--time-column", "type"], "cannot use --since"),
        ([*ALL_ROWS_FLAGS, "--rate", "fast"], "--rate"),
    ]:
        assert expected_message in pipeline.launch("replay", *flags).expect_exit(EXIT_USAGE).stderr, flags
    assert "division by zero" in pipeline.expect_blocked(
        "--to-original", "--where", "1 / (3 - id) >= 0", command="replay"
    )
    assert pipeline.read_records() == []


def test_where_cannot_write_or_escape_its_parentheses(pipeline):
    pipeline.insert(3)
    pipeline.sql("CREATE FUNCTION purge() RETURNS bool LANGUAGE sql AS 'DELETE FROM outbox; SELECT true'")
    pipeline.sql("CREATE FUNCTION folded() RETURNS bool IMMUTABLE LANGUAGE plpgsql AS 'BEGIN RETURN purge(); END'")
    for text in [
        "true; DELETE FROM outbox",
        "true); COMMIT; DELETE FROM outbox WHERE (true",
        "true) OR (true",
        "true /*",
    ]:
        command = pipeline.launch("replay", "--to-original", "--where", text).expect_exit(EXIT_USAGE)
        assert command.get_messages("cannot use --where: ")
    for text in ["purge()", "folded()", "nextval('event_ids') > 0"]:
        assert "read-only transaction" in pipeline.expect_blocked("--to-original", "--where", text, command="replay")
    assert select_ids(pipeline) == [1, 2, 3]
    assert pipeline.read_records() == []


def test_undeliverable_row_is_logged_and_holds_back_its_key(pipeline):
    insert_unroutable(pipeline, behind=2)
    pipeline.insert(aggregate_id="'large'", payload="to_jsonb(repeat('x', 3000000))")
    pipeline.insert(2)
    command = pipeline.launch("replay", "--json", *ALL_ROWS_FLAGS).expect_exit(EXIT_PROBLEMS)
    assert [message.split()[2] for message in command.get_messages("skipped: ")] == ["1", "4"]
    report = json.loads(command.stdout)
    assert (report["sent"], report["undeliverable"], report["held_back"]) == (2, 2, 2)
    assert get_replayed_ids(pipeline) == [5, 6]


def test_dead_lettered_rows_are_not_sent_to_original_topic(pipeline, dead_letters):
    create_dead_letter_with_two_waiting(pipeline)
    pipeline.sql("UPDATE outbox SET aggregate_type = 'order'")
    pipeline.insert()
    report = run_replay(pipeline, *ALL_ROWS_FLAGS, exit_code=EXIT_PROBLEMS)
    assert (report["left_to_relay"], report["relay_behind"]) == (3, True)
    assert get_replayed_ids(pipeline) == [4]
    assert run_replay(pipeline, "--to-topic", pipeline.topic("copies"), "--key", BLOCKED_KEY.strip("'"))["sent"] == 3
    assert dead_letters.get_ids() == [1, 2, 3]


def test_unmarked_rows_are_excluded_and_stay_unmarked(pipeline):
    add_mark_columns(pipeline)
    pipeline.insert(2, published="true")
    pipeline.insert(3)
    assert run_replay(pipeline, *ALL_ROWS_FLAGS, *MARK_FLAGS, exit_code=EXIT_PROBLEMS)["left_to_relay"] == 3
    assert get_replayed_ids(pipeline) == [1, 2]
    assert run_replay(pipeline, "--to-topic", pipeline.topic("copies"), *MARK_FLAGS)["sent"] == 5
    assert select_ids(pipeline, "NOT published") == [3, 4, 5]
    command = pipeline.launch("replay", "--to-original", "--id", "3", *MARK_FLAGS).expect_exit(EXIT_PROBLEMS)
    assert "replay them without the marking options" in command.stderr


def test_replay_does_not_fence_exactly_once_relay(pipeline):
    relay = pipeline.start("--exactly-once")
    pipeline.deliver()
    earlier_errors = relay.get_messages("waiting: ")
    report = run_replay(pipeline, *ALL_ROWS_FLAGS, "--exactly-once")
    assert (report["sent"], report["relay_behind"]) == (10, False)
    pipeline.deliver()
    assert relay.stop().get_messages("waiting: ") == earlier_errors
    pipeline.kafka.wait_for_open_transactions(pipeline.prefix)
    compare_records(
        pipeline.get_committed_events(),
        [record for record in pipeline.read_records() if REPLAY_HEADER not in record.headers],
    ).assert_valid(False)


def test_rate_limit_applies_from_start_and_stop_reports_last_id(pipeline):
    pipeline.insert(10_000)
    command = pipeline.launch("replay", *ALL_ROWS_FLAGS, "--rate", "100", "--json")
    command.wait_for_message("replay: ")
    assert (
        pipeline.sql(
            "SELECT FROM pg_locks WHERE locktype = 'advisory' AND database = "
            "(SELECT oid FROM pg_database WHERE datname = current_database())"
        )
        == []
    )
    report = json.loads(command.send(signal.SIGINT).expect_exit(EXIT_BLOCKED).stdout)
    assert not report["finished"]
    assert get_replayed_ids(pipeline) == list(range(1, int(report["last_id"]) + 1))
    times = sorted(record.timestamp_ms for record in pipeline.read_records())
    assert len(times) > 100
    assert min(later - earlier for earlier, later in zip(times, times[135:], strict=False)) >= 1000


def test_last_id_follows_row_order_not_acknowledgement_order(pipeline):
    pipeline.insert(9, aggregate_type="CASE WHEN n IN (1, 9) THEN 'order' ELSE 'invoice' END", aggregate_id="'one'")
    assert run_replay(pipeline, *ALL_ROWS_FLAGS)["last_id"] == "9"


def test_lost_database_connection_ends_replay_without_restart(pipeline):
    pipeline.insert(3000, payload="to_jsonb(repeat('x', 2000))")
    command = pipeline.launch("replay", *ALL_ROWS_FLAGS, "--rate", "1000", "--json")
    wait_for_records(pipeline)
    pipeline.sql(f"SELECT pg_terminate_backend(pid) {FROM_WALRELAY_SESSIONS}")
    report = json.loads(command.expect_exit(EXIT_BLOCKED).stdout)
    assert 0 < report["sent"] < 3000
    assert get_replayed_ids(pipeline) == list(range(1, report["sent"] + 1))


@pytest.mark.slow
def test_hint_for_missing_topic_names_to_topic(pipeline):
    pipeline.insert()
    message = pipeline.expect_blocked(
        "--to-topic", pipeline.topic("absent"), *NO_TOPIC_CREATION_FLAGS, command="replay"
    )
    assert message.endswith("Remedy: Create the topic, or correct --to-topic.")


@pytest.mark.slow
def test_replay_survives_kafka_outage_without_holding_snapshot(pipeline):
    pipeline.insert(20_000, payload="to_jsonb(repeat('x', 1000))")
    command = pipeline.launch("replay", *ALL_ROWS_FLAGS, "--rate", "5000", "--give-up-after", "5m")
    wait_for_records(pipeline)
    with pipeline.kafka.suspend_process():
        command.wait_for_message("waiting: ")
        time.sleep(17)  # Longer than the 15 s idle timeout of a relay's session.
        assert pipeline.sql(f"SELECT state, backend_xmin {FROM_WALRELAY_SESSIONS}") == [("idle", None)]
    command.expect_exit(0)
    pipeline.verify(duplicates=True)
