"""AWS's credential services on loopback, and its own signers as the reference for tokens."""

import base64
import json
from datetime import UTC, datetime, timedelta
from pathlib import Path
from unittest.mock import patch
from urllib.parse import parse_qs, urlsplit

import botocore.session
from aws_msk_iam_sasl_signer import MSKAuthTokenProvider
from botocore.credentials import CredentialProvider, Credentials

from harness.token_services import Request, Service

REGION = "eu-west-1"
ROLE = "arn:aws:iam::123456789012:role/relay"
WEB_IDENTITY, CONTAINER_TOKEN = "web.identity+token", "container-token"
LONG_TERM_CREDENTIALS = Credentials("AKIDLASTING", "lasting/secret+key")
TEMPORARY_CREDENTIALS = Credentials("ASIATEMPORARY", "temporary/secret+key", "session/token+" * 80 + "==")
SOURCES = ["environment", "environment with a session", "web identity", "container"]

# Prevents AWS's libraries from reading the developer's profiles or the instance metadata service.
ISOLATED_ENVIRONMENT = {
    "AWS_EC2_METADATA_DISABLED": "true",
    "AWS_CONFIG_FILE": "/dev/null",
    "AWS_SHARED_CREDENTIALS_FILE": "/dev/null",
}


class Aws(Service):
    """STS at /sts, and the container endpoint at /container."""

    def respond(self, request: Request) -> tuple[int, str]:
        expiration = f"{datetime.now(UTC) + timedelta(hours=1):%Y-%m-%dT%H:%M:%SZ}"
        fields = {
            "AccessKeyId": TEMPORARY_CREDENTIALS.access_key,
            "SecretAccessKey": TEMPORARY_CREDENTIALS.secret_key,
            "Expiration": expiration,
        }
        if request.path == "/container":
            allowed = request.headers["Authorization"] == CONTAINER_TOKEN
            return (200, json.dumps({**fields, "Token": TEMPORARY_CREDENTIALS.token})) if allowed else (403, "")
        expected_form = {"Action": "AssumeRoleWithWebIdentity", "Version": "2011-06-15", "RoleArn": ROLE}
        if not (expected_form | {"WebIdentityToken": WEB_IDENTITY}).items() <= request.form.items():
            return 403, format_sts_error("AccessDenied")
        xml = "".join(
            f"<{name}>{value}</{name}>"
            for name, value in {**fields, "SessionToken": TEMPORARY_CREDENTIALS.token}.items()
        )
        result = f"<AssumeRoleWithWebIdentityResult><Credentials>{xml}</Credentials></AssumeRoleWithWebIdentityResult>"
        return 200, f"<AssumeRoleWithWebIdentityResponse>{result}</AssumeRoleWithWebIdentityResponse>"

    def get_environment(self, source: str, directory: Path) -> tuple[dict[str, str], Credentials]:
        """Returns the variables that select `source`, one of SOURCES, and the credentials that it provides."""
        token = directory / "token"
        token.write_text(WEB_IDENTITY if source == "web identity" else CONTAINER_TOKEN)
        credentials = LONG_TERM_CREDENTIALS if source == "environment" else TEMPORARY_CREDENTIALS
        variables = {
            "web identity": {"AWS_WEB_IDENTITY_TOKEN_FILE": str(token), "AWS_ROLE_ARN": ROLE},
            "container": {
                "AWS_CONTAINER_CREDENTIALS_FULL_URI": f"{self.url}container",
                "AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE": str(token),
            },
        }.get(source) or {
            "AWS_ACCESS_KEY_ID": credentials.access_key,
            "AWS_SECRET_ACCESS_KEY": credentials.secret_key,
            "AWS_SESSION_TOKEN": credentials.token or "",
        }
        return {
            **ISOLATED_ENVIRONMENT,
            "AWS_REGION": REGION,
            "AWS_ENDPOINT_URL_STS": f"{self.url}sts",
            **variables,
        }, credentials


def format_sts_error(code: str) -> str:
    return f"<ErrorResponse><Error><Code>{code}</Code><Message>{WEB_IDENTITY}</Message></Error></ErrorResponse>"


def _fix_clock_at_signing_time(url: str):
    """Fixes botocore's clock at the second in which `url` was signed, which must be about now."""
    signing_time = datetime.strptime(parse_qs(urlsplit(url).query)["X-Amz-Date"][0], "%Y%m%dT%H%M%S%z")
    assert abs(datetime.now(UTC) - signing_time) < timedelta(minutes=5)
    return patch("botocore.auth.get_current_datetime", return_value=signing_time.replace(tzinfo=None))


def generate_botocore_rds_token(relay_token: str, credentials: Credentials, host: str, port: int, user: str) -> str:
    keys = {"aws_access_key_id": credentials.access_key, "aws_secret_access_key": credentials.secret_key}
    with patch.dict("os.environ", ISOLATED_ENVIRONMENT, clear=True), _fix_clock_at_signing_time(relay_token):
        client = botocore.session.Session().create_client("rds", REGION, **keys, aws_session_token=credentials.token)
        return client.generate_db_auth_token(host, port, user)


def generate_signer_msk_token(relay_token: str, credentials: Credentials) -> str:
    """Uses the User-Agent of `relay_token`, because that parameter names the client and is not signed."""
    url = base64.urlsafe_b64decode(relay_token + "==").decode()
    [agent] = parse_qs(urlsplit(url).query)["User-Agent"]
    assert agent.startswith("walrelay/")
    provider = type("Provider", (CredentialProvider,), {"load": lambda _: credentials})()
    user_agent_patch = patch.object(MSKAuthTokenProvider, "__get_user_agent__", return_value=agent)
    with patch.dict("os.environ", ISOLATED_ENVIRONMENT, clear=True), _fix_clock_at_signing_time(url), user_agent_patch:
        return MSKAuthTokenProvider.generate_auth_token_from_credentials_provider(REGION, provider)[0]
