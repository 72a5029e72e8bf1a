"""`verify` reports every difference between the table and the topics, and nothing else."""

import json
from dataclasses import replace

import pytest
from confluent_kafka import Producer

from harness.connect import Connect, get_default_worker_config, write_config_files
from harness.dead_letters import create_dead_letter_with_two_waiting
from harness.debezium_connector import build_debezium_config
from harness.marks import MARK_FLAGS, ONE_DAY_AGO, POLL_FLAGS, add_mark_columns
from harness.relay import EXIT_BLOCKED, EXIT_USAGE
from harness.slot import Slot
from harness.verification import (
    inject_records,
    insert_skipped_event,
    produce_records,
    remove_records_before,
    run_find,
    run_verify,
)
from harness.wait import DEFAULT_TIMEOUT_SECONDS, wait_until
from harness.writers import Writers


def insert_and_deliver(pipeline, row_count, *flags, **columns):
    pipeline.insert(row_count, **columns)
    pipeline.catch_up(*flags)


def switch_to_empty_topic(pipeline):
    """Points --topic at a new, empty topic, and returns copies of the delivered records for it, by event id."""
    records = {int(r.id): replace(r, topic=pipeline.topic("copy")) for r in pipeline.read_records()}
    pipeline.kafka.create_topic(pipeline.topic("copy"))
    pipeline.options["--topic"] = pipeline.topic("copy")
    return records


def test_each_injected_difference_is_reported(pipeline):
    insert_and_deliver(pipeline, 20)
    assert pipeline.launch("verify").expect_exit(0).stdout == "20 rows, 20 delivered: no difference\n"
    records = switch_to_empty_topic(pipeline)
    del records[3]
    records[7] = replace(records[7], value=records[7].value.replace(b"7", b"8"))
    records[8] = replace(records[8], headers={**records[8].headers, "extra": b""})
    records[9] = replace(records[9], partition=(records[9].partition + 1) % 3)
    inject_records(pipeline, *records.values(), records[5])

    report = run_verify(pipeline, delivered=15, missing=1, duplicated=1, changed=2, moved=1)
    differences = {int(d["id"]): d for d in report["differences"]}
    expected_states = {3: "missing", 5: "duplicated", 7: "changed", 8: "changed", 9: "moved"}
    assert {id: d["state"] for id, d in differences.items()} == expected_states
    assert (differences[7]["detail"], differences[8]["detail"]) == ("differs in its value", "differs in its headers")
    assert differences[9]["partition"] == records[9].partition
    run_verify(pipeline, "--where", "id > 9", delivered=11)
    run_find(pipeline, 7, "changed")
    assert run_find(pipeline, 9, "delivered")["partition"] == records[9].partition


def test_lost_event_is_distinguished_from_pending_events(pipeline):
    insert_and_deliver(pipeline, 5)
    insert_skipped_event(pipeline)
    pipeline.sql("SET synchronous_commit = off; INSERT INTO outbox (aggregate_type) VALUES ('new')")
    pipeline.insert(3)
    confirmed_lsn = pipeline.slot.get_confirmed_lsn()
    report = run_verify(pipeline, delivered=5, missing=1, pending=4)
    assert report["differences"][0]["id"] == "6"
    assert "nothing is reading" in report["notes"][0]
    assert pipeline.slot.get_confirmed_lsn() == confirmed_lsn
    assert not pipeline.kafka.list_partitions(pipeline.topic("new"))


def test_absent_events_are_undetermined_when_slot_cannot_be_decoded(pipeline):
    insert_and_deliver(pipeline, 2)
    pipeline.insert()
    role = f"{pipeline.database.name}_reader"
    pipeline.sql(f"CREATE ROLE {role} LOGIN; GRANT SELECT ON outbox TO {role}")
    pipeline.options["--database"] = pipeline.database.uri(user=role)
    command = pipeline.launch("verify").expect_exit(EXIT_BLOCKED)
    assert "its unconfirmed events cannot be listed" in command.stdout
    assert command.stdout.endswith("3 rows, 2 delivered, 1 pending: 1 not judged\n")
    assert "pending or lost. Remedy: " in command.stderr
    report = json.loads(pipeline.launch("verify", "--json").expect_exit(EXIT_BLOCKED).stdout)
    assert (report["ok"], report["not_judged"]) == (False, 1)
    run_verify(pipeline, "--where", "id < 3", delivered=2)
    assert "pending or lost. Remedy: " in pipeline.launch("find", "3").expect_exit(EXIT_BLOCKED).stderr
    run_find(pipeline, 2, "delivered")


@pytest.mark.parametrize("flags", [(), pytest.param(("--exactly-once",), marks=pytest.mark.slow)])
def test_no_difference_is_reported_under_load(pipeline, flags):
    pipeline.start(*flags)
    with Writers(pipeline.database, keys=8):
        wait_until("records", pipeline.read_records)
        for _ in range(2):
            assert " delivered" in pipeline.launch("verify").expect_exit(0).stdout


def test_dead_letters_replays_and_deleted_rows_are_not_differences(pipeline):
    create_dead_letter_with_two_waiting(pipeline)
    insert_and_deliver(pipeline, 4)
    insert_and_deliver(pipeline, 2, aggregate_id="NULL")
    inject_records(
        pipeline, *(replace(r, headers={**r.headers, "walrelay.replay": b"1"}) for r in pipeline.read_records())
    )
    pipeline.sql("DELETE FROM outbox WHERE id = 4")
    run_verify(pipeline, delivered=5, parked=3)


