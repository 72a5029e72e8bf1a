"""A Debezium connector file for a test's pipeline."""

import json

from harness.relay import EXIT_USAGE

STRING_CONVERTER = "org.apache.kafka.connect.storage.StringConverter"
# Routes the harness's outbox table as walrelay does without a file.
OUTBOX_CONNECTOR = {
    "connector.class": "io.debezium.connector.postgresql.PostgresConnector",
    "table.include.list": "public.outbox",
    "key.converter": STRING_CONVERTER,
    "value.converter": STRING_CONVERTER,
    "transforms": "outbox",
    "transforms.outbox.type": "io.debezium.transforms.outbox.EventRouter",
    "transforms.outbox.route.by.field": "aggregate_type",
    "transforms.outbox.table.field.event.key": "aggregate_id",
}
NO_CONVERTERS = {"key.converter": None, "value.converter": None}


def create_connector_writer(pipeline, directory):
    """Returns a function that writes a connector file and makes `pipeline` use it. A change of None removes a key."""

    def write(**changes):
        config = {
            **OUTBOX_CONNECTOR,
            "database.hostname": "127.0.0.1",
            "database.port": pipeline.database.server.port,
            "database.user": "postgres",
            "database.dbname": pipeline.database.name,
            "topic.prefix": "shop",
            "slot.name": pipeline.slot.name,
            "transforms.outbox.route.topic.replacement": pipeline.prefix + "${routedByValue}",
            **changes,
        }
        path = directory / "connector.json"
        path.write_text(json.dumps({key: value for key, value in config.items() if value is not None}, indent=2))
        pipeline.options = {"--config": str(path), "--brokers": pipeline.kafka.address, "--retry-blocked": "200ms"}

    return write


def expect_usage_error(pipeline, *flags):
    return pipeline.launch("run", *flags).expect_exit(EXIT_USAGE).stderr
