"""A physical standby of a temporary PostgreSQL server."""

from harness.postgres import IMMEDIATE, Database, Postgres, get_program_path
from harness.server import HOST
from harness.slot import Slot
from harness.wait import wait_until


class Replica(Postgres):
    def __init__(self, primary: Postgres) -> None:
        super().__init__(hot_standby_feedback="on")
        self.primary = primary

    def prepare(self) -> None:
        source = ["--dbname", self.primary.admin.uri(), "--create-slot", "--slot", "replica"]
        backup_flags = ["--write-recovery-conf", "--checkpoint=fast", "--no-sync"]
        self.run([get_program_path("pg_basebackup"), "-D", "data", *source, *backup_flags])

    def get_multi_host_uri(self, database: str) -> str:
        hosts = f"{HOST}:{self.primary.port},{HOST}:{self.port}"
        return f"postgresql://postgres@{hosts}/{database}?sslmode=disable&gssencmode=disable"

    def catch_up(self) -> None:
        target = self.primary.admin.value("SELECT pg_current_wal_flush_lsn()::text")
        wait_until("the replica to replay", lambda: self.admin.value("SELECT pg_last_wal_replay_lsn() >= %s", target))

    def synchronize_slot(self, slot: Slot) -> None:
        """Waits until the replica has a persistent copy of `slot`. Requires PostgreSQL 17."""
        copy = Slot(Database(self, slot.database.name), slot.name)

        def is_persistent() -> bool:
            # The replica keeps no copy of a slot that lags it, so bring the slot up to date and write nothing more.
            slot.database.sql("SELECT pg_log_standby_snapshot()")
            slot.wait_until_confirmed()
            self.catch_up()
            self.admin.sql("SELECT pg_sync_replication_slots()")
            return copy.get("synced AND NOT temporary")

        wait_until("a persistent copy of the slot", is_persistent)

    def stop_replication(self) -> None:
        self.admin.sql("ALTER SYSTEM SET primary_conninfo = ''")
        self.admin.sql("SELECT pg_reload_conf()")
        wait_until("the WAL receiver to exit", lambda: not self.admin.sql("SELECT FROM pg_stat_wal_receiver"))

    def promote(self) -> None:
        assert self.admin.value("SELECT pg_promote()")

    def fail_over(self, database: Database) -> None:
        """Crashes the primary, promotes this replica, and points `database` at it."""
        self.primary.stop(IMMEDIATE)
        self.promote()
        database.server = self
