"""Shared functions of the dead-letter tests."""

import json
import re

from harness.delivery_checker import compare_records
from harness.wait import wait_until

DEAD_LETTER_TABLE = "walrelay_dead_letters"
DEAD_LETTER_FLAGS = ("--dead-letter-table", DEAD_LETTER_TABLE)
NO_TOPIC_CREATION_FLAGS = ("-X", "allow.auto.create.topics=false")
BLOCKED_KEY = "'blocked'"
LARGE_PAYLOAD = "to_jsonb(repeat('x', 5000))"


class DeadLetters:
    """An operator's actions on dead letters, through `walrelay dead-letters` and through SQL."""

    def __init__(self, pipeline):
        self.pipeline = pipeline

    def command(self, verb, *arguments):
        return self.pipeline.launch(f"dead-letters {verb}", *map(str, arguments)).expect_exit(0)

    def expect_blocked(self, verb, *arguments):
        return self.pipeline.expect_blocked(*map(str, arguments), command=f"dead-letters {verb}")

    def list_entries(self):
        """Returns (id, key, waiting event count, reason) for each line of `dead-letters list`."""
        lines = [re.split(r"  +", line, maxsplit=4) for line in self.command("list").stdout.split("\n")[1:-1]]
        return [(id, key, int(behind), reason) for id, key, _, behind, reason in lines]

    def list_first_of_each_key(self):
        return [line[:3] for line in self.list_entries()]

    def show(self, *arguments):
        return json.loads(self.command("show", *arguments).stdout)

    def get_ids(self):
        query = f"""SELECT event_id::bigint FROM {DEAD_LETTER_TABLE}
                    WHERE commit_lsn IS NOT NULL ORDER BY commit_lsn, ordinal"""
        return self.pipeline.database.column(query)

    def fix_rows(self, column="aggregate_type", value="order"):
        """Sets `column` to `value` in every dead letter that has a reason."""
        edit = f"""UPDATE {DEAD_LETTER_TABLE} SET data = data || jsonb_build_object(%s::text, %s::text)
                   WHERE reason IS NOT NULL"""
        self.pipeline.sql(edit, column, value)

    def wait_until_empty(self):
        wait_until(
            "the dead letters to be redelivered",
            lambda: not self.pipeline.sql(f"SELECT 1 FROM {DEAD_LETTER_TABLE} LIMIT 1"),
        )

    def verify(self, parked, discarded=(), duplicates=False):
        """Requires exactly the `parked` dead letters in this order, and every other event in Kafka."""
        assert self.get_ids() == list(parked)
        absent = {str(id) for id in (*parked, *discarded)}
        expected_events = [event for event in self.pipeline.get_committed_events() if event.id not in absent]
        compare_records(expected_events, self.pipeline.read_records()).assert_valid(duplicates)

    def fix_and_redeliver(self, duplicates=False):
        """Fixes and retries every dead letter, and requires all events in Kafka, in order."""
        self.fix_rows()
        self.command("retry", "--all")
        self.pipeline.catch_up(*DEAD_LETTER_FLAGS)
        self.verify([], duplicates=duplicates)


def insert_unroutable(pipeline, key=BLOCKED_KEY, behind=0):
    pipeline.insert(aggregate_type="NULL", aggregate_id=key)
    pipeline.insert(behind, aggregate_id=key)


def create_dead_letter_with_two_waiting(pipeline):
    """Dead-letters event 1, and events 2 and 3 of the same key behind it."""
    pipeline.create_slot()
    insert_unroutable(pipeline, behind=2)
    pipeline.catch_up(*DEAD_LETTER_FLAGS)


def use_minimal_role(pipeline):
    """Connects as a role that has only REPLICATION, and SELECT on the outbox."""
    role = f"{pipeline.database.name}_relay"
    pipeline.sql(f"CREATE ROLE {role} LOGIN REPLICATION; REVOKE CREATE ON SCHEMA public FROM PUBLIC")
    pipeline.sql(f"GRANT SELECT ON outbox TO {role}")
    pipeline.options["--database"] = pipeline.database.uri(user=role)


def execute_hint_script(pipeline, message):
    pipeline.sql(re.search(r" Remedy: .*?((?:CREATE|GRANT|ALTER) .*;)", message)[1])
