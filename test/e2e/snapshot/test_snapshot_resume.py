"""A snapshot continues after an interruption, and beside changes to its tables, with every method of reading them."""

import time

import pytest

from harness.wait import wait_until
from harness.writers import Writers

# More rows than are read through one list of keys, and more bytes than a blocked relay reads ahead.
ROW_COUNT = 30_000
ROW_BYTES = 500
COLUMNS = "aggregate_type text, aggregate_id text, type text, payload jsonb, padding text, attempts int"
SERIAL_ID = "id bigserial"
RANDOM_ID = "id uuid NOT NULL DEFAULT gen_random_uuid()"
TIME_INDEX = "CREATE INDEX ON outbox (created_at)"
PARTITIONS = """PARTITION BY RANGE (created_at);
    CREATE TABLE outbox_late PARTITION OF outbox DEFAULT;
    CREATE TABLE outbox_early PARTITION OF outbox FOR VALUES FROM (MINVALUE) TO ('2027-01-01 00:00:20Z')"""
RUN_TIME = "'2027-01-01Z'::timestamptz + n / 1000 * interval '1 s'"
FROM_WALRELAY_SESSIONS = "FROM pg_stat_activity WHERE application_name = 'walrelay' AND datname = current_database()"


def build_table_sql(key, clauses=""):
    return f"CREATE TABLE outbox ({key}, created_at timestamptz, {COLUMNS}) {clauses}"


LAYOUTS = {
    "integer key": build_table_sql(f"{SERIAL_ID} PRIMARY KEY"),
    "integer without index": build_table_sql(SERIAL_ID),
    "time without index": build_table_sql(f"{RANDOM_ID} PRIMARY KEY"),
    "time with index": build_table_sql(f"{RANDOM_ID} PRIMARY KEY", f"; {TIME_INDEX}"),
    "time with index, no key": build_table_sql(RANDOM_ID, f"; {TIME_INDEX}"),
    "partitioned": build_table_sql(f"{SERIAL_ID}, PRIMARY KEY (id, created_at)", PARTITIONS),
    "partitioned, no key": build_table_sql(RANDOM_ID, PARTITIONS),
}


@pytest.fixture(params=LAYOUTS.values(), ids=LAYOUTS)
def outbox(request, pipeline):
    """Row n has the payload n. Runs of 1,000 rows have the same time, which in the last two runs is NULL if allowed."""
    pipeline.sql(f"DROP TABLE outbox; {request.param}")
    last_timed_run = ROW_COUNT if "(id, created_at)" in request.param else ROW_COUNT // 1000 - 2
    pipeline.insert(
        ROW_COUNT,
        aggregate_id="'one key'",
        payload="to_jsonb(n)",
        padding=f"repeat('x', {ROW_BYTES})",
        created_at=f"CASE WHEN n / 1000 <= {last_timed_run} THEN {RUN_TIME} END",
    )
    return pipeline


def read_numbers(pipeline):
    return [int(record.value) for record in pipeline.read_records()]


def is_ordered_by_primary_key(pipeline):
    return bool(
        pipeline.sql("""SELECT FROM pg_index WHERE indrelid = 'outbox'::regclass AND indisprimary
                                AND pg_get_serial_sequence('outbox', 'id') IS NOT NULL""")
    )


def set_route(pipeline, route, *numbers):
    pipeline.sql(f"UPDATE outbox SET aggregate_type = {route} WHERE payload::int IN ({', '.join(map(str, numbers))})")


def test_blocked_snapshot_resumes_at_the_blocked_row(outbox):
    """Each blocked row is the last of its time, so that the updates do not change the order."""
    blocked_numbers = [999, 21_999, ROW_COUNT]
    set_route(outbox, "NULL", *blocked_numbers)
    for number in blocked_numbers:
        outbox.expect_blocked()
        assert outbox.count_records() == number - 1
        set_route(outbox, "'order'", number)
    relay = outbox.catch_up()
    numbers = read_numbers(outbox)
    assert relay.get_messages("backfill: done") == [f"backfill: done, {len(numbers)} rows"]
    assert numbers[:ROW_COUNT] == list(range(1, ROW_COUNT + 1))
    # A second pass repeats the rows that were updated and sent before the last start.
    assert numbers[ROW_COUNT:] == ([] if is_ordered_by_primary_key(outbox) else blocked_numbers[:-1])


