"""Schema registry subjects, versions, authentication and failures."""

import base64
import json

import pytest

from harness.certificates import CertificateAuthority
from harness.connector import expect_usage_error
from harness.dead_letters import DEAD_LETTER_FLAGS
from harness.endpoint import Endpoint
from harness.registry import MockRegistry, build_record_schema, insert_json
from harness.wait import wait_until

CONFLUENT_AVRO_CONVERTER = "io.confluent.connect.avro.AvroConverter"
BASE_SCHEMA = build_record_schema(n="int")
SCHEMA_WITH_NOTE = build_record_schema(n="int", note=(["null", "string"], None))


@pytest.fixture
def subject(pipeline):
    return f"{pipeline.topic()}-value"


def read_decoded_records(pipeline, registry):
    return [
        registry.decode(record.value) for record in sorted(pipeline.read_records(), key=lambda record: int(record.id))
    ]


def test_schema_is_fetched_once_and_null_payload_is_tombstone(pipeline, registry, subject):
    id = registry.register(subject, BASE_SCHEMA)
    pipeline.create_slot()
    pipeline.insert(20_000)
    pipeline.insert(payload="NULL", aggregate_id="'deleted'")
    pipeline.catch_up(*registry.flags())
    records = sorted(pipeline.read_records(), key=lambda record: int(record.id))
    assert [registry.decode(record.value) for record in records[:-1:1000]] == [
        (id, {"n": n}) for n in range(1, 20_000, 1000)
    ]
    assert (len(records), records[-1].value, len(registry.requests)) == (20_001, None, 1)


def test_subject_template_selects_schema_and_version_column_pins_version(pipeline, registry):
    first, second = (registry.register("order/Placed ü", schema) for schema in (BASE_SCHEMA, SCHEMA_WITH_NOTE))
    paid = registry.register("order/Paid", build_record_schema("Paid", n="long"))
    pipeline.sql("ALTER TABLE outbox ADD schema_version int")
    pipeline.insert(3, type="'Placed ü'", schema_version="nullif(n, 3)")
    pipeline.insert(1, type="'Paid'")
    pipeline.catch_up(
        *registry.flags(), "--subject", "${routedByValue}/${eventType}", "--version-column", "schema_version"
    )
    assert [id for id, _ in read_decoded_records(pipeline, registry)] == [first, second, second, paid]


def test_latest_version_is_refreshed_and_cached_version_is_used_during_outage(pipeline, registry, subject):
    registry.register(subject, BASE_SCHEMA)
    relay = pipeline.start(*registry.flags(), "--registry-refresh", "10ms")
    pipeline.deliver(1)
    newer = registry.register(subject, SCHEMA_WITH_NOTE)
    wait_until(
        "the new version", lambda: pipeline.deliver(1) or read_decoded_records(pipeline, registry)[-1][0] == newer
    )
    registry.failure = (503, "")
    wait_until("a warning", lambda: pipeline.deliver(1) or relay.get_messages("keeping the cached schema"))
    pipeline.deliver(1)
    assert (read_decoded_records(pipeline, registry)[-1][0], relay.get_messages("waiting")) == (newer, [])


def test_schema_is_refreshed_before_event_is_dead_lettered(pipeline, registry, subject):
    pipeline.start(*registry.flags(), *DEAD_LETTER_FLAGS)
    fields = {}
    for name in "abcde":
        fields[name] = "int"
        registry.register(subject, build_record_schema(**fields))
        insert_json(pipeline, dict.fromkeys(fields, 1))
        wait_until("the event", lambda: len(pipeline.read_records()) == len(fields))
    assert [id for id, _ in read_decoded_records(pipeline, registry)] == [1, 2, 3, 4, 5]


def test_registry_outage_is_transient_and_dead_letters_nothing(pipeline, registry, subject, dead_letters):
    id = registry.register(subject, BASE_SCHEMA)
    registry.failure = (503, "secret-in-the-response")
    relay = pipeline.start(*registry.flags(), *DEAD_LETTER_FLAGS)
    pipeline.insert(2, aggregate_id="'key'")
    pipeline.insert(payload="NULL", aggregate_id="'key'")
    assert f'schema registry: subject "{subject}": the response is HTTP 503' in relay.wait_for_message("waiting: ")
    assert pipeline.read_records() == []
    registry.failure = None
    pipeline.slot.wait_until_confirmed()
    assert [record.value and registry.decode(record.value) for record in pipeline.read_records()] == [
        (id, {"n": 1}),
        (id, {"n": 2}),
        None,
    ]
    assert dead_letters.get_ids() == []
    assert "secret" not in relay.stderr


