"""--source poll, on a server without logical replication and as a role that cannot replicate."""

import json
import random
import signal
from urllib.request import urlopen

import pytest

from harness.dead_letters import DEAD_LETTER_FLAGS, DeadLetters, insert_unroutable
from harness.marks import (
    ONE_DAY_AGO,
    POLL_FLAGS,
    add_mark_columns,
    assert_marked_rows_were_delivered,
    select_ids,
    wait_for_ids,
    wait_until_marked,
)
from harness.postgres import IMMEDIATE, Postgres
from harness.server import HOST, reserve_port
from harness.wait import wait_until
from harness.writers import Writers


@pytest.fixture(scope="module")
def non_logical_server():
    with Postgres(wal_level="minimal", max_wal_senders=0) as server:
        server.admin.sql("CREATE ROLE poller LOGIN")
        yield server


@pytest.fixture
def pipeline(new_pipeline, non_logical_server):
    pipeline = new_pipeline(postgres=non_logical_server)
    add_mark_columns(pipeline)
    pipeline.sql("GRANT SELECT, UPDATE, DELETE ON outbox TO poller; GRANT CREATE ON SCHEMA public TO poller")
    pipeline.options["--database"] = pipeline.database.uri("poller")
    return pipeline


def start_polling(pipeline, *flags):
    relay = pipeline.launch("run", *POLL_FLAGS, *flags)
    relay.wait_for_message("polling as")
    return relay


def test_backlog_and_new_rows_arrive_once_across_clean_stops(pipeline):
    pipeline.insert(30_000)
    pipeline.catch_up(*POLL_FLAGS)
    assert select_ids(pipeline, "NOT published") == []
    with Writers(pipeline.database) as writers:
        for _ in range(3):
            relay = start_polling(pipeline)
            writers.wait_for_commits(60)
            assert relay.stop().get_errors() == []
    pipeline.catch_up(*POLL_FLAGS)
    pipeline.verify()


def test_commit_out_of_id_order_is_not_skipped(pipeline):
    start_polling(pipeline)
    with pipeline.database.connect() as application, application.transaction():
        application.execute("INSERT INTO outbox (aggregate_type, aggregate_id) VALUES ('order', 'slow')")
        pipeline.insert(3)
        wait_for_ids(pipeline, [2, 3, 4], "published")
    wait_until_marked(pipeline)
    pipeline.verify()


def test_order_by_sets_the_delivery_order(pipeline):
    pipeline.insert(5, aggregate_id="'one'", created_at="now() - n * interval '1 s'")
    pipeline.catch_up(*POLL_FLAGS, "--order-by", "created_at")
    assert [record.id for record in pipeline.read_records()] == ["5", "4", "3", "2", "1"]


def test_notify_triggers_a_poll_before_the_interval_elapses(pipeline):
    start_polling(pipeline, "--poll-interval", "1h")
    for row_id in range(1, 4):
        pipeline.sql("INSERT INTO outbox (aggregate_type, aggregate_id) VALUES ('order', 'k'); NOTIFY walrelay")
        wait_for_ids(pipeline, range(1, row_id + 1), "published")


def test_dead_lettered_row_is_not_read_again_and_blocks_its_key(pipeline):
    dead_letters = DeadLetters(pipeline)
    relay = start_polling(pipeline, *DEAD_LETTER_FLAGS)
    insert_unroutable(pipeline, behind=1)
    pipeline.insert(1)
    wait_for_ids(pipeline, [3], "published")
    relay.stop()
    start_polling(pipeline, *DEAD_LETTER_FLAGS)
    pipeline.insert(1, aggregate_id="'blocked'")
    pipeline.insert(1)
    wait_for_ids(pipeline, [3, 5], "published")
    dead_letters.verify([1, 2, 4])
    dead_letters.fix_rows()
    dead_letters.command("retry", "--all")
    wait_until_marked(pipeline)
    dead_letters.wait_until_empty()
    dead_letters.verify([])


def test_blocking_row_can_be_corrected_in_the_table(pipeline):
    insert_unroutable(pipeline, behind=2)
    start_polling(pipeline).wait_for_message("blocked: event 1")
    assert select_ids(pipeline, "published") == []
    pipeline.sql("UPDATE outbox SET aggregate_type = 'order'")
    wait_until_marked(pipeline)
    pipeline.verify()


def test_retention_deletes_only_marked_rows(pipeline):
    insert_unroutable(pipeline)
    pipeline.insert(3)
    pipeline.sql(f"UPDATE outbox SET created_at = {ONE_DAY_AGO}")
    start_polling(pipeline, "--retain", "10s", *DEAD_LETTER_FLAGS)
    wait_for_ids(pipeline, [1])
    assert pipeline.get_delivered_ids() == [2, 3, 4]


def test_poller_is_ready_and_has_no_lag_when_idle(pipeline):
    address = f"{HOST}:{reserve_port()}"
    start_polling(pipeline, "--http", address)
    pipeline.insert(3)
    wait_until_marked(pipeline)

    def get_status():
        with urlopen(f"http://{address}/status") as response:
            return json.load(response)

    wait_until("the lag to be zero", lambda: get_status()["lag_seconds"] == 0)
    assert get_status()["state"] == "relaying"


@pytest.mark.parametrize("round_count", [3, pytest.param(20, marks=pytest.mark.slow)])
def test_two_relays_under_kills_lose_and_reorder_nothing(pipeline, round_count):
    rng = random.Random(round_count)
    leader = start_polling(pipeline)
    with Writers(pipeline.database) as writers:
        for _ in range(round_count):
            standby = pipeline.launch("run", *POLL_FLAGS)
            standby.wait_for_message("standby: ")
            writers.wait_for_commits(rng.randrange(1, 100))
            leader.kill()
            assert_marked_rows_were_delivered(pipeline)
            leader = standby
            leader.wait_for_message("polling as")
    wait_until_marked(pipeline)
    pipeline.verify(duplicates=True)


@pytest.mark.slow
def test_server_crashes_and_a_suspended_kafka_lose_nothing(new_pipeline, cleanup):
    pipeline = new_pipeline(postgres=cleanup.enter_context(Postgres(wal_level="replica")))
    add_mark_columns(pipeline)
    relays = [start_polling(pipeline), pipeline.launch("run", *POLL_FLAGS)]
    with Writers(pipeline.database) as writers:
        for _ in range(3):
            writers.wait_for_commits(100)
            pipeline.database.server.restart(IMMEDIATE)
            writers.wait_for_commits(100)
            with pipeline.kafka.suspend_process():
                writers.wait_for_commits(500)
            assert_marked_rows_were_delivered(pipeline)
    wait_until_marked(pipeline)
    pipeline.verify(duplicates=True)
    assert [relay.exit_code for relay in relays] == [None, None]


@pytest.mark.slow
def test_suspended_poller_loses_leadership(pipeline):
    leader, standby = start_polling(pipeline), pipeline.launch("run", *POLL_FLAGS)
    with Writers(pipeline.database) as writers:
        writers.wait_for_commits(50)
        leader.send(signal.SIGSTOP)
        standby.wait_for_message("polling as")
        writers.wait_for_commits(50)
        leader.send(signal.SIGCONT).wait_for_message("standby: ")
    wait_until_marked(pipeline)
    pipeline.verify(duplicates=True)
