"""An undeliverable event is dead-lettered, later events of its key are queued behind it, and other keys continue."""

import random
import re

import pytest

from harness.dead_letters import (
    BLOCKED_KEY,
    DEAD_LETTER_FLAGS,
    DEAD_LETTER_TABLE,
    LARGE_PAYLOAD,
    DeadLetters,
    create_dead_letter_with_two_waiting,
    insert_unroutable,
)
from harness.delivery_checker import Event, compare_records
from harness.wait import wait_until

# Storing dead letters

FAILURE_CAUSES = {
    "NULL route": ({"aggregate_type": "NULL"}, {}, [], "the route is NULL"),
    "illegal topic": ({"aggregate_type": "'no spaces'"}, {}, [], "a topic name has"),
    "too large for the topic": ({"payload": LARGE_PAYLOAD}, {"max.message.bytes": "2000"}, [], "too large"),
    "too large for the client": ({"payload": LARGE_PAYLOAD}, {}, ["-X", "message.max.bytes=2000"], "too large"),
    "NULL key on a compacted topic": ({"aggregate_id": "NULL"}, {"cleanup.policy": "compact"}, [], "validate record"),
}


@pytest.mark.parametrize(("columns", "topic", "flags", "reason"), FAILURE_CAUSES.values(), ids=FAILURE_CAUSES)
def test_whole_row_is_dead_lettered_while_other_keys_are_delivered(
    pipeline, dead_letters, kafka, columns, topic, flags, reason
):
    kafka.create_topic(pipeline.topic("strict"), config=topic)
    relay = pipeline.start(*DEAD_LETTER_FLAGS, *flags)
    strict = {"aggregate_type": "'strict'"}
    pipeline.insert(5, **strict)
    pipeline.insert(**{**strict, "aggregate_id": BLOCKED_KEY, **columns})
    pipeline.insert(5, **strict)
    pipeline.slot.wait_until_confirmed()
    dead_letters.verify([6])
    dead_letter = dead_letters.show(6)
    text_columns = "id::text, aggregate_type, aggregate_id, type, payload::text, created_at::text"
    assert dead_letter["row"] == pipeline.database.value(
        f"SELECT to_json(o) FROM (SELECT {text_columns} FROM outbox) o OFFSET 5"
    )
    assert dead_letter["table"] == "public.outbox"
    assert reason in dead_letter["reason"]
    assert dead_letter["reason"] in relay.wait_for_message("parked: ")
    assert relay.get_errors() == []


def test_events_without_a_key_do_not_wait_for_each_other(pipeline, dead_letters):
    pipeline.create_slot()
    insert_unroutable(pipeline, key="NULL", behind=2)
    insert_unroutable(pipeline, key="NULL")
    pipeline.catch_up(*DEAD_LETTER_FLAGS)
    dead_letters.verify([1, 4])
    assert dead_letters.list_first_of_each_key() == [("1", "-", 0), ("4", "-", 0)]


@pytest.mark.parametrize("change", ["none", "restart", "kill", "takeover", "restart without the flag"])
def test_later_events_of_the_key_are_queued(pipeline, dead_letters, change):
    relay = pipeline.start(*DEAD_LETTER_FLAGS)
    if change == "takeover":
        standby = pipeline.launch("run", *DEAD_LETTER_FLAGS)
        standby.wait_for_message("standby: ")
    insert_unroutable(pipeline, behind=1)
    pipeline.slot.wait_until_confirmed()
    if change != "none":
        relay.stop() if change.startswith("restart") else relay.kill()
        flags = () if change == "restart without the flag" else DEAD_LETTER_FLAGS
        relay = standby.wait_until_streaming() if change == "takeover" else pipeline.start(*flags)
    pipeline.insert(2, aggregate_id=BLOCKED_KEY)
    pipeline.insert(5)
    pipeline.slot.wait_until_confirmed()
    dead_letters.verify([1, 2, 3, 4])
    assert dead_letters.list_first_of_each_key() == [("1", "blocked", 3)]
    dead_letters.fix_rows()
    dead_letters.command("retry", 1)
    dead_letters.wait_until_empty()
    dead_letters.verify([])


