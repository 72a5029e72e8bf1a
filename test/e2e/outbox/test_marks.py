"""--mark-published: a row is marked after its delivery, and before the slot advances past its event."""

import random
from concurrent.futures import ThreadPoolExecutor

import pytest

from harness.dead_letters import DEAD_LETTER_FLAGS, insert_unroutable, use_minimal_role
from harness.marks import (
    MARK_FLAGS,
    add_mark_columns,
    assert_marked_rows_were_delivered,
    select_ids,
    wait_for_ids,
    wait_until_marked,
)
from harness.modes import in_both_modes
from harness.relay import EXIT_USAGE
from harness.wait import wait_until
from harness.writers import Writers


def test_snapshot_skips_marked_rows_and_marks_the_others(pipeline):
    add_mark_columns(pipeline)
    pipeline.insert(6, published="n <= 2")
    pipeline.start(*MARK_FLAGS)
    pipeline.deliver(4)
    assert pipeline.get_delivered_ids() == select_ids(pipeline, "published_at IS NOT NULL") == list(range(3, 11))
    assert select_ids(pipeline, "NOT published") == []


@pytest.mark.parametrize(
    ("columns", "flags", "marked_condition"),
    [
        ('"publishedAt" timestamp', [], '"publishedAt" IS NOT NULL'),
        ("published boolean", [], "published"),
        ("processed boolean", ["--published-column", "processed"], "processed"),
        ("status text DEFAULT 'NEW'", ["--published-column", "status=it's out"], "status = 'it''s out'"),
    ],
)
def test_rows_are_marked_in_each_supported_column_type(pipeline, columns, flags, marked_condition):
    add_mark_columns(pipeline, columns)
    pipeline.insert(2)
    pipeline.catch_up(*MARK_FLAGS, *flags)
    pipeline.insert(2)
    pipeline.catch_up(*MARK_FLAGS, *flags)
    assert select_ids(pipeline, marked_condition) == pipeline.get_delivered_ids() == [1, 2, 3, 4]


def test_partition_rows_with_special_key_values_are_marked(pipeline):
    pipeline.create_table("parts", "PARTITION BY HASH (id)")
    pipeline.sql("""ALTER TABLE parts ADD published boolean, ADD PRIMARY KEY (id, aggregate_id);
        CREATE TABLE part0 PARTITION OF parts FOR VALUES WITH (MODULUS 2, REMAINDER 0);
        CREATE TABLE part1 PARTITION OF parts FOR VALUES WITH (MODULUS 2, REMAINDER 1);
        CREATE PUBLICATION walrelay FOR TABLE parts, outbox WITH (publish = 'insert')""")
    add_mark_columns(pipeline)
    flags = (*MARK_FLAGS, "--table", "parts", "--table", "outbox")
    pipeline.create_slot(*flags)
    for key in ["'NULL'", "''", r"""'a"b\\c''d,{}'""", "'ü'"]:
        pipeline.insert(3, "parts", aggregate_id=key)
        pipeline.insert(1)
    pipeline.catch_up(*flags)
    assert len(select_ids(pipeline, "published", "parts")) == 12
    assert len(select_ids(pipeline, "published")) == 4


def test_deleted_row_is_delivered_without_mark(pipeline):
    add_mark_columns(pipeline)
    pipeline.create_slot()
    pipeline.insert(3)
    pipeline.sql("DELETE FROM outbox WHERE id = 2")
    pipeline.catch_up(*MARK_FLAGS)
    assert (pipeline.get_delivered_ids(), select_ids(pipeline, "published")) == ([1, 2, 3], [1, 3])


