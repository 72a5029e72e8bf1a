"""Connection failures get the same error kind and hint in any server language, and hosts are tried in order."""

import socket
import threading
from contextlib import suppress

import pytest

from harness.postgres import PASSWORD_ROLE, Postgres
from harness.proxy import Proxy, create_message_rewriter
from harness.replica import Replica
from harness.server import HOST

# A part of each English message, and the German text that replaces the whole message.
GERMAN_MESSAGES = {
    "password authentication failed": "Passwort-Authentifizierung für Benutzer fehlgeschlagen",
    "rejects connection": "pg_hba.conf lehnt Verbindung ab",
    "does not exist": "Rolle oder Datenbank existiert nicht",
    "not permitted to log in": "Rolle hat keine Berechtigung zum Einloggen",
    "to start wal": "keine Berechtigung, um WAL-Sender zu starten",
    "permission denied for database": "keine Berechtigung für Datenbank",
    "row-level security": "Policy für Sicherheit auf Zeilenebene würde Auswirkung auf die Anfrage haben",
    "requested standby connections": "Anzahl angeforderter Standby-Verbindungen überschreitet max_wal_senders",
}


def translate_error(tag, body):
    """Replaces the ErrorResponse fields that depend on lc_messages: the severity, message, detail and hint."""
    if tag != b"E":
        return body
    fields = {field[0]: field[1:] for field in body.decode().split("\0") if field}
    message = fields["M"].lower()
    translations = {
        "S": "FEHLER" if fields["S"] == "ERROR" else fields["S"],
        "M": next((german for english, german in GERMAN_MESSAGES.items() if english in message), "unbekannter Fehler"),
        "D": "Nähere Angaben, auf Deutsch.",
        "H": "Ein Tipp, auf Deutsch.",
    }
    return "".join(f"{code}{translations.get(code, text)}\0" for code, text in fields.items()).encode() + b"\0"


@pytest.fixture
def start_german_proxy(cleanup):
    """Starts a proxy that translates a server's errors, and returns its port.

    Setting lc_messages instead would need a German locale and message catalog, which many installations lack.
    """
    return lambda server: cleanup.enter_context(Proxy(server.port, create_message_rewriter(translate_error))).port


class RejectingPostgres(Postgres):
    """Its pg_hba.conf rejects the role hba_rejected."""

    def prepare(self):
        super().prepare()
        rules = self.directory / "data" / "pg_hba.conf"
        rules.write_text(f"host all hba_rejected {HOST}/32 reject\n{rules.read_text()}")


@pytest.fixture(scope="module")
def restricted_server():
    with RejectingPostgres() as server:
        server.admin.sql(f"""
            CREATE ROLE {PASSWORD_ROLE};
            CREATE ROLE with_password LOGIN REPLICATION PASSWORD 'secret' IN ROLE {PASSWORD_ROLE};
            CREATE ROLE without_login REPLICATION;
            CREATE ROLE without_replication LOGIN;
            CREATE ROLE without_connect LOGIN REPLICATION;
            CREATE ROLE restricted_reader LOGIN REPLICATION""")
        yield server


@pytest.fixture
def restricted_pipeline(new_pipeline, restricted_server):
    return new_pipeline(postgres=restricted_server)


REJECTIONS = {
    "wrong password": (
        "user=with_password password=wrong",
        "Passwort-Authentifizierung",
        "Correct the user or password",
    ),
    "no password": ("user=with_password", "no password supplied", "Set the password"),
    "pg_hba.conf": ("user=hba_rejected", "lehnt Verbindung ab", "Allow this host, user and database in pg_hba.conf"),
    "missing role": ("user=missing", "existiert nicht", "Correct the user name"),
    "no LOGIN": ("user=without_login", "zum Einloggen", "give the role LOGIN"),
    "no REPLICATION": ("user=without_replication", "WAL-Sender", 'ALTER ROLE "without_replication" REPLICATION;'),
    "no CONNECT": ("user=without_connect", "keine Berechtigung", "Grant the role CONNECT"),
    "missing database": ("user=postgres dbname=missing", "existiert nicht", "Correct the database name"),
}


@pytest.mark.all_postgres_versions
@pytest.mark.parametrize(("options", "expected_cause", "expected_hint"), REJECTIONS.values(), ids=REJECTIONS)
def test_german_rejection_blocks_with_its_hint(
    restricted_pipeline, start_german_proxy, options, expected_cause, expected_hint
):
    database = restricted_pipeline.database
    database.sql(f"REVOKE CONNECT ON DATABASE {database.name} FROM PUBLIC")
    database.sql(f"GRANT CONNECT ON DATABASE {database.name} TO without_replication")
    port = start_german_proxy(database.server)
    address = f"host={HOST} port={port} dbname={database.name} sslmode=disable gssencmode=disable"
    restricted_pipeline.options["--database"] = f"{address} {options}"
    cause, _, hint = restricted_pipeline.expect_blocked().partition(" Remedy: ")
    assert expected_cause in cause
    assert expected_hint in hint
    assert ".c:" not in cause, "the server's source location is not for users"


