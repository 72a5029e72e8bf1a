"""Invalid authentication options are rejected before any connection is opened."""

import pytest

from harness.relay import EXIT_USAGE
from harness.server import HOST

pytestmark = pytest.mark.usefixtures("only_loopback")

SECRET = "never-shown"
TOKEN_URL_FLAG = f"-Xsasl.oauthbearer.token.endpoint.url=https://{HOST}:1/"
OAUTH_CLIENT_FLAGS = [TOKEN_URL_FLAG, "-Xsasl.oauthbearer.client.id=a", f"-Xsasl.oauthbearer.client.secret={SECRET}"]


@pytest.fixture
def run_with_usage_error(walrelay):
    def run_relay(*flags):
        stderr = walrelay("run", "--brokers", f"{HOST}:1", *flags).expect_exit(EXIT_USAGE).stderr
        assert " Remedy: " in stderr
        assert SECRET not in stderr
        return stderr

    return run_relay


@pytest.mark.parametrize(
    ("flags", "message_part"),
    [
        (["-Xsecurity.protocol=SASL_SSL", "-Xsasl.mechanism=OAUTHBEARER"], "needs sasl.oauthbearer.token.endpoint.url"),
        (OAUTH_CLIENT_FLAGS[:2], "needs sasl.oauthbearer.client.secret"),
        ([*OAUTH_CLIENT_FLAGS, "-Xsecurity.protocol=SSL"], "needs SASL with the mechanism OAUTHBEARER"),
        ([*OAUTH_CLIENT_FLAGS, "-Xsasl.oauthbearer.config=a"], "sasl.oauthbearer.config would have no effect"),
        ([*OAUTH_CLIENT_FLAGS, "-Xsasl.oauthbearer.extensions=a"], "is not a list of at most 16 pairs"),
        (
            [*OAUTH_CLIENT_FLAGS, "-Xsasl.oauthbearer.extensions=" + "a=b," * 16 + "a=b"],
            "is not a list of at most 16 pairs",
        ),
        (["--kafka-auth=msk-iam", "-Xsasl.mechanism=PLAIN"], "msk-iam needs SASL with the mechanism OAUTHBEARER"),
        (["--kafka-auth=msk-iam"], "Pass --aws-region"),
        (["--kafka-property-file", SECRET], "Write --kafka-property-file key=path."),
    ],
)
def test_invalid_option_is_rejected(run_with_usage_error, flags, message_part):
    assert message_part in run_with_usage_error(*flags)


@pytest.mark.parametrize(
    ("key", "content", "message_part"),
    [
        ("sasl.password", b" \r\n", "is empty"),
        ("sasl.password", SECRET.encode("utf-16"), "Save it as UTF-8."),
        ("sasl.password", b"x" * ((1 << 20) + 1), "larger than 1 MB"),
        ("security.protocol", SECRET.encode(), "the property is unknown, or its value is invalid"),
        ("acks", SECRET.encode(), "is not allowed"),
    ],
    ids=["empty", "UTF-16", "too large", "invalid value", "protected property"],
)
def test_invalid_property_file_is_rejected(run_with_usage_error, tmp_path, key, content, message_part):
    (tmp_path / "secret").write_bytes(content)
    assert message_part in run_with_usage_error("--kafka-property-file", f"{key}={tmp_path / 'secret'}")
