"""TLS, client certificates, password files and RDS tokens against a real PostgreSQL."""

import shutil

import pytest

from harness.aws import SOURCES, WEB_IDENTITY, Aws, format_sts_error, generate_botocore_rds_token
from harness.certificates import CertificateAuthority
from harness.postgres import Postgres
from harness.proxy import Proxy, create_message_rewriter
from harness.relay import EXIT_BLOCKED, EXIT_USAGE
from harness.server import HOST

pytestmark = pytest.mark.usefixtures("only_loopback")

CERTIFICATE_USER, SCRAM_USER, IAM_USER = "certified", "scram", "iam user+é"
RDS_PASSWORD = "known-to-the-proxy"


class AuthenticatingPostgres(Postgres):
    def __init__(self):
        super().__init__(ssl="on", ssl_ca_file="../ca.crt", ssl_cert_file="../db.crt", ssl_key_file="../db.key")
        self.authority = CertificateAuthority(self.directory)

    def prepare(self):
        super().prepare()
        key = self.authority.issue("db").key
        if self.user:
            shutil.chown(key, self.user)
        rules = self.directory / "data" / "pg_hba.conf"
        methods = [
            ("hostssl", CERTIFICATE_USER, "cert"),
            ("host", SCRAM_USER, "scram-sha-256"),
            ("host", IAM_USER, "password"),
        ]
        new_rules = "".join(f'{kind} all "{user}" {HOST}/32 {method}\n' for kind, user, method in methods)
        rules.write_text(new_rules + rules.read_text())


@pytest.fixture(scope="module")
def server():
    with AuthenticatingPostgres() as server:
        for user in CERTIFICATE_USER, SCRAM_USER, IAM_USER:
            server.admin.sql(f"CREATE ROLE \"{user}\" LOGIN SUPERUSER PASSWORD '{RDS_PASSWORD}'")
        yield server


@pytest.fixture
def pipeline(new_pipeline, server):
    return new_pipeline(postgres=server)


@pytest.fixture
def connect_as(pipeline, server):
    """Sets --database. A parameter that is None is omitted."""

    def set_database_option(user, **parameters):
        address = {"host": HOST, "port": server.port, "dbname": pipeline.database.name, "user": user}
        tls = {"gssencmode": "disable", "sslmode": "verify-full", "sslrootcert": server.authority.certificate}
        pairs = (address | tls | parameters).items()
        pipeline.options["--database"] = " ".join(f"{key}='{value}'" for key, value in pairs if value is not None)

    return set_database_option


def get_certificate_options(identity):
    return {"sslcert": identity.certificate, "sslkey": identity.key}


def test_client_certificate_authenticates(pipeline, server, connect_as):
    connect_as(CERTIFICATE_USER, **get_certificate_options(server.authority.issue(CERTIFICATE_USER)))
    pipeline.start()
    pipeline.deliver()
    pipeline.verify()
    assert (
        pipeline.slot.get("(SELECT client_dn FROM pg_stat_ssl s WHERE s.pid = active_pid)") == f"/CN={CERTIFICATE_USER}"
    )


def test_invalid_client_certificate_is_reported(pipeline, server, connect_as, tmp_path):
    for options, expected_cause in (
        ({}, "requires a valid client certificate"),
        (get_certificate_options(server.authority.issue("another")), "certificate authentication failed"),
        (get_certificate_options(CertificateAuthority(tmp_path).issue(CERTIFICATE_USER)), "unknown ca"),
    ):
        connect_as(CERTIFICATE_USER, **options)
        cause, _, hint = pipeline.expect_blocked().partition(" Remedy: ")
        assert expected_cause in cause
        assert "set sslcert and sslkey in --database" in hint.lower()


def test_world_readable_key_is_reported(pipeline, server, connect_as):
    identity = server.authority.issue("world-readable")
    identity.key.chmod(0o644)
    connect_as(CERTIFICATE_USER, **get_certificate_options(identity))
    assert "The mode of a key file must be 0600" in pipeline.expect_blocked()


def test_server_certificate_from_untrusted_authority_is_rejected(pipeline, connect_as, tmp_path):
    connect_as("postgres", sslrootcert=CertificateAuthority(tmp_path).certificate)
    assert "certificate verify failed" in pipeline.expect_blocked()


def test_server_certificate_for_another_host_is_rejected(pipeline, connect_as):
    connect_as("postgres", host="other.invalid", hostaddr=HOST)
    assert 'does not match host name "other.invalid"' in pipeline.expect_blocked()