def test_row_delivered_before_its_commit_is_visible_is_marked_later(private_pipeline):
    pipeline = private_pipeline
    add_mark_columns(pipeline)
    pipeline.create_slot()
    pipeline.database.server.restart(synchronous_standby_names="absent")
    relay = pipeline.start(*MARK_FLAGS)
    with ThreadPoolExecutor() as pool:
        commit = pool.submit(pipeline.insert)
        try:
            relay.wait_for_message("waiting: a delivered row cannot be marked, because its commit is not visible")
            assert (pipeline.get_delivered_ids(), select_ids(pipeline)) == ([1], [])
        finally:
            pipeline.sql("SELECT pg_cancel_backend(pid) FROM pg_stat_activity WHERE wait_event = 'SyncRep'")
        commit.result()
    pipeline.database.server.restart(synchronous_standby_names="")
    wait_for_ids(pipeline, [1], "published")


def test_no_row_is_marked_while_kafka_is_unresponsive(pipeline):
    add_mark_columns(pipeline)
    relay = pipeline.start(*MARK_FLAGS)
    pipeline.deliver(1)
    with pipeline.kafka.suspend_process():
        pipeline.insert(5)
        relay.wait_for_message("waiting: ")
        assert select_ids(pipeline, "published") == [1]
    wait_until_marked(pipeline)


@in_both_modes
def test_kill_between_delivery_and_mark_loses_no_mark(pipeline, mode):
    add_mark_columns(pipeline, "published boolean DEFAULT false")
    flags = (*MARK_FLAGS, *DEAD_LETTER_FLAGS, *mode.flags)
    pipeline.create_slot(*flags)
    pipeline.insert(2)
    insert_unroutable(pipeline, behind=1)
    pipeline.insert(2)
    with pipeline.database.connect() as lock_holder, lock_holder.transaction():
        lock_holder.execute("SELECT FROM outbox FOR UPDATE")
        relay = pipeline.start(*flags)
        relay.wait_for_message("waiting: cannot mark rows as published: canceling statement due to lock timeout")
        assert pipeline.get_delivered_ids() == [1, 2, 5, 6]
        relay.kill()
        assert pipeline.slot.count_unconfirmed_events() == 6
    pipeline.catch_up(*flags)
    assert select_ids(pipeline, "published") == [1, 2, 5, 6]
    assert pipeline.get_delivered_ids() == ([1, 2, 5, 6] if mode.flags else [1, 1, 2, 2, 5, 5, 6, 6])


@pytest.mark.slow
@in_both_modes
def test_repeated_kills_mark_only_delivered_rows_and_finally_all(pipeline, mode):
    add_mark_columns(pipeline)
    pipeline.create_slot(*mode.flags)
    rng = random.Random(7)
    marked_ids = set()

    def has_new_marks():
        return len(select_ids(pipeline, "published")) > len(marked_ids)

    def are_marked_rows_delivered():
        return marked_ids <= set(pipeline.get_delivered_ids())

    with Writers(pipeline.database) as writers:
        for _ in range(15):
            relay = pipeline.start(*MARK_FLAGS, *mode.flags)
            wait_until("the relay to mark a row", has_new_marks)
            writers.wait_for_commits(rng.randrange(1, 200))
            relay.kill()
            marked_ids = set(select_ids(pipeline, "published"))
            if mode.flags:
                # The broker writes commit markers after it has acknowledged the commit. No relay is running, so a row
                # that was marked before its transaction committed never becomes visible.
                wait_until("the marked rows to be committed in Kafka", are_marked_rows_delivered)
            assert are_marked_rows_delivered()
    pipeline.start(*MARK_FLAGS, *mode.flags)
    mode.verify(pipeline)
    assert select_ids(pipeline, "NOT published") == []
    assert_marked_rows_were_delivered(pipeline)


def test_dead_lettered_row_is_marked_failed_until_it_is_delivered(pipeline, dead_letters):
    add_mark_columns(
        pipeline, "published boolean DEFAULT false, failed boolean DEFAULT false, failure_reason varchar(44)"
    )
    marks_query = "SELECT published, failed, failure_reason FROM outbox ORDER BY id"
    pipeline.start(*MARK_FLAGS, *DEAD_LETTER_FLAGS)
    insert_unroutable(pipeline, behind=1)
    pipeline.deliver(1)
    reason = "event 1 of public.outbox cannot be delivered"
    assert pipeline.sql(marks_query) == [(False, True, reason), (False, False, None), (True, False, None)]
    dead_letters.fix_rows()
    dead_letters.command("retry", "--all")
    dead_letters.wait_until_empty()
    assert pipeline.sql(marks_query) == [(True, False, None)] * 3


