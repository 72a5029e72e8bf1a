"""The primary crashes under write load, and its streaming replica, which has no copy of the slot, is promoted."""

import pytest

from harness.delivery_checker import compare_records
from harness.endpoint import Endpoint
from harness.replica import Replica
from harness.wait import wait_until
from harness.writers import Writers

pytestmark = [pytest.mark.slow, pytest.mark.all_postgres_versions]

OLD_ROW_COUNT = 20_000


@pytest.mark.parametrize("is_replica_behind", [False, True], ids=["current replica", "lagging replica"])
def test_on_gap_recover_loses_nothing(private_pipeline, cleanup, mode, is_replica_behind):
    pipeline = private_pipeline
    replica = cleanup.enter_context(Replica(pipeline.database.server))
    pipeline.options["--database"] = replica.get_multi_host_uri(pipeline.database.name)
    pipeline.insert(OLD_ROW_COUNT, aggregate_id="'old-' || n % 100")
    leader = Endpoint(pipeline, "--on-gap", "recover", *mode.flags)
    leader.relay.wait_until_streaming()
    standby = Endpoint(pipeline, "--on-gap", "recover", *mode.flags)
    standby.relay.wait_for_message("standby: ")

    with Writers(pipeline.database) as writers:
        for _ in range(3):
            writers.wait_for_commits(200)
            pipeline.slot.wait_until_confirmed()
        replica.catch_up()
        if is_replica_behind:
            replica.stop_replication()
            writers.wait_for_commits(200)
            pipeline.slot.wait_until_confirmed()
        replica.fail_over(pipeline.database)
        wait_until("a recovery", lambda: leader.get_status()["recoveries"] + standby.get_status()["recoveries"])
        writers.wait_for_commits(500)
    pipeline.slot.wait_until_confirmed()
    pipeline.kafka.wait_for_open_transactions(pipeline.prefix)

    # Replication is asynchronous, so Kafka can also hold events whose commit the failover erased.
    result = compare_records(pipeline.get_committed_events(), pipeline.read_records())
    assert (result.lost, result.reordered) == ([], [])
    assert [event_id for event_id in result.duplicated if int(event_id) <= OLD_ROW_COUNT] == []
    assert leader.get_status()["recoveries"] + standby.get_status()["recoveries"] == 1
    wait_until("both relays to be ready", lambda: leader.get_status()["ready"] and standby.get_status()["ready"])
