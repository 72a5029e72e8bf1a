"""A backlog is read in batches through SQL. Whatever ends the batches, the stream continues from the same position."""

import itertools
import threading
from contextlib import suppress

import psycopg
import pytest

from harness.endpoint import Endpoint
from harness.fault_filters import BlackholeFilter, MessageTrigger
from harness.modes import in_both_modes
from harness.postgres import FAST, IMMEDIATE
from harness.wait import wait_until
from harness.writers import Writers

pytestmark = pytest.mark.all_postgres_versions

BACKLOG_SEGMENT_COUNT = 3


@pytest.fixture
def pipeline(private_pipeline):
    private_pipeline.create_slot()
    return private_pipeline


def write_filler_wal(pipeline, segment_count=BACKLOG_SEGMENT_COUNT):
    for _ in range(segment_count):
        pipeline.sql("SELECT pg_logical_emit_message(true, 'filler', ''); SELECT pg_switch_wal()")


def write_long_backlog(pipeline):
    """Writes 10 events, then a transaction that takes 30 s when throttled. Returns the LSN between the two."""
    pipeline.insert(10)
    middle_lsn = pipeline.database.get_wal_position()
    write_filler_wal(pipeline)
    pipeline.insert(15_000, payload="to_jsonb(repeat('x', 300))")
    return middle_lsn


def start_and_wait_for_batch(pipeline, *flags):
    relay = pipeline.start(*flags)
    wait_until("the first records of the batch", lambda: sum(pipeline.kafka.get_end_offsets(pipeline.prefix)) > 100)
    assert relay.get_messages("reading a backlog")
    assert not relay.get_messages("batches end")
    return relay


def wait_for_batch_end_reason(relay):
    return relay.wait_for_message("batches end at ").partition(": ")[2]


def wait_until_slot_copies_are_dropped(pipeline):
    wait_until("the copies to be dropped", lambda: pipeline.database.list_slots() == [pipeline.slot.name])


@in_both_modes
def test_transactions_that_span_batches_arrive_once_and_in_order(pipeline, mode):
    with Writers(pipeline.database) as writers, pipeline.database.connect() as application, application.transaction():
        for _ in range(10):
            application.execute(
                "INSERT INTO outbox (aggregate_type, aggregate_id, payload) VALUES ('order', 'slow', '1')"
            )
            writers.wait_for_commits(10)
            write_filler_wal(pipeline, 1)
    with Writers(pipeline.database, seed=1) as writers:
        relay = pipeline.start(*mode.flags)
        assert wait_for_batch_end_reason(relay) == "the backlog is read"
        writers.wait_for_commits(10)
    pipeline.slot.wait_until_confirmed()
    wait_until_slot_copies_are_dropped(pipeline)
    assert pipeline.slot.get("active")
    assert relay.stop().get_errors() == []
    pipeline.verify()


def test_small_backlog_is_streamed(pipeline):
    pipeline.insert(1000)
    assert pipeline.catch_up().get_messages("reading a backlog") == []
    pipeline.verify()


def test_records_equal_those_of_the_stream(new_pipeline, pipeline):
    pipeline = new_pipeline(postgres=pipeline.database.server, encoding="LATIN1")
    pipeline.sql(f"""ALTER DATABASE {pipeline.database.name} SET timezone = 'Asia/Tokyo';
                     ALTER DATABASE {pipeline.database.name} SET bytea_output = 'escape';
                     ALTER TABLE outbox ADD blob bytea, ALTER created_at SET DEFAULT '2020-02-03 04:05:06Z'""")
    flags = ["--header", "created_at", "--header", "blob"]
    pipeline.create_slot()
    for is_batched in False, True:
        pipeline.insert(id="7", aggregate_id="'clé'", payload="'\"été\"'", blob=r"'\x00ff'")
        write_filler_wal(pipeline, BACKLOG_SEGMENT_COUNT * is_batched)
        assert bool(pipeline.catch_up(*flags).get_messages("batches end")) == is_batched
    streamed, batched = ((record.key, record.value, record.headers) for record in pipeline.read_records())
    assert batched == streamed
    assert batched[:2] == ("clé".encode(), '"été"'.encode())


def test_logical_messages_arrive_once(pipeline):
    pipeline.sql("DROP TABLE outbox")
    event_template = """'{"id": %d, "aggregateType": "order", "aggregateId": "k", "payload": 1}'"""
    for event_id in range(1, 7):
        pipeline.sql(f"SELECT pg_logical_emit_message({event_id % 2 == 0}, 'outbox', {event_template % event_id})")
        write_filler_wal(pipeline, 1)
    assert pipeline.catch_up("--message-prefix", "outbox").get_messages("batches end")
    pipeline.catch_up("--message-prefix", "outbox")
    assert [record.id for record in pipeline.read_records()] == list("123456")