def test_marks_do_not_trigger_fatal_update_behavior(pipeline, connector):
    add_mark_columns(pipeline)
    connector(**{"transforms.outbox.table.op.invalid.behavior": "fatal"})
    relay = pipeline.start(*MARK_FLAGS)
    for _ in range(2):
        pipeline.insert(3)
        wait_until_marked(pipeline)
    assert relay.stop().get_errors() == []


@pytest.mark.parametrize(
    ("alteration", "expected_message"),
    [
        ("ADD published boolean", "has no primary key"),
        ("ADD PRIMARY KEY (id)", "has neither a published nor a published_at column"),
        ("ADD PRIMARY KEY (id), ADD published_at timestamptz DEFAULT now()", "every new row would look published"),
    ],
)
def test_unmarkable_table_is_rejected_before_any_event_is_sent(pipeline, alteration, expected_message):
    pipeline.sql(f"ALTER TABLE outbox {alteration}")
    message = pipeline.expect_blocked(*MARK_FLAGS)
    assert expected_message in message
    assert pipeline.database.list_slots() == []
    pipeline.execute_hint_sql(message)
    pipeline.insert()
    pipeline.catch_up(*MARK_FLAGS)
    pipeline.verify()


@pytest.mark.parametrize(
    ("flags", "expected_message"),
    [
        (["--published-column", "sent"], 'has no column "sent". Remedy: Correct --published-column.'),
        (["--published-column", "type"], "Remedy: Specify the value: --published-column type=VALUE."),
        (["--published-column", "published=perhaps"], 'invalid input syntax for type boolean: "perhaps"'),
        (["--failed-column", "payload"], "has type jsonb, which implies no value for the failure mark"),
    ],
)
def test_invalid_mark_column_is_reported(pipeline, flags, expected_message):
    add_mark_columns(pipeline)
    assert expected_message in pipeline.expect_blocked(*MARK_FLAGS, *flags)


def test_missing_update_privilege_blocks_without_duplicates(pipeline):
    add_mark_columns(pipeline)
    pipeline.create_slot()
    use_minimal_role(pipeline)
    pipeline.execute_hint_sql(pipeline.expect_blocked(*MARK_FLAGS))
    relay = pipeline.start(*MARK_FLAGS)
    pipeline.sql(f"REVOKE UPDATE ON outbox FROM {pipeline.database.name}_relay")
    pipeline.insert(3)
    message = relay.wait_for_message("blocked: ")
    assert pipeline.slot.count_unconfirmed_events() == 3
    pipeline.execute_hint_sql(message)
    wait_until_marked(pipeline)
    wait_until("the relay to resume", lambda: relay.get_messages("resumed"))
    pipeline.verify()


@pytest.mark.parametrize(
    ("flags", "expected_message"),
    [
        ("--source poll", "Remedy: Add --mark-published."),
        ("--source poll --mark-published --exactly-once", "has no position for --exactly-once"),
        ("--source table", '--source cannot be "table". Remedy: Write stream|poll.'),
        ("--published-column sent", "Remedy: Add --mark-published."),
        ("--archive-table old", "Remedy: Add --retain AGE."),
        ("--retain 7", '--retain cannot be "7"'),
        ("--retain 1d --until-caught-up", "--retain requires a relay that keeps running"),
        ("--retain 1d --retain-window 2-4", "two different times of day in UTC, such as 02:00-04:00"),
        ("--retain 1d --retain-window 02:00-02:00", "two different times of day"),
        ("--retain 1d --retain-window 02:60-25:00", "two different times of day"),
    ],
)
def test_invalid_flags_are_usage_errors(walrelay, flags, expected_message):
    assert (
        expected_message in walrelay("run", "--brokers", "127.0.0.1:1", *flags.split()).expect_exit(EXIT_USAGE).stderr
    )
