"""The generated reference of Debezium keys lists every key that the source code reads."""

import re
from pathlib import Path

ROOT = Path(__file__).parents[3]
SOURCE_PATTERNS = [
    "src/config/debezium*.c",
    "src/config/file_loader.c",
    "src/record/transform/*.c",
    "src/record/converter/*.c",
]

# Dotted string literals that are not keys: Java classes, librdkafka's properties, JAAS options and schema names.
NON_KEY_PATTERN = re.compile(
    r"io\.debezium\..*|org\.apache\..*|predicates\.[A-Z].*|sasl\.(username|password)|message\.max\.bytes"
    r"|ssl\.(ca|certificate|key)\.(pem|location)|sasl\.oauthbearer\.(client\.(id|secret)|extensions)|oauth\..*"
)


def list_keys_in_source():
    """Return the keys in string literals. A key that is read under a prefix appears without that prefix."""
    keys = set()
    for path in (path for pattern in SOURCE_PATTERNS for path in ROOT.glob(pattern)):
        code = re.sub(r"#include.*", "", path.read_text())
        code = re.sub(r'read_filter\(\w+, "([\w.]+)"', r'"\1.include.list" "\1.exclude.list"', code)
        keys.update(re.findall(r'"([a-z*][\w*]*(?:\.[\w*]+)+)"', code))
        keys.update(re.findall(r'property_get_\w+\([\w>.-]+,\s*"(\w+)"', code))
        keys.update(re.findall(r'\.key = "(\w+)"', code))
    return {key for key in keys if not NON_KEY_PATTERN.fullmatch(key)}


def list_keys_in_reference(reference):
    keys = set()
    for section in reference.split("\n### ")[1:]:
        prefix = "".join(re.findall(r"^Key prefix: `(.*)`$", section, re.M))
        for key_cell in re.findall(r"^\| (`.*?`) \|", section, re.M):
            keys.update(prefix + key for key in re.findall(r"`([^`]+)`", key_cell))
    return keys


def test_reference_lists_every_key(walrelay):
    source_keys = list_keys_in_source()
    listed_keys = list_keys_in_reference(walrelay("help", "debezium-keys").expect_exit(0).stdout)
    assert {"slot.name", "hostname", "negate", "partitions", "route.by.field", "schemas.enable"} <= source_keys
    assert {"converters", "column.mask.*"} <= listed_keys
    missing_keys = [
        key
        for key in source_keys
        if not any(f".{listed_key.rstrip('*')}".endswith(f".{key.rstrip('*')}") for listed_key in listed_keys)
    ]
    assert sorted(missing_keys) == []


def test_documentation_page_ends_with_the_reference(walrelay):
    reference = walrelay("help", "debezium-keys").expect_exit(0).stdout
    assert (ROOT / "docs/debezium-keys.md").read_text().endswith(reference)