@pytest.mark.parametrize(
    "rewrite",
    ["VACUUM FULL outbox", "ALTER TABLE outbox ALTER attempts TYPE bigint"],
    ids=["VACUUM FULL", "ALTER TYPE"],
)
def test_waiting_snapshot_holds_nothing_and_survives_updates_deletes_and_a_rewrite(outbox, rewrite):
    set_route(outbox, "NULL", 999)
    relay = outbox.launch("run")
    relay.wait_for_message("blocked: ")
    busy_sessions = f"SELECT {FROM_WALRELAY_SESSIONS} AND (xact_start IS NOT NULL OR backend_xmin IS NOT NULL)"
    wait_until("the relay's transactions to end", lambda: not outbox.sql(busy_sessions))

    outbox.sql("UPDATE outbox SET attempts = 1 WHERE payload::int % 1000 = 999 AND payload::int > 25000")
    outbox.sql("DELETE FROM outbox WHERE payload::int > 25000 AND payload::int % 1000 < 500")
    outbox.sql(rewrite)
    set_route(outbox, "'order'", 999)
    relay.wait_until_streaming()
    expected = [number for number in range(1, ROW_COUNT + 1) if number <= 25_000 or number % 1000 >= 500]
    numbers = read_numbers(outbox)
    assert sorted(set(numbers)) == expected
    has_key = outbox.database.value("SELECT indisprimary FROM pg_index WHERE indrelid = 'outbox'::regclass")
    if is_ordered_by_primary_key(outbox):
        assert numbers == expected
    elif rewrite.startswith("VACUUM"):  # ALTER TYPE renews every xmin, so a second pass repeats the rows read before.
        # The updated rows can repeat and, without a primary key, so can those that tie with the last one read.
        assert len(numbers) - len(expected) <= (6 if has_key else 1006)
    if has_key:
        first_numbers = [number for number in dict.fromkeys(numbers) if number % 1000 != 999]
        assert first_numbers == [number for number in expected if number % 1000 != 999]


def test_rewrite_between_starts_skips_no_row_of_a_tie(pipeline):
    pipeline.sql(f"DROP TABLE outbox; {LAYOUTS['time without index']}")
    pipeline.insert(
        1000, payload="to_jsonb(n)", created_at="now()", aggregate_type="CASE WHEN n <> 600 THEN 'order' END"
    )
    pipeline.expect_blocked()
    pipeline.sql("DELETE FROM outbox WHERE payload::int <= 300 OR aggregate_type IS NULL")
    pipeline.sql("VACUUM FULL outbox")
    pipeline.catch_up()
    assert set(read_numbers(pipeline)) == set(range(1, 1001)) - {600}


def test_update_by_an_older_transaction_between_starts_skips_no_row_of_a_tie(pipeline):
    pipeline.sql(f"DROP TABLE outbox; {LAYOUTS['time without index']}")
    pipeline.insert(3, payload="to_jsonb(n)", created_at="now()", aggregate_type="NULL")
    pipeline.expect_blocked()
    with pipeline.database.connect() as older, older.transaction():
        older.execute("SELECT pg_current_xact_id()")
        set_route(pipeline, "'order'", 1, 2)
        pipeline.sql("UPDATE outbox SET attempts = 1 WHERE payload = '3'")
        pipeline.expect_blocked()
        older.execute("UPDATE outbox SET aggregate_type = 'order' WHERE payload = '3'")
    pipeline.catch_up()
    assert set(read_numbers(pipeline)) == {1, 2, 3}


