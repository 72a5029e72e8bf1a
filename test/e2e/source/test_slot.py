"""`slot create`, `slot drop`, and a missing or invalidated slot."""

import pytest

from harness.wait import wait_until


@pytest.mark.parametrize(
    ("flags", "expected"),
    [([], [1, 2, 3]), (["--backfill", "1d"], [2, 3]), (["--backfill", "none"], [3])],
    ids=["all by default", "by age", "none"],
)
def test_create_sends_the_rows_that_backfill_selects(pipeline, flags, expected):
    pipeline.insert(created_at="now() - interval '2 days'")
    pipeline.insert()
    pipeline.launch("slot create", *flags).expect_exit(0)
    assert pipeline.database.list_slots() == [pipeline.slot.name]
    pipeline.insert()
    pipeline.catch_up()
    assert pipeline.get_delivered_ids() == expected


def test_create_without_backfill_needs_no_brokers(pipeline):
    del pipeline.options["--brokers"]
    pipeline.create_slot()
    assert pipeline.slot.get("plugin") == "pgoutput"


def test_create_does_not_change_a_healthy_slot(pipeline):
    pipeline.create_slot()
    pipeline.insert(3)
    position = pipeline.slot.get_confirmed_lsn()
    pipeline.launch("slot create").expect_exit(0)
    assert pipeline.slot.get_confirmed_lsn() == position
    assert pipeline.read_records() == []


def test_create_does_not_hide_the_gap_of_an_existing_slot(pipeline, mode):
    pipeline.catch_up(*mode.flags)
    pipeline.insert(3)
    pipeline.slot.advance()
    pipeline.launch("slot create", *mode.flags).expect_exit(0)
    assert "walrelay slot recover" in pipeline.expect_blocked(*mode.flags)


def test_create_without_brokers_leaves_the_checkpoint_of_the_lost_slot(pipeline):
    pipeline.catch_up()
    pipeline.slot.drop()
    pipeline.insert(3)
    brokers = pipeline.options.pop("--brokers")
    assert (
        "checkpoint in Kafka was not touched"
        in pipeline.launch("slot create", "--backfill", "none").expect_exit(0).stderr
    )
    pipeline.options["--brokers"] = brokers
    assert "walrelay slot recover" in pipeline.expect_blocked()


def test_drop_removes_the_checkpoint(pipeline):
    pipeline.catch_up()
    pipeline.launch("slot drop").expect_exit(0)
    pipeline.slot.create()
    assert any("no checkpoint" in message for message in pipeline.catch_up().get_messages())


def test_drop_needs_no_brokers(pipeline):
    pipeline.catch_up()
    del pipeline.options["--brokers"]
    assert "checkpoint in Kafka was not touched" in pipeline.launch("slot drop").expect_exit(0).stderr
    assert pipeline.database.list_slots() == []


@pytest.mark.slow
def test_drop_frees_the_wal_while_kafka_is_unreachable(pipeline):
    pipeline.catch_up()
    pipeline.options["--brokers"] = "127.0.0.1:1"
    assert "checkpoint was not removed" in pipeline.launch("slot drop").expect_exit(0).stderr
    assert pipeline.database.list_slots() == []


def test_drop_fails_until_events_are_delivered(pipeline):
    pipeline.create_slot()
    pipeline.insert(3)
    assert "--force" in pipeline.expect_blocked(command="slot drop")
    assert pipeline.slot.count_unconfirmed_events() == 3

    pipeline.catch_up()
    pipeline.sql("CREATE TABLE other_traffic AS SELECT 1")
    pipeline.launch("slot drop").expect_exit(0)
    assert pipeline.database.list_slots() == []
    assert pipeline.database.column("SELECT pubname FROM pg_publication") == ["walrelay"]


def test_drop_with_force_discards_undelivered_events(pipeline):
    pipeline.create_slot()
    pipeline.insert(3)
    pipeline.launch("slot drop", "--force").expect_exit(0)
    assert pipeline.database.list_slots() == []


def test_drop_fails_for_the_slot_of_a_running_relay(pipeline):
    pipeline.start()
    pipeline.launch("slot drop", "--give-up-after", "500ms").expect_exit(3)
    assert pipeline.slot.get("active")


def test_missing_slot_blocks_until_it_is_created(pipeline):
    pipeline.create_slot()
    pipeline.slot.drop()
    pipeline.insert(3)
    relay = pipeline.launch("run")
    message = relay.wait_for_message("blocked: ")
    assert pipeline.slot.name in message
    assert "walrelay slot recover" in message
    assert pipeline.database.list_slots() == []

    pipeline.launch("slot create").expect_exit(0)
    relay.wait_until_streaming()
    pipeline.insert(3)
    pipeline.slot.wait_until_confirmed()
    pipeline.verify()


def test_existing_publication_without_a_slot_is_not_treated_as_a_first_start(pipeline):
    pipeline.sql("CREATE PUBLICATION walrelay FOR TABLE outbox")
    assert "walrelay slot create" in pipeline.expect_blocked()
    assert pipeline.database.list_slots() == []


def test_invalidated_slot_blocks_until_it_is_created_again(private_pipeline):
    pipeline = private_pipeline
    pipeline.database.server.restart(max_slot_wal_keep_size=0)
    pipeline.create_slot()

    def try_invalidate_slot():
        pipeline.insert()
        pipeline.sql("SELECT pg_switch_wal(); CHECKPOINT")
        return pipeline.slot.get("wal_status") == "lost"

    wait_until("the slot to be invalidated", try_invalidate_slot)
    message = pipeline.expect_blocked()
    assert pipeline.slot.name in message
    assert "walrelay slot recover" in message

    pipeline.launch("slot create").expect_exit(0)
    pipeline.insert()
    pipeline.catch_up()
    pipeline.verify()
