"""The health probes, /status, and the limits of the HTTP server."""

import os
import socket
import termios
import time
from contextlib import suppress

import pytest

from harness.endpoint import Endpoint
from harness.fault_filters import BlackholeFilter
from harness.kafka_acls import PASSWORD, AclKafka
from harness.kafka_proxy import KafkaProxy
from harness.postgres import PASSWORD_ROLE
from harness.relay import EXIT_USAGE
from harness.server import HOST, reserve_port
from harness.wait import wait_until


def test_healthy_relay_serves_every_route_read_only(pipeline):
    endpoint = Endpoint(pipeline)
    endpoint.wait_for_state("relaying")
    pipeline.deliver(7)
    status = wait_until("the database statistics", lambda: (status := endpoint.get_status())["database"] and status)
    assert (status["ready"], status["active"], status["waiting_on"]) == (True, True, None)
    assert (status["slot"], status["events_by_topic"]) == (pipeline.slot.name, {pipeline.topic(): 7})
    assert [endpoint.get(path).code for path in ("/livez", "/readyz?verbose", "/", "/other")] == [200, 200, 200, 404]
    assert endpoint.get("/").headers["Content-Type"] == "text/html; charset=utf-8"
    assert (endpoint.get("/metrics", "HEAD").code, endpoint.get("/metrics", "HEAD").text) == (200, "")
    assert endpoint.get("/status", "POST").code == 405
    endpoint.relay.stop()


def test_livez_times_out_while_the_event_loop_is_blocked(pipeline, cleanup):
    """Only the loop thread is blocked: it writes a log line to a terminal whose output is suspended."""
    endpoint = Endpoint(pipeline, terminal=True)
    endpoint.wait_for_state("relaying")  # Before this state, the log lines come from a worker thread.
    pipeline.deliver()
    terminal_fd = os.open(f"/proc/{endpoint.relay.process.pid}/fd/2", os.O_WRONLY | os.O_NOCTTY)
    cleanup.callback(os.close, terminal_fd)

    def is_livez_unresponsive():
        with suppress(TimeoutError):
            return not endpoint.get("/livez", seconds=1)
        return True

    termios.tcflow(terminal_fd, termios.TCOOFF)
    try:
        unpublish_outbox(pipeline)
        wait_until("/livez to time out", is_livez_unresponsive)
    finally:
        termios.tcflow(terminal_fd, termios.TCOON)
    assert endpoint.get("/livez").code == 200


def use_wrong_password(pipeline):
    role = f"{pipeline.database.name}_relay"
    pipeline.sql(f"CREATE ROLE {role} LOGIN SUPERUSER PASSWORD 'correct' IN ROLE {PASSWORD_ROLE}")
    pipeline.options["--database"] = pipeline.database.uri(user=f"{role}:secret")


def drop_slot(pipeline):
    pipeline.slot.drop()


def use_slot_of_another_plugin(pipeline):
    pipeline.slot.drop()
    pipeline.slot.create("test_decoding")


def rename_payload_column(pipeline):
    pipeline.sql("ALTER TABLE outbox RENAME payload TO body")


def unpublish_outbox(pipeline):
    pipeline.sql("ALTER PUBLICATION walrelay DROP TABLE outbox")


def drop_publication(pipeline):
    pipeline.sql("DROP PUBLICATION walrelay")


def insert_unroutable(pipeline):
    pipeline.insert(aggregate_type="NULL", payload="""'"secret"'""")


def insert_for_missing_topic(pipeline):
    pipeline.options["-X"] = "allow.auto.create.topics=false"
    pipeline.insert(aggregate_type="'invoice'")


def use_incompatible_dead_letter_table(pipeline):
    pipeline.sql("CREATE TABLE incompatible (id int)")
    pipeline.options["--dead-letter-table"] = "incompatible"


@pytest.mark.parametrize(
    ("inject_fault", "cause"),
    [
        (use_wrong_password, "postgres"),
        (use_slot_of_another_plugin, "slot"),
        (drop_slot, "gap"),
        (unpublish_outbox, "gap"),
        (drop_publication, "gap"),
        (rename_payload_column, "outbox"),
        (insert_unroutable, "event"),
        pytest.param(insert_for_missing_topic, "topic", marks=pytest.mark.slow),
        (use_incompatible_dead_letter_table, "dead_letters"),
    ],
)
def test_blocked_relay_is_alive_and_unready_and_names_the_cause(pipeline, inject_fault, cause):
    pipeline.create_slot()
    inject_fault(pipeline)
    endpoint = Endpoint(pipeline)
    active_error = endpoint.wait_for_state("blocked")["waiting_on"]
    assert (active_error["cause"], endpoint.get_blocked_causes()) == (cause, [cause])
    log_line = endpoint.relay.wait_for_message("blocked: ")
    assert active_error["message"] in log_line
    assert log_line.endswith(f" Remedy: {active_error['remedy']}")
    readiness = endpoint.get("/readyz")
    assert (endpoint.get("/livez").code, readiness.code, readiness.text) == (
        200,
        503,
        f"blocked: {active_error['message']}\n",
    )
    assert "secret" not in endpoint.get("/status").text + endpoint.get("/metrics").text
    endpoint.wait_for_lag(endpoint.get_metrics()["lag_seconds"] + 0.2)


def test_status_reports_entering_and_leaving_the_blocked_state(pipeline):
    endpoint = Endpoint(pipeline)
    endpoint.wait_for_state("relaying")
    unpublish_outbox(pipeline)
    assert endpoint.wait_for_state("blocked")["waiting_on"]["cause"] == "gap"
    pipeline.recover()
    endpoint.wait_for_state("relaying")
    endpoint.wait_for_metric("lag_seconds", 0)
    assert (endpoint.get_blocked_causes(), endpoint.get_metrics()['errors_total{stage="postgres"}']) == ([], 1)


