"""Starts walrelay and the consumers, places orders, and checks the result. It removes what it created."""

import argparse
import secrets
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

import psycopg
from confluent_kafka import KafkaException
from confluent_kafka.admin import AdminClient
from confluent_kafka.cimpl import NewTopic
from consumer import SERVICES
from order_service import PRICES_IN_CENTS, place_order
from psycopg.conninfo import make_conninfo

EXAMPLE_DIRECTORY = Path(__file__).parent
RESOURCE_NAME = f"orders_example_{secrets.token_hex(3)}"  # Names the schema, the publication, the slot and the topic.
TIMEOUT_SECONDS = 60


@contextmanager
def start_process(*command: str) -> Iterator[subprocess.Popen[bytes]]:
    with subprocess.Popen(command) as process:
        try:
            yield process
        finally:
            process.terminate()


def wait_for_effects(database: psycopg.Connection, orders: list[int], processes: list[subprocess.Popen[bytes]]) -> None:
    deadline = time.monotonic() + TIMEOUT_SECONDS
    for table in "reservations", "invoices", "queued_emails":
        while (actual := [row[0] for row in database.execute(f"SELECT order_id FROM {table} ORDER BY 1")]) != orders:
            if time.monotonic() > deadline or any(process.poll() is not None for process in processes):
                sys.exit(f"The example failed: {table} has orders {actual}, not {orders}.")
            time.sleep(0.1)


def run_example(options: argparse.Namespace, cleanup: ExitStack) -> None:
    conninfo = make_conninfo(options.database, options=f"-c search_path={RESOURCE_NAME}")
    database = cleanup.enter_context(psycopg.connect(conninfo, autocommit=True))
    database.execute(f"CREATE SCHEMA {RESOURCE_NAME}; {(EXAMPLE_DIRECTORY / 'schema.sql').read_text()}")
    cleanup.callback(
        database.execute, f"DROP PUBLICATION IF EXISTS {RESOURCE_NAME}; DROP SCHEMA {RESOURCE_NAME} CASCADE"
    )

    kafka = AdminClient(
        {"bootstrap.servers": options.brokers, **dict(pair.split("=", 1) for pair in options.properties)}
    )
    kafka.create_topics([NewTopic(RESOURCE_NAME, 3)], request_timeout=15)[RESOURCE_NAME].result()
    cleanup.callback(lambda: kafka.delete_topics([RESOURCE_NAME])[RESOURCE_NAME].result())

    common_flags = ["--database", conninfo, "--brokers", options.brokers, "--topic", RESOURCE_NAME]
    common_flags += [f"-X{pair}" for pair in options.properties]
    relay_flags = [
        *common_flags,
        "--table",
        f"{RESOURCE_NAME}.outbox",
        "--slot",
        RESOURCE_NAME,
        "--publication",
        RESOURCE_NAME,
    ]
    subprocess.run([options.walrelay, "slot", "create", *relay_flags], check=True)
    cleanup.callback(subprocess.run, [options.walrelay, "slot", "drop", "--force", *relay_flags], check=True)

    processes = [cleanup.enter_context(start_process(options.walrelay, "run", *relay_flags))]
    for service in SERVICES:
        processes.append(
            cleanup.enter_context(
                start_process(sys.executable, str(EXAMPLE_DIRECTORY / "consumer.py"), service, *common_flags)
            )
        )

    with database.transaction(force_rollback=True):
        print(f"Order {place_order(database, 'undecided@example.com', 'kettle', 9)} is rolled back.", flush=True)
    orders = [place_order(database, "customer@example.com", item, 2) for item in PRICES_IN_CENTS]
    print(f"Orders {orders} are placed.", flush=True)
    wait_for_effects(database, orders, processes)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--database", required=True)
    parser.add_argument("--brokers", required=True)
    parser.add_argument("-X", dest="properties", action="append", default=[], metavar="KEY=VALUE")
    parser.add_argument("--walrelay", default="walrelay", help="the path of the walrelay binary")
    options = parser.parse_args()
    if not options.brokers or not all("=" in pair for pair in options.properties):
        parser.error("--brokers takes HOST:PORT, and -X takes KEY=VALUE")
    try:
        with ExitStack() as cleanup:
            run_example(options, cleanup)
    except (psycopg.Error, KafkaException, OSError) as error:
        sys.exit(f"The example failed: {error}")
    except subprocess.CalledProcessError:  # Its message contains the command line, and so the password.
        sys.exit("The example failed: walrelay's log above says why.")
    print("Each service handled each committed order exactly once.")


if __name__ == "__main__":
    main()
