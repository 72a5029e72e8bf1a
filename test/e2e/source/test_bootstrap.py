"""The first start: publication, backfill and slot, with no gap between the table and the stream."""

import pytest

from harness.delivery_checker import compare_records
from harness.wait import wait_until
from harness.writers import Writers


def test_first_start_leaves_one_slot_and_an_insert_only_publication(pipeline):
    pipeline.insert(100)
    pipeline.catch_up()
    pipeline.verify()
    assert pipeline.database.list_slots() == [pipeline.slot.name]
    assert pipeline.sql(
        "SELECT pubname, pubinsert, pubupdate, pubdelete, pubtruncate, pubviaroot FROM pg_publication"
    ) == [("walrelay", True, False, False, False, True)]


def test_slot_and_publication_can_be_named(pipeline):
    pipeline.catch_up("--slot", "named_slot", "--publication", "Named Publication")
    pipeline.insert()
    pipeline.catch_up("--slot", "named_slot", "--publication", "Named Publication")
    pipeline.verify()
    assert pipeline.database.list_slots() == ["named_slot"]
    assert pipeline.database.column("SELECT pubname FROM pg_publication") == ["Named Publication"]


ORDER_CASES = {
    "integer id": ("int", [], [b"1", b"2", b"10"]),
    "created_at without an integer id": ("text", [], [b"2", b"10", b"1"]),
    "--order-by": ("int", ["--order-by", "rank"], [b"10", b"1", b"2"]),
}


@pytest.mark.parametrize(("id_type", "flags", "expected"), ORDER_CASES.values(), ids=ORDER_CASES)
def test_backfill_sends_rows_in_the_configured_order(pipeline, id_type, flags, expected):
    pipeline.sql(
        f"""ALTER TABLE outbox ALTER id DROP DEFAULT, ALTER id TYPE {id_type}, ADD rank int;
            INSERT INTO outbox (id, created_at, rank)
                VALUES (10, '2024-01-02', 1), (2, '2024-01-01', 3), (1, '2024-01-03', 2);
            UPDATE outbox SET aggregate_type = 'order', aggregate_id = 'one key'"""
    )
    pipeline.catch_up(*flags)
    assert [record.headers["id"] for record in pipeline.read_records()] == expected


def test_first_start_under_load_has_no_gap_and_no_overlap(pipeline):
    pipeline.insert(5000)
    with Writers(pipeline.database) as writers:
        writers.wait_for_commits(20)
        pipeline.start()
        writers.wait_for_commits(20)
    pipeline.slot.wait_until_confirmed()
    pipeline.verify()


def test_interrupted_backfill_is_completed_by_the_next_start(pipeline):
    pipeline.insert_bulk()
    with pipeline.throttle_connection():
        relay = pipeline.launch("run")
        wait_until("the backfill to begin", pipeline.read_records)
        relay.kill()
    assert any(slot.endswith("_staging") for slot in pipeline.database.list_slots())
    assert not pipeline.slot.exists()

    # Only the staging slot still has a row that was inserted and deleted between the two attempts.
    pipeline.insert(aggregate_id="'short-lived'")
    committed = pipeline.get_committed_events()
    pipeline.sql("DELETE FROM outbox WHERE aggregate_id = 'short-lived'")
    pipeline.catch_up()
    compare_records(committed, pipeline.read_records()).assert_valid(duplicates=True)
    assert pipeline.database.list_slots() == [pipeline.slot.name]


def test_stop_during_backfill_exits_cleanly_and_loses_nothing(pipeline):
    pipeline.insert_bulk()
    with pipeline.throttle_connection():
        relay = pipeline.launch("run")
        wait_until("the backfill to begin", pipeline.read_records)
        relay.stop()
    pipeline.catch_up()
    pipeline.verify(duplicates=True)


def test_stop_while_slot_creation_waits_for_a_transaction_loses_nothing(pipeline):
    with pipeline.database.connect() as application, application.transaction():
        application.execute("INSERT INTO outbox (aggregate_type, aggregate_id) VALUES ('order', 'late')")
        relay = pipeline.launch("run")
        wait_until("slot creation to begin", pipeline.database.list_slots)
        relay.stop()
    pipeline.catch_up()
    pipeline.verify()
    assert pipeline.database.list_slots() == [pipeline.slot.name]


def test_first_start_needs_no_superuser(pipeline):
    role = f"{pipeline.database.name}_owner"
    pipeline.sql(
        f"""CREATE ROLE {role} LOGIN REPLICATION;
            GRANT CREATE ON DATABASE {pipeline.database.name} TO {role};
            ALTER TABLE outbox OWNER TO {role}"""
    )
    pipeline.options["--database"] = pipeline.database.uri(user=role)
    for _ in "backfill", "stream":
        pipeline.insert(10)
        pipeline.catch_up()
    pipeline.verify()


def test_existing_slot_needs_only_the_replication_privilege(pipeline):
    role = f"{pipeline.database.name}_reader"
    pipeline.sql(f"CREATE ROLE {role} LOGIN REPLICATION")
    pipeline.create_slot()
    pipeline.options["--database"] = pipeline.database.uri(user=role)
    pipeline.insert(10)
    pipeline.catch_up()
    pipeline.verify()


def test_row_security_never_hides_rows_from_the_backfill(pipeline):
    role = f"{pipeline.database.name}_tenant"
    pipeline.insert(10)
    pipeline.sql(
        f"""CREATE ROLE {role} LOGIN REPLICATION;
            GRANT SELECT ON outbox TO {role};
            ALTER TABLE outbox ENABLE ROW LEVEL SECURITY;
            CREATE POLICY half ON outbox USING (id > 5);
            CREATE PUBLICATION walrelay FOR TABLE outbox"""
    )
    pipeline.options["--database"] = pipeline.database.uri(user=role)
    message = pipeline.expect_blocked(command="slot create")
    assert "row-level security" in message
    assert not pipeline.slot.exists()

    pipeline.execute_hint_sql(message)
    pipeline.launch("slot create").expect_exit(0)
    pipeline.verify()