def test_slot_advances_to_delivered_events_and_a_kill_loses_nothing(pipeline, mode):
    middle_lsn = write_long_backlog(pipeline)
    with pipeline.throttle_connection():
        relay = start_and_wait_for_batch(pipeline, *mode.flags)
        wait_until("the first events to be confirmed", lambda: pipeline.slot.get_confirmed_lsn() >= middle_lsn)
        assert not relay.get_messages("batches end")
        relay.kill()
    assert pipeline.slot.count_unconfirmed_events() == 15_000
    wait_until_slot_copies_are_dropped(pipeline)
    write_filler_wal(pipeline)
    assert pipeline.catch_up(*mode.flags).get_messages("batches end")
    mode.verify(pipeline)


def test_stop_finishes_the_transaction_and_confirms_it(pipeline):
    write_long_backlog(pipeline)
    pipeline.insert(10)
    with pipeline.throttle_connection():
        relay = start_and_wait_for_batch(pipeline)
        relay.process.terminate()
        relay.wait_for_message("stopping")
    assert relay.expect_exit(0).get_errors() == []
    assert pipeline.slot.count_unconfirmed_events() == 10
    pipeline.catch_up()
    pipeline.verify()


def test_batch_truncated_inside_a_transaction_repeats_nothing(pipeline):
    is_truncated = threading.Event()

    def truncate_first_large_response(source):
        forwarded_bytes = 0
        while chunk := source.read1():
            forwarded_bytes += len(chunk)
            if forwarded_bytes > 2_000_000 and not is_truncated.is_set():
                is_truncated.set()
                return
            yield chunk

    write_long_backlog(pipeline)
    pipeline.intercept(truncate_first_large_response)
    relay = pipeline.catch_up()
    assert wait_for_batch_end_reason(relay).startswith("cannot read a batch: ")
    assert relay.get_messages("waiting: ") == []
    pipeline.verify()


def test_blocked_delivery_releases_the_batch_on_the_server(pipeline):
    pipeline.insert(aggregate_type="NULL", aggregate_id="'blocked'")
    pipeline.insert(100_000)
    write_filler_wal(pipeline)
    relay = pipeline.start()
    assert wait_for_batch_end_reason(relay) == "delivery is stalled"
    wait_until_slot_copies_are_dropped(pipeline)
    assert pipeline.slot.count_unconfirmed_events() == 100_001
    pipeline.launch("dead-letters park", "1").expect_exit(0)
    pipeline.slot.wait_until_confirmed()
    pipeline.sql("DELETE FROM outbox WHERE id = 1")
    pipeline.verify()


def test_other_commands_report_the_holder_during_batches(pipeline):
    pipeline.database.server.restart(max_wal_senders=2)
    write_long_backlog(pipeline)
    with pipeline.throttle_connection():
        relay = start_and_wait_for_batch(pipeline)
        pipeline.connect_directly()
        assert "is held by process " in pipeline.launch("check").wait().stdout
        walsender_query = "SELECT FROM pg_stat_replication"
        wait_until("check's walsender to end", lambda: len(pipeline.sql(walsender_query)) == 1)
        assert "(walrelay, " in pipeline.launch("run").wait_for_message("standby: ")
        assert "so no further relay can connect" in pipeline.launch("check").wait().stdout
        assert "which is being read" in pipeline.launch("find", "15010").wait().stdout
        assert not relay.get_messages("batches end")


SLOT_MODIFICATIONS = {
    "dropped": "pg_drop_replication_slot(slot_name)",
    "advanced": "pg_replication_slot_advance(slot_name, pg_current_wal_lsn())",
}


@pytest.mark.parametrize("modification", SLOT_MODIFICATIONS.values(), ids=SLOT_MODIFICATIONS)
def test_slot_modified_during_batches_blocks(pipeline, modification):
    def modify_slot():
        with suppress(psycopg.errors.ObjectInUse):  # The relay is advancing it.
            return pipeline.slot.get(f"{modification} IS NOT NULL")

    write_long_backlog(pipeline)
    with pipeline.throttle_connection():
        relay = start_and_wait_for_batch(pipeline)
        wait_until("the slot to be free", modify_slot)
        assert "was taken, moved or lost" in relay.wait_for_message("waiting: ")
        assert "walrelay slot recover" in relay.wait_for_message("blocked: ")


@pytest.mark.slow
@pytest.mark.parametrize("shutdown_mode", [FAST, IMMEDIATE], ids=["shutdown", "crash"])
def test_server_restart_during_a_batch_loses_nothing(pipeline, mode, shutdown_mode):
    write_long_backlog(pipeline)
    with pipeline.throttle_connection():
        start_and_wait_for_batch(pipeline, *mode.flags)
        pipeline.database.server.restart(shutdown_mode)
    mode.verify(pipeline)


@pytest.mark.slow
def test_lag_rises_while_a_batch_gets_no_response(pipeline, cleanup):
    blackhole = cleanup.enter_context(BlackholeFilter(at=b"pg_logical_slot_get_binary_changes"))
    pipeline.intercept(blackhole, blackhole)
    write_long_backlog(pipeline)
    assert Endpoint(pipeline).wait_for_lag(5) < 15