@pytest.mark.parametrize("index", ["", "CREATE INDEX ON outbox (updated_at)"], ids=["no index", "index"])
def test_row_whose_time_column_increases_is_not_skipped(pipeline, index):
    pipeline.sql(
        f"DROP TABLE outbox; {LAYOUTS['time without index']}; ALTER TABLE outbox RENAME created_at TO updated_at"
    )
    pipeline.sql(index)
    pipeline.insert(10, aggregate_id="'one key'", payload="to_jsonb(n)", updated_at="clock_timestamp()")
    set_route(pipeline, "NULL", 5)
    pipeline.expect_blocked("--time-column", "updated_at")
    pipeline.sql("UPDATE outbox SET aggregate_type = 'order', updated_at = now() WHERE payload = '5'")
    pipeline.catch_up("--time-column", "updated_at")
    assert read_numbers(pipeline) == [1, 2, 3, 4, 6, 7, 8, 9, 10, 5]


@pytest.mark.parametrize("layout", ["time with index", "time with index, no key"])
def test_rows_that_an_update_moves_out_of_the_scan_are_sent_last(pipeline, layout):
    pipeline.sql(f"DROP TABLE outbox; {LAYOUTS[layout]}")
    pipeline.insert(
        ROW_COUNT,
        aggregate_id="'one key'",
        payload="to_jsonb(n)",
        padding=f"repeat('x', {ROW_BYTES})",
        created_at=f"CASE WHEN n < {ROW_COUNT} THEN {RUN_TIME} END",
    )
    with pipeline.throttle_connection():
        relay = pipeline.launch("run")
        wait_until("the backfill to begin", pipeline.count_records)
        pipeline.sql("""UPDATE outbox SET created_at = '2000-01-01' WHERE payload = '25000';
                        UPDATE outbox SET created_at = '2100-01-01' WHERE created_at IS NULL""")
        pipeline.insert(aggregate_id="'one key'", payload="'0'", created_at="'2099-01-01'")
    relay.wait_until_streaming()
    pipeline.slot.wait_until_confirmed()
    assert read_numbers(pipeline) == [*range(1, 25_000), *range(25_001, ROW_COUNT), 25_000, ROW_COUNT, 0]


def test_long_list_is_kept_when_rows_without_a_primary_key_are_updated(pipeline):
    """A new list would have the updated rows at their ids."""
    pipeline.sql(f"DROP TABLE outbox; {LAYOUTS['integer without index']}")
    pipeline.insert(ROW_COUNT, aggregate_id="'one key'", payload="to_jsonb(n)", padding=f"repeat('x', {ROW_BYTES})")
    with pipeline.throttle_connection():
        relay = pipeline.launch("run")
        wait_until("the backfill to begin", pipeline.count_records)
        pipeline.sql("UPDATE outbox SET attempts = 1 WHERE id IN (15000, 25000)")
    relay.wait_until_streaming()
    numbers = read_numbers(pipeline)
    assert (sorted(numbers), numbers[-2:]) == (list(range(1, ROW_COUNT + 1)), [15_000, 25_000])


def test_snapshot_of_several_tables_resumes_in_the_second(pipeline):
    pipeline.create_table("invoices")
    pipeline.create_table("empty")
    flags = ("--table", "outbox", "--table", "empty", "--table", "invoices")
    pipeline.insert(100)
    pipeline.insert(100, "invoices", aggregate_type="CASE WHEN n <> 50 THEN 'order' END")
    pipeline.expect_blocked(*flags)
    pipeline.insert(10, "empty", aggregate_id="'late'")
    pipeline.sql("UPDATE invoices SET aggregate_type = 'order' WHERE aggregate_type IS NULL")
    pipeline.catch_up(*flags)
    pipeline.verify("outbox", "invoices", "empty")


