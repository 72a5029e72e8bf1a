"""The base class of temporary servers: a temporary directory, a loopback port and a child process."""

import os
import random
import shutil
import signal
import socket
import subprocess
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Self

from harness.wait import DEFAULT_TIMEOUT_SECONDS, wait_until

HOST = "127.0.0.1"

_reservations: list[socket.socket] = []


def reserve_port() -> int:
    """Returns a free port and reserves it for this process, so that a restarted server can bind it again."""
    while True:
        port = random.SystemRandom().randrange(10_000, 32_000)  # Below Linux's ephemeral port range.
        reservation = socket.socket(socket.AF_UNIX)
        try:
            reservation.bind(f"\0walrelay-test-port-{port}")  # Excludes other test processes.
            socket.create_server((HOST, port)).close()
        except OSError:
            reservation.close()
        else:
            _reservations.append(reservation)
            return port


def get_clean_environment() -> dict[str, str]:
    """Returns the environment without the variables that could point a child process at the developer's servers."""
    return {name: value for name, value in os.environ.items() if not name.startswith(("PG", "WALRELAY"))}


class Server:
    """A context manager: entering starts the server; leaving kills it and removes its directory."""

    kill_signal = signal.SIGKILL
    user_for_root: str | None = None  # For programs that refuse to run as root.

    def __init__(self) -> None:
        self.directory = Path(tempfile.mkdtemp(prefix=f"walrelay-{type(self).__name__.lower()}-"))
        self.log = self.directory / "log"
        self.port = reserve_port()
        self.process: subprocess.Popen | None = None
        self.user = self.user_for_root if os.geteuid() == 0 else None
        if self.user:
            shutil.chown(self.directory, self.user)

    def prepare(self) -> None:
        """Initializes `directory` before the first start."""

    def command(self) -> list[str]:
        raise NotImplementedError

    def is_ready(self) -> bool:
        with socket.socket() as probe:
            return probe.connect_ex((HOST, self.port)) == 0

    def spawn(self, command: list[str]) -> subprocess.Popen:
        with self.log.open("ab") as log:
            return subprocess.Popen(
                command, stdout=log, stderr=log, cwd=self.directory, user=self.user, env=get_clean_environment()
            )

    def run(self, command: list[str]) -> None:
        if self.spawn(command).wait() != 0:
            raise RuntimeError(f"{command[0]} failed:\n{self.log.read_text()}")

    def launch(self) -> None:
        self.process = self.spawn(self.command())

    def wait_until(self, condition: Callable[[], bool]) -> None:
        def evaluate_condition() -> bool:
            if self.process.poll() is not None:
                raise RuntimeError(f"{type(self).__name__} exited:\n{self.log.read_text()[-4000:]}")
            return condition()

        wait_until(f"{type(self).__name__} to start", evaluate_condition)

    def start(self) -> None:
        self.launch()
        self.wait_until(self.is_ready)

    def stop(self, stop_signal: signal.Signals = signal.SIGTERM, seconds: float = DEFAULT_TIMEOUT_SECONDS) -> None:
        if self.process:
            self.process.send_signal(stop_signal)
            self.process.wait(seconds)

    def close(self) -> None:
        self.stop(self.kill_signal)
        shutil.rmtree(self.directory, ignore_errors=True)

    def __enter__(self) -> Self:
        try:
            self.prepare()
            self.start()
        except BaseException:
            self.close()
            raise
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
