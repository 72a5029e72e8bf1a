"""The effect of a Debezium file on the slot, the publication and the topics. The parity tests cover record bytes."""

import json

import pytest

from harness.connector import NO_CONVERTERS, expect_usage_error
from harness.wait import wait_until


def list_published_tables(pipeline):
    return pipeline.database.column("SELECT tablename FROM pg_publication_tables ORDER BY 1")


def test_default_converters_are_assumed_and_logged_when_walrelay_created_the_slot(pipeline, connector):
    connector(**NO_CONVERTERS)
    pipeline.insert(1)
    for _ in "first start", "restart":
        assert "JSON with schemas" in pipeline.catch_up().stderr
    [record] = pipeline.read_records()
    assert record.key == b'{"schema":{"type":"string","optional":true},"payload":"key-1"}'


def test_converters_are_not_assumed_for_adopted_slot(pipeline, connector):
    connector(**NO_CONVERTERS)
    pipeline.sql("CREATE PUBLICATION dbz_publication FOR ALL TABLES")
    pipeline.slot.create()
    assert "--key-format and --value-format" in expect_usage_error(pipeline)
    pipeline.insert(3)
    pipeline.catch_up("--key-format", "raw", "--value-format", "raw")
    pipeline.verify()


def test_table_that_bypasses_the_router_is_rejected(pipeline, connector):
    pipeline.sql("CREATE TABLE orders (id int PRIMARY KEY)")
    connector(
        **{
            "table.include.list": "public.outbox, public.orders",
            "predicates": "isOutbox",
            "predicates.isOutbox.type": "org.apache.kafka.connect.transforms.predicates.TopicNameMatches",
            "predicates.isOutbox.pattern": r"shop\.public\.outbox",
            "transforms.outbox.predicate": "isOutbox",
        }
    )
    assert "lets the rows of public.orders bypass the outbox router" in expect_usage_error(pipeline)
    assert not list_published_tables(pipeline)


def test_without_a_filter_the_outboxes_are_the_tables_with_the_routers_columns(pipeline, connector):
    connector(**{"table.include.list": None})
    pipeline.sql("CREATE TABLE orders (id int); INSERT INTO orders VALUES (1)")
    pipeline.insert(2)
    pipeline.start()
    pipeline.create_table("later")
    pipeline.insert(2, table="later")
    pipeline.sql("INSERT INTO orders VALUES (2); UPDATE orders SET id = 3")  # It has no replica identity.
    pipeline.slot.wait_until_confirmed()
    pipeline.verify("outbox", "later")


def test_filter_that_matches_no_table_blocks(pipeline, connector):
    connector(**{"table.include.list": "public.outbx"})
    assert "has no table that the file's table filter matches" in pipeline.expect_blocked()


def test_filter_with_combining_accent_gets_specific_hint(pipeline, connector):
    pipeline.create_table("caf\u00e9")
    connector(**{"table.include.list": "public.cafe\u0301"})
    assert "its accent as two characters" in pipeline.expect_blocked()
    connector(**{"table.include.list": "public.caf\u00e9"})
    pipeline.catch_up()


def test_filtered_mode_publishes_only_the_outboxes_and_adds_a_new_one(pipeline, connector):
    pipeline.create_table("second")
    connector(**{"publication.autocreate.mode": "filtered"})
    pipeline.catch_up()
    assert list_published_tables(pipeline) == ["outbox"]
    connector(**{"publication.autocreate.mode": "filtered", "table.include.list": "public.(outbox|second)"})
    assert "added public.second to publication" in pipeline.catch_up().stderr
    pipeline.insert(3, table="second")
    pipeline.catch_up()
    pipeline.verify("second")


def test_disabled_mode_blocks_until_publication_is_created(pipeline, connector):
    connector(**{"publication.autocreate.mode": "disabled"})
    pipeline.insert(3)
    pipeline.execute_hint_sql(pipeline.expect_blocked())
    pipeline.launch("slot create").expect_exit(0)
    pipeline.verify()


def test_non_superuser_role_creates_publication_for_outbox_tables_only(pipeline, connector):
    role = f"{pipeline.database.name}_owner"
    pipeline.sql(
        f"""CREATE ROLE {role} LOGIN REPLICATION; ALTER TABLE outbox OWNER TO {role}; CREATE TABLE orders (id int);
            GRANT CREATE ON DATABASE {pipeline.database.name} TO {role}"""
    )
    connector(**{"database.user": role})
    pipeline.insert(3)
    pipeline.catch_up()
    assert list_published_tables(pipeline) == ["outbox"]
    pipeline.verify()


def test_fatal_updates_are_not_published_for_a_table_without_a_replica_identity(pipeline, connector):
    connector(**{"transforms.outbox.table.op.invalid.behavior": "fatal"})
    pipeline.insert(1)
    pipeline.catch_up()
    assert pipeline.sql("UPDATE outbox SET type = 'Seen' RETURNING id") == [(1,)]


