"""TLS, key stores and SASL against a real broker. The tests are in one module so that they share the broker."""

import re
import shutil
import subprocess

import pytest

from harness.aws import SOURCES, Aws, generate_signer_msk_token
from harness.certificates import STORE_PASSWORD, CertificateAuthority
from harness.kafka_acls import PASSWORD, USER
from harness.kafka_authentication import AuthenticatingKafka, get_bundled_librdkafka_environment, to_property_flags
from harness.proxy import Proxy
from harness.relay import EXIT_USAGE
from harness.server import HOST
from harness.token_services import IdentityProvider
from harness.wait import wait_until

pytestmark = pytest.mark.usefixtures("only_loopback")

OAUTH_PREFIX = "sasl.oauthbearer."


@pytest.fixture(scope="module")
def kafka():
    with AuthenticatingKafka() as cluster:
        yield cluster


@pytest.fixture
def untrusted_ca(tmp_path):
    """A certificate authority that neither the broker nor the relay trusts."""
    return CertificateAuthority(tmp_path)


@pytest.fixture
def use_listener(pipeline, kafka):
    """Returns a function that sets --brokers to one of the broker's listeners, and returns the flags for it."""

    def select_listener(listener, properties=None):
        pipeline.options["--brokers"] = kafka.addresses[listener]
        protocol = "SASL_SSL" if listener == "sasl" else "SSL"
        return to_property_flags(
            {"security.protocol": protocol, "ssl.ca.location": kafka.authority.certificate, **(properties or {})}
        )

    return select_listener


@pytest.fixture
def provider(kafka, cleanup):
    return cleanup.enter_context(IdentityProvider(kafka.signing_key, kafka.authority.issue("provider")))


@pytest.fixture
def oauth_flags(use_listener, provider, kafka):
    """The flags for OIDC, as librdkafka's documentation gives them."""
    client = {"method": "oidc", "client.id": provider.client, "client.secret": provider.secret}
    properties = {OAUTH_PREFIX + key: value for key, value in {**client, "token.endpoint.url": provider.url}.items()}
    return use_listener(
        "sasl", {"sasl.mechanism": "OAUTHBEARER", "https.ca.location": kafka.authority.certificate, **properties}
    )


def assert_delivers(pipeline, *arguments, **launch_options):
    pipeline.insert(10)
    relay = pipeline.catch_up(*arguments, **launch_options)
    pipeline.verify()
    return relay


def get_certificate_properties(identity):
    return {"ssl.certificate.location": identity.certificate, "ssl.key.location": identity.key}


def get_sasl_properties(mechanism, password=PASSWORD):
    return {"sasl.mechanism": mechanism, "sasl.username": USER, "sasl.password": password}


def test_tls(pipeline, use_listener):
    assert_delivers(pipeline, *use_listener("tls"))


def test_mutual_tls(pipeline, use_listener, kafka):
    assert_delivers(pipeline, *use_listener("mutual", get_certificate_properties(kafka.authority.issue(USER))))


def test_broker_certificate_from_untrusted_ca_is_rejected(pipeline, use_listener, untrusted_ca):
    message = pipeline.expect_blocked(*use_listener("tls", {"ssl.ca.location": untrusted_ca.certificate}))
    assert "certificate verify failed" in message
    assert "Remedy: Set the brokers' CA certificate with -X ssl.ca.location" in message


def test_broker_certificate_with_wrong_host_name_is_rejected(pipeline, use_listener):
    assert "by a host name that their certificates contain" in pipeline.expect_blocked(*use_listener("misnamed"))
    assert_delivers(pipeline, *use_listener("misnamed", {"ssl.endpoint.identification.algorithm": "none"}))


def test_missing_client_certificate_is_reported(pipeline, use_listener):
    assert "Remedy: Set a client certificate" in pipeline.expect_blocked(*use_listener("mutual"))


def test_replaced_client_certificate_needs_no_restart(pipeline, use_listener, kafka, untrusted_ca):
    untrusted_identity, trusted_identity = untrusted_ca.issue(USER), kafka.authority.issue(USER)
    relay = pipeline.launch("run", *use_listener("mutual", get_certificate_properties(untrusted_identity)))
    assert "Remedy: Set a client certificate" in relay.wait_for_message("blocked: ")
    shutil.copy(trusted_identity.certificate, untrusted_identity.certificate)
    shutil.copy(trusted_identity.key, untrusted_identity.key)
    relay.wait_until_streaming()
    pipeline.deliver()
    pipeline.verify()