def test_another_table_is_rejected_while_dead_letters_exist(pipeline, dead_letters):
    create_dead_letter_with_two_waiting(pipeline)
    pipeline.insert(aggregate_id=BLOCKED_KEY)
    assert f"--dead-letter-table public.{DEAD_LETTER_TABLE}" in pipeline.expect_blocked(
        "--dead-letter-table", "elsewhere"
    )
    dead_letters.verify([1, 2, 3], discarded=[4])
    assert pipeline.slot.count_unconfirmed_events() == 1


def test_slots_share_a_table_without_sharing_dead_letters(pipeline, dead_letters):
    create_dead_letter_with_two_waiting(pipeline)
    other_flags = ("--slot", f"{pipeline.slot.name}_2", "--publication", "other", *DEAD_LETTER_FLAGS)
    pipeline.create_slot(*other_flags)
    pipeline.insert(aggregate_id=BLOCKED_KEY)
    pipeline.catch_up(*other_flags)
    assert pipeline.get_delivered_ids() == [4]
    assert dead_letters.command("list", *other_flags).stdout == ""
    assert "has no dead letter 1" in dead_letters.expect_blocked("discard", 1, *other_flags)


@pytest.mark.parametrize("kill_count", [2, pytest.param(20, marks=pytest.mark.slow)])
def test_kills_neither_lose_nor_duplicate_dead_letters(pipeline, dead_letters, kill_count):
    pipeline.catch_up(*DEAD_LETTER_FLAGS)
    rng = random.Random(kill_count)
    for iteration in range(kill_count):
        initial_count = len(dead_letters.get_ids())
        for _ in range(3):
            key = f"CASE WHEN n % 2 = 0 THEN 'blocked-{iteration}-' || n % 10 ELSE 'unblocked' END"
            pipeline.insert(1500, aggregate_id=key, aggregate_type="CASE WHEN n > 10 OR n % 2 = 1 THEN 'order' END")
        relay = pipeline.launch("run", *DEAD_LETTER_FLAGS)
        target_count = initial_count + rng.randrange(1, 1500)
        wait_until("new dead letters", lambda target_count=target_count: len(dead_letters.get_ids()) >= target_count)
        relay.kill()
    pipeline.catch_up(*DEAD_LETTER_FLAGS)
    blocked_ids = pipeline.database.column("SELECT id FROM outbox WHERE aggregate_id <> 'unblocked' ORDER BY id")
    dead_letters.verify(blocked_ids, duplicates=True)


def test_publication_for_all_tables_does_not_relay_the_dead_letter_table(pipeline, dead_letters):
    pipeline.sql("CREATE PUBLICATION walrelay FOR ALL TABLES")
    create_dead_letter_with_two_waiting(pipeline)
    pipeline.insert(5)
    pipeline.catch_up(*DEAD_LETTER_FLAGS)
    dead_letters.verify([1, 2, 3])
    dead_letters.fix_and_redeliver()


# Snapshots


def test_undeliverable_snapshot_rows_are_dead_lettered(pipeline, dead_letters):
    pipeline.insert(aggregate_id=BLOCKED_KEY)
    insert_unroutable(pipeline, behind=2)
    pipeline.insert(5)
    pipeline.catch_up(*DEAD_LETTER_FLAGS)
    pipeline.insert(aggregate_id=BLOCKED_KEY)
    pipeline.catch_up(*DEAD_LETTER_FLAGS)
    dead_letters.verify([2, 3, 4, 10])
    dead_letters.fix_and_redeliver()


def test_interrupted_snapshot_dead_letters_no_row_twice(pipeline, dead_letters):
    pipeline.insert(aggregate_id=BLOCKED_KEY)
    insert_unroutable(pipeline, behind=2)
    pipeline.insert_bulk()
    pipeline.insert(aggregate_id=BLOCKED_KEY)
    with pipeline.throttle_connection():
        relay = pipeline.launch("run", *DEAD_LETTER_FLAGS)
        relay.wait_for_message("parked: ")
        relay.kill()
    assert not pipeline.slot.exists()
    pipeline.catch_up(*DEAD_LETTER_FLAGS)
    # Row 1 was sent, but the second snapshot cannot determine that it precedes the dead letters of its key.
    assert [id for id in dead_letters.get_ids() if id != 1] == [2, 3, 4, 10_005]
    dead_letters.fix_and_redeliver(duplicates=True)


# Special characters and encodings

