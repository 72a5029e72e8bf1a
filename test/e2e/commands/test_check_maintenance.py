"""The findings of `check` about marks, retention and polling, and their fixes."""

import pytest

from harness.findings import connect_as_new_role, expect_finding, expect_until_fixed, run_check, wait_until_check_passes
from harness.marks import MARK_FLAGS, POLL_FLAGS, add_mark_columns
from harness.postgres import Postgres

RETAIN_FLAGS = ("--retain", "7d")


@pytest.fixture(autouse=True)
def remove_brokers_option(pipeline):
    del pipeline.options["--brokers"]


def test_marks_require_primary_key_column_and_privilege(pipeline):
    pipeline.sql(f"GRANT SELECT ON outbox TO {connect_as_new_role(pipeline)}")
    assert run_check(pipeline).get_severity("marks") is None
    for message_part in ["no primary key", "neither a published", "may not mark"]:
        expect_finding(pipeline, "problem", "marks", message_part, *MARK_FLAGS).apply(pipeline.database)
    wait_until_check_passes(pipeline, "marks", *MARK_FLAGS)


def test_retention_requires_archive_table_and_privileges(pipeline):
    connect_as_new_role(pipeline)
    flags = (*RETAIN_FLAGS, "--archive-table", "history")
    for message_part in ["history does not exist", "permission denied"]:
        expect_finding(pipeline, "problem", "clean-up", message_part, *flags).apply(pipeline.database)
    wait_until_check_passes(pipeline, "clean-up", *flags)


@pytest.mark.all_postgres_versions
@pytest.mark.parametrize("is_partitioned", [False, True])
def test_fix_creates_missing_index(pipeline, is_partitioned):
    if is_partitioned:
        pipeline.sql("DROP TABLE outbox")
        pipeline.create_table("outbox", "PARTITION BY RANGE (id)")
        pipeline.sql("CREATE TABLE part PARTITION OF outbox DEFAULT")
    add_mark_columns(pipeline)
    pipeline.sql("CREATE INDEX ON outbox (id, created_at)")
    for id in ["poll-index", "clean-up-index"]:
        with expect_until_fixed(pipeline, "warning", id, "no index covers", *POLL_FLAGS, *RETAIN_FLAGS) as finding:
            finding.apply(pipeline.database)


def test_polling_with_uuid_id_requires_order_by(pipeline):
    pipeline.sql("ALTER TABLE outbox DROP id, ADD id uuid")
    expect_finding(pipeline, "warning", "poll-order", "in any order", *POLL_FLAGS).apply(pipeline.database)
    wait_until_check_passes(pipeline, "poll-order", *POLL_FLAGS, "--order-by", "seq")


def test_unused_slot_is_warning_when_polling(pipeline):
    pipeline.slot.create()
    with expect_until_fixed(pipeline, "warning", "unused-slot", "retains WAL", *POLL_FLAGS):
        pipeline.launch("slot drop --force", *POLL_FLAGS).expect_exit(0)


def test_polling_does_not_require_replication(new_pipeline, cleanup):
    pipeline = new_pipeline(postgres=cleanup.enter_context(Postgres(wal_level="minimal", max_wal_senders=0)))
    add_mark_columns(pipeline)
    role = connect_as_new_role(pipeline, "")
    expect_finding(pipeline, "problem", "backfill", "permission denied", *POLL_FLAGS)
    pipeline.sql(f"GRANT SELECT, UPDATE ON outbox TO {role}")
    report = run_check(pipeline, *POLL_FLAGS)
    assert (report.get_ids("problem"), report.get_ids("warning")) == (set(), {"poll-index"})
    assert not {"wal-level", "replication", "slot", "publication"} & report.get_ids("ok")
