"""The dead-letter table: its privileges, its lookup and its stored format."""

import pytest

from harness.dead_letters import (
    BLOCKED_KEY,
    DEAD_LETTER_FLAGS,
    DEAD_LETTER_TABLE,
    create_dead_letter_with_two_waiting,
    execute_hint_script,
    insert_unroutable,
    use_minimal_role,
)
from harness.wait import wait_until


@pytest.mark.parametrize(
    "name", [DEAD_LETTER_TABLE, f"{'s' * 63}.{'t' * 63}"], ids=["default", "longest, in a new schema"]
)
def test_missing_create_privilege_blocks_with_a_working_hint(pipeline, name):
    pipeline.create_slot()
    insert_unroutable(pipeline)
    use_minimal_role(pipeline)
    message = pipeline.expect_blocked("--dead-letter-table", name)
    assert "cannot create the dead-letter table" in message
    assert pipeline.slot.count_unconfirmed_events() == 1
    execute_hint_script(pipeline, message)
    pipeline.catch_up("--dead-letter-table", name)
    assert pipeline.database.column(f"SELECT event_id FROM {name}") == ["1"]


@pytest.mark.parametrize("privilege", ["SELECT", "INSERT"])
def test_missing_table_privilege_blocks_with_a_working_hint(pipeline, dead_letters, privilege):
    pipeline.catch_up(*DEAD_LETTER_FLAGS)
    use_minimal_role(pipeline)
    pipeline.sql(f"GRANT {privilege} ON {DEAD_LETTER_TABLE} TO PUBLIC")
    insert_unroutable(pipeline, behind=1)
    relay = pipeline.launch("run", *DEAD_LETTER_FLAGS)
    message = relay.wait_for_message("blocked: ")
    assert "permission denied" in message
    assert pipeline.slot.count_unconfirmed_events() == 2
    execute_hint_script(pipeline, message)
    pipeline.slot.wait_until_confirmed()
    dead_letters.verify([1, 2])


def test_park_fails_when_the_relays_role_cannot_read_the_request(pipeline, dead_letters):
    pipeline.create_slot()
    use_minimal_role(pipeline)
    relay = pipeline.start()
    insert_unroutable(pipeline)
    relay.wait_for_message("blocked: ")
    pipeline.options["--database"] = pipeline.database.uri()
    execute_hint_script(pipeline, dead_letters.expect_blocked("park", 1))
    pipeline.slot.wait_until_confirmed()
    dead_letters.verify([1])


@pytest.mark.parametrize("owner", ["another relay", "the outbox's owner", "an untrusted role"])
def test_table_is_found_without_its_name_unless_its_owner_is_untrusted(pipeline, dead_letters, owner):
    create_dead_letter_with_two_waiting(pipeline)
    role = f"{pipeline.database.name}_owner"
    pipeline.sql(f"CREATE ROLE {role} {'REPLICATION' if owner == 'another relay' else ''}")
    pipeline.sql(f"ALTER TABLE {DEAD_LETTER_TABLE} OWNER TO {role}; ALTER TABLE {DEAD_LETTER_TABLE} RENAME TO renamed")
    if owner == "the outbox's owner":
        pipeline.sql(f"ALTER TABLE outbox OWNER TO {role}")
    pipeline.insert(aggregate_id=BLOCKED_KEY)
    pipeline.catch_up()
    expected = ([], [4]) if owner == "an untrusted role" else ([("1", "blocked", 3)], [])
    assert (dead_letters.list_first_of_each_key(), pipeline.get_delivered_ids()) == expected


def test_list_fails_for_an_unreadable_table(pipeline, dead_letters):
    create_dead_letter_with_two_waiting(pipeline)
    use_minimal_role(pipeline)
    execute_hint_script(pipeline, dead_letters.expect_blocked("list"))
    assert dead_letters.list_first_of_each_key() == [("1", "blocked", 2)]