def test_changes_older_than_the_publication_block(pipeline):
    pipeline.sql("DROP PUBLICATION walrelay")
    pipeline.insert(10)
    skipped_end_lsn = pipeline.database.get_wal_position()
    pipeline.sql("CREATE PUBLICATION walrelay FOR TABLE outbox")
    write_filler_wal(pipeline)
    pipeline.insert(10)
    start_counter = itertools.count(1)
    third_attempt = MessageTrigger(lambda message: b"START_REPLICATION" in message and next(start_counter) == 3)
    pipeline.intercept(to_server=third_attempt)
    relay = pipeline.start("--checkpoint", "none")  # A checkpoint would report the new publication before any read.
    assert "did not exist" in relay.wait_for_message("blocked: ")
    third_attempt.wait()
    assert len(relay.kill().get_messages("reading a backlog")) == 1
    assert pipeline.read_records() == []
    assert pipeline.slot.get_confirmed_lsn() < skipped_end_lsn


def test_large_rows_switch_to_the_stream(pipeline):
    pipeline.insert(100, payload="to_jsonb(repeat('x', 1000))")
    write_filler_wal(pipeline)
    pipeline.insert(10)
    assert wait_for_batch_end_reason(pipeline.catch_up()) == "large rows stream faster"
    pipeline.verify()


@pytest.mark.slow
def test_batches_end_when_the_publication_check_cannot_connect(pipeline):
    pipeline.sql("CREATE ROLE relay LOGIN REPLICATION; GRANT SELECT ON outbox TO relay")
    write_filler_wal(pipeline)
    for _ in range(30):
        pipeline.insert(500, payload="to_jsonb(repeat('x', 300))")
    with pipeline.throttle_connection():
        pipeline.options["--database"] = pipeline.options["--database"].replace("postgres@", "relay@")
        relay = start_and_wait_for_batch(pipeline)
        pipeline.sql("ALTER ROLE relay CONNECTION LIMIT 2")
        assert wait_for_batch_end_reason(relay) == "the publication check may need a batch connection"
    pipeline.slot.wait_until_confirmed()
    pipeline.verify()


def test_unix_socket_is_streamed(pipeline):
    server = pipeline.database.server
    pipeline.options["--database"] = (
        f"host={server.directory} port={server.port} user=postgres dbname={pipeline.database.name}"
    )
    write_long_backlog(pipeline)
    assert pipeline.catch_up().get_messages("reading a backlog") == []
    pipeline.verify()


@pytest.mark.slow
def test_server_drops_the_slot_copies_of_a_suspended_relay(pipeline):
    write_long_backlog(pipeline)
    pipeline.insert(100_000, payload="to_jsonb(repeat('x', 300))")
    with pipeline.throttle_connection(), start_and_wait_for_batch(pipeline).suspend_process():
        assert len(pipeline.database.list_slots()) > 1
        wait_until_slot_copies_are_dropped(pipeline)
    pipeline.slot.wait_until_confirmed()
    pipeline.verify(duplicates=True)


def test_batches_do_not_use_the_last_free_slots(pipeline):
    pipeline.database.server.restart(max_replication_slots=3)
    write_long_backlog(pipeline)
    assert wait_for_batch_end_reason(pipeline.catch_up()) == "max_replication_slots leaves too few free slots"
    pipeline.verify()


@pytest.mark.slow
def test_long_open_transaction_is_not_reread_for_each_batch(pipeline):
    with pipeline.database.connect() as application, application.transaction():
        application.execute("INSERT INTO outbox (aggregate_type, aggregate_id, payload) VALUES ('order', 'slow', '1')")
        write_filler_wal(pipeline, 24)
    assert wait_for_batch_end_reason(pipeline.catch_up()) == "each batch would read too much WAL again"
    pipeline.verify()


@pytest.mark.parametrize("function", ["pg_logical_slot_get_binary_changes", "pg_replication_slot_advance"])
def test_missing_function_privilege_switches_to_the_stream(pipeline, function):
    pipeline.sql(f"""CREATE ROLE relay LOGIN REPLICATION; GRANT SELECT ON outbox TO relay;
                     REVOKE EXECUTE ON FUNCTION {function} FROM PUBLIC""")
    write_long_backlog(pipeline)
    with pipeline.throttle_connection():
        pipeline.options["--database"] = pipeline.options["--database"].replace("postgres@", "relay@")
        assert f"permission denied for function {function}" in wait_for_batch_end_reason(pipeline.start())
    pipeline.slot.wait_until_confirmed()
    pipeline.verify()


@pytest.mark.postgres_from(17)
def test_batches_do_not_pass_synchronized_standbys(pipeline):
    pipeline.sql("SELECT pg_create_physical_replication_slot('standby', true)")
    pipeline.database.server.restart(synchronized_standby_slots="standby")
    write_long_backlog(pipeline)
    relay = pipeline.start()
    assert wait_for_batch_end_reason(relay) == "synchronized_standby_slots is set"
    wait_until(
        "the walsender to wait",
        lambda: pipeline.sql("SELECT FROM pg_stat_activity WHERE wait_event = 'WaitForStandbyConfirmation'"),
    )
    assert pipeline.read_records() == []
    relay.stop()