def test_java_stores_in_a_worker_file(pipeline, kafka, tmp_path):
    """The key store is PKCS#12 in a .jks file, as keytool creates it. The trust store is in JKS format."""
    key_store = shutil.copy(kafka.authority.issue(USER).create_key_store(), tmp_path / "keys.jks")
    trust_store = kafka.authority.create_trust_store(tmp_path / "it's trusted.jks", "JKS")
    worker_file = tmp_path / "worker.properties"
    worker_file.write_text(
        f"bootstrap.servers={kafka.addresses['mutual']}\nsecurity.protocol=SSL\n"
        f"ssl.truststore.location={trust_store}\nssl.truststore.password={STORE_PASSWORD}\n"
        f"ssl.keystore.location={key_store}\nssl.keystore.password={STORE_PASSWORD}\n"
    )
    del pipeline.options["--brokers"]
    pipeline.options["--worker-config"] = str(worker_file)
    error_output = pipeline.launch("run").expect_exit(EXIT_USAGE).stderr
    assert f"ssl.truststore.location: {trust_store} is a JKS store" in error_output
    keytool_input = f"{STORE_PASSWORD}\n" * 3
    subprocess.run(re.search("`(keytool .*)`", error_output)[1], shell=True, input=keytool_input, text=True, check=True)
    assert_delivers(pipeline, f"-Xssl.truststore.location={trust_store}.p12")


def test_unusable_key_stores_are_reported(walrelay, untrusted_ca):
    identity = untrusted_ca.issue(USER)
    keyless_store = shutil.copy(identity.create_key_store("-nokeys"), untrusted_ca.directory / "keyless.p12")
    legacy_store = shutil.copy(identity.create_key_store("-legacy"), untrusted_ca.directory / "old.p12")
    for store, password, expected_message in [
        (identity.create_key_store(), "wrong-secret", "Remedy: Correct ssl.keystore.password."),
        (keyless_store, STORE_PASSWORD, "holds no key with its certificate"),
        (legacy_store, STORE_PASSWORD, "OpenSSL does not support. Remedy: Convert it with `keytool"),
        (identity.key, STORE_PASSWORD, "For PEM, give -X ssl.certificate.location and ssl.key.location"),
        (untrusted_ca.directory / "absent", STORE_PASSWORD, "No such file or directory"),
    ]:
        properties = to_property_flags({"ssl.keystore.location": store, "ssl.keystore.password": password})
        error_output = walrelay("run", "--brokers", f"{HOST}:1", *properties).expect_exit(EXIT_USAGE).stderr
        assert expected_message in error_output
        assert password not in error_output


def test_plain(pipeline, use_listener):
    error_output = pipeline.expect_blocked(*use_listener("sasl", get_sasl_properties("PLAIN", "wrong-secret")))
    assert "Invalid username or password" in error_output
    assert "wrong-secret" not in error_output
    assert_delivers(pipeline, *use_listener("sasl", get_sasl_properties("PLAIN")))


@pytest.mark.parametrize("mechanism", ["SCRAM-SHA-256", "SCRAM-SHA-512"])
def test_scram(pipeline, use_listener, kafka, tmp_path, mechanism):
    kafka.set_scram_password(mechanism, PASSWORD)
    assert_delivers(
        pipeline,
        *use_listener("sasl", get_sasl_properties(mechanism)),
        env=get_bundled_librdkafka_environment(tmp_path),
    )


def test_scram_failure_hint_mentions_version_only_for_old_librdkafka(pipeline, use_listener):
    usage_error = pipeline.launch("run", "-Xno.such=1").expect_exit(EXIT_USAGE).stderr
    version = tuple(map(int, re.search(r"librdkafka (\d+)\.(\d+)\.(\d+)", usage_error).groups()))
    error_output = pipeline.expect_blocked(*use_listener("sasl", get_sasl_properties("SCRAM-SHA-256", "wrong-secret")))
    assert ("older than 2.6.1" in error_output) == (version < (2, 6, 1))


def test_rotated_password_needs_no_restart(pipeline, use_listener, kafka, tmp_path, mode):
    mechanism, secret_file = "SCRAM-SHA-512", tmp_path / "password"

    def reconnect_and_insert():
        kafka.disconnect()
        pipeline.insert(10)

    kafka.set_scram_password(mechanism, "first-secret")
    secret_file.write_bytes(b"\xef\xbb\xbffirst-secret \r\n")
    arguments = [
        *use_listener("sasl", get_sasl_properties(mechanism)),
        "--kafka-property-file",
        f"sasl.password={secret_file}",
        *mode.flags,
    ]
    relay = pipeline.start(*arguments, env=get_bundled_librdkafka_environment(tmp_path))
    pipeline.deliver()

    # The file changes before the broker's password, as with a secret manager.
    secret_file.write_text("second-secret")
    kafka.set_scram_password(mechanism, "second-secret")
    reconnect_and_insert()
    pipeline.slot.wait_until_confirmed()
    assert relay.get_errors() == []

    # The file changes after the broker's password, so the relay is blocked in between.
    kafka.set_scram_password(mechanism, "third-secret")
    reconnect_and_insert()
    assert "invalid credentials" in relay.wait_for_message("blocked: ")
    secret_file.write_text("third-secret")
    mode.verify(pipeline)
    assert "-secret" not in relay.stderr


@pytest.mark.parametrize("use_bundled_librdkafka", [False, True], ids=["system librdkafka", "bundled librdkafka"])
def test_oauth(pipeline, oauth_flags, provider, tmp_path, use_bundled_librdkafka):
    """Uses --exactly-once, whose consumer is a second client that needs a token."""
    extra_flags = to_property_flags(
        {f"{OAUTH_PREFIX}scope": "write read&more", f"{OAUTH_PREFIX}extensions": "logicalCluster=a, identityPoolId=b"}
    )
    assert_delivers(
        pipeline,
        *oauth_flags,
        *extra_flags,
        "--exactly-once",
        env=get_bundled_librdkafka_environment(tmp_path) if use_bundled_librdkafka else None,
    )
    assert len(provider.requests) >= 2
    assert {request.form["scope"] for request in provider.requests} == {"write read&more"}


