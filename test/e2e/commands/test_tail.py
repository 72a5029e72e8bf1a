"""`tail` prints the records that a relay would send, and does not use the relay's slot."""

import json

from harness.relay import EXIT_BLOCKED, EXIT_USAGE
from harness.server import HOST, reserve_port
from harness.wait import wait_until


def parse_output(command):
    return [json.loads(line) for line in command.stdout.split("\n")[:-1]]


def start_tail(pipeline, *flags):
    tail = pipeline.launch("tail", *flags)
    tail.wait_for_message("following publication")
    return tail


def to_expected_json(record):
    headers = [{"name": name, "value": value.decode()} for name, value in record.headers.items()]
    destination = {"topic": record.topic, "partition": record.partition}
    return {**destination, "key": record.key.decode(), "headers": headers, "value": record.value.decode()}


def test_output_equals_records_that_relay_sends(pipeline):
    flags = ["--value-format", "json-schema", "--header", "created_at"]
    pipeline.create_slot()
    tail = start_tail(pipeline, "--json", *flags)
    pipeline.insert(20)
    wait_until("20 records", lambda: len(parse_output(tail)) == 20)
    last_command = pipeline.launch("tail --json --last 7", *flags).expect_exit(0)
    assert pipeline.slot.count_unconfirmed_events() == 20
    assert pipeline.read_records() == []

    pipeline.catch_up(*flags)
    sent_records = [
        to_expected_json(record) for record in sorted(pipeline.read_records(), key=lambda record: int(record.id))
    ]
    assert parse_output(tail.stop()) == sent_records
    assert parse_output(last_command) == sent_records[-7:]
    wait_until("the temporary slot to be dropped", lambda: pipeline.database.list_slots() == [pipeline.slot.name])


def test_tail_runs_beside_relay_and_advances_its_slot(pipeline):
    pipeline.start()
    del pipeline.options["--brokers"]
    tail = start_tail(pipeline)
    pipeline.deliver(1)
    wait_until("a record", lambda: tail.stdout.endswith("\n"))
    assert tail.stdout == f'{pipeline.topic()}\t-\tkey-1\tid=1,eventType=Changed\t{{"n": 1}}\n'
    lagging_slots_query = (
        "SELECT FROM pg_replication_slots WHERE database = current_database() AND confirmed_flush_lsn - '0/0' < %s"
    )
    target_lsn = pipeline.database.get_wal_position()
    wait_until("both slots to advance", lambda: not pipeline.sql(lagging_slots_query, target_lsn))
    pipeline.verify()


def test_last_requires_no_publication_and_creates_nothing(pipeline):
    pipeline.insert(3, aggregate_type="'new_type'")
    tail = pipeline.launch("tail --json --last 100").expect_exit(0)
    assert [(record["topic"], record["partition"]) for record in parse_output(tail)] == [
        (pipeline.topic("new_type"), None)
    ] * 3
    assert pipeline.kafka.list_partitions(pipeline.topic("new_type")) == []
    assert pipeline.database.list_slots() == pipeline.sql("SELECT FROM pg_publication") == []


def test_missing_publication_hint_suggests_last(pipeline):
    [message] = pipeline.launch("tail").expect_exit(EXIT_BLOCKED).get_errors()
    assert 'publication "walrelay" does not exist. Remedy: Use `walrelay tail --last 10`' in message


def test_control_characters_are_escaped_and_binary_is_hex(pipeline):
    pipeline.sql("ALTER TABLE outbox ALTER payload TYPE bytea USING NULL")
    pipeline.insert(aggregate_id=r"E'a\tb\n\x1b[2J'", payload=r"'\x00ff'", type="NULL")
    pipeline.insert(aggregate_id="NULL", payload="NULL")
    lines = pipeline.launch("tail --last 2").expect_exit(0).stdout.splitlines()
    assert [line.split("\t")[2::2] for line in lines] == [[r"a\x09b\x0a\x1b[2J", r"\x00ff"], ["NULL", "NULL"]]
    records = parse_output(pipeline.launch("tail --last 2 --json").expect_exit(0))
    assert [(r["key"], r["value"]) for r in records] == [("a\tb\n\x1b[2J", {"hex": "00ff"}), (None, None)]


def test_last_logs_undeliverable_row_and_prints_others(pipeline):
    pipeline.insert(3, aggregate_type="nullif('order', CASE n WHEN 2 THEN 'order' END)")
    tail = pipeline.launch("tail --json --last 3").expect_exit(1)
    assert [record["headers"][0]["value"] for record in parse_output(tail)] == ["1", "3"]
    assert tail.get_messages('event 2 cannot be delivered: column "aggregate_type"')


def test_undeliverable_event_does_not_hold_back_its_key(pipeline):
    pipeline.create_slot()
    tail = start_tail(pipeline, "--json")
    pipeline.insert(3, aggregate_id="'a'", aggregate_type="nullif('order', CASE n WHEN 2 THEN 'order' END)")
    wait_until("2 records", lambda: len(parse_output(tail)) == 2)
    assert [record["headers"][0]["value"] for record in parse_output(tail.stop())] == ["1", "3"]
    assert tail.get_messages('event 2 cannot be delivered: column "aggregate_type"')


def test_lost_connection_ends_tail_without_reconnecting(pipeline):
    pipeline.create_slot()
    tail = start_tail(pipeline)
    pipeline.sql(
        "SELECT pg_terminate_backend(active_pid) FROM pg_replication_slots"
        " WHERE temporary AND database = current_database()"
    )
    [message] = tail.expect_exit(EXIT_BLOCKED).get_errors()
    assert not message.startswith("blocked: ")
    assert len(tail.get_messages("following publication")) == 1


def test_kafka_outage_only_omits_partitions(pipeline):
    pipeline.insert()
    pipeline.options["--brokers"] = f"{HOST}:{reserve_port()}"
    tail = pipeline.launch("tail --json --last 1").expect_exit(0)
    assert [record["partition"] for record in parse_output(tail)] == [None]
    assert "Connection refused" in tail.get_messages("partitions are not shown")[0]


def test_last_must_be_positive_integer(pipeline):
    command = pipeline.launch("tail --last many").expect_exit(EXIT_USAGE)
    assert '--last cannot be "many". Remedy: Write a positive integer.' in command.stderr
