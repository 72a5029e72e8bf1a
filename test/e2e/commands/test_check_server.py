"""The findings of `check` about PostgreSQL's settings and standbys, each on a server of its own."""

import psycopg
import pytest

from harness.findings import connect_as_new_role, expect_finding, expect_until_fixed, run_check
from harness.postgres import Postgres, get_major_version
from harness.replica import Replica
from harness.wait import wait_until


@pytest.fixture
def pipeline(new_pipeline, cleanup):
    """A pipeline whose role is not a superuser, so the server's statistics views show it less."""
    server = cleanup.enter_context(Postgres())
    del server.settings["wal_level"]  # A command-line setting would override ALTER SYSTEM.
    pipeline = new_pipeline(postgres=server)
    configure_server(server, wal_level="logical")
    role = connect_as_new_role(pipeline)
    pipeline.sql(f"ALTER TABLE outbox OWNER TO {role}; GRANT CREATE ON DATABASE {pipeline.database.name} TO {role}")
    return pipeline


@pytest.fixture
def server(pipeline):
    return pipeline.database.server


@pytest.fixture
def replica(server, cleanup):
    replica = cleanup.enter_context(Replica(server))
    wait_until("the replica to connect", lambda: server.admin.sql("SELECT FROM pg_replication_slots WHERE active"))
    return replica


def configure_server(server, restart=True, **settings):
    for name, value in settings.items():
        server.admin.sql(f"ALTER SYSTEM SET {name} = '{value}'")
    if restart:
        server.restart()
    else:
        server.admin.sql("SELECT pg_reload_conf()")


def test_server_without_logical_decoding_is_problem(pipeline, server):
    configure_server(server, wal_level="minimal", max_wal_senders=0, max_replication_slots=1)
    report = run_check(pipeline)
    assert report.get_ids("problem") == {"wal-level", "wal-senders", "free-slots"}
    report.filter_by_id("wal-level")[0].apply(server.admin)
    report.filter_by_id("wal-senders")[0].apply(server.admin)
    assert "raise max_replication_slots" in report.filter_by_id("free-slots")[0].fix
    configure_server(server, max_replication_slots=2)
    assert {"wal-level", "wal-senders", "replication", "free-slots"} <= run_check(pipeline).get_ids("ok")
    pipeline.catch_up()


def test_leader_requires_two_wal_senders_and_standby_one(pipeline, server):
    configure_server(server, max_wal_senders=1)
    expect_finding(pipeline, "problem", "wal-senders", "1 free and 2 required, so no relay")
    configure_server(server, max_wal_senders=2)
    pipeline.start()
    assert run_check(pipeline).get_ids("problem") == set()
    with expect_until_fixed(
        pipeline, "warning", "wal-senders", "0 free and 1 required, so no further relay"
    ) as finding:
        finding.apply(server.admin)
        server.restart()


def test_wal_retention_limit_and_invalidated_slot_are_reported(pipeline, server):
    pipeline.create_slot()
    with expect_until_fixed(pipeline, "warning", "wal-retention", "unlimited") as finding:
        finding.apply(server.admin)

    def write_wal_and_compare_status(expected_status, extra_sql=""):
        pipeline.insert()
        pipeline.sql(f"SELECT pg_switch_wal(); {extra_sql}")
        return pipeline.slot.get("wal_status") == expected_status

    configure_server(server, restart=False, max_slot_wal_keep_size=0)
    wait_until("the slot to exceed the limit", lambda: write_wal_and_compare_status("unreserved"))
    with expect_until_fixed(pipeline, "problem", "wal-retention", "the next checkpoint invalidates it") as finding:
        finding.apply(server.admin)

    configure_server(server, restart=False, max_slot_wal_keep_size=0)
    wait_until("the slot to be invalidated", lambda: write_wal_and_compare_status("lost", "CHECKPOINT"))
    with expect_until_fixed(pipeline, "problem", "slot", "invalidated") as finding:
        assert "`walrelay slot recover`" in finding.fix
        configure_server(server, restart=False, max_slot_wal_keep_size="1GB")
        pipeline.launch("slot create").expect_exit(0)


def test_fix_removes_relay_from_synchronous_standby_names(pipeline, server, replica):
    configure_server(server, restart=False, synchronous_commit="local")
    for names, expected_names in [
        ("*", "walreceiver"),
        ("WalRelay", ""),
        ('ANY 1 (near, "walrelay", "Odd, ""one""")', 'ANY 1 (near, "Odd, ""one""")'),
        ("2 (near, *)", "2 (near, walreceiver)"),
    ]:
        configure_server(server, restart=False, synchronous_standby_names=names)
        with expect_until_fixed(pipeline, "problem", "synchronous-standbys", names) as finding:
            finding.apply(server.admin)
        assert server.admin.value("SHOW synchronous_standby_names") == expected_names


@pytest.mark.all_postgres_versions
def test_standby_without_slot_synchronization_is_warning(pipeline, replica):
    finding = expect_finding(pipeline, "warning", "failover", "a failover loses slot")
    assert ("Upgrade to 17" in finding.fix) == (get_major_version() < 17)
    replica.stop()
    wait_until("the failover warning to clear", lambda: run_check(pipeline).get_severity("failover") == "ok")


@pytest.mark.postgres_from(17)
def test_fixes_set_up_failover(pipeline, server, replica):
    pipeline.sql("CREATE PUBLICATION walrelay FOR TABLE outbox")
    pipeline.slot.create()
    finding = expect_finding(pipeline, "warning", "failover", "is not a failover slot")
    with psycopg.connect(pipeline.database.uri() + "&replication=database", autocommit=True) as connection:
        connection.execute(finding.fix.rpartition(": ")[2])
    with expect_until_fixed(pipeline, "warning", "failover", "no standby synchronizes slots") as finding:
        finding.apply(replica.admin)
    with expect_until_fixed(pipeline, "warning", "failover-gap", "can lose a commit") as finding:
        finding.apply(server.admin)
    replica.stop()
    expect_finding(pipeline, "problem", "failover-gap", "names replica, which no standby is reading").apply(
        server.admin
    )
    wait_until("the problem to clear", lambda: not run_check(pipeline).get_ids("problem"))
    pipeline.insert()
    pipeline.catch_up()
    pipeline.verify()
