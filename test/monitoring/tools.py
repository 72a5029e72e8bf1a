"""A temporary Prometheus server and a headless Chromium."""

import base64
import json
import os
import shutil
from http.client import HTTPConnection
from pathlib import Path
from typing import Any
from urllib.parse import urlencode

from harness.server import HOST, Server
from harness.wait import DEFAULT_TIMEOUT_SECONDS

ROOT = Path(__file__).parents[2]
TOOLS_DIRECTORY = ROOT / "build" / "monitoring"
ALERTS_FILE = ROOT / "deploy" / "prometheus" / "alerts.yml"


def find_program(name: str) -> str:
    path = shutil.which(name, path=f"{TOOLS_DIRECTORY / 'bin'}{os.pathsep}{os.environ['PATH']}")
    assert path, f"{name} is missing: run test/monitoring/install.sh"
    return path


def send_json_request(port: int, method: str, path: str, body: Any = None) -> Any:
    connection = HTTPConnection(HOST, port, timeout=DEFAULT_TIMEOUT_SECONDS)
    try:
        connection.request(method, path, None if body is None else json.dumps(body))
        response = connection.getresponse()
        text = response.read()
        assert response.status == 200, text
        return json.loads(text)
    finally:
        connection.close()


class Prometheus(Server):
    def __init__(self, job: str, *targets: str) -> None:
        super().__init__()
        self.config = {
            "global": {"scrape_interval": "500ms", "evaluation_interval": "500ms"},
            "rule_files": [str(ALERTS_FILE)],
            "scrape_configs": [{"job_name": job, "static_configs": [{"targets": targets}]}],
        }

    def prepare(self) -> None:
        (self.directory / "prometheus.yml").write_text(json.dumps(self.config))

    def command(self) -> list[str]:
        return [find_program("prometheus"), f"--web.listen-address={HOST}:{self.port}"]

    def is_ready(self) -> bool:
        return "Server is ready to receive web requests" in self.log.read_text()

    def query(self, expression: str) -> list[tuple[dict[str, str], float]]:
        response = send_json_request(self.port, "GET", f"/api/v1/query?{urlencode({'query': expression})}")
        return [(series["metric"], float(series["value"][1])) for series in response["data"]["result"]]


class Browser(Server):
    """Controlled through WebDriver. It resolves no host name, so no request leaves the machine."""

    session = None

    def command(self) -> list[str]:
        return [find_program("chromedriver"), f"--port={self.port}"]

    def start(self) -> None:
        super().start()
        flags = [
            "--headless",
            "--window-size=1180,860",
            "--no-proxy-server",
            f"--user-data-dir={self.directory}/profile",
        ]
        flags += [f"--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE {HOST}", "--disable-dev-shm-usage"]
        flags += ["--no-sandbox"] if os.geteuid() == 0 else []  # Chromium's sandbox does not support root.
        capabilities = {"goog:chromeOptions": {"args": flags}, "goog:loggingPrefs": {"browser": "ALL"}}
        response = send_json_request(self.port, "POST", "/session", {"capabilities": {"alwaysMatch": capabilities}})
        self.session = f"/session/{response['value']['sessionId']}"

    def close(self) -> None:
        try:
            if self.session:
                send_json_request(self.port, "DELETE", self.session)
        finally:
            super().close()

    def _send_command(self, method: str, path: str, body: Any = None) -> Any:
        return send_json_request(self.port, method, self.session + path, body)["value"]

    def open(self, url: str) -> None:
        self._send_command("POST", "/url", {"url": url})

    def evaluate(self, expression: str) -> Any:
        return self._send_command("POST", "/execute/sync", {"script": f"return {expression}", "args": []})

    def get_text(self, element_id: str) -> str:
        return self.evaluate(f"document.getElementById('{element_id}').innerText")

    def get_console_messages(self) -> list[str]:
        return [entry["message"] for entry in self._send_command("POST", "/se/log", {"type": "browser"})]

    def save_screenshot(self, name: str) -> None:
        TOOLS_DIRECTORY.mkdir(parents=True, exist_ok=True)
        (TOOLS_DIRECTORY / name).write_bytes(base64.b64decode(self._send_command("GET", "/screenshot")))