def test_standby_is_ready_only_when_kafka_is_reachable(pipeline, mode):
    leader = pipeline.start(*mode.flags)
    connected_standby = Endpoint(pipeline, *mode.flags)
    pipeline.options["--brokers"] = f"{HOST}:{reserve_port()}"
    failing_standby = Endpoint(pipeline, *mode.flags)
    failing_standby.relay.wait_for_message("standby: ")
    assert failing_standby.get("/readyz").code == 503

    status = connected_standby.wait_for_state("standby")
    assert (status["ready"], status["active"], status["lag_seconds"]) == (True, False, 0)
    assert "is held by" in status["waiting_on"]["message"]
    assert connected_standby.get("/readyz").code == 200
    wait_until("the standby to measure the slot", lambda: "retained_wal_bytes" in connected_standby.get_metrics())

    assert failing_standby.wait_for_state("waiting")["waiting_on"]["cause"] == "kafka"
    assert "--brokers" in failing_standby.relay.wait_for_message("not ready: ")
    failing_standby.relay.stop()
    pipeline.deliver()
    assert leader.stop().get_messages("waiting: ") == []
    assert connected_standby.wait_for_state("relaying")["active"]


@pytest.mark.slow
def test_standby_with_a_wrong_kafka_password_is_blocked(new_pipeline, cleanup):
    kafka = cleanup.enter_context(AclKafka())
    pipeline = new_pipeline(kafka=kafka)
    kafka.grant("TOPIC", pipeline.prefix, "WRITE")
    kafka.grant("TOPIC", "walrelay.position.", "READ", "WRITE", "CREATE")
    pipeline.start(*kafka.authentication_flags)
    connected_standby, failing_standby = (
        Endpoint(pipeline, *kafka.authentication_flags),
        Endpoint(pipeline, *kafka.authentication_flags, "-X", f"sasl.password={PASSWORD}2"),
    )
    connected_standby.wait_for_state("standby")
    assert "sasl" in failing_standby.wait_for_state("blocked")["waiting_on"]["remedy"]
    assert failing_standby.get_blocked_causes() == ["kafka"]
    assert PASSWORD not in failing_standby.get("/status").text


@pytest.mark.slow
def test_idle_leader_is_unready_while_kafka_is_unreachable(pipeline, kafka, cleanup):
    proxy = cleanup.enter_context(KafkaProxy(kafka))
    pipeline.options["--brokers"] = proxy.address
    endpoint = Endpoint(pipeline)
    endpoint.wait_for_state("relaying")
    proxy.rule = lambda request: None
    status = endpoint.wait_for_state("waiting")
    assert (status["waiting_on"]["cause"], status["lag_seconds"]) == ("kafka", 0)
    proxy.rule = lambda request: request.forward()
    endpoint.wait_for_state("relaying")


def is_closed_by_server(client):
    try:
        return client.recv(1, socket.MSG_DONTWAIT) == b""
    except BlockingIOError:
        return False
    except ConnectionResetError:
        return True


def test_idle_clients_delay_neither_delivery_nor_probes(pipeline, cleanup):
    endpoint = Endpoint(pipeline)
    endpoint.wait_for_state("relaying")
    clients = [cleanup.enter_context(socket.create_connection((HOST, endpoint.port))) for _ in range(150)]
    assert endpoint.get("/livez", seconds=3).code == 200
    assert sum(not is_closed_by_server(client) for client in clients) <= 32
    pipeline.deliver()
    endpoint.relay.stop()


@pytest.mark.slow
def test_client_with_incomplete_request_is_disconnected(pipeline, cleanup):
    client = cleanup.enter_context(socket.create_connection((HOST, Endpoint(pipeline).port)))
    client.sendall(b"GET /")

    def send_byte_and_check_closed():
        with suppress(OSError):
            client.sendall(b"a")
        return is_closed_by_server(client)

    wait_until("the server to close the connection", send_byte_and_check_closed, seconds=15)


def test_measurement_that_hangs_does_not_delay_a_stop(pipeline, cleanup):
    pipeline.start()
    blackhole = cleanup.enter_context(BlackholeFilter(at=b"clock_timestamp()) * 1000000"))
    pipeline.intercept(to_server=blackhole)
    endpoint = Endpoint(pipeline)
    wait_until("the measurement to hang", lambda: blackhole.is_started)
    stop_start_time = time.monotonic()
    endpoint.relay.stop()
    assert time.monotonic() - stop_start_time < 8  # The measurement would time out after 15 s.


@pytest.mark.parametrize("address", ["8080", "127.0.0.1", "127.0.0.1:0", "127.0.0.1:65536", "http://a:80", "::1:80"])
def test_malformed_address_is_a_usage_error(walrelay, address):
    [message] = walrelay("run", "--brokers", f"{HOST}:1", "--http", address).expect_exit(EXIT_USAGE).get_errors()
    assert message.startswith(f'--http "{address}" is not ADDRESS:PORT')
    assert " Remedy: Write 127.0.0.1:8080" in message


def test_port_in_use_is_a_usage_error(walrelay):
    with socket.create_server((HOST, 0)) as other_server:
        address = f"{HOST}:{other_server.getsockname()[1]}"
        [message] = walrelay("run", "--brokers", f"{HOST}:1", "--http", address).expect_exit(EXIT_USAGE).get_errors()
    assert f'"{address}": Address already in use. Remedy: Stop the process' in message
