"""An application under load: concurrent transactions on shared keys, some rolled back in whole or in part."""

import random
import threading
from concurrent.futures import ThreadPoolExecutor
from typing import Self

import psycopg

from harness.postgres import Database
from harness.wait import wait_until

INSERT = """INSERT INTO outbox (aggregate_type, aggregate_id, type, payload)
            VALUES ('order', %s, 'Changed', jsonb_build_object('filler', repeat('x', %s)))"""
TRANSACTION_INTERVAL_SECONDS = 0.004  # Leaves CPU time for the relay.


class Writers:
    """Writes while inside `with`, through restarts of the server.

    A transaction locks its keys before it allocates ids, so each key's ids increase in commit order. The table
    is then the expected result for the checker, even when a crash hid the outcome of a commit from its writer.
    """

    def __init__(self, database: Database, count: int = 4, keys: int = 16, seed: int = 0) -> None:
        self.database = database
        self.keys = keys
        self.seed = seed
        self._commits = [0] * count
        self._done = threading.Event()
        self._pool = ThreadPoolExecutor(count)

    def __enter__(self) -> Self:
        self._writers = [self._pool.submit(self._write, number) for number in range(len(self._commits))]
        return self

    def __exit__(self, *_: object) -> None:
        self._done.set()
        self._pool.shutdown()
        for writer in self._writers:
            writer.result()

    def wait_for_commits(self, commit_count: int) -> None:
        target = sum(self._commits) + commit_count
        wait_until(f"{commit_count} commits", lambda: sum(self._commits) >= target)

    def _write(self, number: int) -> None:
        rng = random.Random(f"{self.seed}/{number}")
        while not self._done.wait(TRANSACTION_INTERVAL_SECONDS):
            try:
                with self.database.connect() as connection:
                    while not self._done.wait(TRANSACTION_INTERVAL_SECONDS):
                        self._commits[number] += self._run_transaction(connection, rng)
            except psycopg.OperationalError:
                continue

    def _run_transaction(self, connection: psycopg.Connection, rng: random.Random) -> bool:
        keys = rng.choices(range(self.keys), k=rng.choice([1, 1, 2, 8]))
        commit = rng.random() > 0.2
        with connection.transaction(force_rollback=not commit):
            for key in sorted(set(keys)):  # A fixed lock order prevents deadlocks.
                connection.execute("SELECT pg_advisory_xact_lock(0, %s)", [key])
            for key in keys:
                with connection.transaction(force_rollback=rng.random() < 0.1):  # A savepoint.
                    connection.execute(INSERT, [f"key-{key}", rng.randrange(500)])
        return commit