def test_rotated_password_needs_no_restart(pipeline, connect_as, tmp_path):
    def rotate_password(password):
        pipeline.sql(f"ALTER ROLE {SCRAM_USER} PASSWORD '{password}'")
        pipeline.sql("SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE usename = %s", SCRAM_USER)

    secret = tmp_path / "password"
    secret.write_bytes(b"\xef\xbb\xbffirst-secret \r\n")
    rotate_password("first-secret")
    connect_as(SCRAM_USER, password="overridden by the file")
    relay = pipeline.start("--database-password-file", str(secret))
    rotate_password("second-secret")
    relay.wait_for_message("blocked: cannot connect to PostgreSQL")
    secret.unlink()
    relay.wait_for_message(f"blocked: --database-password-file: cannot read {secret}")
    secret.write_text("second-secret")
    pipeline.deliver()
    pipeline.verify()
    assert "-secret" not in relay.stderr


@pytest.fixture
def aws(cleanup):
    return cleanup.enter_context(Aws())


@pytest.fixture
def rds(pipeline, server, connect_as, cleanup):
    """A proxy that records each RDS token, and sends PostgreSQL the role's password in its place."""

    def replace_token(tag, body):
        if tag != b"p":
            return body
        proxy.tokens.append(body[:-1].decode())
        return RDS_PASSWORD.encode() + b"\0"

    def rewrite_client_messages(source):
        length = source.read(4)
        yield length + source.read(int.from_bytes(length) - 4)
        yield from create_message_rewriter(replace_token)(source)

    proxy = cleanup.enter_context(Proxy(server.port, to_server=rewrite_client_messages))
    proxy.tokens = []
    connect_as(IAM_USER, host="Db.invalid", hostaddr=HOST, port=proxy.port, sslmode="disable")
    pipeline.options["--database-auth"] = "rds-iam"
    return proxy


@pytest.mark.parametrize("source", SOURCES)
def test_rds_token_matches_botocore(pipeline, rds, aws, tmp_path, source):
    environment, credentials = aws.get_environment(source, tmp_path)
    pipeline.insert(10)
    pipeline.catch_up(env=environment)
    pipeline.verify()
    assert len(rds.tokens) >= 2
    for token in set(rds.tokens):
        assert token == generate_botocore_rds_token(token, credentials, "Db.invalid", rds.port, IAM_USER)
    assert len(aws.requests) == (0 if source.startswith("environment") else 1)


@pytest.mark.parametrize(
    ("source", "overrides", "expected_message"),
    [
        (
            "web identity",
            {"AWS_ROLE_ARN": "another"},
            "AWS STS responded with status 403 (AccessDenied). Remedy: Check",
        ),
        ("web identity", {"AWS_ROLE_ARN": ""}, "AWS_WEB_IDENTITY_TOKEN_FILE is set without AWS_ROLE_ARN"),
        ("container", {"AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE": ""}, "credential endpoint responded with status 403"),
        ("environment", {"AWS_SECRET_ACCESS_KEY": ""}, "the environment has no usable pair"),
        ("environment", {"AWS_ACCESS_KEY_ID": ""}, "there are no AWS credentials"),
    ],
)
def test_missing_aws_credentials_are_reported(pipeline, rds, aws, tmp_path, source, overrides, expected_message):
    environment, _ = aws.get_environment(source, tmp_path)
    [message] = (
        pipeline.launch("run --until-caught-up", env=environment | overrides).expect_exit(EXIT_BLOCKED).get_errors()
    )
    assert expected_message in message
    assert WEB_IDENTITY not in message
    assert rds.tokens == []


def test_sts_throttling_is_transient(pipeline, rds, aws, tmp_path):
    aws.failure = 400, format_sts_error("Throttling")
    relay = pipeline.launch("run", env=aws.get_environment("web identity", tmp_path)[0])
    relay.wait_for_message("waiting: no token for PostgreSQL: AWS STS responded with status 400 (Throttling)")
    aws.failure = None
    relay.wait_until_streaming()


def test_rds_token_is_not_sent_without_tls(pipeline, postgres, connect_as, aws, tmp_path):
    connect_as("postgres", port=postgres.port, sslmode=None)
    relay = pipeline.launch("run", "--database-auth=rds-iam", env=aws.get_environment("environment", tmp_path)[0])
    assert "server does not support SSL" in relay.wait_for_message("blocked: ")


def test_rds_iam_rejects_multiple_hosts(pipeline, connect_as):
    connect_as(IAM_USER, host=f"{HOST},{HOST}")
    assert "needs one host name" in pipeline.launch("run", "--database-auth=rds-iam").expect_exit(EXIT_USAGE).stderr
