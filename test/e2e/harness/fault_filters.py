"""Proxy filters that interrupt the connection to PostgreSQL at a chosen message."""

import threading
from collections.abc import Callable, Iterator
from io import BufferedReader
from typing import Self

from harness.wait import wait_until


class MessageTrigger:
    """Forwards client messages up to the first for which `matches(tag + body)` is true, and drops the rest."""

    def __init__(self, matches: Callable[[bytes], bool]) -> None:
        self.matches = matches
        self.last: bytes | None = None

    def __call__(self, source: BufferedReader) -> Iterator[bytes]:
        yield _read_length_prefixed(source)  # The start-up packet has no tag.
        while tag := source.read(1):
            rest = _read_length_prefixed(source)
            if self.last is None:
                is_match = self.matches(tag + rest[4:])
                yield tag + rest
                if is_match:
                    self.last = tag + rest[4:]

    def wait(self) -> bytes:
        return wait_until("the matching message", lambda: self.last)


def _read_length_prefixed(source: BufferedReader) -> bytes:
    length = source.read(4)
    return length + source.read(max(int.from_bytes(length) - 4, 0))


class BlackholeFilter:
    """A filter for both directions. Once started, it forwards nothing, not even EOF, until the `with` block ends."""

    def __init__(self, at: bytes | None = None) -> None:
        """With `at`, the filter starts when those bytes appear in the traffic."""
        self.at = at
        self.is_started = False
        self._allows_new_connections = True
        self._closed = threading.Event()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._closed.set()

    def begin(self, allow_new_connections: bool = False) -> None:
        """Starts dropping. `allow_new_connections` simulates a firewall that lost its state, instead of a dead host."""
        self._allows_new_connections = allow_new_connections
        self.is_started = True

    def __call__(self, source: BufferedReader) -> Iterator[bytes]:
        is_exempt = self.is_started and self._allows_new_connections
        while True:
            try:
                chunk = source.read1()
            except OSError:
                chunk = b""
            if self.at and self.at in chunk:
                self.begin()
            if self.is_started and not is_exempt:
                self._closed.wait()
                return
            if not chunk:
                return
            yield chunk
