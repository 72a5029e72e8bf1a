"""Workloads with far more WAL than events, and transactions far larger than memory."""

import pytest

from harness.delivery_checker import compare_records
from harness.relay import is_sanitized
from harness.wait import DEFAULT_TIMEOUT_SECONDS, wait_until


def test_rolled_back_savepoint_of_a_spilled_transaction_is_not_delivered(pipeline):
    pipeline.sql(f"ALTER DATABASE {pipeline.database.name} SET logical_decoding_work_mem = '64kB'")
    pipeline.start()
    insert_sql = (
        "INSERT INTO outbox (aggregate_type, aggregate_id) SELECT 'order', n % 5 FROM generate_series(1, 2000) n"
    )
    for final_statement in "ROLLBACK", "COMMIT":
        pipeline.sql(
            f"""BEGIN; {insert_sql};
                SAVEPOINT undone; {insert_sql}; SAVEPOINT nested; {insert_sql}; RELEASE nested; ROLLBACK TO undone;
                SAVEPOINT kept; {insert_sql}; RELEASE kept; {insert_sql}; {final_statement}"""
        )
    pipeline.slot.wait_until_confirmed()
    spill_count_sql = "SELECT spill_txns FROM pg_stat_replication_slots WHERE slot_name = %s"
    wait_until("the server to count a spill", lambda: pipeline.database.value(spill_count_sql, pipeline.slot.name))
    assert len(pipeline.get_committed_events()) == 6000
    pipeline.verify()


@pytest.mark.slow
def test_two_million_rows_in_one_transaction_are_delivered_in_bounded_memory(pipeline, mode, record_property):
    routes = "abcdefghij"
    relay = pipeline.start(*mode.flags)
    pipeline.insert(2_000_000, aggregate_type=f"substr('{routes}', 1 + n % {len(routes)}, 1)", aggregate_id="n % 997")
    end_lsn = pipeline.database.get_wal_position()
    wait_until(
        "the slot to advance", lambda: pipeline.slot.get_confirmed_lsn() >= end_lsn, 10 * DEFAULT_TIMEOUT_SECONDS
    )
    record_property("peak_megabytes", relay.get_peak_memory_megabytes())
    assert is_sanitized() or relay.get_peak_memory_megabytes() < 64
    for route in routes:  # One at a time, to limit the test's own memory.
        committed = pipeline.get_committed_events(f"outbox WHERE aggregate_type = '{route}'")
        assert len(committed) == 200_000
        compare_records(committed, pipeline.kafka.read(pipeline.topic(route))).assert_valid()


def test_idle_outbox_retains_no_wal_of_a_busy_database(pipeline, mode):
    pipeline.sql("CREATE TABLE busy (n int)")
    pipeline.start(*mode.flags)
    traffic_sql = "INSERT INTO busy SELECT generate_series(1, 1000)"
    pipeline.sql(traffic_sql)
    written_lsn = pipeline.database.get_wal_position()

    def write_and_check_wal_released():
        pipeline.sql(f"{traffic_sql}; COMMIT; CHECKPOINT")  # Decoding can restart at a checkpoint.
        return pipeline.slot.get(f"restart_lsn - '0/0' > {written_lsn}")

    wait_until("the slot to release WAL", write_and_check_wal_released)
    assert pipeline.read_records() == []
    pipeline.deliver()
    pipeline.verify()
