"""Events that wait for the registry keep their order, and are neither lost, marked nor dead-lettered."""

import json
import time

import pytest

from harness.certificates import CertificateAuthority
from harness.dead_letters import DEAD_LETTER_FLAGS
from harness.marks import MARK_FLAGS, POLL_FLAGS, add_mark_columns, select_ids
from harness.registry import MockRegistry, build_record_schema, insert_json
from harness.verification import run_verify
from harness.wait import wait_until

BASE_SCHEMA = build_record_schema(n="int")
UNAVAILABLE_RESPONSE = (503, "")


@pytest.fixture
def registry(registry):
    for subject in "Changed", "Other":
        registry.register(subject, BASE_SCHEMA)
    return registry


@pytest.fixture
def flags(registry):
    return *registry.flags(), "--subject", "${eventType}"


def read_payload_numbers(pipeline, registry):
    """Returns the field `n` of each record, in the order of their single partition."""
    return [registry.decode(record.value)[1]["n"] for record in pipeline.read_records()]


@pytest.mark.parametrize(
    ("mode_flags", "stop_method"),
    [
        ((*MARK_FLAGS, "--exactly-once"), "kill"),
        (POLL_FLAGS, "kill"),
        (MARK_FLAGS, "kill"),
        pytest.param(MARK_FLAGS, "stop", marks=pytest.mark.slow),
        pytest.param((*MARK_FLAGS, "--exactly-once"), "stop", marks=pytest.mark.slow),
        pytest.param(POLL_FLAGS, "stop", marks=pytest.mark.slow),
    ],
)
def test_restart_while_event_waits_for_registry_keeps_order_and_marks(
    pipeline, registry, flags, mode_flags, stop_method
):
    add_mark_columns(pipeline)
    relay = pipeline.launch("run", *flags, *mode_flags)
    insert_json(pipeline, {"n": 1})
    wait_until("the first mark", lambda: select_ids(pipeline, "published") == [1])
    registry.failure = UNAVAILABLE_RESPONSE
    for n, event_type in (2, "Changed"), (3, "Other"), (4, "Changed"):
        insert_json(pipeline, {"n": n}, event_type=event_type)
    relay.wait_for_message('waiting: schema registry: subject "Other"')
    wait_until("the mark of the preceding event", lambda: select_ids(pipeline, "published") == [1, 2])
    getattr(relay, stop_method)()
    assert (read_payload_numbers(pipeline, registry), select_ids(pipeline, "published")) == ([1, 2], [1, 2])
    registry.failure = None
    pipeline.catch_up(*flags, *mode_flags)
    delivered = read_payload_numbers(pipeline, registry)
    assert (delivered if "--exactly-once" in mode_flags else list(dict.fromkeys(delivered))) == [1, 2, 3, 4]
    assert select_ids(pipeline, "NOT published") == []


def test_logical_messages_wait_for_registry(pipeline, registry, flags):
    pipeline.sql("DROP TABLE outbox")
    registry.failure = UNAVAILABLE_RESPONSE
    relay = pipeline.start(*flags, "--message-prefix", "outbox")
    for n in 1, 2, 3:
        event = {"id": n, "aggregateType": "order", "aggregateId": "k", "type": "Other", "payload": {"n": n}}
        pipeline.sql("SELECT pg_logical_emit_message(%s, 'outbox', %s::text)", n != 2, json.dumps(event))
    relay.wait_for_message("waiting: schema registry")
    registry.failure = None
    wait_until("the events", lambda: read_payload_numbers(pipeline, registry) == [1, 2, 3])


def test_dead_letters_retried_during_outage_precede_newer_events(pipeline, registry, flags, dead_letters):
    relay = pipeline.start(*flags, *DEAD_LETTER_FLAGS)
    insert_json(pipeline, {"n": 1, "note": ""}, {"n": 2})
    wait_until("two dead letters", lambda: pipeline.slot.wait_until_confirmed() or dead_letters.get_ids() == [1, 2])
    relay.stop()
    registry.failure = UNAVAILABLE_RESPONSE
    registry.register("Changed", build_record_schema(n="int", note=("string", "")))
    dead_letters.command("retry", "--all")
    relay = pipeline.launch("run", *flags, *DEAD_LETTER_FLAGS)
    relay.wait_for_message("waiting: schema registry")
    insert_json(pipeline, {"n": 3})
    assert (dead_letters.get_ids(), pipeline.read_records()) == ([1, 2], [])
    registry.failure = None
    wait_until("the events", lambda: read_payload_numbers(pipeline, registry) == [1, 2, 3])
    dead_letters.wait_until_empty()