@pytest.mark.parametrize("comment", ["NULL", "'walrelay dead letters, format 2'"], ids=["no comment", "later format"])
def test_table_of_unknown_format_is_not_modified(pipeline, dead_letters, comment):
    pipeline.create_slot()
    insert_unroutable(pipeline)
    pipeline.sql(f"CREATE TABLE {DEAD_LETTER_TABLE} AS SELECT 'unrelated' AS slot")
    pipeline.sql(f"COMMENT ON TABLE {DEAD_LETTER_TABLE} IS {comment}")
    for message in [
        pipeline.expect_blocked(*DEAD_LETTER_FLAGS),
        dead_letters.expect_blocked("park", 1),
        dead_letters.expect_blocked("list", *DEAD_LETTER_FLAGS),
    ]:
        assert f"public.{DEAD_LETTER_TABLE} is not a dead-letter table" in message
    assert pipeline.sql(f"SELECT * FROM {DEAD_LETTER_TABLE}") == [("unrelated",)]
    assert pipeline.slot.count_unconfirmed_events() == 1


def test_table_dropped_while_the_relay_runs_is_recreated(pipeline, dead_letters):
    pipeline.start(*DEAD_LETTER_FLAGS)
    wait_until("the table", lambda: pipeline.database.value(f"SELECT to_regclass('{DEAD_LETTER_TABLE}')"))
    pipeline.sql(f"DROP TABLE {DEAD_LETTER_TABLE}")
    insert_unroutable(pipeline, behind=1)
    pipeline.slot.wait_until_confirmed()
    dead_letters.verify([1, 2])


# Never edit this: users' databases hold such tables, and every later release must read them.
FORMAT_1 = r"""
CREATE TABLE format_1_table (
    number bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY, slot text NOT NULL, commit_lsn pg_lsn, ordinal bigint,
    event_id text, event_key bytea, source text[], data jsonb, types jsonb, bytes bigint, reason text,
    retry boolean NOT NULL DEFAULT false, parked_at timestamptz NOT NULL DEFAULT now(),
    UNIQUE (slot, commit_lsn, ordinal),
    CONSTRAINT data_is_a_row CHECK (commit_lsn IS NULL OR data IS NOT NULL AND jsonb_typeof(data) = 'object'
                                    AND data <> '{}'));
CREATE INDEX ON format_1_table (slot) WHERE reason IS NOT NULL;
CREATE INDEX ON format_1_table USING hash (event_id);
COMMENT ON TABLE format_1_table IS 'walrelay dead letters, format 1';
INSERT INTO format_1_table (slot, commit_lsn, ordinal, event_id, event_key, source, data, types, bytes, reason)
SELECT 'walrelay_' || current_database(), '0/10', n, id, 'blocked', '{public,outbox}',
       jsonb_build_object('id', id, 'aggregate_type', 'order', 'aggregate_id', 'blocked', 'payload', '\x00ff'),
       '{"id": "25", "aggregate_type": "25", "aggregate_id": "25", "payload": "17"}', 300, reason
FROM (VALUES (2, 'b', NULL), (1, 'a', 'it was too large')) AS dead_letters (n, id, reason);
INSERT INTO format_1_table (slot, event_id) VALUES ('walrelay_' || current_database(), '1');
"""


def test_format_1_table_is_read_and_written(pipeline, dead_letters):
    pipeline.create_slot()
    pipeline.sql(FORMAT_1)
    assert dead_letters.list_entries()[0] == ("a", "blocked", 1, "it was too large")
    insert_unroutable(pipeline, key="'requested'")
    pipeline.insert(aggregate_id=BLOCKED_KEY)
    pipeline.catch_up()
    assert dead_letters.list_first_of_each_key() == [("a", "blocked", 2), ("1", "requested", 0)]
    dead_letters.command("retry", "a")
    pipeline.catch_up()
    sent = [(record.id, record.value) for record in pipeline.read_records()]
    assert sent == [("a", b"\0\xff"), ("b", b"\0\xff"), ("2", b'{"n": 1}')]


def test_new_table_has_format_1(pipeline):
    pipeline.sql(FORMAT_1)
    pipeline.sql("TRUNCATE format_1_table")
    pipeline.catch_up(*DEAD_LETTER_FLAGS)
    columns_query = """
        SELECT obj_description(attrelid, 'pg_class'), attname, atttypid, attnotnull, atthasdef, attidentity
        FROM pg_attribute WHERE attrelid = %s::regclass AND attnum > 0 ORDER BY attnum"""
    assert pipeline.sql(columns_query, DEAD_LETTER_TABLE) == pipeline.sql(columns_query, "format_1_table")
