"""Help, usage errors, the precedence of flags over variables, and `probe`."""

import re

import pytest

from harness.marks import POLL_FLAGS
from harness.relay import EXIT_USAGE, LOG_LINE, is_sanitized
from harness.server import HOST, reserve_port
from harness.wait import wait_until

UNREACHABLE_BROKER = ["--brokers", f"{HOST}:{reserve_port()}"]


def test_version_flag_prints_semantic_version(walrelay):
    assert re.match(r"walrelay \d+\.\d+\.\d+", walrelay("--version").expect_exit(0).stdout)


@pytest.mark.parametrize(
    ("command", "expected"),
    [
        ([], ["run", "slot"]),
        (["run"], ["--database", "--brokers", "--until-caught-up", "outbox.event.${routedByValue}"]),
        (["slot", "create"], ["--backfill"]),
        (["slot", "recover"], ["--resend gap|all|none", "--dry-run", "--checkpoint"]),
        (["slot", "drop"], ["--force"]),
    ],
    ids=["walrelay", "run", "slot create", "slot recover", "slot drop"],
)
def test_help_lists_commands_and_options(walrelay, command, expected):
    result = walrelay(*command, "--help").expect_exit(0)
    assert [text for text in expected if text not in result.stdout] == []
    assert result.stderr == ""


def test_help_aligns_description_after_long_flag(walrelay):
    lines = walrelay("run", "--help").expect_exit(0).stdout.splitlines()
    description_line = lines[lines.index("  --database-auth password|rds-iam") + 1]
    assert len(description_line) - len(description_line.lstrip()) == 34


@pytest.mark.parametrize(
    ("topic", "expected"),
    [("man", ".SH OPTIONS"), ("bash", "complete -F"), ("zsh", "#compdef walrelay"), ("fish", "complete -c walrelay")],
)
def test_help_prints_topic(walrelay, topic, expected):
    """test/packaging passes these documents to `man` and to the shells."""
    assert expected in walrelay("help", topic).expect_exit(0).stdout


USAGE_ERRORS = {
    "no command": ([], "run"),
    "misspelled command": (["rnu"], "run"),
    "misspelled flag": (["run", "--brokres", "x"], "--brokers"),
    "flag without its value": (["run", "--brokers"], "--brokers"),
    "unexpected argument": (["run", *UNREACHABLE_BROKER, "unexpected"], "argument 3"),
    "no brokers": (["run"], "--brokers"),
    "backfill is not an option of run": (["run", *UNREACHABLE_BROKER, "--backfill", "all"], "--backfill"),
    "invalid backfill": (["slot", "create", *UNREACHABLE_BROKER, "--backfill", "some"], "--backfill"),
    "recovery without brokers": (["slot", "recover"], "--brokers"),
    "invalid resend": (["slot", "recover", *UNREACHABLE_BROKER, "--resend", "some"], "gap|all|none"),
    "resend is not an option of run": (["run", *UNREACHABLE_BROKER, "--resend", "none"], "--resend"),
    "dry run is not an option of run": (["run", *UNREACHABLE_BROKER, "--dry-run"], "--dry-run"),
    "recovery of a polling relay": (["slot", "recover", *UNREACHABLE_BROKER, *POLL_FLAGS], "no slot to recover"),
    "gap policy of a polling relay": (["run", *UNREACHABLE_BROKER, *POLL_FLAGS, "--on-gap", "recover"], "--on-gap"),
    "exactly-once without a checkpoint": (
        ["run", *UNREACHABLE_BROKER, "--exactly-once", "--checkpoint", "none"],
        "--checkpoint none",
    ),
    "invalid duration": (["run", *UNREACHABLE_BROKER, "--give-up-after", "soon"], "--give-up-after"),
    "invalid slot name": (["run", *UNREACHABLE_BROKER, "--slot", "Not-Legal"], "Not-Legal"),
    "invalid topic template": (["run", *UNREACHABLE_BROKER, "--topic", "events.${nothing}"], "${nothing}"),
    "invalid connection string": (["run", *UNREACHABLE_BROKER, "--database", "colour=red"], "--database"),
    "property without a value": (["run", *UNREACHABLE_BROKER, "-X", "linger.ms"], "-X key=value"),
    "unknown property": (["run", *UNREACHABLE_BROKER, "-X", "no.such.property=1"], "no.such.property"),
    "probe without an address": (["probe"], "WALRELAY_HTTP"),
    "probe without a port": (["probe", "--http", HOST], "ADDRESS:PORT"),
    "property that risks data loss": (["run", *UNREACHABLE_BROKER, "-X", "acks=0"], "acks"),
    "alias of that property": (["run", *UNREACHABLE_BROKER, "-X", "request.required.acks=1"], "request.required.acks"),
    "property that risks reordering": (
        ["run", *UNREACHABLE_BROKER, "-X", "enable.idempotence=false"],
        "enable.idempotence",
    ),
}


