"""Under load, walrelay takes over real Debezium's slot, and Debezium then resumes from it."""

import itertools
import json

import pytest

from harness.connect import (
    CONTEXT_HEADERS,
    Connect,
    get_default_worker_config,
    write_config_files,
)
from harness.debezium_connector import build_debezium_config
from harness.delivery_checker import Event, compare_records
from harness.slot import Slot
from harness.wait import wait_until
from harness.writers import Writers

pytestmark = pytest.mark.slow

KEY_COUNT = 16


def encode_as_json(event):
    """Returns `event` as the connector sends it: a JSON key with its schema, and a JSON value without one."""
    key = b'{"schema":{"type":"string","optional":true},"payload":"%s"}' % event.key
    return Event(event.id, key, json.dumps(event.value.decode()).encode())


def get_sender(record):
    return "Debezium" if any(name.startswith(CONTEXT_HEADERS) for name in record.headers) else "walrelay"


def get_sender_sequences(records):
    """Returns, for each key, the senders of its records in order, without consecutive repeats."""
    keys = {record.key for record in records}
    return [
        [name for name, _ in itertools.groupby(get_sender(record) for record in records if record.key == key)]
        for key in keys
    ]


def test_cut_over_to_walrelay_and_rollback_to_debezium(pipeline, walrelay, cleanup, tmp_path):
    slot = Slot(pipeline.database, pipeline.database.name)
    config = build_debezium_config(pipeline)
    connect = cleanup.enter_context(Connect(pipeline.kafka))

    def wait_for_records(description, condition):
        def is_satisfied():
            assert connect.get_failure("outbox") is None
            return condition(pipeline.read_records())

        wait_until(description, is_satisfied)

    def wait_for_senders(*senders):
        wait_for_records(
            f"every key from {senders}", lambda records: get_sender_sequences(records) == [list(senders)] * KEY_COUNT
        )

    connect.add("outbox", config)
    wait_until("Debezium to stream", lambda: slot.get("state = 'streaming'"))
    with Writers(pipeline.database, keys=KEY_COUNT):
        wait_for_senders("Debezium")
        relay = walrelay("run", *write_config_files(tmp_path, config, get_default_worker_config(pipeline.kafka)))
        cleanup.callback(relay.close)
        assert "Debezium" in relay.wait_for_message("standby: ")

        connect.stop_connector("outbox")
        relay.wait_until_streaming()
        wait_for_senders("Debezium", "walrelay")

        # The rollback needs trust_slot only after the slot has released the WAL at Debezium's stored offset.
        cut_over_lsn = pipeline.database.get_wal_position()
        is_released_sql = f"restart_lsn - '0/0' > {cut_over_lsn}"
        wait_until("the slot to release old WAL", lambda: pipeline.sql("CHECKPOINT") or slot.get(is_released_sql))
        relay.stop()
        connect.resume("outbox")
        wait_for_senders("Debezium", "walrelay", "Debezium")

    committed = [encode_as_json(event) for event in pipeline.get_committed_events()]
    last_event_ids = set({event.key: event.id for event in committed}.values())
    wait_for_records("the last events", lambda records: last_event_ids <= {record.id for record in records})
    records = pipeline.read_records()
    # Debezium stops without confirming everything that it sent.
    compare_records(committed, records).assert_valid(duplicates=True)
    assert len({(record.key, record.partition) for record in records}) == KEY_COUNT
