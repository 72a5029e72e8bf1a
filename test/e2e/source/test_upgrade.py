"""The current build continues from what the first release stored, and the two are never both the leader."""

import fcntl
import os
import subprocess
from pathlib import Path

import pytest

from harness.dead_letters import DEAD_LETTER_FLAGS, insert_unroutable
from harness.marks import POLL_FLAGS, add_mark_columns, wait_until_marked
from harness.modes import in_both_modes

ROOT = Path(__file__).parents[3]
# Wrote version 1 of the dead-letter table and of the position in Kafka.
RELEASE_COMMIT = "c5486b1"


@pytest.fixture(scope="session")
def old_program():
    """Builds RELEASE_COMMIT from the repository's history, once for each checkout."""
    directory = ROOT / "build" / f"release-{RELEASE_COMMIT}"
    directory.mkdir(parents=True, exist_ok=True)
    program = directory / "build/walrelay"
    with (directory / "lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not program.exists():
            archive = subprocess.check_output(["git", "archive", RELEASE_COMMIT], cwd=ROOT)
            subprocess.run(["tar", "-x", "-C", directory], input=archive, check=True)
            # Without the variables of an enclosing make, such as SANITIZE and BUILD.
            environment = {"PATH": os.environ["PATH"]}
            subprocess.run(["make", "-s", "-j2", "CFLAGS=-O0"], cwd=directory, env=environment, check=True)
    return program


@in_both_modes
def test_new_build_continues_from_slot_and_dead_letters(pipeline, dead_letters, old_program, mode):
    flags = (*DEAD_LETTER_FLAGS, *mode.flags)
    insert_unroutable(pipeline, key="'from snapshot'", behind=1)
    pipeline.insert(3)
    pipeline.catch_up(*flags, program=old_program)
    insert_unroutable(pipeline, key="'from stream'", behind=1)
    pipeline.insert(3)
    pipeline.catch_up(*flags, program=old_program)
    pipeline.kafka.wait_for_open_transactions(pipeline.prefix)
    dead_letters.verify([1, 2, 6, 7])

    pipeline.insert(aggregate_id="'from snapshot'")
    pipeline.insert(aggregate_id="'from stream'")
    pipeline.insert(3)
    pipeline.catch_up(*flags)
    pipeline.kafka.wait_for_open_transactions(pipeline.prefix)
    dead_letters.verify([1, 2, 6, 7, 11, 12])

    dead_letters.fix_rows()
    dead_letters.command("retry", "--all")
    pipeline.catch_up(*flags)
    pipeline.kafka.wait_for_open_transactions(pipeline.prefix)
    dead_letters.verify([])


@pytest.mark.parametrize("is_upgrade", [True, False], ids=["upgrade", "rollback"])
def test_exactly_once_position_is_read_by_other_build(pipeline, old_program, is_upgrade):
    """The slot is rewound to before the stored position, so only that position can prevent duplicates."""
    first_program, second_program = (old_program, None) if is_upgrade else (None, old_program)
    pipeline.create_slot("--exactly-once")
    pipeline.sql("SELECT pg_copy_logical_replication_slot(%s, %s)", pipeline.slot.name, f"{pipeline.slot.name}_saved")
    pipeline.insert(10)
    pipeline.catch_up("--exactly-once", program=first_program)
    pipeline.slot.drop()
    pipeline.sql("SELECT pg_copy_logical_replication_slot(%s, %s)", f"{pipeline.slot.name}_saved", pipeline.slot.name)
    assert pipeline.slot.count_unconfirmed_events() == 10

    pipeline.insert(10)
    pipeline.catch_up("--exactly-once", program=second_program)
    pipeline.kafka.wait_for_open_transactions(pipeline.prefix)
    pipeline.verify()


def test_slot_of_first_release_is_adopted_and_later_gaps_are_detected(pipeline, old_program):
    pipeline.insert(10)
    pipeline.catch_up(program=old_program)
    pipeline.insert(10)
    relay = pipeline.catch_up()
    assert any("no checkpoint" in message for message in relay.get_messages())
    assert relay.get_errors() == []
    pipeline.insert(10)
    pipeline.slot.advance()
    assert "walrelay slot recover" in pipeline.expect_blocked()
    pipeline.recover()
    pipeline.verify()


def test_second_upgrade_after_a_rollback_accepts_the_advanced_slot_with_resend_none(pipeline, old_program):
    """The first release advances the slot without updating the checkpoint."""
    pipeline.insert(10)
    pipeline.catch_up()
    pipeline.insert(10)
    pipeline.catch_up(program=old_program)
    pipeline.insert(10)
    assert "walrelay slot recover" in pipeline.expect_blocked()
    pipeline.recover("--resend", "none")
    pipeline.catch_up()
    pipeline.verify()


def test_builds_exclude_each_other_as_leader_and_standby(pipeline, old_program):
    old_leader = pipeline.start(program=old_program)
    new_relay = pipeline.launch("run")
    new_relay.wait_for_message("standby: ")
    pipeline.deliver()
    assert not new_relay.get_messages("streaming from slot")

    old_leader.stop()
    new_relay.wait_until_streaming()
    old_standby = pipeline.launch("run", program=old_program)
    old_standby.wait_for_message("standby: ")
    pipeline.deliver()
    assert not old_standby.get_messages("streaming from slot")

    new_relay.stop()
    old_standby.wait_until_streaming()
    pipeline.deliver()
    pipeline.verify()


@pytest.mark.parametrize("is_old_leader", [True, False], ids=["old leader", "new leader"])
def test_polling_builds_exclude_each_other_by_leader_lock_alone(pipeline, old_program, is_old_leader):
    leader_program, standby_program = (old_program, None) if is_old_leader else (None, old_program)
    add_mark_columns(pipeline)
    pipeline.insert(10)
    leader = pipeline.launch("run", *POLL_FLAGS, program=leader_program)
    wait_until_marked(pipeline)
    standby = pipeline.launch("run", *POLL_FLAGS, program=standby_program)
    standby.wait_for_message("standby: ")
    leader.stop()
    pipeline.insert(10)
    wait_until_marked(pipeline)
    pipeline.verify()
