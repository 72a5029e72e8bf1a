"""A loopback TCP proxy that lets a test alter what a server sends."""

import socket
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from io import BufferedReader
from typing import Self

from harness.server import HOST

# Reads one direction of one connection, and yields the bytes to forward.
Filter = Callable[[BufferedReader], Iterator[bytes]]


def forward_unchanged(source: BufferedReader) -> Iterator[bytes]:
    while chunk := source.read1():
        yield chunk


class Throttle:
    """A filter that limits the bandwidth until `is_disabled` is set."""

    def __init__(self, bytes_per_second: int) -> None:
        self.rate = bytes_per_second
        self.is_disabled = False

    def __call__(self, source: BufferedReader) -> Iterator[bytes]:
        while chunk := source.read1(8192):
            yield chunk
            if not self.is_disabled:
                time.sleep(len(chunk) / self.rate)


def create_message_rewriter(rewrite: Callable[[bytes, bytes], bytes]) -> Filter:
    """A filter that replaces the body of each PostgreSQL message with `rewrite(tag, body)`."""

    def apply(source: BufferedReader) -> Iterator[bytes]:
        while tag := source.read(1):
            body = rewrite(tag, source.read(int.from_bytes(source.read(4)) - 4))
            yield tag + (len(body) + 4).to_bytes(4) + body

    return apply


class Proxy:
    def __init__(
        self, server_port: int, to_client: Filter = forward_unchanged, to_server: Filter = forward_unchanged
    ) -> None:
        self.server_port = server_port
        self.to_client, self.to_server = to_client, to_server
        self._listener = socket.create_server((HOST, 0))
        self._connections: list[socket.socket] = []
        self._acceptor = threading.Thread(target=self._accept, daemon=True)
        self.port = self._listener.getsockname()[1]

    def __enter__(self) -> Self:
        self._acceptor.start()
        return self

    def __exit__(self, *_: object) -> None:
        _shut_down(self._listener)
        self._acceptor.join()
        _shut_down(*self._connections)
        for open_socket in [self._listener, *self._connections]:
            open_socket.close()

    def _accept(self) -> None:
        with suppress(OSError):
            while True:
                self._serve(self._listener.accept()[0])

    def _serve(self, client: socket.socket) -> None:
        try:
            server = socket.create_connection((HOST, self.server_port))
        except ConnectionRefusedError:
            client.close()
            return
        self._connections += [client, server]
        for source, target, traffic_filter in (client, server, self.to_server), (server, client, self.to_client):
            target.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            threading.Thread(target=_forward, args=(source, target, traffic_filter), daemon=True).start()


def _forward(source: socket.socket, target: socket.socket, traffic_filter: Filter) -> None:
    with suppress(OSError), source.makefile("rb") as reader:
        for chunk in traffic_filter(reader):
            target.sendall(chunk)
    _shut_down(source, target)


def _shut_down(*sockets: socket.socket) -> None:
    for open_socket in sockets:
        with suppress(OSError):
            open_socket.shutdown(socket.SHUT_RDWR)