def test_missing_subject_blocks_until_registered(pipeline, registry, subject):
    pipeline.create_slot()
    http = Endpoint(pipeline, *registry.flags(), *DEAD_LETTER_FLAGS)
    pipeline.insert(2)
    assert "the subject is not registered. Remedy: Register the schema" in http.relay.wait_for_message(
        "blocked: event 1"
    )
    request_count_before = len(registry.requests)
    wait_until("the relay to repeat its request", lambda: len(registry.requests) >= request_count_before + 2)
    assert (http.get_blocked_causes(), http.relay.get_messages("resumed")) == (["registry"], [])
    registry.register(subject, BASE_SCHEMA)
    pipeline.slot.wait_until_confirmed()
    assert pipeline.get_delivered_ids() == [1, 2]


def test_invalid_payload_blocks_and_names_field_until_new_version_accepts_it(pipeline, registry, subject):
    registry.register(subject, BASE_SCHEMA)
    relay = pipeline.start(*registry.flags())
    insert_json(pipeline, {"n": 1}, {"n": 2, "note": "private"}, {"n": 3})
    message = relay.wait_for_message("blocked: event 2")
    assert f'subject "{subject}", version 1: payload.note is not in the schema' in message
    assert pipeline.get_delivered_ids() == [1]
    registry.register(subject, SCHEMA_WITH_NOTE)
    pipeline.slot.wait_until_confirmed()
    assert [value["n"] for _, value in read_decoded_records(pipeline, registry)] == [1, 2, 3]
    assert "private" not in relay.stderr


def test_invalid_payloads_are_dead_lettered_with_few_requests_and_retried(pipeline, registry, subject, dead_letters):
    registry.register(subject, BASE_SCHEMA)
    pipeline.create_slot()
    pipeline.insert(
        600, aggregate_id="n", payload="""CASE WHEN n % 2 = 0 THEN '{"n": 1, "note": ""}' ELSE '{"n": 1}' END::jsonb"""
    )
    pipeline.start(*registry.flags(), *DEAD_LETTER_FLAGS)
    pipeline.slot.wait_until_confirmed()
    assert (dead_letters.get_ids(), pipeline.get_delivered_ids()) == (list(range(2, 601, 2)), list(range(1, 601, 2)))
    assert len(registry.requests) < 100
    registry.register(subject, SCHEMA_WITH_NOTE)
    wait_until(
        "the dead letters to be delivered",
        lambda: dead_letters.command("retry", "--all") and not dead_letters.get_ids(),
    )
    assert pipeline.get_delivered_ids() == list(range(1, 601))


def test_check_fails_when_recent_row_violates_schema(pipeline, registry, subject):
    registry.register(subject, BASE_SCHEMA)
    insert_json(pipeline, {"n": 1})
    pipeline.launch("check", *registry.flags()).expect_exit(0)
    registry.failure = (503, "")
    stdout = pipeline.launch("check", *registry.flags()).expect_exit(1).stdout
    assert "the response is HTTP 503" in stdout
    assert "Fix the code that writes" not in stdout
    registry.failure = None
    insert_json(pipeline, {"n": "one"})
    assert (
        "payload.n is a string; the schema has int" in pipeline.launch("check", *registry.flags()).expect_exit(1).stdout
    )


def test_pre_encoded_payload_is_validated_against_schema_with_references(pipeline, registry, subject):
    registry.register("currency", {"type": "enum", "name": "shop.Currency", "symbols": ["EUR", "USD"]})
    registry.register(
        "money", build_record_schema("shop.Money", cents="long", currency="Currency"), references=("currency",)
    )
    id = registry.register(
        subject, build_record_schema(total="shop.Money", tip="shop.Currency"), references=("money", "currency")
    )
    pipeline.sql("ALTER TABLE outbox ALTER payload TYPE bytea USING NULL")
    pipeline.insert(2, payload=r"CASE n WHEN 1 THEN '\x060200' ELSE '\x060400' END::bytea")
    assert "the payload is not in this schema's encoding, at field currency" in pipeline.expect_blocked(
        *registry.flags()
    )
    assert [record.value for record in pipeline.read_records()] == [b"\0" + id.to_bytes(4) + b"\6\2\0"]


