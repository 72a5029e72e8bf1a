"""Loopback mocks of an identity provider and for AWS's credential services."""

import base64
import json
import ssl
import subprocess
import threading
import time
from dataclasses import dataclass
from email.message import Message
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Self
from urllib.parse import parse_qsl

from harness.certificates import Identity, run_command
from harness.server import HOST

AUDIENCE, ISSUER = "kafka", "tests"


@dataclass
class Request:
    path: str
    headers: Message
    form: dict[str, str]


class Service:
    """An HTTP server as a context manager. It records `requests`, and responds with `failure` while that is set."""

    def __init__(self, identity: Identity | None = None) -> None:
        self.requests: list[Request] = []
        self.failure: tuple[int, str] | None = None
        service = self

        class Handler(BaseHTTPRequestHandler):
            def do_GET(self) -> None:
                form = self.rfile.read(int(self.headers.get("Content-Length", 0))).decode()
                request = Request(self.path, self.headers, dict(parse_qsl(form)))
                status, body = service.failure or service.respond(request)
                service.requests.append(request)
                self.send_response(status)
                self.send_header("Content-Length", str(len(body.encode())))
                self.end_headers()
                self.wfile.write(body.encode())

            def do_POST(self) -> None:
                self.do_GET()

            def log_message(self, *_: object) -> None:
                pass

        self._server = ThreadingHTTPServer((HOST, 0), Handler)
        if identity:
            context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            context.load_cert_chain(identity.certificate, identity.key)
            self._server.socket = context.wrap_socket(self._server.socket, server_side=True)
        self.url = f"{'https' if identity else 'http'}://{HOST}:{self._server.server_port}/"

    def respond(self, request: Request) -> tuple[int, str]:
        raise NotImplementedError

    def __enter__(self) -> Self:
        threading.Thread(target=self._server.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *_: object) -> None:
        self._server.shutdown()
        self._server.server_close()


def _encode_base64_url(content: bytes) -> str:
    return base64.urlsafe_b64encode(content).decode().rstrip("=")


class SigningKey:
    """Signs JSON web tokens. A broker checks them with the file `key_set`."""

    def __init__(self, directory: Path) -> None:
        self.key, self.key_set = directory / "signing.key", directory / "jwks.json"
        run_command("openssl", "genrsa", "-out", self.key, "2048")
        modulus = subprocess.check_output(["openssl", "rsa", "-in", self.key, "-noout", "-modulus"], text=True)
        public = {
            "kty": "RSA",
            "kid": "1",
            "e": "AQAB",
            "n": _encode_base64_url(bytes.fromhex(modulus.partition("=")[2])),
        }
        self.key_set.write_text(json.dumps({"keys": [public]}))

    def token(self, subject: str, seconds: int) -> str:
        now = int(time.time())
        claims = {"sub": subject, "aud": AUDIENCE, "iss": ISSUER, "iat": now, "exp": now + seconds}
        text = ".".join(
            _encode_base64_url(json.dumps(part).encode()) for part in ({"alg": "RS256", "kid": "1"}, claims)
        )
        signature = subprocess.check_output(["openssl", "dgst", "-sha256", "-sign", self.key], input=text.encode())
        return f"{text}.{_encode_base64_url(signature)}"


class IdentityProvider(Service):
    """Grants tokens to one client."""

    def __init__(self, key: SigningKey, identity: Identity) -> None:
        super().__init__(identity)
        self.key = key
        self.client, self.secret = "relay", "client+secret/1"
        self.seconds = 3600

    def respond(self, request: Request) -> tuple[int, str]:
        credentials = base64.b64encode(f"{self.client}:{self.secret}".encode()).decode()
        if (
            request.headers["Authorization"] != f"Basic {credentials}"
            or request.form["grant_type"] != "client_credentials"
        ):
            return 401, json.dumps({"error": "invalid_client", "error_description": request.headers["Authorization"]})
        return 200, json.dumps({"access_token": self.key.token(self.client, self.seconds), "expires_in": self.seconds})