def test_only_rows_older_than_retained_records_are_expired(pipeline):
    insert_and_deliver(pipeline, 10)
    end_offsets = pipeline.kafka.get_end_offsets(pipeline.prefix)
    insert_and_deliver(pipeline, 10)
    insert_skipped_event(pipeline)
    remove_records_before(pipeline, end_offsets)
    run_verify(pipeline, expired=10, delivered=10, missing=1)
    run_find(pipeline, 1, "expired")


def test_only_rows_with_later_event_of_same_key_are_compacted(pipeline):
    insert_and_deliver(pipeline, 3, aggregate_id="'a'")
    insert_skipped_event(pipeline, aggregate_id="'a'")
    records = switch_to_empty_topic(pipeline)
    inject_records(pipeline, records[3])
    run_verify(pipeline, delivered=1, missing=3)
    pipeline.kafka.configure_topic(pipeline.topic("copy"), "cleanup.policy", "compact")
    wait_until(
        "the policy", lambda: pipeline.kafka.get_topic_config(pipeline.topic("copy"), "cleanup.policy") == "compact"
    )
    run_verify(pipeline, delivered=1, compacted=2, missing=1)


def test_added_partitions_do_not_make_records_moved(pipeline):
    insert_and_deliver(pipeline, 30, aggregate_id="n")
    pipeline.kafka.add_partitions(pipeline.topic(), 5)
    wait_until("the partitions", lambda: len(pipeline.kafka.list_partitions(pipeline.prefix)) == 5)
    insert_and_deliver(pipeline, 30, aggregate_id="n")
    assert "smaller partition count" in run_verify(pipeline, delivered=60)["notes"][0]


def test_only_committed_kafka_transactions_are_read(pipeline):
    insert_and_deliver(pipeline, 1)
    [record] = switch_to_empty_topic(pipeline).values()
    producer = Producer({**pipeline.kafka.client_settings, "transactional.id": pipeline.prefix})
    producer.init_transactions(DEFAULT_TIMEOUT_SECONDS)
    producer.begin_transaction()
    produce_records(producer, [record])
    assert "open Kafka transaction" in run_verify(pipeline, pending=1)["notes"][0]
    producer.abort_transaction(DEFAULT_TIMEOUT_SECONDS)
    run_verify(pipeline, missing=1)
    inject_records(pipeline, record)
    run_verify(pipeline, delivered=1)


@pytest.mark.parametrize("source_flags", [MARK_FLAGS, POLL_FLAGS], ids=["stream", "poll"])
def test_mark_columns_do_not_make_records_changed(pipeline, source_flags):
    add_mark_columns(pipeline)
    flags = (*source_flags, "--header", "published", "--header", "published_at")
    insert_and_deliver(pipeline, 5, *flags)
    pipeline.insert(2)
    run_verify(pipeline, *flags, delivered=5, pending=2)


def test_records_without_id_header_are_matched_by_content(pipeline, connector):
    connector(
        **{
            "transforms": "outbox,drop",
            "transforms.drop.type": "org.apache.kafka.connect.transforms.DropHeaders",
            "transforms.drop.headers": "id",
        }
    )
    identical_columns = {"aggregate_id": "'a'", "payload": "'1'"}
    insert_and_deliver(pipeline, 3, **identical_columns)
    run_verify(pipeline, delivered=3)
    insert_skipped_event(pipeline, **identical_columns)
    run_verify(pipeline, delivered=3, missing=1)
    inject_records(pipeline, *pipeline.read_records()[:2])
    run_verify(pipeline, delivered=3, duplicated=1)


def test_two_outbox_tables_can_have_equal_ids(pipeline):
    pipeline.create_table("second")
    table_flags = ("--table", "outbox", "--table", "second")
    pipeline.insert(3, table="second", id="n", payload="'0'")
    insert_and_deliver(pipeline, 4, *table_flags)
    pipeline.insert(table="second", id="4", payload="'0'")
    run_verify(pipeline, *table_flags, delivered=7, pending=1)


def test_rows_that_predate_slot_are_missing_with_explanation(pipeline):
    pipeline.insert(150, created_at=ONE_DAY_AGO, payload="'\"secret\"'")
    pipeline.create_slot()
    insert_and_deliver(pipeline, 2)
    command = pipeline.launch("verify").expect_exit(1)
    lines = command.stdout.splitlines()
    assert lines[0].endswith("may predate the slot")
    assert lines[100:] == ["and 50 more", "152 rows, 2 delivered, 150 missing: 150 differences"]
    assert "secret" not in command.stdout + command.stderr
    run_verify(pipeline, "--since", "1h", delivered=2)
    assert "neither an age nor a time" in pipeline.launch("verify", "--since", "soon").expect_exit(EXIT_USAGE).stderr


@pytest.mark.slow
def test_records_written_by_debezium_have_no_differences(pipeline, cleanup, tmp_path):
    config = {
        **build_debezium_config(pipeline),
        "heartbeat.interval.ms": "100",
        "transforms.outbox.table.fields.additional.placement": "type:header:eventType",
    }
    pipeline.insert(20)
    connect = cleanup.enter_context(Connect(pipeline.kafka))
    connect.add("outbox", config)
    wait_until("Debezium to stream", lambda: Slot(pipeline.database, pipeline.database.name).get("state = 'streaming'"))
    pipeline.insert(200, aggregate_id="n")
    pipeline.insert(5, aggregate_id="NULL")
    wait_until("Debezium's records", lambda: len(pipeline.read_records()) == 225)
    pipeline.options = {}
    flags = write_config_files(tmp_path, config, get_default_worker_config(pipeline.kafka))
    run_verify(pipeline, *flags, delivered=225)
    run_find(pipeline, 100, "delivered", *flags)
    connect.stop_connector("outbox")
    pipeline.insert(3)
    run_verify(pipeline, *flags, delivered=225, pending=3)
    run_verify(pipeline, *flags, "--value-format", "raw", changed=225, pending=3)
