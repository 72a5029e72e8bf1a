"""Long operations report progress: a log line every few seconds, or a progress bar on a terminal."""

import re

import pytest

from harness.wait import wait_until


def test_snapshot_logs_progress(pipeline):
    pipeline.insert_bulk()
    with pipeline.throttle_connection():
        relay = pipeline.launch("run", "--until-caught-up")
        line = relay.wait_for_message("backfill: ", count=2)  # The first line reports the start of the snapshot.
    assert re.fullmatch(r"backfill: \d\d?%, \d+ of 10000 rows, \d+/s, [\d.]+ (s|min) left", line)
    assert "\r" not in relay.expect_exit(0).stderr
    assert relay.stdout == ""
    pipeline.verify()


@pytest.mark.parametrize(
    ("transaction_count", "progress_pattern"),
    [(50, r"\d\d?%, [1-9]\.\d MB of WAL left"), (1, r"\d+ events into one large transaction")],
    ids=["many transactions", "one large transaction"],
)
def test_catching_up_logs_progress(pipeline, transaction_count, progress_pattern):
    pipeline.create_slot()
    pipeline.insert_bulk(transaction_count)
    with pipeline.throttle_connection():
        relay = pipeline.launch("run", "--until-caught-up")
        line = relay.wait_for_message("catching up: ")
    assert re.fullmatch(rf"catching up: {progress_pattern}, \d+/s", line)
    relay.expect_exit(0)
    pipeline.verify()


def test_terminal_gets_a_bar_that_is_redrawn_in_place(pipeline):
    pipeline.insert_bulk()
    with pipeline.throttle_connection():
        relay = pipeline.launch("run", "--until-caught-up", terminal=True, env={"TERM": "xterm"})
        wait_until("a redraw of the bar", lambda: re.search(r"backfill[^\n]*%[^\n]*\r[^\n]*backfill", relay.stderr))
    relay.expect_exit(0)
    pipeline.verify()