@pytest.mark.parametrize(("arguments", "message_part"), USAGE_ERRORS.values(), ids=USAGE_ERRORS)
def test_usage_error_names_its_cause(walrelay, arguments, message_part):
    result = walrelay(*arguments).expect_exit(EXIT_USAGE)
    assert message_part in result.stderr
    assert result.stdout == ""


MISPLACED_SECRETS = {
    "unexpected argument": ["--database", "host=127.0.0.1", "password=hunter2"],
    "invalid connection string": ["--database", "postgresql://user:hunter2%zz@127.0.0.1/db"],
    "property without a key": ["-X", "hunter2"],
    "misspelled flag": ["--databse=postgresql://user:hunter2@127.0.0.1/db"],
}


@pytest.mark.parametrize("arguments", MISPLACED_SECRETS.values(), ids=MISPLACED_SECRETS)
def test_usage_error_does_not_print_secret(walrelay, arguments):
    assert "hunter2" not in walrelay("run", *UNREACHABLE_BROKER, *arguments).expect_exit(EXIT_USAGE).stderr


def test_usage_error_names_invalid_variable(walrelay):
    result = walrelay("run", *UNREACHABLE_BROKER, env={"WALRELAY_GIVE_UP_AFTER": "soon"}).expect_exit(EXIT_USAGE)
    assert "WALRELAY_GIVE_UP_AFTER" in result.stderr


def test_variables_alone_configure_a_run(pipeline, walrelay):
    pipeline.create_table("second_outbox")
    pipeline.insert(3)
    pipeline.insert(3, "second_outbox")
    variables = {f"WALRELAY_{flag[2:].upper().replace('-', '_')}": value for flag, value in pipeline.options.items()}
    variables |= {"WALRELAY_TABLE": "outbox,second_outbox", "WALRELAY_UNTIL_CAUGHT_UP": "true"}
    walrelay("run", env=variables).expect_exit(0)
    pipeline.verify("outbox", "second_outbox")


def test_flags_override_variables(pipeline):
    pipeline.insert(3)
    pipeline.catch_up("--slot=by_flag", "--table=outbox", env={"WALRELAY_SLOT": "other", "WALRELAY_TABLE": "missing"})
    assert pipeline.database.list_slots() == ["by_flag"]
    pipeline.verify()


def test_database_defaults_to_libpq_variables(pipeline, postgres):
    del pipeline.options["--database"]
    pipeline.insert(3)
    libpq_variables = {
        "PGHOST": HOST,
        "PGPORT": str(postgres.port),
        "PGUSER": "postgres",
        "PGDATABASE": pipeline.database.name,
    }
    pipeline.catch_up(env=libpq_variables)
    pipeline.verify()


def test_unreachable_host_among_several_is_skipped(pipeline, postgres):
    ports = f"{reserve_port()},{postgres.port}"
    pipeline.options["--database"] = f"host={HOST},{HOST} port={ports} user=postgres dbname={pipeline.database.name}"
    pipeline.insert(3)
    pipeline.catch_up()
    pipeline.verify()


def test_log_has_one_timestamped_line_per_message_and_no_payload(pipeline):
    pipeline.insert(payload="""'"confidential"'""")
    relay = pipeline.catch_up()
    assert relay.get_messages(f'streaming from slot "{pipeline.slot.name}"')
    assert [line for line in relay.stderr.splitlines() if not LOG_LINE.fullmatch(line)] == []
    assert "confidential" not in relay.stderr
    assert relay.stdout == ""


@pytest.mark.parametrize(
    ("listen_host", "expected_host"), [(HOST, HOST), ("0.0.0.0", HOST), ("", HOST), ("[::]", "[::1]")]
)
def test_probe_uses_loopback_for_wildcard_address_and_fails_without_response(walrelay, listen_host, expected_host):
    port = reserve_port()
    probe = walrelay("probe", "--http", f"{listen_host}:{port}").expect_exit(1)
    assert probe.stdout.startswith(f"no response from http://{expected_host}:{port}/readyz: ")


def test_probe_reports_relay_state_and_ignores_proxy(pipeline, walrelay):
    variables = {"WALRELAY_HTTP": f"{HOST}:{reserve_port()}", "http_proxy": f"http://{HOST}:{reserve_port()}"}
    pipeline.start(env=variables)
    wait_until("the probe to pass", lambda: walrelay("probe", env=variables).wait().exit_code == 0)
    pipeline.sql("ALTER PUBLICATION walrelay DROP TABLE outbox")
    wait_until("the blocked state", lambda: walrelay("probe", env=variables).wait().stdout.startswith("blocked: "))
    assert "outbox" in walrelay("probe", env=variables).expect_exit(1).stdout


def test_release_build_allocates_with_mimalloc(walrelay):
    bindings = walrelay("--version", env={"LD_DEBUG": "bindings"}).expect_exit(0).stderr
    allocators = set(re.findall(r"libpq\S* \[0\] to \S*/(lib[a-z]+)\S* \[0\]: normal symbol `malloc'", bindings))
    assert allocators == {"libasan" if is_sanitized() else "libmimalloc"}
