"""A loopback proxy in front of every broker, in which a test can delay or drop a request, or alter its response."""

import socket
import threading
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from typing import Self

from harness.kafka import Broker, Kafka
from harness.server import HOST

PRODUCE, METADATA, FIND_COORDINATOR, END_TRANSACTION = 0, 3, 10, 26
FIRST_COMPACT_PRODUCE = 9


@dataclass
class Request:
    broker: Broker
    connection: int  # Counts from 0, in the order of connecting.
    body: bytes
    forward: Callable[[], bytes]  # Sends it to the broker, and returns the response.

    @property
    def kind(self) -> int:
        return int.from_bytes(self.body[:2])

    def with_error(self, response: bytes, topic: str, code: int) -> bytes:
        """The response to this produce request, with another error code for its partition."""
        count_size = 1 if int.from_bytes(self.body[2:4]) >= FIRST_COMPACT_PRODUCE else 4
        at = response.index(topic.encode()) + len(topic) + count_size + 4
        return response[:at] + code.to_bytes(2, signed=True) + response[at + 2 :]


# Returns the response for the client. After None, the connection stays open but never responds again.
Rule = Callable[[Request], bytes | None]


class KafkaProxy:
    """Clients that start from `address` keep using the proxy, because it rewrites the advertised addresses."""

    def __init__(self, kafka: Kafka) -> None:
        self.rule: Rule = lambda request: request.forward()
        self._listeners = {broker: socket.create_server((HOST, 0)) for broker in kafka.brokers}
        self._ports = {broker.port: listener.getsockname()[1] for broker, listener in self._listeners.items()}
        self._clients: list[socket.socket] = []
        self.address = ",".join(f"{HOST}:{port}" for port in self._ports.values())

    def __enter__(self) -> Self:
        for broker in self._listeners:
            threading.Thread(target=self._accept, args=[broker], daemon=True).start()
        return self

    def __exit__(self, *_: object) -> None:
        for open_socket in [*self._listeners.values(), *self._clients]:
            with suppress(OSError):
                open_socket.shutdown(socket.SHUT_RDWR)
            open_socket.close()

    def apply_once(self, matches: Callable[[Request], bool], rule: Rule) -> threading.Event:
        """Applies `rule` to the next request that matches. The event is set when it has been applied."""
        match_lock, applied = threading.Lock(), threading.Event()

        def apply(request: Request) -> bytes | None:
            if not (matches(request) and match_lock.acquire(blocking=False)):
                return request.forward()
            response = rule(request)
            applied.set()
            return response

        self.rule = apply
        return applied

    def blackhole_open_connections(self) -> None:
        """Drops all traffic of the open connections, as a firewall that lost its state does. New connections work."""
        open_count = len(self._clients)
        self.rule = lambda request: request.forward() if request.connection >= open_count else None

    def _accept(self, broker: Broker) -> None:
        with suppress(OSError):
            while True:
                client = self._listeners[broker].accept()[0]
                self._clients.append(client)
                threading.Thread(target=self._serve, args=[broker, client, len(self._clients) - 1], daemon=True).start()

    def _serve(self, broker: Broker, client: socket.socket, number: int) -> None:
        """One request at a time, as a broker serves them."""
        with suppress(OSError), client, socket.create_connection((HOST, broker.port)) as server:
            client.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            while True:
                body = _receive(client)
                request = Request(broker, number, body, lambda body=body: _exchange(server, body))
                if (response := self.rule(request)) is None:
                    break
                _send(
                    client,
                    self._rewrite_addresses(response) if request.kind in (METADATA, FIND_COORDINATOR) else response,
                )
            while client.recv(65536):
                pass

    def _rewrite_addresses(self, response: bytes) -> bytes:
        for broker_port, proxy_port in self._ports.items():
            response = response.replace(HOST.encode() + broker_port.to_bytes(4), HOST.encode() + proxy_port.to_bytes(4))
        return response


def _receive(source: socket.socket) -> bytes:
    def receive_exactly(size: int) -> bytes:
        data = source.recv(size, socket.MSG_WAITALL)
        if len(data) < size:
            raise ConnectionResetError
        return data

    return receive_exactly(int.from_bytes(receive_exactly(4)))


def _send(target: socket.socket, body: bytes) -> None:
    target.sendall(len(body).to_bytes(4) + body)


def _exchange(server: socket.socket, body: bytes) -> bytes:
    _send(server, body)
    return _receive(server)