@pytest.mark.parametrize("has_primary_key", [True, False], ids=["primary key", "no key"])
@pytest.mark.parametrize("flags", [(), ("--checkpoint", "none")], ids=["checkpoint", "no checkpoint"])
def test_blocked_first_start_sends_each_event_once(pipeline, has_primary_key, flags):
    """Row 1 is updated and rows 2 and 4 are inserted after the slot was created, so all three have a recent xmin."""
    if has_primary_key:
        pipeline.sql("ALTER TABLE outbox ADD PRIMARY KEY (id)")
    pipeline.insert(id="1", aggregate_type="NULL")
    pipeline.insert(id="3")
    pipeline.expect_blocked(*flags)
    pipeline.insert(2, id="2 * n")
    pipeline.sql("UPDATE outbox SET aggregate_type = 'order' WHERE id = 1")
    pipeline.catch_up(*flags)
    assert [record.id for record in pipeline.read_records() if record.key == b"key-1"] == ["1", "3", "2"]
    assert pipeline.get_delivered_ids() == [1, 2, 3, 4]


def test_rows_are_sent_if_the_slot_cannot_be_decoded(pipeline):
    role = f"{pipeline.database.name}_owner"
    pipeline.sql(f"""CREATE ROLE {role} LOGIN REPLICATION;
                     GRANT CREATE ON DATABASE {pipeline.database.name} TO {role};
                     ALTER TABLE outbox OWNER TO {role};
                     REVOKE EXECUTE ON FUNCTION pg_logical_slot_peek_binary_changes FROM PUBLIC""")
    pipeline.options["--database"] = pipeline.database.uri(user=role)
    pipeline.insert(aggregate_type="NULL")
    pipeline.launch("run", "--until-caught-up").wait()
    pipeline.sql("UPDATE outbox SET aggregate_type = 'order'")
    assert pipeline.catch_up().get_messages("events that were inserted during the backfill may be sent twice")
    pipeline.verify()


def test_clean_stop_under_load_sends_each_event_once(pipeline):
    pipeline.sql("ALTER TABLE outbox ADD PRIMARY KEY (id)")
    pipeline.insert_bulk()
    with Writers(pipeline.database) as writers:
        with pipeline.throttle_connection():
            relay = pipeline.launch("run")
            wait_until("the backfill to begin", pipeline.count_records)
            relay.stop()
        pipeline.connect_directly()
        assert not pipeline.slot.exists()
        pipeline.start()
        writers.wait_for_commits(20)
    pipeline.slot.wait_until_confirmed()
    pipeline.verify()


def test_backfill_age_is_measured_from_the_first_start(pipeline):
    pipeline.insert(created_at="now() - interval '1 day'")
    pipeline.insert(2, aggregate_type="NULL", created_at="now() - interval '1 hour' + interval '5 s'")
    expiry_time = time.monotonic() + 5
    pipeline.expect_blocked("--backfill", "1h", command="slot create")
    pipeline.sql("UPDATE outbox SET aggregate_type = 'order'")
    time.sleep(max(0, expiry_time - time.monotonic()))
    pipeline.launch("slot create", "--backfill", "1h").expect_exit(0)
    assert pipeline.get_delivered_ids() == [2, 3]


@pytest.mark.parametrize("layout", ["integer key", "time with index"])
def test_chunk_that_waits_for_a_rewrite_reads_the_rewritten_rows(pipeline, layout):
    """A rewritten table appears empty to a database snapshot that was taken before the rewrite committed."""
    pipeline.sql(f"DROP TABLE outbox; {LAYOUTS[layout]}")
    pipeline.insert(ROW_COUNT, payload="to_jsonb(n)", created_at="clock_timestamp()")
    with pipeline.database.connect() as migration, migration.transaction():
        with pipeline.throttle_connection():
            relay = pipeline.launch("run")
            wait_until("the backfill to begin", pipeline.count_records)
            migration.execute("ALTER TABLE outbox ALTER payload TYPE bytea USING convert_to(payload::text, 'UTF8')")
        waiting = f"SELECT {FROM_WALRELAY_SESSIONS} AND wait_event_type = 'Lock'"
        wait_until("the relay to wait for the rewrite", lambda: pipeline.sql(waiting))
    relay.wait_until_streaming()
    assert set(read_numbers(pipeline)) == set(range(1, ROW_COUNT + 1))