SPECIAL_CHARACTERS = "'\"\\ %s $1 {,} \t\n\x01\x7f é"


def quote_identifier(name):
    return '"' + name.replace('"', '""') + '"'


@pytest.mark.parametrize(("encoding", "character"), [("UTF8", "語"), ("LATIN1", "é"), ("SQL_ASCII", "é")])
def test_special_characters_in_names_and_values_are_preserved(new_pipeline, encoding, character):
    pipeline = new_pipeline(encoding=encoding)
    dead_letters = DeadLetters(pipeline)
    schema, table, route = (
        f"{start}'\"\\%{character * {'UTF8': 19, 'LATIN1': 26}.get(encoding, 28)}" for start in "str"
    )
    name = f"{quote_identifier(schema)}.{quote_identifier(table)}"
    text, payload = SPECIAL_CHARACTERS + character * 200, bytes(range(256))
    pipeline.sql(f"CREATE SCHEMA {quote_identifier(schema)}")
    pipeline.sql(f"CREATE TABLE {name} (id text, {quote_identifier(route)} text, aggregate_id text, payload bytea)")
    pipeline.options |= {
        "--table": name,
        "--route-by": route,
        "--dead-letter-table": f'{quote_identifier(schema)}."d\'\\%s"',
    }
    pipeline.create_slot()
    rows = [(text, text, text, payload), ("x" + text, "order", text, b""), ("NULL", "order", text, None)]
    for row in rows:
        pipeline.sql(f"INSERT INTO {name.replace('%', '%%')} VALUES (%s, %s, %s, %s)", *row)
    pipeline.catch_up()

    dead_letter = dead_letters.show(text)
    assert dead_letter["row"] == {"id": text, route: text, "aggregate_id": text, "payload": "\\x" + payload.hex()}
    assert dead_letter["table"] == f"{schema}.{table}"
    [(_, key, behind, reason)] = dead_letters.list_entries()
    assert (key, behind) == (re.sub(r"[\0-\x1f\x7f]", lambda match: f"\\x{ord(match[0]):02x}", text), 2)
    assert "\N{REPLACEMENT CHARACTER}" not in reason

    dead_letters.command("retry", text)
    pipeline.options["--topic"] = pipeline.topic()
    pipeline.catch_up()
    events = [Event(id, key.encode(), value) for id, _, key, value in rows]
    compare_records(events, pipeline.read_records()).assert_valid()
    assert dead_letters.list_entries() == []


def test_invalid_utf8_is_preserved_in_sql_ascii(new_pipeline):
    pipeline = new_pipeline(encoding="SQL_ASCII")
    dead_letters = DeadLetters(pipeline)
    pipeline.sql("ALTER TABLE outbox ALTER payload TYPE text")
    pipeline.create_slot()
    raw = r"convert_from('\xff27e95c80', 'SQL_ASCII')"
    pipeline.insert(2, aggregate_type=f"CASE WHEN n = 1 THEN {raw} ELSE 'order' END", aggregate_id=raw, payload=raw)
    pipeline.catch_up(*DEAD_LETTER_FLAGS)
    assert [(id, behind) for id, _, behind in dead_letters.list_first_of_each_key()] == [("1", 1)]
    assert dead_letters.show(1)["id"] == "1"
    dead_letters.fix_rows()
    dead_letters.command("retry", 1)
    pipeline.catch_up()
    compare_records(
        [Event(id, b"\xff'\xe9\\\x80", b"\xff'\xe9\\\x80") for id in "12"], pipeline.read_records()
    ).assert_valid()


def test_snapshot_row_leaves_the_positions_of_the_newest_dead_letters_transaction_free(pipeline, dead_letters):
    pipeline.create_slot()
    pipeline.insert(1, aggregate_type="NULL")
    pipeline.catch_up(*DEAD_LETTER_FLAGS)
    pipeline.insert(1, aggregate_type="NULL", aggregate_id="'other'")
    pipeline.slot.advance()
    pipeline.recover(*DEAD_LETTER_FLAGS)
    query = f"SELECT event_id, ordinal > 2 ^ 32 FROM {DEAD_LETTER_FLAGS[1]} ORDER BY commit_lsn, ordinal"
    assert pipeline.sql(query) == [("1", False), ("2", True)]
    dead_letters.fix_and_redeliver()
