"""One broker with a listener for each authentication method. The tests' own clients use the PLAINTEXT listener."""

import socket
from contextlib import suppress
from pathlib import Path

import confluent_kafka
from confluent_kafka.admin import (
    AdminClient,
    ScramCredentialInfo,
    ScramMechanism,
    UserScramCredentialUpsertion,
)

from harness.certificates import STORE_PASSWORD, CertificateAuthority
from harness.kafka import Kafka
from harness.kafka_acls import PASSWORD, USER
from harness.proxy import Proxy
from harness.server import HOST, reserve_port
from harness.token_services import AUDIENCE, ISSUER, SigningKey
from harness.wait import DEFAULT_TIMEOUT_SECONDS

SECURITY = "org.apache.kafka.common.security"
PROTOCOLS = {"tls": "SSL", "mutual": "SSL", "misnamed": "SSL", "sasl": "SASL_SSL", "bare": "SASL_PLAINTEXT"}
MECHANISMS = "PLAIN,SCRAM-SHA-256,SCRAM-SHA-512,OAUTHBEARER"


def to_property_flags(properties: dict[str, object]) -> list[str]:
    return [f"-X{key}={value}" for key, value in properties.items()]


def get_bundled_librdkafka_environment(directory: Path) -> dict[str, str]:
    """The environment in which walrelay loads the librdkafka of Python's client instead of the system's."""
    [library] = Path(confluent_kafka.__file__).parents[1].glob("confluent_kafka.libs/librdkafka*")
    (directory / "librdkafka.so.1").symlink_to(library)
    return {"LD_LIBRARY_PATH": f"{directory}:{library.parent}"}


class DisconnectingProxy(Proxy):
    def disconnect_clients(self) -> None:
        for connection in self._connections:
            with suppress(OSError):
                connection.shutdown(socket.SHUT_RDWR)


class AuthenticatingKafka(Kafka):
    """`misnamed` has another host's certificate, `bare` is SASL without TLS, and `sasl` is behind `proxy`."""

    def __init__(self) -> None:
        super().__init__()
        [broker] = self.brokers
        self.authority, self.signing_key = CertificateAuthority(broker.directory), SigningKey(broker.directory)
        self.ports = {name: reserve_port() for name in PROTOCOLS}
        self.proxy = DisconnectingProxy(self.ports["sasl"]).__enter__()
        listening = {name: f"{HOST}:{port}" for name, port in self.ports.items()} | {"plaintext": broker.address}
        self.addresses = listening | {"sasl": f"{HOST}:{self.proxy.port}"}
        key_set = self.signing_key.key_set.as_uri()
        broker.java.insert(1, f"-Dorg.apache.kafka.sasl.oauthbearer.allowed.urls={key_set}")
        protocols = PROTOCOLS | {"plaintext": "PLAINTEXT", "controller": "PLAINTEXT"}
        self.settings |= {
            "listeners": _format_listeners(listening | {"controller": broker.controller_address}, "://"),
            "advertised.listeners": _format_listeners(self.addresses, "://"),
            "listener.security.protocol.map": _format_listeners(protocols, ":"),
            "num.network.threads": 1,
            "ssl.keystore.type": "PKCS12",
            "ssl.keystore.location": self.authority.issue("broker").create_key_store(),
            "ssl.keystore.password": STORE_PASSWORD,
            "ssl.truststore.type": "PEM",
            "ssl.truststore.location": self.authority.certificate,
            "listener.name.mutual.ssl.client.auth": "required",
            "listener.name.misnamed.ssl.keystore.location": self.authority.issue(
                "other", "127.0.0.2"
            ).create_key_store(),
            "sasl.enabled.mechanisms": MECHANISMS,
            "sasl.oauthbearer.jwks.endpoint.url": key_set,
            "sasl.oauthbearer.expected.audience": AUDIENCE,
            "sasl.oauthbearer.expected.issuer": ISSUER,
        }
        modules = {
            "plain": f'plain.PlainLoginModule required user_{USER}="{PASSWORD}"',
            "scram-sha-256": "scram.ScramLoginModule required",
            "scram-sha-512": "scram.ScramLoginModule required",
            "oauthbearer": "oauthbearer.OAuthBearerLoginModule required",
        }
        validator = f"{SECURITY}.oauthbearer.OAuthBearerValidatorCallbackHandler"
        for prefix in "listener.name.sasl", "listener.name.bare":
            self.settings |= {f"{prefix}.{name}.sasl.jaas.config": f"{SECURITY}.{m};" for name, m in modules.items()}
            self.settings[f"{prefix}.oauthbearer.sasl.server.callback.handler.class"] = validator

    def __exit__(self, *_: object) -> None:
        self.proxy.__exit__()
        super().__exit__()

    def disconnect(self) -> None:
        """Closes the connections to the `sasl` listener, so that its clients authenticate again."""
        self.proxy.disconnect_clients()

    def set_scram_password(self, mechanism: str, password: str) -> None:
        kind = ScramCredentialInfo(ScramMechanism[mechanism.replace("-", "_")], 4096)
        change = UserScramCredentialUpsertion(USER, kind, password.encode())
        self.admin.alter_user_scram_credentials([change])[USER].result()
        sasl_config = {"security.protocol": "SASL_PLAINTEXT", "sasl.mechanism": mechanism, "sasl.username": USER}
        client = AdminClient(
            {
                **self.client_settings,
                **sasl_config,
                "sasl.password": password,
                "bootstrap.servers": self.addresses["bare"],
            }
        )
        client.list_topics(timeout=DEFAULT_TIMEOUT_SECONDS)  # Retries until the broker knows the password.


def _format_listeners(values: dict[str, str], separator: str) -> str:
    return ",".join(f"{name.upper()}{separator}{value}" for name, value in values.items())