@pytest.mark.all_postgres_versions
def test_german_row_security_error_suggests_bypassrls(restricted_pipeline, start_german_proxy):
    restricted_pipeline.sql("ALTER TABLE outbox ENABLE ROW LEVEL SECURITY; GRANT SELECT ON outbox TO restricted_reader")
    port = start_german_proxy(restricted_pipeline.database.server)
    restricted_pipeline.options["--database"] = restricted_pipeline.database.uri(user="restricted_reader", port=port)
    cause, _, hint = restricted_pipeline.expect_blocked("--last", "1", command="tail").partition(" Remedy: ")
    assert "Sicherheit auf Zeilenebene" in cause
    assert 'ALTER ROLE "restricted_reader" BYPASSRLS;' in hint


@pytest.mark.all_postgres_versions
def test_german_wal_sender_shortage_blocks_only_if_wal_senders_are_disabled(new_pipeline, start_german_proxy, cleanup):
    server = cleanup.enter_context(Postgres(max_wal_senders=0))
    pipeline = new_pipeline(postgres=server)
    pipeline.options["--database"] = pipeline.database.uri(port=start_german_proxy(server))
    cause, _, hint = pipeline.expect_blocked().partition(" Remedy: ")
    assert "Anzahl angeforderter" in cause
    assert "ALTER SYSTEM SET max_wal_senders = 10;" in hint

    server.restart(max_wal_senders=2)
    pipeline.start()
    assert "raise max_wal_senders" in pipeline.expect_transient_error()


def test_unresponsive_host_is_skipped_after_connect_timeout(pipeline, cleanup):
    """The kernel completes the TCP handshake for the listener, which never reads or responds."""
    listener = cleanup.enter_context(socket.create_server((HOST, 0)))
    unresponsive_port = listener.getsockname()[1]
    options = f"host={HOST},{HOST} dbname={pipeline.database.name} user=postgres gssencmode=disable connect_timeout=2"
    pipeline.options["--database"] = f"{options} port={unresponsive_port},{pipeline.database.server.port}"
    pipeline.insert(3)
    pipeline.catch_up()
    pipeline.verify()

    pipeline.options["--database"] = f"{options} port={unresponsive_port}"
    relay = pipeline.launch("run")
    assert f"port {unresponsive_port} failed: timeout expired" in relay.wait_for_message("waiting: ")


def test_host_without_hostaddr_is_tried_after_a_timeout(pipeline, cleanup):
    unresponsive_port = cleanup.enter_context(socket.create_server((HOST, 0))).getsockname()[1]
    pipeline.options["--database"] = (
        f"host={HOST},{HOST} hostaddr={HOST}, port={unresponsive_port},{pipeline.database.server.port}"
        f" dbname={pipeline.database.name} user=postgres gssencmode=disable connect_timeout=2"
    )
    pipeline.launch("dead-letters list").expect_exit(0)


def test_invalid_connect_timeout_is_reported(pipeline):
    pipeline.options["--database"] += "&connect_timeout=soon"
    assert 'connect_timeout "soon" is not an integer' in pipeline.expect_transient_error()


def test_stop_interrupts_a_connection_attempt_without_timeout(pipeline, cleanup):
    listener = cleanup.enter_context(socket.create_server((HOST, 0)))
    pipeline.options["--database"] = f"host={HOST} port={listener.getsockname()[1]} connect_timeout=0"
    relay = pipeline.launch("run")
    cleanup.enter_context(listener.accept()[0])
    relay.stop()


def test_proxy_that_closes_during_tls_negotiation_is_a_transient_error(pipeline, cleanup):
    listener = cleanup.enter_context(socket.create_server((HOST, 0)))
    cleanup.callback(listener.shutdown, socket.SHUT_RDWR)

    def close_each_connection():
        with suppress(OSError):
            while True:
                with listener.accept()[0] as connection:
                    connection.recv(8)  # The SSLRequest.

    threading.Thread(target=close_each_connection, daemon=True).start()
    pipeline.options["--database"] = f"host={HOST} port={listener.getsockname()[1]} sslmode=require gssencmode=disable"
    assert "Check that PostgreSQL is running" in pipeline.expect_transient_error()


def test_hot_standby_is_a_transient_error_with_its_own_hint(private_pipeline, cleanup):
    replica = cleanup.enter_context(Replica(private_pipeline.database.server))
    private_pipeline.options["--database"] = private_pipeline.database.uri(port=replica.port)
    assert "Name the primary in --database" in private_pipeline.expect_transient_error()