@pytest.mark.parametrize("secret_type", ["login", "token"])
def test_secret_file_is_reread_after_authentication_failure(pipeline, registry, subject, tmp_path, secret_type):
    secret = "relay:p@ss:word"
    registry.register(subject, BASE_SCHEMA)
    registry.authorization = (
        f"Bearer {secret}" if secret_type == "token" else f"Basic {base64.b64encode(secret.encode()).decode()}"
    )
    (file := tmp_path / "secret").write_text("relay:wrong\n")
    pipeline.insert()
    relay = pipeline.launch("run", *registry.flags(), f"--registry-{secret_type}-file", str(file))
    assert "HTTP 401. Remedy: Correct --registry-login-file" in relay.wait_for_message("blocked: ")
    file.write_text(f"\ufeff{secret}\r\n")
    relay.wait_until_streaming()
    assert pipeline.get_delivered_ids() == [1]
    assert "word" not in relay.stderr


def test_tls_requires_trusted_ca(pipeline, subject, tmp_path, only_loopback):
    authority = CertificateAuthority(tmp_path)
    with MockRegistry(authority.issue("registry")) as registry:
        registry.register(subject, BASE_SCHEMA)
        pipeline.insert()
        assert "certificate" in pipeline.expect_blocked(*registry.flags())
        pipeline.catch_up(*registry.flags(), "--registry-ca", str(authority.certificate))
    assert pipeline.get_delivered_ids() == [1]


@pytest.mark.parametrize(
    ("flags", "message_part"),
    [
        ("--value-format avro", "--schema-registry and --value-format avro or protobuf must be used together"),
        ("--schema-registry http://127.0.0.1:1", "must be used together"),
        ("--key-format avro", '--key-format cannot be "avro"'),
        ("--value-format avro --schema-registry user:hidden@host", "is not one http:// or https:// URL"),
        (
            "--value-format avro --schema-registry http://127.0.0.1:1 --subject ${type}",
            'unknown placeholder at "${type}"',
        ),
    ],
)
def test_invalid_registry_flags_are_usage_errors(pipeline, flags, message_part):
    message = expect_usage_error(pipeline, *flags.split())
    assert message_part in message
    assert "hidden" not in message


def test_confluent_converter_encodes_payload_with_string_schema_registered_by_debezium(
    pipeline, registry, subject, connector
):
    id = registry.register(
        subject, ["null", {"type": "string", "connect.version": 1, "connect.name": "io.debezium.data.Json"}]
    )
    registry.authorization = f"Basic {base64.b64encode(b'a:b').decode()}"
    credentials = {
        "value.converter.basic.auth.credentials.source": "USER_INFO",
        "value.converter.basic.auth.user.info": "a:b",
    }
    connector(
        **{
            "value.converter": CONFLUENT_AVRO_CONVERTER,
            "value.converter.schema.registry.url": registry.url,
            **credentials,
        }
    )
    pipeline.insert()
    pipeline.catch_up()
    assert read_decoded_records(pipeline, registry) == [(id, json.dumps({"n": 1}))]


def test_confluent_converter_encodes_expanded_payload_with_latest_schema(pipeline, registry, subject, connector):
    id = registry.register(subject, BASE_SCHEMA)
    properties = {
        "value.converter": CONFLUENT_AVRO_CONVERTER,
        "value.converter.schema.registry.url": registry.url,
        "transforms.outbox.table.expand.json.payload": "true",
    }
    connector(**properties)
    assert "value.converter would register schemas that Debezium generates" in expect_usage_error(pipeline)
    connector(
        **properties, **{"value.converter.auto.register.schemas": "false", "value.converter.use.latest.version": "true"}
    )
    pipeline.insert()
    pipeline.catch_up()
    assert read_decoded_records(pipeline, registry) == [(id, {"n": 1})]


@pytest.mark.parametrize(
    ("properties", "message_part"),
    [
        (
            {"key.converter": CONFLUENT_AVRO_CONVERTER},
            f"key.converter is {CONFLUENT_AVRO_CONVERTER}, which walrelay supports only for values",
        ),
        (
            {"value.converter": "io.apicurio.registry.utils.converter.AvroConverter"},
            "whose schema ids and wire format depend on",
        ),
        ({"value.converter": CONFLUENT_AVRO_CONVERTER}, "value.converter.schema.registry.url"),
    ],
)
def test_unsupported_converter_configuration_is_rejected_by_name(pipeline, connector, properties, message_part):
    connector(**properties)
    assert message_part in expect_usage_error(pipeline)