def test_tokens_are_renewed_with_a_rotated_secret(pipeline, oauth_flags, provider, kafka, tmp_path):
    provider.seconds = 2
    secret_file = tmp_path / "secret"
    secret_file.write_text(provider.secret)
    relay = pipeline.start(*oauth_flags, "--kafka-property-file", f"{OAUTH_PREFIX}client.secret={secret_file}")
    first_authorization = provider.requests[0].headers["Authorization"]
    provider.secret = "rotated-secret"
    secret_file.write_text(provider.secret)
    wait_until("a renewal", lambda: provider.requests[-1].headers["Authorization"] != first_authorization)
    kafka.disconnect()
    pipeline.deliver()
    pipeline.verify()
    assert provider.secret not in relay.stderr


def test_rejected_client_secret_is_reported(pipeline, oauth_flags):
    assert pipeline.expect_blocked(*oauth_flags, f"-X{OAUTH_PREFIX}client.secret=wrong") == (
        "blocked: no token for Kafka: the OAuth token endpoint responded with status 401 (invalid_client). "
        "Remedy: Correct the -X sasl.oauthbearer.* properties, or https.ca.location."
    )


def test_secret_is_not_sent_to_provider_with_untrusted_certificate(pipeline, oauth_flags, provider, untrusted_ca):
    assert "certificate" in pipeline.expect_blocked(*oauth_flags, f"-Xhttps.ca.location={untrusted_ca.certificate}")
    assert provider.requests == []


@pytest.mark.parametrize(
    ("response_body", "expected_message"),
    [("<html>", "returned no access_token"), ("x" * (2 << 20), "longer than 1048576 bytes")],
    ids=["no token", "too long"],
)
@pytest.mark.slow
def test_invalid_token_response_is_reported(pipeline, oauth_flags, provider, response_body, expected_message):
    provider.failure = 200, response_body
    assert expected_message in pipeline.expect_blocked(*oauth_flags)


@pytest.mark.slow
def test_unavailable_provider_is_a_transient_error(pipeline, oauth_flags, provider):
    provider.failure = 503, ""
    relay = pipeline.launch("run", *oauth_flags)
    relay.wait_for_message("waiting: no token for Kafka: the OAuth token endpoint responded with status 503")
    provider.failure = None
    relay.wait_until_streaming()
    pipeline.deliver()
    assert relay.get_errors() == []


@pytest.fixture
def capture_token(pipeline, kafka, cleanup):
    """Returns a function that launches a relay and returns its token. The broker is not MSK, and rejects it."""
    sent_bytes = bytearray()

    def record_bytes(source):
        while chunk := source.read1():
            sent_bytes.extend(chunk)
            yield chunk

    pipeline.options["--brokers"] = (
        f"{HOST}:{cleanup.enter_context(Proxy(kafka.ports['bare'], to_server=record_bytes)).port}"
    )

    def launch_and_capture_token(*arguments, **launch_options):
        pipeline.launch("run", "-Xsecurity.protocol=SASL_PLAINTEXT", *arguments, **launch_options)
        return wait_until("a token", lambda: re.search(rb"auth=Bearer (.*?)\x01", bytes(sent_bytes)))[1].decode()

    return launch_and_capture_token


@pytest.mark.parametrize(
    "source", [SOURCES[0], *(pytest.param(source, marks=pytest.mark.slow) for source in SOURCES[1:])]
)
def test_msk_token_equals_that_of_the_aws_signer(capture_token, cleanup, tmp_path, source):
    environment, credentials = cleanup.enter_context(Aws()).get_environment(source, tmp_path)
    token = capture_token("--kafka-auth", "msk-iam", env=environment)
    assert token == generate_signer_msk_token(token, credentials)


@pytest.mark.parametrize(
    "lines",
    [
        "sasl.mechanism=AWS_MSK_IAM\nsasl.jaas.config=software.amazon.msk.auth.iam.IAMLoginModule required;",
        pytest.param(
            "sasl.mechanism=OAUTHBEARER\nsasl.jaas.config=a.OAuthBearerLoginModule required;\n"
            "sasl.login.callback.handler.class=software.amazon.msk.auth.iam.IAMOAuthBearerLoginCallbackHandler",
            marks=pytest.mark.slow,
        ),
    ],
    ids=["AWS_MSK_IAM", "OAUTHBEARER"],
)
def test_worker_file_enables_msk_tokens(capture_token, cleanup, tmp_path, lines):
    environment, credentials = cleanup.enter_context(Aws()).get_environment("web identity", tmp_path)
    (tmp_path / "worker.properties").write_text(lines)
    token = capture_token("--worker-config", str(tmp_path / "worker.properties"), env=environment)
    assert token == generate_signer_msk_token(token, credentials)
