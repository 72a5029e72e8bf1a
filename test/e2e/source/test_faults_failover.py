"""The primary crashes and its physical standby is promoted. The relay's --database lists both hosts."""

import pytest

from harness.delivery_checker import compare_records
from harness.postgres import IMMEDIATE
from harness.replica import Replica

pytestmark = [pytest.mark.slow, pytest.mark.all_postgres_versions]


@pytest.fixture
def pipeline(private_pipeline):
    return private_pipeline


@pytest.fixture
def replica(pipeline, cleanup):
    replica = cleanup.enter_context(Replica(pipeline.database.server))
    pipeline.options["--database"] = replica.get_multi_host_uri(pipeline.database.name)
    return replica


def fail_over(pipeline, replica):
    replica.primary.stop(IMMEDIATE)
    replica.promote()
    pipeline.database.server = replica


def test_promotion_without_a_slot_blocks_until_it_is_recovered(pipeline, replica, mode):
    relay = pipeline.start(*mode.flags)
    pipeline.deliver()
    replica.catch_up()
    fail_over(pipeline, replica)
    pipeline.insert(10)
    message = relay.wait_for_message("blocked: ")
    assert "failover" in message
    assert "walrelay slot recover" in message
    assert pipeline.database.list_slots() == []
    pipeline.recover(*mode.flags)
    pipeline.deliver()
    pipeline.verify(duplicates=True)


@pytest.mark.postgres_from(17)
@pytest.mark.parametrize("is_restarted", [False, True], ids=["same relay", "new relay"])
def test_promotion_with_a_synchronized_slot_needs_no_operator(pipeline, replica, mode, is_restarted):
    relay = pipeline.start(*mode.flags)
    replica.synchronize_slot(pipeline.slot)
    pipeline.deliver()  # The replica's copy of the slot stays before these events.
    if is_restarted:
        relay.stop()
    replica.catch_up()
    fail_over(pipeline, replica)
    pipeline.insert(10)
    if is_restarted:
        relay = pipeline.start(*mode.flags)
    pipeline.deliver()
    pipeline.verify()
    assert any("failover" in message and "esuming from" in message for message in relay.get_messages())
    assert relay.get_errors() == []


@pytest.mark.postgres_from(17)
def test_promotion_of_a_lagging_replica_blocks_until_it_is_recovered(pipeline, replica, mode):
    relay = pipeline.start(*mode.flags)
    replica.synchronize_slot(pipeline.slot)
    pipeline.deliver()
    replica.catch_up()
    replica.stop_replication()
    pipeline.deliver(1000)
    sent_events = pipeline.get_committed_events()
    with relay.suspend_process():
        fail_over(pipeline, replica)
        # These events commit at LSNs that the relay has already passed on the old timeline.
        pipeline.sql("SELECT setval('event_ids', 5000)")
        pipeline.insert(10)
    assert "erased commits that are in Kafka" in relay.wait_for_message("blocked: ")
    pipeline.recover(*mode.flags)
    pipeline.deliver()
    compare_records(
        sent_events + pipeline.get_committed_events("outbox WHERE id > 5000"), pipeline.read_records()
    ).assert_valid(duplicates=True)
