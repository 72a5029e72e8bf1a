"""One walrelay process. WALRELAY names the program under test."""

import os
import pty
import re
import signal
import subprocess
import termios
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Self

from harness.server import HOST, get_clean_environment, reserve_port
from harness.wait import DEFAULT_TIMEOUT_SECONDS, wait_until

PROGRAM = Path(os.environ.get("WALRELAY") or Path(__file__).parents[3] / "build" / "walrelay").resolve()

EXIT_USAGE = 2
EXIT_BLOCKED = 3

LOG_LINE = re.compile(r"(?P<time>\d{4}-\d\d-\d\dT[\d:.]+Z) +(?P<level>\w+) +(?P<message>.*)")
SANITIZER_REPORT = re.compile(r"\w+Sanitizer|: runtime error: ")
CRASHES = {-signal.SIGABRT, -signal.SIGBUS, -signal.SIGFPE, -signal.SIGILL, -signal.SIGPIPE, -signal.SIGSEGV}

# Without --database, libpq would connect to the machine's default server.
NO_DEFAULT_SERVER = {"PGHOST": HOST, "PGPORT": str(reserve_port())}


class Relay:
    def __init__(
        self,
        arguments: list[str],
        env: dict[str, str] | None = None,
        terminal: bool = False,
        program: Path | None = None,
    ) -> None:
        """With `terminal`, standard error is a pseudo-terminal instead of a pipe. `program` replaces PROGRAM."""
        self.arguments = arguments
        self._stdout, self._stderr = bytearray(), bytearray()
        stdout, stderr = os.pipe(), _open_terminal() if terminal else os.pipe()
        env = {**get_clean_environment(), **NO_DEFAULT_SERVER, "UBSAN_OPTIONS": "print_stacktrace=1", **(env or {})}
        self.process = subprocess.Popen(
            [program or PROGRAM, *arguments], stdin=subprocess.DEVNULL, stdout=stdout[1], stderr=stderr[1], env=env
        )
        self._readers = [_start_output_reader(*stdout, self._stdout), _start_output_reader(*stderr, self._stderr)]

    @property
    def stdout(self) -> str:
        return self._stdout.decode(errors="replace")

    @property
    def stderr(self) -> str:
        return self._stderr.decode(errors="replace")

    @property
    def exit_code(self) -> int | None:
        """None while it runs; minus the signal's number if one killed it."""
        return self.process.poll()

    def get_messages(self, prefix: str = "") -> list[str]:
        """The complete log messages that begin with `prefix`, without their time and level."""
        return [line["message"] for line in self._parse_log() if line["message"].startswith(prefix)]

    def get_errors(self) -> list[str]:
        return [line["message"] for line in self._parse_log() if line["level"].lower() == "error"]

    def _parse_log(self) -> list[re.Match]:
        return [line for text in self.stderr.split("\n")[:-1] if (line := LOG_LINE.match(text))]

    def wait_for_message(self, prefix: str, count: int = 1) -> str:
        """Waits until `count` messages have begun with `prefix`, and returns the last of them."""

        def find_messages() -> list[str]:
            ended = not any(reader.is_alive() for reader in self._readers)
            found = self.get_messages(prefix)[count - 1 :]
            assert found or not ended, f"walrelay exited with {self.wait().exit_code} before it logged {prefix!r}"
            return found

        return wait_until(f"walrelay to log {prefix!r}", find_messages)[0]

    def wait_until_streaming(self, count: int = 1) -> Self:
        self.wait_for_message("streaming from slot", count)
        return self

    def wait(self) -> Self:
        self.process.wait(DEFAULT_TIMEOUT_SECONDS)
        for reader in self._readers:
            reader.join()
        return self

    def expect_exit(self, code: int) -> Self:
        assert self.wait().exit_code == code, f"walrelay exited with {self.exit_code}, not {code}"
        return self

    def send(self, number: signal.Signals) -> Self:
        self.process.send_signal(number)
        return self

    @contextmanager
    def suspend_process(self) -> Iterator[None]:
        self.send(signal.SIGSTOP)
        try:
            wait_until("walrelay to be suspended", lambda: self._read_proc_status("State") == "T")
            yield
        finally:
            self.send(signal.SIGCONT)

    def get_peak_memory_megabytes(self) -> float:
        """Returns the peak resident memory of the process (VmHWM)."""
        return int(self._read_proc_status("VmHWM")) * 1024 / 1e6

    def _read_proc_status(self, field: str) -> str:
        return re.search(rf"^{field}:\s+(\S+)", Path(f"/proc/{self.process.pid}/status").read_text(), re.M)[1]

    def stop(self) -> Self:
        return self.send(signal.SIGTERM).expect_exit(0)

    def kill(self) -> Self:
        return self.send(signal.SIGKILL).wait()

    def close(self) -> None:
        """Ends the process and fails on a crash or sanitizer report. SIGTERM comes first, for the leak check."""
        try:
            self.send(signal.SIGCONT).send(signal.SIGTERM).wait()
        finally:
            self.kill()
        assert not SANITIZER_REPORT.search(self.stderr), f"a sanitizer reported:\n{self.stderr}"
        assert self.exit_code not in CRASHES, f"walrelay crashed with signal {-self.exit_code}:\n{self.stderr}"


def is_sanitized() -> bool:
    """Returns whether the program is built with AddressSanitizer, which makes its memory use unrepresentative."""
    return b"__asan_init" in PROGRAM.read_bytes()


def _open_terminal() -> tuple[int, int]:
    read_fd, write_fd = pty.openpty()
    termios.tcsetwinsize(write_fd, (24, 100))
    return read_fd, write_fd


def _start_output_reader(read_fd: int, write_fd: int, output: bytearray) -> threading.Thread:
    def read() -> None:
        with suppress(OSError):  # A pseudo-terminal ends with an error instead of an empty read.
            while chunk := os.read(read_fd, 65536):
                output.extend(chunk)
        os.close(read_fd)

    os.close(write_fd)
    reader = threading.Thread(target=read, daemon=True)
    reader.start()
    return reader
