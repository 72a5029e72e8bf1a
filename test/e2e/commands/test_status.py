"""`status` reports the state of a pipeline, with or without a running relay."""

import json
import re
import time

from confluent_kafka import Consumer, TopicPartition

from harness.marks import ONE_DAY_AGO, POLL_FLAGS, add_mark_columns, wait_until_marked
from harness.wait import wait_until


def run_status(pipeline, *flags):
    return json.loads(pipeline.launch("status --json", *flags).expect_exit(0).stdout)


def test_lag_is_reported_without_running_relay(pipeline):
    pipeline.create_slot()
    pipeline.sql("CREATE TABLE other AS SELECT 1")
    before_insert = time.time()
    pipeline.insert(100)
    after_insert = time.time()
    pipeline.sql("ANALYZE outbox")
    before_status = time.time()
    report = run_status(pipeline)
    assert before_status - after_insert <= report["lag_seconds"] <= time.time() - before_insert
    assert (report["slot"], report["state"], report["holder"]) == (pipeline.slot.name, "healthy", None)
    assert report["retained_wal_bytes"] >= report["lag_bytes"] > 100 * 50
    assert report["outbox_rows"] == 100
    assert report["outbox_bytes"] == pipeline.database.value("SELECT pg_total_relation_size('outbox')")
    assert report["wal_headroom_bytes"] is report["seconds_until_invalidated"] is None
    assert pipeline.database.list_slots() == [pipeline.slot.name]
    assert pipeline.slot.count_unconfirmed_events() == 100


def test_holder_dead_letters_and_group_lag_are_reported(pipeline):
    pipeline.start("--dead-letter-table", "letters")
    pipeline.insert(aggregate_type="NULL", aggregate_id="'blocked'")
    pipeline.insert(2, aggregate_id="'blocked'")
    pipeline.deliver(10)
    group = pipeline.prefix + "billing"
    consumer = Consumer({**pipeline.kafka.client_settings, "group.id": group})
    end_offsets = pipeline.kafka.get_end_offsets(pipeline.prefix)
    committed_offsets = [
        TopicPartition(pipeline.topic(), partition, min(end_offset, 1))
        for partition, end_offset in enumerate(end_offsets)
    ]
    consumer.commit(offsets=committed_offsets, asynchronous=False)
    consumer.close()
    expected_lag = 10 - sum(committed.offset for committed in committed_offsets)

    report = run_status(pipeline, "--group", group, "--group", "nobody")
    assert report["holder"].startswith(f"process {pipeline.slot.get('active_pid')} (walrelay")
    assert (report["lag_seconds"], report["dead_letters"]) == (0, 3)
    assert report["groups"] == [{"group": group, "lag": expected_lag}, {"group": "nobody", "lag": None}]
    text = pipeline.launch("status", "--group", group).expect_exit(0).stdout
    assert f"{group} is {expected_lag} records behind, over 3 partitions" in text
    assert re.search(r"^lag +.* of WAL; no event is waiting$", text, re.M)


def test_time_until_slot_invalidation_is_estimated(private_pipeline):
    pipeline = private_pipeline
    pipeline.database.server.restart(max_slot_wal_keep_size="1GB")
    pipeline.create_slot()
    command = pipeline.launch("status --json")
    wait_until("status to end", lambda: pipeline.insert(100) or command.exit_code is not None)
    report = json.loads(command.expect_exit(0).stdout)
    assert 0.9 * 2**30 < report["wal_headroom_bytes"] < 1.1 * 2**30
    assert (
        abs(report["seconds_until_invalidated"] - report["wal_headroom_bytes"] / report["wal_bytes_per_second"]) < 0.01
    )


def test_missing_slot_and_table_are_not_errors(pipeline):
    pipeline.sql("DROP TABLE outbox")
    text = pipeline.launch("status").expect_exit(0).stdout
    assert f"{pipeline.slot.name} is missing; `walrelay check` says what to do" in text
    assert "nobody: no relay is running" in text


def test_only_lag_seconds_requires_replication_privilege(pipeline):
    pipeline.create_slot()
    pipeline.insert()
    role = f"{pipeline.database.name}_unprivileged"
    pipeline.sql(f"CREATE ROLE {role} LOGIN")
    pipeline.options["--database"] = pipeline.database.uri(role)
    command = pipeline.launch("status --json").expect_exit(0)
    report = json.loads(command.stdout)
    assert report["lag_seconds"] is None
    assert report["lag_bytes"] > 0
    assert command.get_messages("the age of the oldest unconfirmed event is not shown: cannot copy the slot")


def test_lock_holder_and_unmarked_rows_are_reported_when_polling(pipeline):
    add_mark_columns(pipeline)
    pipeline.insert(1, created_at="now() - interval '9 days'", published="true")
    pipeline.insert(3, created_at=ONE_DAY_AGO)
    report = run_status(pipeline, *POLL_FLAGS)
    assert (report["state"], report["holder"], report["unmarked_rows"]) == ("polling", None, 3)
    assert 86400 <= report["lag_seconds"] < 86500
    text = pipeline.launch("status", *POLL_FLAGS).expect_exit(0).stdout
    assert "3 rows; the oldest has waited" in text
    assert "missing" not in text
    assert run_status(pipeline, *POLL_FLAGS, "--time-column", "none")["lag_seconds"] is None

    pipeline.launch("run", *POLL_FLAGS)
    wait_until_marked(pipeline)
    report = run_status(pipeline, *POLL_FLAGS)
    assert "(walrelay" in report["holder"]
    assert (report["unmarked_rows"], report["lag_seconds"]) == (0, 0)
    other_database_flags = ("--database", pipeline.database.server.admin.uri(), "--slot", pipeline.slot.name)
    assert run_status(pipeline, *POLL_FLAGS, *other_database_flags)["holder"] is None


def test_holder_is_reported_during_initial_backfill(pipeline):
    pipeline.insert(1, aggregate_type="NULL")
    pipeline.launch("run").wait_for_message("blocked: event 1")
    text = pipeline.launch("status").expect_exit(0).stdout
    assert f"{pipeline.slot.name} will be created when the backfill is complete" in text
    assert re.search(r"^held by +process \d+ \(walrelay", text, re.M)


def test_gap_is_reported_when_brokers_are_given(pipeline):
    assert run_status(pipeline)["gap"] is None
    pipeline.catch_up()
    assert run_status(pipeline)["gap"] is False
    pipeline.insert()
    pipeline.slot.advance()
    assert "walrelay slot recover" in run_status(pipeline)["gap"]["remedy"]
    assert re.search(r"^gap +", pipeline.launch("status").expect_exit(0).stdout, re.M)
    del pipeline.options["--brokers"]
    assert run_status(pipeline)["gap"] is None
