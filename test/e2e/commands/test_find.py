"""`find` reports the delivery status of one event."""

import pytest
from confluent_kafka import Consumer, TopicPartition

from harness.dead_letters import create_dead_letter_with_two_waiting
from harness.relay import EXIT_USAGE
from harness.verification import insert_skipped_event, run_find


def test_missing_id_is_usage_error(pipeline):
    pipeline.insert()
    result = pipeline.launch("find").expect_exit(EXIT_USAGE)
    assert "the event's ID is missing" in result.stderr
    assert result.stdout == ""


def test_delivered_event_is_reported_with_group_offsets(pipeline):
    pipeline.insert(3, aggregate_id="'a'")
    pipeline.catch_up()
    partition = pipeline.read_records()[0].partition
    consumer = Consumer({**pipeline.kafka.client_settings, "group.id": pipeline.prefix})
    consumer.commit(offsets=[TopicPartition(pipeline.topic(), partition, 2)], asynchronous=False)
    consumer.close()

    report = run_find(pipeline, 2, "delivered", "--group", pipeline.prefix, "--group", "nobody")
    assert (report["topic"], report["partition"], report["offset"]) == (pipeline.topic(), partition, 1)
    assert [(group["passed"], group["offset"]) for group in report["groups"]] == [(True, 2), (False, None)]
    event_line, group_line = pipeline.launch("find", "3", "--group", pipeline.prefix).expect_exit(0).stdout.splitlines()
    assert event_line.startswith(
        f"delivered: event 3 of public.outbox, topic {pipeline.topic()}, partition {partition}, "
    )
    assert group_line == f"group {pipeline.prefix} has not consumed the record: its committed offset is 2"


def test_event_is_found_when_row_time_is_wrong_or_null(pipeline):
    pipeline.insert(created_at="now() + interval '1 day'")
    pipeline.insert(created_at="NULL")
    pipeline.catch_up()
    run_find(pipeline, 1, "delivered")
    run_find(pipeline, 2, "delivered")


def test_missing_pending_and_unknown_events_are_distinguished(pipeline):
    pipeline.create_slot()
    insert_skipped_event(pipeline)
    pipeline.insert(2)
    pipeline.sql("DELETE FROM outbox WHERE id = 3")
    run_find(pipeline, 1, "missing")
    assert "nothing is reading" in run_find(pipeline, 2, "pending")["detail"]
    run_find(pipeline, 3, "pending")
    run_find(pipeline, 4, "not_in_table")
    run_find(pipeline, "1' OR 'a' = 'a", "not_in_table")


def test_dead_letter_is_reported_with_reason(pipeline):
    create_dead_letter_with_two_waiting(pipeline)
    first, queued = run_find(pipeline, 1, "parked"), run_find(pipeline, 3, "parked")
    assert "aggregate_type" in first["detail"]
    assert (first["behind"], queued["behind"], queued["detail"]) == (None, "1", first["detail"])


@pytest.mark.postgres_from(15)
def test_row_excluded_by_row_filter_is_filtered(pipeline):
    pipeline.sql("CREATE PUBLICATION walrelay FOR TABLE outbox WHERE (id > 1) WITH (publish = 'insert')")
    pipeline.create_slot()
    pipeline.insert(2)
    pipeline.catch_up()
    assert "row filter" in run_find(pipeline, 1, "filtered")["detail"]
    assert pipeline.launch("verify").expect_exit(0).stdout == "1 row, 1 delivered: no difference\n"
