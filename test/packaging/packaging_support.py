"""Helpers shared by the packaging tests."""

import os
import subprocess
from pathlib import Path
from urllib.error import URLError
from urllib.request import ProxyHandler, build_opener

from harness.relay import PROGRAM
from harness.server import get_clean_environment

ROOT = Path(__file__).parents[2]


def run_command(*command, env=None, **launch_options) -> subprocess.CompletedProcess:
    """Run `command` without the variables of the `make` that runs the tests, which a nested `make` would inherit."""
    inherited = {
        name: value for name, value in get_clean_environment().items() if not name.startswith(("MAKE", "MFLAGS"))
    }
    arguments = [os.fspath(argument) for argument in command]
    return subprocess.run(arguments, capture_output=True, text=True, env=inherited | (env or {}), **launch_options)


def get_output(*command, **launch_options) -> str:
    result = run_command(*command, **launch_options)
    assert result.returncode == 0, (
        f"{command[0]} exited with {result.returncode}:\n{result.stdout[-4000:]}{result.stderr}"
    )
    return result.stdout


def get_version() -> str:
    return get_output(PROGRAM, "--version").split()[1]


def is_url_ok(url: str) -> bool:
    try:
        with build_opener(ProxyHandler({})).open(url) as response:
            return response.status == 200
    except URLError:
        return False


def relay_backlog_and_stream(pipeline) -> None:
    """Verify that the relay delivers both existing rows and newly inserted ones."""
    pipeline.insert(5)
    relay = pipeline.start()
    pipeline.deliver(5)
    relay.stop()
    pipeline.verify()
