"""scripts/layers.py reports each kind of violation in a small tree that is compiled for the test."""

import subprocess
import sys
from pathlib import Path

import pytest

SCRIPT = Path(__file__).parents[3] / "scripts/layers.py"
VALID_TREE = {
    "src/base/log.c": "void log_message(void) {}",
    "src/base/strings.c": "void string_trim(void) {}",
    "src/kafka/sink.c": "void log_message(void); void sink_open(void) { log_message(); }",
    "src/core/relay.c": "void string_trim(void); void relay_step(void) { string_trim(); }",
}


def build_caller(symbol):
    return f"void {symbol}(void); void call_it(void) {{ {symbol}(); }}"


def run_layer_check(directory, sources):
    for name, text in (VALID_TREE | sources).items():
        path = directory / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text + "\n")
        if path.suffix == ".c":
            subprocess.run(["cc", "-w", "-fno-builtin", "-c", path, "-o", path.with_suffix(".o")], check=True)
    return subprocess.run([sys.executable, SCRIPT, "."], cwd=directory, capture_output=True, text=True, check=False)


def test_valid_tree_passes(tmp_path):
    result = run_layer_check(tmp_path, {})
    assert (result.returncode, result.stderr) == (0, "")


@pytest.mark.parametrize(
    ("sources", "expected_message"),
    [
        ({"include/walrelay/core/a.h": '#include "walrelay/kafka/sink.h"'}, "core may not include walrelay/kafka/"),
        ({"include/walrelay/source/a.h": "#include <libpq-fe.h>"}, "only files in src/postgres may include"),
        ({"include/walrelay/model/a.h": "#include <uv.h>"}, "pure code may not include uv.h"),
        ({"src/postgres/a.c": build_caller("sink_open")}, "postgres may not use sink_open of src/kafka/sink.c"),
        ({"src/record/codec/a.c": build_caller("clock_gettime")}, "pure code may not use clock_gettime"),
        ({"src/core/a.c": build_caller("log_message")}, "pure code may not use log_message"),
        ({"src/source/a.c": build_caller("pthread_create")}, "only async may use pthread_create"),
        ({"src/config/a.c": build_caller("getenv")}, "only cli may use getenv"),
        ({"src/unlisted/a.c": ""}, "directory unlisted is missing"),
        (
            {"src/net/a.c": build_caller("b"), "src/net/b.c": "void call_it(void); void b(void) { call_it(); }"},
            "call cycle between files: src/net/a.c -> src/net/b.c -> src/net/a.c",
        ),
    ],
)
def test_violation_is_reported(tmp_path, sources, expected_message):
    result = run_layer_check(tmp_path, sources)
    assert result.returncode == 1
    assert expected_message in result.stderr
