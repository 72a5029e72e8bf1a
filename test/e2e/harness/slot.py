"""A replication slot, as the server sees it."""

import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from harness.postgres import Database, get_program_path
from harness.wait import wait_until


@dataclass
class Slot:
    database: Database
    name: str

    def get(self, expression: str) -> Any:
        """Evaluates `expression` over pg_replication_slots and its holder's pg_stat_replication, or None."""
        source = "pg_replication_slots LEFT JOIN pg_stat_replication ON pid = active_pid"
        return self.database.value(f"SELECT {expression} FROM {source} WHERE slot_name = %s", self.name)

    def exists(self) -> bool:
        return bool(self.get("true"))

    def create(self, plugin: str = "pgoutput") -> None:
        self.database.sql("SELECT pg_create_logical_replication_slot(%s, %s)", self.name, plugin)

    def drop(self) -> None:
        self.wait_until_released()
        self.database.sql("SELECT pg_drop_replication_slot(%s)", self.name)

    def advance(self) -> None:
        """Moves the slot to the end of the WAL, past any undelivered events."""
        self.wait_until_released()
        self.database.sql("SELECT pg_replication_slot_advance(%s, pg_current_wal_lsn())", self.name)

    @contextmanager
    def hold_with_pg_recvlogical(self) -> Iterator[subprocess.Popen]:
        """Keeps the slot active and yields the pg_recvlogical process, which the test may kill early."""
        connection_flags = ["--dbname", self.database.uri(), "--slot", self.name, "--file", "-"]
        stream_flags = ["--start", "--no-loop", "--option", "proto_version=1", "--option", "publication_names=walrelay"]
        with subprocess.Popen([get_program_path("pg_recvlogical"), *connection_flags, *stream_flags]) as holder:
            try:
                wait_until("pg_recvlogical to hold the slot", lambda: self.get("active"))
                yield holder
            finally:
                holder.kill()

    def terminate_holder(self) -> None:
        self.get("pg_terminate_backend(active_pid)")
        self.wait_until_released()

    def get_confirmed_lsn(self) -> int:
        return int(self.get("confirmed_flush_lsn - '0/0'") or 0)

    def count_unconfirmed_events(self, publication: str = "walrelay") -> int:
        """Counts the inserts that a relay would receive if it started now. Decodes a copy of the slot."""
        return self.database.value(
            f"""SELECT pg_copy_logical_replication_slot('{self.name}', 'probe_' || pg_backend_pid(), true);
                SELECT count(*) FROM pg_logical_slot_peek_binary_changes(
                    'probe_' || pg_backend_pid(), NULL, NULL,
                    'proto_version', '1', 'publication_names', '{publication}')
                WHERE get_byte(data, 0) = ascii('I')"""
        )

    def wait_until_released(self) -> None:
        wait_until("the slot to be released", lambda: not self.get("active"))

    def wait_until_confirmed(self) -> None:
        """Waits until confirmed_flush_lsn reaches the current WAL position."""
        target = self.database.get_wal_position()
        wait_until("the slot to advance", lambda: self.get_confirmed_lsn() >= target)

    def wait_until_sent(self) -> None:
        """Waits until the walsender's sent_lsn reaches the current WAL position."""
        target = self.database.get_wal_position()
        wait_until("the server to send", lambda: self.get(f"sent_lsn - '0/0' >= {target}"))

    def wait_for_status_update(self) -> None:
        """Waits for the client's next status update, in which a premature confirmation would appear."""
        last = self.get("reply_time")
        wait_until("a status update", lambda: self.get("reply_time") not in (last, None))
