"""With --log-format json, every line on standard error is a JSON object, including the output of libraries."""

import json

import pytest

from harness.relay import EXIT_BLOCKED, EXIT_USAGE

JSON_LOG_FLAGS = ("--log-format", "json")


def parse_log_entries(relay):
    assert "\ufffd" not in relay.stderr, "a byte was not UTF-8"
    lines = [json.loads(line) for line in relay.stderr.split("\n")[:-1]]
    assert all(line.keys() - {"remedy"} == {"time", "level", "message"} for line in lines)
    return lines


def test_hint_is_a_separate_field_and_invalid_utf8_is_escaped(new_pipeline):
    pipeline = new_pipeline(encoding="SQL_ASCII")
    pipeline.create_slot()
    pipeline.insert(aggregate_type=r"""E'a"\n\xff\xc3\xa9\xed\xa0\x80'""")
    relay = pipeline.launch("run --until-caught-up", *JSON_LOG_FLAGS).expect_exit(EXIT_BLOCKED)
    [error] = [line for line in parse_log_entries(relay) if line["level"] == "error"]
    assert error["message"].startswith("blocked: ")
    assert 'a"\n\\xffé\\xed\\xa0\\x80' in error["message"]
    assert error["remedy"].endswith("walrelay dead-letters park 1")


def test_library_output_is_wrapped_in_json(pipeline, tmp_path):
    password_file = tmp_path / "passwords"
    password_file.touch()
    password_file.chmod(0o644)
    relay = pipeline.catch_up(*JSON_LOG_FLAGS, "-X", "debug=broker", env={"PGPASSFILE": str(password_file)})
    messages = "\n".join(line["message"] for line in parse_log_entries(relay))
    assert "has group or world access" in messages
    assert "|CONNECT|" in messages


@pytest.mark.parametrize(
    ("arguments", "env"),
    [
        (["run", "--no-such-flag", *JSON_LOG_FLAGS], {}),
        (["run", "--no-such-flag", "--log-format=JSON"], {}),
        (["rnu"], {"WALRELAY_LOG_FORMAT": "json"}),
    ],
)
def test_usage_error_is_json(walrelay, arguments, env):
    [line] = parse_log_entries(walrelay(*arguments, env=env).expect_exit(EXIT_USAGE))
    assert line["level"] == "error"
    assert "Remedy: " in line["message"]
