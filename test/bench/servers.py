"""PostgreSQL and Kafka, reachable directly, through TLS, and through proxies that add network latency."""

import queue
import shutil
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, suppress
from io import BufferedReader

from systems import POSTGRES_SETTINGS, enable_full_jit

from harness.certificates import STORE_PASSWORD, CertificateAuthority
from harness.kafka import Kafka
from harness.postgres import Postgres
from harness.proxy import Proxy
from harness.server import HOST, reserve_port

ROUND_TRIP_SECONDS = 0.010
CHUNK_BYTES = 4 << 20
READ_INTERVAL_SECONDS = 0.0002


def delay_chunks(source: BufferedReader) -> Iterator[bytes]:
    """Adds latency without limiting bandwidth. Unlike a real link, it has no TCP window."""
    in_flight = queue.SimpleQueue()

    def read_chunks() -> None:
        with suppress(OSError, ValueError):
            while chunk := source.read1(CHUNK_BYTES):
                in_flight.put((time.monotonic() + ROUND_TRIP_SECONDS / 2, chunk))
                time.sleep(READ_INTERVAL_SECONDS)  # One read for each message would be too slow in Python.
        in_flight.put(None)

    threading.Thread(target=read_chunks, daemon=True).start()
    for delivery_time, chunk in iter(in_flight.get, None):
        time.sleep(max(delivery_time - time.monotonic(), 0))
        yield chunk


class Servers:
    def __init__(self, cleanup: ExitStack) -> None:
        postgres = Postgres(**POSTGRES_SETTINGS, ssl="on", ssl_cert_file="../db.crt", ssl_key_file="../db.key")
        authority = CertificateAuthority(postgres.directory)
        key = authority.issue("db").key
        if postgres.user:
            shutil.chown(key, postgres.user)
        self.ca_file = str(authority.certificate)
        self.postgres = cleanup.enter_context(postgres)
        self.delayed_postgres_port = cleanup.enter_context(Proxy(postgres.port, delay_chunks, delay_chunks)).port

        kafka, proxied_port = enable_full_jit(Kafka()), reserve_port()
        [broker] = kafka.brokers
        self.tls_brokers = f"{HOST}:{reserve_port()}"
        self.delayed_brokers = f"{HOST}:{cleanup.enter_context(Proxy(proxied_port, delay_chunks, delay_chunks)).port}"
        direct_listeners = f"PLAINTEXT://{broker.address},SSL://{self.tls_brokers}"
        kafka.settings |= {
            "listeners": f"{direct_listeners},DELAYED://{HOST}:{proxied_port},CONTROLLER://{broker.controller_address}",
            "advertised.listeners": f"{direct_listeners},DELAYED://{self.delayed_brokers}",
            "listener.security.protocol.map": "PLAINTEXT:PLAINTEXT,SSL:SSL,DELAYED:PLAINTEXT,CONTROLLER:PLAINTEXT",
            "ssl.keystore.type": "PKCS12",
            "ssl.keystore.location": authority.issue("broker").create_key_store(),
            "ssl.keystore.password": STORE_PASSWORD,
        }
        self.kafka = cleanup.enter_context(kafka)
