"""`slot recover` sends the rows that may have been missed and few others, unless an option says otherwise."""

import re

import pytest

from harness.postgres import FAST, Postgres, get_program_path

OUTBOX_ROW_COUNT = 5000
MISSED_EVENT_COUNT = 10
INSERT = "INSERT INTO outbox (aggregate_type, aggregate_id, payload) VALUES ('order', %s, '1')"


def deliver_large_outbox(pipeline):
    pipeline.insert(OUTBOX_ROW_COUNT)
    pipeline.catch_up()


def miss_events(pipeline):
    pipeline.insert(MISSED_EVENT_COUNT)
    pipeline.slot.advance()


def recover_and_count_records(pipeline, *flags):
    """Returns the number of records that the recovery and the next run send."""
    initial_count = pipeline.count_records()
    pipeline.recover(*flags)
    pipeline.catch_up()
    return pipeline.count_records() - initial_count


@pytest.mark.all_postgres_versions
@pytest.mark.parametrize(
    "maintenance", ["VACUUM FREEZE outbox", pytest.param("VACUUM FULL outbox", marks=pytest.mark.slow)]
)
def test_ten_missed_events_send_ten_although_they_are_frozen(pipeline, maintenance):
    deliver_large_outbox(pipeline)
    pipeline.insert(MISSED_EVENT_COUNT, created_at="'2001-01-01'")  # The time column must not select the rows.
    pipeline.sql(maintenance)
    pipeline.slot.advance()
    assert recover_and_count_records(pipeline) == MISSED_EVENT_COUNT
    pipeline.verify()


@pytest.mark.all_postgres_versions
def test_transaction_and_subtransaction_that_span_the_checkpoint_are_sent(pipeline):
    deliver_large_outbox(pipeline)
    with pipeline.database.connect() as application, application.transaction():
        application.execute(INSERT, ["in the transaction"])
        with application.transaction():
            application.execute(INSERT, ["in a subtransaction"])
        pipeline.insert(3)
        pipeline.catch_up()
    miss_events(pipeline)
    assert recover_and_count_records(pipeline) <= MISSED_EVENT_COUNT + 2 + 3
    pipeline.verify(duplicates=True)


class PostgresBeforeWraparound(Postgres):
    """A server whose next transaction id is 2048 below 2^32."""

    def prepare(self):
        super().prepare()
        self.settings["autovacuum"] = "off"
        self.start()
        self.admin.sql("VACUUM FREEZE")
        self.stop(FAST)
        next_xid = str(2**32 - 2048)
        self.run([get_program_path("pg_resetwal"), "-x", next_xid, "-u", next_xid, "data"])
        self.run(["truncate", "--size=256K", "data/pg_xact/0FFF"])


@pytest.mark.all_postgres_versions
def test_ten_missed_events_send_ten_across_xid_wraparound(new_pipeline, cleanup):
    pipeline = new_pipeline(postgres=cleanup.enter_context(PostgresBeforeWraparound()))
    deliver_large_outbox(pipeline)
    pipeline.insert(MISSED_EVENT_COUNT)
    pipeline.sql("DO $$ BEGIN WHILE txid_current() < 2 ^ 32 LOOP COMMIT; END LOOP; END $$")
    miss_events(pipeline)
    assert pipeline.database.value("SELECT max(xmin::text::bigint) - min(xmin::text::bigint) FROM outbox") > 2**31
    assert recover_and_count_records(pipeline) == 2 * MISSED_EVENT_COUNT

    # Every xmin from before the wraparound is now numerically above the checkpoint's transaction id.
    miss_events(pipeline)
    assert recover_and_count_records(pipeline) == MISSED_EVENT_COUNT
    pipeline.verify()


def test_resend_all_sends_every_row(pipeline):
    deliver_large_outbox(pipeline)
    miss_events(pipeline)
    assert recover_and_count_records(pipeline, "--resend", "all") == OUTBOX_ROW_COUNT + MISSED_EVENT_COUNT
    pipeline.verify(duplicates=True)


def test_resend_none_accepts_the_gap_and_keeps_the_events_in_the_slot(pipeline):
    pipeline.insert(10)
    pipeline.catch_up()
    miss_events(pipeline)
    pipeline.insert(10)
    assert recover_and_count_records(pipeline, "--resend", "none") == 10
    pipeline.verify("outbox WHERE id NOT BETWEEN 11 AND 20")


@pytest.mark.slow
def test_recovery_without_a_checkpoint_sends_every_row(pipeline):
    pipeline.insert(10)
    pipeline.catch_up("--checkpoint", "none")
    pipeline.insert(10)
    pipeline.slot.drop()
    assert recover_and_count_records(pipeline) == 20
    pipeline.verify(duplicates=True)


def get_pipeline_state(pipeline):
    return (
        pipeline.database.list_slots(),
        pipeline.slot.get_confirmed_lsn(),
        pipeline.sql("SELECT oid, xmin::text, obj_description(oid, 'pg_publication') FROM pg_publication"),
        pipeline.sql("SELECT oid FROM pg_publication_rel"),
        pipeline.kafka.get_end_offsets(pipeline.get_checkpoint_topic()),
        pipeline.count_records(),
    )


@pytest.mark.parametrize("is_slot_dropped", [True, pytest.param(False, marks=pytest.mark.slow)])
def test_dry_run_counts_the_rows_and_changes_nothing(pipeline, mode, is_slot_dropped):
    pipeline.insert(100)
    pipeline.catch_up(*mode.flags)
    pipeline.sql("ALTER PUBLICATION walrelay DROP TABLE outbox")
    miss_events(pipeline)
    if is_slot_dropped:
        pipeline.slot.drop()
    pipeline.kafka.wait_for_open_transactions(pipeline.prefix)
    pipeline.kafka.wait_for_open_transactions(pipeline.get_checkpoint_topic())
    initial_state = get_pipeline_state(pipeline)
    report = pipeline.recover("--dry-run", *mode.flags).stderr
    assert re.search(rf"would send {MISSED_EVENT_COUNT} rows", report)
    assert "deleted" in report
    assert get_pipeline_state(pipeline) == initial_state
    pipeline.expect_blocked(*mode.flags)
