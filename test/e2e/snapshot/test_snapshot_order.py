"""A snapshot sends rows in insertion order, with their values unchanged."""

import subprocess

import pytest

from harness.postgres import FAST, get_program_path

EVENT_COLUMNS = "aggregate_type text DEFAULT 'order', aggregate_id text DEFAULT 'one key', type text, payload jsonb"
RANDOM_ID = "id uuid NOT NULL DEFAULT gen_random_uuid()"


def replace_outbox(pipeline, columns):
    pipeline.sql(f"DROP TABLE outbox; CREATE TABLE outbox ({columns}, {EVENT_COLUMNS})")


def read_numbers(pipeline):
    return [int(record.value) for record in pipeline.read_records()]


@pytest.mark.parametrize(
    "key",
    [
        "position bigserial PRIMARY KEY",
        "tenant int DEFAULT 1, position int GENERATED ALWAYS AS IDENTITY, PRIMARY KEY (tenant, position)",
    ],
    ids=["single column", "composite"],
)
def test_integer_primary_key_is_the_order_beside_a_random_id(pipeline, key):
    replace_outbox(pipeline, f"{RANDOM_ID}, {key}, created_at timestamptz")
    pipeline.sql("""INSERT INTO outbox (payload, created_at)
                    SELECT to_jsonb(n), now() - n * interval '1 s' FROM generate_series(1, 50) n""")
    pipeline.sql("UPDATE outbox SET type = 'Moved' WHERE position % 2 = 0")
    pipeline.catch_up()
    assert read_numbers(pipeline) == list(range(1, 51))


@pytest.mark.parametrize("time_column", [", created_at timestamptz DEFAULT '2027-01-01'", ""], ids=["tie", "no time"])
def test_ties_follow_the_transactions_and_then_the_physical_order(pipeline, time_column):
    replace_outbox(pipeline, f"{RANDOM_ID} PRIMARY KEY{time_column}")
    pipeline.sql("INSERT INTO outbox (payload) SELECT to_jsonb(n) FROM generate_series(-199, 12) n")
    pipeline.sql("DELETE FROM outbox WHERE payload::int < 1")
    pipeline.sql("VACUUM outbox")
    pipeline.sql("INSERT INTO outbox (payload) SELECT to_jsonb(n) FROM generate_series(13, 24) n")
    assert pipeline.database.value("SELECT payload FROM outbox ORDER BY ctid LIMIT 1") == 13
    pipeline.catch_up()
    assert read_numbers(pipeline) == list(range(1, 25))


def test_ties_follow_the_statements_across_savepoints_and_a_restart(pipeline):
    """Row 1 has a higher xmin than rows 2 and 4. The rolled-back delete overwrites the cmin of row 4."""
    replace_outbox(pipeline, f"{RANDOM_ID} PRIMARY KEY, created_at timestamptz DEFAULT '2027-01-01 00:00:00.000001'")
    pipeline.sql("""BEGIN; SAVEPOINT s; INSERT INTO outbox (payload) VALUES ('1'); RELEASE s;
        INSERT INTO outbox (payload) VALUES ('2'); INSERT INTO outbox (payload, aggregate_type) VALUES ('3', NULL);
        INSERT INTO outbox (payload) VALUES ('4'); COMMIT""")
    pipeline.expect_blocked()
    pipeline.sql("BEGIN; DELETE FROM outbox WHERE payload = '4'; ROLLBACK; DELETE FROM outbox WHERE payload = '3'")
    pipeline.catch_up()
    assert read_numbers(pipeline) == [1, 2, 4]


def test_ties_keep_their_order_across_xid_wraparound(private_pipeline):
    pipeline, server = private_pipeline, private_pipeline.database.server
    replace_outbox(pipeline, f"{RANDOM_ID} PRIMARY KEY, created_at timestamptz DEFAULT '2027-01-01'")
    server.admin.sql("ALTER DATABASE template0 ALLOW_CONNECTIONS true")
    vacuum = [get_program_path("vacuumdb"), "--all", "--freeze", "--maintenance-db", server.admin.uri()]
    # Every table is frozen before each step, which stays below 2^31. pg_xact has a 256 kB file for each 2^20 ids.
    for next_xid in 0x6000_0000, 0xC000_0000, 0xFFFF_FFF6:
        subprocess.run(vacuum, check=True, capture_output=True)
        server.stop(FAST)
        server.run(["truncate", "--size=256K", f"data/pg_xact/{next_xid >> 20:04X}"])
        server.run(
            [get_program_path("pg_resetwal"), "-x", str(next_xid), "-u", str(next_xid - 0x6000_0000 + 3), "data"]
        )
        server.settings["autovacuum_freeze_max_age"] = 2_000_000_000
        server.start()
    for number in range(1, 21):
        pipeline.sql(f"INSERT INTO outbox (payload) VALUES ('{number}')")
    assert pipeline.database.value("SELECT payload FROM outbox ORDER BY xmin::text::int8 LIMIT 1") > 1
    pipeline.catch_up()
    assert read_numbers(pipeline) == list(range(1, 21))


def test_order_by_sorts_nulls_last_in_each_column_across_a_restart(pipeline):
    replace_outbox(pipeline, f"{RANDOM_ID}, stage text, rank int")
    ranks = [(stage, rank) for stage in ("""a '"\\$1""", "b", None) for rank in (1, 2, None)]
    for number, (stage, rank) in reversed(list(enumerate(ranks))):
        pipeline.sql(
            "INSERT INTO outbox (aggregate_type, stage, rank, payload) VALUES (NULL, %s, %s, to_jsonb(%s::int))",
            stage,
            rank,
            number,
        )
    flags = ("--order-by", "stage", "--order-by", "rank")
    for number in range(len(ranks)):
        pipeline.expect_blocked(*flags)
        pipeline.sql(f"UPDATE outbox SET aggregate_type = 'order' WHERE payload = '{number}'")
    pipeline.catch_up(*flags)
    assert list(dict.fromkeys(read_numbers(pipeline))) == list(range(len(ranks)))


def test_snapshot_and_stream_send_the_same_bytes(pipeline):
    pipeline.sql("ALTER TABLE outbox ALTER payload TYPE text")
    values = ["", "\\N", "\\.", "tab\tline\nreturn\r", "\b\f\v\x01\x7f", "\\\\n\\", "żółw 🐢", None]
    insert = "INSERT INTO outbox (aggregate_type, aggregate_id, payload) SELECT 'order', 'one key', unnest(%s::text[])"
    expected = [None if value is None else value.encode() for value in values]
    for round_count in 1, 2:
        pipeline.sql(insert, values)
        pipeline.catch_up()
        assert [record.value for record in pipeline.read_records()] == expected * round_count
