"""The connector configuration of the tests that run real Debezium beside walrelay."""

from harness.connect import JSON_CONVERTER, get_connection_properties
from harness.connector import OUTBOX_CONNECTOR
from harness.pipeline import Pipeline


def build_debezium_config(pipeline: Pipeline) -> dict[str, str]:
    """Returns an outbox connector for `pipeline` that writes keys with a JSON schema and values without one."""
    return {
        **get_connection_properties(pipeline.database),
        **OUTBOX_CONNECTOR,
        "topic.prefix": "shop",
        "plugin.name": "pgoutput",
        "publication.autocreate.mode": "filtered",
        "offset.mismatch.strategy": "trust_slot",
        "key.converter": JSON_CONVERTER,
        "value.converter": JSON_CONVERTER,
        "value.converter.schemas.enable": "false",
        "transforms.outbox.route.topic.replacement": pipeline.topic("${routedByValue}"),
    }
