"""Runs examples/orders, and the SQL of docs/writing-events.md."""

import json
import re
import runpy
import subprocess
import sys
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import psycopg
import pytest

from harness.kafka_proxy import PRODUCE, KafkaProxy
from harness.relay import PROGRAM
from harness.server import get_clean_environment
from harness.wait import DEFAULT_TIMEOUT_SECONDS, wait_until

ROOT = Path(__file__).parents[3]
EXAMPLE_DIRECTORY = ROOT / "examples" / "orders"
EFFECT_TABLES = {"inventory": "reservations", "billing": "invoices", "notification": "queued_emails"}
OFFSET_COMMIT = 8

place_order = runpy.run_path(str(EXAMPLE_DIRECTORY / "order_service.py"))["place_order"]


class Service:
    """One consumer process. With a static group.instance.id, its replacement need not wait for a session timeout."""

    def __init__(self, name, pipeline, brokers, log):
        self.name, self.log = name, log
        connection_flags = ["--database", pipeline.database.uri(), "--brokers", brokers, "--topic", pipeline.topic()]
        command = [
            sys.executable,
            EXAMPLE_DIRECTORY / "consumer.py",
            name,
            *connection_flags,
            f"-Xgroup.instance.id={name}",
        ]
        with log.open("w") as output:
            self.process = subprocess.Popen(command, stdout=output, env=get_clean_environment())

    def list_orders(self, outcome):
        assert self.process.poll() is None, f"{self.name} exited"
        return sorted(int(order) for order in re.findall(rf"{outcome} order (\d+)\n", self.log.read_text()))

    def wait_for_orders(self, outcome, orders):
        wait_until(f"{self.name} to have {outcome} {orders}", lambda: set(orders) <= set(self.list_orders(outcome)))

    def kill(self):
        self.process.kill()
        self.process.wait()


@pytest.fixture
def start_service(pipeline, cleanup, tmp_path):
    def start(name, brokers=pipeline.kafka.address):
        service = Service(name, pipeline, brokers, tmp_path / name)
        cleanup.callback(service.kill)
        return service

    return start


def test_each_service_handles_each_order_once_when_processes_are_killed(pipeline, cleanup, start_service):
    pipeline.sql(f"DROP TABLE outbox; {(EXAMPLE_DIRECTORY / 'schema.sql').read_text()}")
    order_connection = cleanup.enter_context(pipeline.database.connect())
    relay_proxy, billing_proxy = (cleanup.enter_context(KafkaProxy(pipeline.kafka)) for _ in range(2))

    def place_orders(count):
        return [place_order(order_connection, "customer@example.com", "teacup", 2) for _ in range(count)]

    def list_effects(service):
        return pipeline.database.column(f"SELECT order_id FROM {EFFECT_TABLES[service]} ORDER BY 1")

    def count_records_by_order():
        return Counter(int(record.key) for record in pipeline.read_records())

    pipeline.options["--brokers"] = relay_proxy.address
    relay = pipeline.start()
    services = {name: start_service(name) for name in ("inventory", "notification")}

    # Billing is killed between its database commit and its offset commit.
    offset_commit_dropped = billing_proxy.apply_once(lambda request: request.kind == OFFSET_COMMIT, lambda _: None)
    billing = start_service("billing", billing_proxy.address)
    [first] = place_orders(1)
    assert offset_commit_dropped.wait(DEFAULT_TIMEOUT_SECONDS)
    billing.kill()
    assert list_effects("billing") == [first]
    services["billing"] = start_service("billing")
    services["billing"].wait_for_orders("skipped", [first])

    # Inventory is killed between inserting the event's id and applying its effect.
    services["inventory"].wait_for_orders("handled", [first])
    with pipeline.database.connect() as blocker, blocker.transaction():
        blocker.execute("LOCK reservations")
        [second] = place_orders(1)
        lock_wait_query = "SELECT FROM pg_locks WHERE relation = 'reservations'::regclass AND NOT granted"
        wait_until("inventory to wait for the table lock", lambda: pipeline.sql(lock_wait_query))
        services["inventory"].kill()
    assert list_effects("inventory") == [first]
    services["inventory"] = start_service("inventory")
    services["inventory"].wait_for_orders("handled", [second])

    # The relay is killed after Kafka has stored records, and before it receives the acknowledgement.
    pipeline.slot.wait_until_confirmed()
    response_dropped = relay_proxy.apply_once(
        lambda request: request.kind == PRODUCE, lambda request: request.forward() and None
    )
    with order_connection.transaction(force_rollback=True):
        place_orders(1)
    orders = [first, second, *place_orders(20)]
    assert response_dropped.wait(DEFAULT_TIMEOUT_SECONDS)
    relay.kill()
    pipeline.catch_up()
    duplicated_orders = [order for order, count in count_records_by_order().items() if count > 1]
    assert duplicated_orders
    assert count_records_by_order()[first] == count_records_by_order()[second] == 1, (
        "the relay sent these two once, so their duplicates came from consumer redelivery"
    )

    for name, service in services.items():
        service.wait_for_orders("skipped", duplicated_orders)
        wait_until(f"{name} to finish", lambda name=name: set(list_effects(name)) >= set(orders))
    assert {name: list_effects(name) for name in EFFECT_TABLES} == dict.fromkeys(EFFECT_TABLES, orders)


def test_example_runs_on_given_servers_and_removes_its_resources(pipeline):
    servers = ["--database", pipeline.database.uri(), "--brokers", pipeline.kafka.address]
    command = [sys.executable, EXAMPLE_DIRECTORY / "run.py", "--walrelay", PROGRAM, *servers, "-X", "client.id=example"]
    stdout = subprocess.check_output(
        command, text=True, env=get_clean_environment(), timeout=2 * DEFAULT_TIMEOUT_SECONDS
    )
    assert stdout.endswith("Each service handled each committed order exactly once.\n")
    assert pipeline.database.list_slots() == []
    assert not pipeline.sql("SELECT FROM pg_publication UNION SELECT FROM pg_namespace WHERE nspname ~ 'example'")
    wait_until("the topic to be deleted", lambda: not pipeline.kafka.list_partitions("orders_example"))


def test_sql_in_writing_events_page(pipeline):
    page = (ROOT / "docs" / "writing-events.md").read_text()
    tables, insert_order, update_order, handled_events, insert_event_id = re.findall(r"```sql\n(.*?)```", page, re.S)
    pipeline.sql(f"DROP TABLE outbox; {tables} {handled_events}")
    pipeline.create_slot()
    pipeline.sql(insert_order)
    with ThreadPoolExecutor(4) as writers:
        list(writers.map(pipeline.sql, [update_order] * 40))
    pipeline.catch_up()

    placed, *changes = pipeline.read_records()
    assert (placed.key, placed.headers["eventType"], placed.value) == (b"42", b"OrderPlaced", b'{"id": 42}')
    assert [json.loads(record.value)["version"] for record in changes] == list(range(1, 41))
    with pipeline.database.connect() as connection:
        assert [psycopg.RawCursor(connection).execute(insert_event_id, [placed.id]).rowcount for _ in range(2)] == [
            1,
            0,
        ]
