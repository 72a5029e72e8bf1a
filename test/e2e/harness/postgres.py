"""A temporary PostgreSQL server and its databases. PG_BIN selects the version; the default is the newest."""

import os
import re
import shutil
import signal
import subprocess
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import psycopg

from harness.server import HOST, Server
from harness.wait import wait_until

SMART, FAST, IMMEDIATE = signal.SIGTERM, signal.SIGINT, signal.SIGQUIT

# Members of this role must give a password; everyone else is trusted.
PASSWORD_ROLE = "needs_password"


def get_program_path(name: str) -> str:
    installed = (server.parent for server in Path("/usr/lib/postgresql").glob("*/bin/postgres"))
    directory = os.environ.get("PG_BIN") or max(installed, key=lambda directory: float(directory.parent.name))
    return f"{directory}/{name}"


def get_version() -> str:
    """Returns the server's version, such as "17.2"."""
    return re.search(r"\d[\w.]*", subprocess.check_output([get_program_path("postgres"), "--version"], text=True))[0]


def get_major_version() -> int:
    return int(re.match(r"\d+", get_version())[0])


class Postgres(Server):
    kill_signal = IMMEDIATE
    user_for_root = "postgres"

    def __init__(self, **settings: Any) -> None:
        super().__init__()
        self.settings = {
            "port": self.port,
            "listen_addresses": HOST,
            "unix_socket_directories": self.directory,
            "wal_level": "logical",
            "timezone": "UTC",
            "fsync": "off",  # Tests crash processes, never the machine.
            **settings,
        }
        self.admin = Database(self, "postgres")

    def prepare(self) -> None:
        self.run(
            [
                get_program_path("initdb"),
                "-D",
                "data",
                "-U",
                "postgres",
                "-A",
                "trust",
                "-E",
                "UTF8",
                "--locale=C",
                "-N",
            ]
        )
        rules = self.directory / "data" / "pg_hba.conf"
        rules.write_text(f"host all +{PASSWORD_ROLE} {HOST}/32 scram-sha-256\n{rules.read_text()}")

    def command(self) -> list[str]:
        return [
            get_program_path("postgres"),
            "-D",
            "data",
            *(f"--{key}={value}" for key, value in self.settings.items()),
        ]

    def is_ready(self) -> bool:
        try:
            self.admin.connect().close()
        except psycopg.OperationalError:
            return False
        return True

    def restart(self, stop_signal: signal.Signals = FAST, **settings: Any) -> None:
        self.stop(stop_signal)
        self.settings.update(settings)
        self.start()

    def back_up(self) -> None:
        """Takes a cold backup. Like a volume snapshot, it contains the slots and keeps the timeline."""
        self.stop(FAST)
        self.run(["cp", "-a", "data", "backup"])
        self.start()

    def restore_backup(self) -> None:
        self.stop(IMMEDIATE)
        shutil.rmtree(self.directory / "data")
        (self.directory / "backup").rename(self.directory / "data")
        self.start()

    def create_database(self, name: str, encoding: str = "UTF8") -> Database:
        self.admin.sql(f"CREATE DATABASE {name} TEMPLATE template0 ENCODING '{encoding}'")
        return Database(self, name)


@dataclass
class Database:
    """Keeps no connection between calls, so it survives server restarts and never delays a shutdown."""

    server: Postgres
    name: str

    def uri(self, user: str = "postgres", port: int | None = None) -> str:
        return f"postgresql://{user}@{HOST}:{port or self.server.port}/{self.name}?sslmode=disable&gssencmode=disable"

    def connect(self) -> psycopg.Connection:
        return psycopg.connect(self.uri(), autocommit=True, client_encoding="UTF8")

    def sql(self, statements: str, *parameters: Any) -> list[tuple]:
        """Runs the statements as one transaction, and returns the rows of the last."""
        with self.connect() as connection:
            cursor = connection.execute(statements, parameters or None)
            while cursor.nextset():
                pass
            return cursor.fetchall() if cursor.description is not None else []

    def column(self, query: str, *parameters: Any) -> list:
        return [row[0] for row in self.sql(query, *parameters)]

    def value(self, query: str, *parameters: Any) -> Any:
        """The first column of the first row, or None when there is no row."""
        return next(iter(self.column(query, *parameters)), None)

    def get_wal_position(self) -> int:
        return int(self.value("SELECT pg_current_wal_lsn() - '0/0'"))

    def terminate_connections(self) -> None:
        """Ends every other session of this database, and waits for each to exit."""
        self.sql("""SELECT pg_terminate_backend(pid, 60000) FROM pg_stat_activity
                    WHERE datname = current_database() AND pid <> pg_backend_pid()""")

    def write_unrelated_wal(self, megabytes: int) -> None:
        self.sql(f"SELECT pg_logical_emit_message(true, 'unrelated', repeat('x', {megabytes} << 20))")

    def list_slots(self) -> list[str]:
        return self.column("SELECT slot_name FROM pg_replication_slots WHERE database = %s ORDER BY 1", self.name)

    def drop(self) -> None:
        """Drops the database and its slots, which would otherwise retain WAL for the rest of the run."""
        in_use = "SELECT FROM pg_replication_slots WHERE database = %s AND active"
        wait_until("the slots to be released", lambda: not self.server.admin.sql(in_use, self.name))
        self.server.admin.sql(f"DROP DATABASE {self.name} WITH (FORCE)")
