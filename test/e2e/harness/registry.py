"""Schema registries: real Apicurio, and a mock that can hang, fail or require authentication."""

import json
import re
import ssl
import subprocess
import threading
from io import BytesIO
from urllib.parse import quote, unquote
from urllib.request import ProxyHandler, build_opener
from urllib.request import Request as HttpRequest

import fastavro

from harness.jars import get_classpath
from harness.kafka import FAST_STARTUP_JVM_FLAGS
from harness.server import HOST, Server
from harness.token_services import Request, Service

VERSION = "2.3.1.Final"


class Apicurio(Server):
    def __init__(self) -> None:
        super().__init__()
        self.url = f"http://{HOST}:{self.port}/apis/ccompat/v6"

    def prepare(self) -> None:
        jars = get_classpath(f"apicurio-{VERSION}", [f"io.apicurio:apicurio-registry-app:{VERSION}:tar.gz:all"])
        archive = jars.replace("*", f"apicurio-registry-app-{VERSION}-all.tar.gz")
        subprocess.run(["tar", "--no-same-owner", "-xf", archive, "-C", self.directory], check=True)

    def command(self) -> list[str]:
        listener_flags = [f"-Dquarkus.http.host={HOST}", f"-Dquarkus.http.port={self.port}"]
        return ["java", *FAST_STARTUP_JVM_FLAGS, *listener_flags, "-jar", f"apicurio-registry-app-{VERSION}-runner.jar"]

    def register(self, subject: str, schema: dict | str, kind: str = "AVRO") -> int:
        body = json.dumps({"schema": schema if isinstance(schema, str) else json.dumps(schema), "schemaType": kind})
        url = f"{self.url}/subjects/{quote(subject, safe='')}/versions"
        request = HttpRequest(url, body.encode(), {"Content-Type": "application/vnd.schemaregistry.v1+json"})
        with build_opener(ProxyHandler({})).open(request) as response:
            return json.load(response)["id"]


class MockRegistry(Service):
    def __init__(self, *identity) -> None:
        super().__init__(*identity)
        self.subjects: dict[str, list[dict]] = {}
        self.schemas: list = [None]
        self.authorization: str | None = None
        self.is_responding = threading.Event()  # Requests hang while this is clear.
        self.is_responding.set()
        self.request_count = 0

    def __exit__(self, *_: object) -> None:
        self.is_responding.set()
        super().__exit__()

    def require_certificate(self, authority) -> None:
        self._server.socket.context.load_verify_locations(authority.certificate)
        self._server.socket.context.verify_mode = ssl.CERT_REQUIRED

    def register(self, subject: str, schema, kind: str = "AVRO", references: tuple[str, ...] = ()) -> int:
        versions = self.subjects.setdefault(subject, [])
        self.schemas.append(schema)
        versions.append(
            {
                "id": len(self.schemas) - 1,
                "version": len(versions) + 1,
                "schema": json.dumps(schema) if kind == "AVRO" else schema,
                "references": [{"name": name, "subject": name, "version": 1} for name in references],
                **({} if kind == "AVRO" else {"schemaType": kind}),
            }
        )
        return versions[-1]["id"]

    def respond(self, request: Request) -> tuple[int, str]:
        self.request_count += 1
        self.is_responding.wait()
        if request.headers["Authorization"] != self.authorization:
            return 401, '{"error_code": 401}'
        if not (match := re.fullmatch(r"/subjects/([^/]+)/versions/(\w+)", request.path)):
            return 404, "<html>"
        versions = self.subjects.get(unquote(match[1]), [])
        found = versions[-1:] if match[2] == "latest" else versions[int(match[2]) - 1 : int(match[2])]
        return (200, json.dumps(found[0])) if found else (404, '{"error_code": 40401}')

    def flags(self, format: str = "avro") -> tuple[str, ...]:
        return "--value-format", format, "--schema-registry", self.url

    def decode(self, value: bytes, **options):
        """Returns the schema id and the value as fastavro decodes it."""
        assert value[0] == 0
        id, body = int.from_bytes(value[1:5]), BytesIO(value[5:])
        decoded = fastavro.schemaless_reader(body, fastavro.parse_schema(self.schemas[id]), **options)
        assert body.read() == b""
        return id, decoded


def build_record_schema(name: str = "Order", **fields) -> dict:
    """Builds an Avro record schema. Each of `fields` is a type, or a (type, default) pair."""
    described = [
        {
            "name": field,
            **(dict(zip(("type", "default"), kind, strict=True)) if isinstance(kind, tuple) else {"type": kind}),
        }
        for field, kind in fields.items()
    ]
    return {"type": "record", "name": name, "fields": described}


def insert_json(pipeline, *payloads, event_type: str = "Changed") -> None:
    """Inserts an event for each payload. A `str` payload is used as JSON text; others are serialized."""
    texts = [payload if isinstance(payload, str) else json.dumps(payload) for payload in payloads]
    pipeline.sql(
        "INSERT INTO outbox (aggregate_type, aggregate_id, type, payload)"
        " SELECT 'order', 'key', %s, unnest(%s::json[])",
        event_type,
        texts,
    )