def test_slot_with_another_plugin_blocks_and_names_the_plugin(pipeline, connector):
    connector()
    pipeline.slot.create("test_decoding")
    assert 'uses the plugin "test_decoding", not pgoutput' in pipeline.expect_blocked()


def test_tolerated_event_is_dead_lettered_and_retried_with_its_column_types(pipeline, connector):
    pipeline.sql("ALTER TABLE outbox ADD total numeric(8, 2) NOT NULL DEFAULT 12.5")
    placement = {"transforms.outbox.table.fields.additional.placement": "total:header"}
    connector(**{"errors.tolerance": "all", "header.converter": "JsonConverter", **placement})
    pipeline.create_slot()
    pipeline.insert(3, aggregate_id="'k'", aggregate_type="CASE WHEN n <> 2 THEN 'order' END")
    pipeline.catch_up()
    assert [record.value for record in pipeline.read_records()] == [b'{"n": 1}', b'{"n": 3}']

    pipeline.sql("""UPDATE walrelay_dead_letters SET data = data || '{"aggregate_type": "order"}'""")
    pipeline.launch("dead-letters retry", "2").expect_exit(0)
    pipeline.catch_up()
    first, _, retried = pipeline.read_records()
    assert retried.value == b'{"n": 2}'
    assert retried.headers["total"] == first.headers["total"]
    assert json.loads(retried.headers["total"])["payload"] == "BOI="


def test_payload_nested_too_deeply_is_undeliverable(pipeline, connector):
    json_values = {"value.converter": "JsonConverter", "value.converter.schemas.enable": False}
    connector(**json_values, **{"transforms.outbox.table.expand.json.payload": True})
    pipeline.sql("ALTER TABLE outbox ALTER payload TYPE text")
    pipeline.create_slot()
    for depth in 1000, 100_000:
        pipeline.insert(1, payload=f"""repeat('{{"a":', {depth}) || '1' || repeat('}}', {depth})""")
    assert (
        "event 2 of public.outbox cannot be delivered: the payload is nested more than 1000"
        in pipeline.expect_blocked()
    )
    assert [record.value for record in pipeline.read_records()] == [b'{"a":' * 1000 + b"1" + b"}" * 1000]


def test_topics_are_created_by_the_first_matching_group(pipeline, connector):
    topic_creation = {
        "default.partitions": 2,
        "default.replication.factor": 1,
        "groups": "audit",
        "audit.include": ".*audit.*",
        "audit.exclude": ".*-eu",
        "audit.partitions": 5,
        "audit.cleanup.policy": "compact",
    }
    connector(**{f"topic.creation.{key}": value for key, value in topic_creation.items()})
    pipeline.insert(2, aggregate_type="(ARRAY['audit-us', 'audit-eu'])[n]")
    pipeline.catch_up()
    assert len(pipeline.kafka.list_partitions(pipeline.topic("audit-us"))) == 5
    assert len(pipeline.kafka.list_partitions(pipeline.topic("audit-eu"))) == 2
    assert pipeline.kafka.get_topic_config(pipeline.topic("audit-us"), "cleanup.policy") == "compact"
    pipeline.verify()


def test_partition_that_does_not_exist_blocks_until_it_is_added(pipeline, connector):
    pipeline.sql("ALTER TABLE outbox ADD shard int")
    connector(**{"transforms.outbox.table.fields.additional.placement": "shard:partition"})
    relay = pipeline.start()
    pipeline.insert(1, shard="4")
    assert "the record specifies partition 4" in relay.wait_for_message("blocked: ")
    pipeline.kafka.add_partitions(pipeline.topic(), 5)
    assert [record.partition for record in wait_until("the event", pipeline.read_records)] == [4]


def test_flags_override_connector_file(pipeline, connector):
    connector(**{"database.port": 1, "database.password": "${NEVER_SET}", "table.include.list": "nothing"})
    pipeline.insert(1)
    flags = {"--database": pipeline.database.uri(), "--table": "outbox", "--topic": pipeline.topic("fixed")}
    pipeline.options.update({**flags, "--key-column": "type", "--key-format": "json"})
    pipeline.catch_up()
    [record] = pipeline.read_records()
    assert (record.topic, record.key, record.value) == (pipeline.topic("fixed"), b'"Changed"', b'{"n": 1}')


@pytest.mark.parametrize(
    ("format_name", "key", "value"),
    [
        ("json", b'"key-1"', rb'"{\"n\": 1}"'),
        (
            "json-schema",
            b'{"schema":{"type":"string","optional":true},"payload":"key-1"}',
            b'{"schema":{"type":"string","optional":true,"name":"io.debezium.data.Json","version":1},'
            rb'"payload":"{\"n\": 1}"}',
        ),
    ],
)
def test_format_flags_need_no_file(pipeline, format_name, key, value):
    for _ in "backfill", "stream":
        pipeline.insert(1)
        pipeline.catch_up("--key-format", format_name, "--value-format", format_name)
    assert [(record.key, record.value, record.id) for record in pipeline.read_records()] == [
        (key, value, "1"),
        (key, value, "2"),
    ]