def test_backlog_reread_while_blocked_is_delivered_after_registration(pipeline, registry, flags):
    relay = pipeline.start(*flags)
    pipeline.insert(2000, type="'New'", aggregate_id="'key'")
    relay.wait_for_message("blocked: event 1")
    pipeline.sql(
        "SELECT pg_terminate_backend(active_pid) FROM pg_replication_slots WHERE database = current_database()"
    )
    relay.wait_until_streaming(2)
    request_count_before = len(registry.requests)
    wait_until("the relay to repeat its request", lambda: len(registry.requests) > request_count_before)
    registry.register("New", BASE_SCHEMA)
    pipeline.slot.wait_until_confirmed()
    assert read_payload_numbers(pipeline, registry) == list(range(1, 2001))


def test_many_subjects_are_each_fetched_once(pipeline, registry, flags):
    for subject in range(200):
        registry.register(str(subject), BASE_SCHEMA)
    pipeline.create_slot()
    pipeline.insert(1000, type="n % 200", aggregate_id="'key'")
    pipeline.catch_up(*flags)
    assert (read_payload_numbers(pipeline, registry), len(registry.requests)) == (list(range(1, 1001)), 200)


def test_verify_and_check_fail_and_replay_waits_during_outage(pipeline, registry, flags):
    insert_json(pipeline, {"n": 1}, {"n": 2})
    pipeline.catch_up(*flags)
    run_verify(pipeline, *flags, delivered=2)
    registry.failure = UNAVAILABLE_RESPONSE
    for command in "verify", "check":
        process = pipeline.launch(command, *flags).wait()
        assert process.exit_code != 0
        assert "the response is HTTP 503" in process.stdout + process.stderr
    replay = pipeline.launch("replay --to-original --where true", *flags)
    replay.wait_for_message("waiting: schema registry")
    registry.failure = None
    replay.expect_exit(0)
    assert read_payload_numbers(pipeline, registry) == [1, 2, 1, 2]


@pytest.mark.slow
def test_unresponsive_registry_delays_neither_cached_schemas_nor_shutdown(pipeline, registry, flags):
    relay = pipeline.start(*flags, "--registry-refresh", "10ms")
    pipeline.deliver(1)
    registry.is_responding.clear()
    request_count_before = registry.request_count
    wait_until("a refresh", lambda: pipeline.deliver(1) or registry.request_count > request_count_before)
    pipeline.deliver(1)
    insert_json(pipeline, {"n": 0}, event_type="Other")
    relay.wait_for_message('waiting: schema registry: subject "Other"')
    relay.stop()
    registry.is_responding.set()
    pipeline.catch_up(*flags)
    assert read_payload_numbers(pipeline, registry)[-2:] == [1, 0]


def test_shutdown_does_not_wait_for_refresh(pipeline, registry, flags):
    relay = pipeline.start(*flags, "--registry-refresh", "10ms")
    pipeline.deliver(1)
    registry.is_responding.clear()
    request_count_before = registry.request_count
    wait_until("a refresh", lambda: pipeline.deliver(1) or registry.request_count > request_count_before)
    start_time = time.monotonic()
    relay.stop()
    assert time.monotonic() - start_time < 3  # The request would time out after 5 s.


@pytest.mark.slow
def test_check_sends_one_request_to_unresponsive_registry(pipeline, registry, flags):
    pipeline.insert(20, type="n")
    registry.is_responding.clear()
    assert "schema registry" in pipeline.launch("check", *flags).expect_exit(1).stdout
    assert registry.request_count == 1


def test_client_certificate_authenticates_to_registry(pipeline, tmp_path, only_loopback):
    authority = CertificateAuthority(tmp_path)
    client = authority.issue("relay")
    with MockRegistry(authority.issue("registry")) as registry:
        registry.require_certificate(authority)
        registry.register(f"{pipeline.topic()}-value", BASE_SCHEMA)
        pipeline.insert()
        flags = (*registry.flags(), "--registry-ca", str(authority.certificate))
        assert "schema registry" in pipeline.launch("check", *flags).expect_exit(1).stdout
        pipeline.catch_up(*flags, "--registry-certificate", str(client.certificate), "--registry-key", str(client.key))
    assert pipeline.get_delivered_ids() == [1]
