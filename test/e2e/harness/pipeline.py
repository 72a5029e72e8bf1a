"""The resources of one test: a database with an outbox, a topic prefix, and the relays between them."""

import re
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

from harness.delivery_checker import Event, compare_records
from harness.kafka import Kafka, Record
from harness.postgres import Database
from harness.proxy import Filter, Proxy, Throttle, forward_unchanged
from harness.relay import EXIT_BLOCKED, Relay
from harness.slot import Slot

COLUMNS = """id bigint NOT NULL DEFAULT nextval('event_ids'), aggregate_type text, aggregate_id text, type text,
             payload jsonb, created_at timestamptz DEFAULT now()"""


class Pipeline:
    """All outbox tables draw their ids from one sequence, so ids count 1, 2, 3 in the order of the inserts."""

    def __init__(self, database: Database, kafka: Kafka, launch: Callable[..., Relay]) -> None:
        self.database = database
        self.sql = database.sql
        self.kafka = kafka
        self.slot = Slot(database, f"walrelay_{database.name}")
        self.prefix = f"{database.name}."
        # The options that are passed to every command. A test may change or remove entries.
        self.options = {
            "--database": database.uri(),
            "--brokers": kafka.address,
            "--topic": self.prefix + "${routedByValue}",
            "--retry-blocked": "200ms",
        }
        self._launch = launch
        self._cleanup = ExitStack()
        self.sql("CREATE SEQUENCE event_ids")
        self.create_table("outbox")

    def close(self) -> None:
        try:
            self._cleanup.close()
        finally:
            if self.database.server.is_ready():  # A test may leave its dedicated server stopped.
                self.database.drop()

    def topic(self, route: str = "order") -> str:
        return self.prefix + route

    def get_checkpoint_topic(self) -> str:
        system_id = self.database.value("SELECT system_identifier FROM pg_control_system()")
        return f"walrelay.position.{system_id}.{self.slot.name}"

    def create_table(self, name: str, clauses: str = "") -> None:
        self.sql(f"CREATE TABLE {name} ({COLUMNS}) {clauses}")

    def insert(self, count: int = 1, table: str = "outbox", **columns: str) -> None:
        """One transaction of events on a few keys. `columns` are SQL expressions, in which `n` counts from 1."""
        values = {
            "aggregate_type": "'order'",
            "aggregate_id": "'key-' || n % 5",
            "type": "'Changed'",
            "payload": "jsonb_build_object('n', n)",
            **columns,
        }
        self.sql(
            f"INSERT INTO {table} ({', '.join(values)}) "
            f"SELECT {', '.join(values.values())} FROM generate_series(1, {count}) AS n"
        )

    def insert_bulk(self, transactions: int = 1) -> None:
        """Inserts 10,000 events of 6 MB in total, which take 30 s to read under `throttle_connection`."""
        for _ in range(transactions):
            self.insert(10_000 // transactions, payload="to_jsonb(repeat('x', 500))")

    def intercept(self, to_relay: Filter = forward_unchanged, to_server: Filter = forward_unchanged) -> None:
        """Relays launched from now on reach PostgreSQL through these filters."""
        proxy = self._cleanup.enter_context(Proxy(self.database.server.port, to_relay, to_server))
        self.options["--database"] = self.database.uri(port=proxy.port)

    def connect_directly(self) -> None:
        """Relays launched from now on connect to PostgreSQL without a proxy."""
        self.options["--database"] = self.database.uri()

    @contextmanager
    def throttle_connection(self) -> Iterator[None]:
        """Limits the bandwidth from PostgreSQL inside the block, which keeps a relay in the middle of a long read."""
        throttle = Throttle(bytes_per_second=200_000)
        self.intercept(throttle)
        try:
            yield
        finally:
            throttle.is_disabled = True

    def launch(self, command: str, *flags: str, **launch_options: Any) -> Relay:
        options = [word for option in self.options.items() for word in option]
        relay = self._launch(*command.split(), *options, *flags, **launch_options)
        self._cleanup.callback(relay.close)
        return relay

    def start(self, *flags: str, **launch_options: Any) -> Relay:
        """Starts a relay and waits until it is streaming."""
        return self.launch("run", *flags, **launch_options).wait_until_streaming()

    def catch_up(self, *flags: str, **launch_options: Any) -> Relay:
        return self.launch("run", "--until-caught-up", *flags, **launch_options).expect_exit(0)

    def create_slot(self, *flags: str) -> Relay:
        """Creates the slot without a snapshot. Rows inserted afterwards reach Kafka through the stream."""
        return self.launch("slot create", "--backfill", "none", *flags).expect_exit(0)

    def recover(self, *flags: str) -> Relay:
        return self.launch("slot recover", *flags).expect_exit(0)

    def expect_blocked(self, *flags: str, command: str = "run --until-caught-up") -> str:
        """Runs `command`, requires exit code 3, and returns its only error message."""
        [message] = self.launch(command, *flags).expect_exit(EXIT_BLOCKED).get_errors()
        assert " Remedy: " in message
        return message

    def expect_transient_error(self) -> str:
        """Runs the relay until it gives up on a transient error, and returns its only `waiting:` message."""
        relay = self.launch("run --until-caught-up", "--give-up-after", "500ms").expect_exit(EXIT_BLOCKED)
        [message] = relay.get_messages("waiting: ")
        assert " Remedy: " in message
        return message

    def execute_hint_sql(self, message: str) -> None:
        """Executes the SQL statements in the hint of `message`."""
        hint = re.sub(r"\(on Amazon RDS: .*?\)", "", message.partition(" Remedy: ")[2])
        statements = re.findall(r"\b(?:ALTER|CREATE|GRANT|SELECT) .*?;", hint)
        assert statements, f"no SQL in: {message}"
        for statement in statements:
            self.sql(statement)

    def deliver(self, count: int = 10) -> None:
        """Inserts events, and waits until a running relay has confirmed them."""
        self.insert(count)
        self.slot.wait_until_confirmed()

    def read_records(self) -> list[Record]:
        return self.kafka.read(self.prefix)

    def count_records(self) -> int:
        """Counts the records, duplicates included, without reading them. Invalid with --exactly-once."""
        return sum(self.kafka.get_end_offsets(self.prefix))

    def get_delivered_ids(self) -> list[int]:
        return sorted(int(record.id) for record in self.read_records())

    def get_committed_events(self, *tables: str) -> list[Event]:
        rows = " UNION ALL ".join(f"SELECT id, aggregate_id, payload FROM {table}" for table in tables or ["outbox"])
        query = f"SELECT id, convert_to(aggregate_id, 'UTF8'), convert_to(payload::text, 'UTF8') FROM ({rows}) AS rows"
        return [Event(str(id), key, value) for id, key, value in self.sql(f"{query} ORDER BY id")]

    def verify(self, *tables: str, duplicates: bool = False) -> None:
        """Requires Kafka to hold exactly the rows of these tables, by default of `outbox`, each key's in order."""
        committed = self.get_committed_events(*tables)
        assert committed, "the test wrote no event"
        compare_records(committed, self.read_records()).assert_valid(duplicates)
