"""The Dockerfile, built with buildah, and the program run inside the image. Requires root, but not Docker."""

import json
import os
import re
import shlex
import shutil
import socket
import struct
import tempfile
import threading
from pathlib import Path

import pytest
from packaging_support import ROOT, get_output, run_command

from harness.postgres import Postgres
from harness.server import HOST, reserve_port
from harness.wait import wait_until

MAX_IMAGE_BYTES = 40_000_000
NAME_SERVER = "127.0.94.64"


def get_debian_mirror():
    if "DEBIAN_MIRROR" in os.environ:
        return os.environ["DEBIAN_MIRROR"]
    mirrors = get_output("apt-get", "indextargets", "--format=$(REPO_URI)", "Label: Debian").split()
    assert mirrors, "apt has no Debian mirror configured: set DEBIAN_MIRROR, or BASE_IMAGE"
    return mirrors[0]


class Image:
    def __init__(self, directory):
        self.directory = directory
        self.buildah_command = [
            "buildah",
            "--storage-driver=vfs",
            f"--root={directory}/storage",
            f"--runroot={directory}/run",
        ]
        base = os.environ.get("BASE_IMAGE") or self.build_base_image()
        # Only Docker's format keeps the health check.
        self.run_buildah(
            "build", "--isolation=chroot", "--format=docker", f"--build-arg=BASE={base}", "-twalrelay", ROOT
        )
        self.config = json.loads(self.run_buildah("inspect", "walrelay"))["Docker"]["config"]
        self.container = self.run_buildah("from", "walrelay")
        self.root = Path(self.run_buildah("mount", self.container))
        self.files = {path.relative_to(self.root): path.lstat() for path in self.root.rglob("*")}

    def run_buildah(self, *arguments):
        return get_output(*self.buildah_command, *arguments).strip()

    def build_base_image(self):
        get_output("debootstrap", "--variant=minbase", "trixie", self.directory / "base", get_debian_mirror())
        container = self.run_buildah("from", "scratch")
        self.run_buildah("add", container, self.directory / "base", "/")
        self.run_buildah("commit", "--rm", container, "localhost/debian:13")
        return "localhost/debian:13"

    def run_in_container(self, *command, env):
        variables = [f"--env={name}={value}" for name, value in env.items()]
        return run_command(
            *self.buildah_command, "run", "--isolation=chroot", *variables, self.container, "--", *command
        )

    def write_launcher(self, path, mounts):
        """Write a script that runs the entry point as the image's user on a read-only root, which buildah cannot do."""
        root = self.directory / "read-only"
        root.mkdir(exist_ok=True)
        steps = [["mount", "--bind", "-o", "ro", self.root, root]]
        for target, source in mounts.items():
            (self.root / target).touch()
            steps.append(["mount", "--bind", "-o", "ro", source, root / target])
        steps.append(["exec", "chroot", f"--userspec={self.config['User']}", root, *self.config["Entrypoint"]])
        script = " && ".join(shlex.join(map(str, step)) for step in steps) + ' "$@"'
        path.write_text(f'#!/bin/sh\nexec unshare --mount sh -c {shlex.quote(script)} sh "$@"\n')
        path.chmod(0o755)
        return path


@pytest.fixture(scope="module")
def image():
    # pytest's temporary directory would retain these gigabytes, and the image's user cannot access it.
    with tempfile.TemporaryDirectory(prefix="walrelay-image-") as directory:
        Path(directory).chmod(0o755)
        yield Image(Path(directory))


@pytest.fixture
def run_relays_in_image(image, monkeypatch, tmp_path):
    """Return a function that makes the test's relays run in the image, with `mounts` bind-mounted."""

    def use_image(mounts):
        monkeypatch.setattr("harness.relay.PROGRAM", image.write_launcher(tmp_path / "launcher", mounts))

    return use_image


@pytest.fixture
def resolv_conf(cleanup, tmp_path):
    """Return a resolv.conf for a DNS server that resolves every name to HOST."""
    server = cleanup.enter_context(socket.socket(type=socket.SOCK_DGRAM))
    server.bind((NAME_SERVER, 53))

    def serve_queries():
        while True:
            query, client = server.recvfrom(512)
            question = query[12 : query.index(0, 12) + 5]
            is_ipv4_query = question.endswith(b"\0\1\0\1")
            answer = struct.pack("!3HIH", 0xC00C, 1, 1, 60, 4) + socket.inet_aton(HOST) if is_ipv4_query else b""
            server.sendto(query[:2] + struct.pack("!5H", 0x8180, 1, is_ipv4_query, 0, 0) + question + answer, client)

    threading.Thread(target=serve_queries, daemon=True).start()
    (tmp_path / "resolv.conf").write_text(f"nameserver {NAME_SERVER}\n")
    return tmp_path / "resolv.conf"


@pytest.fixture
def certificate(tmp_path):
    """Return a PEM file with a certificate for db.test and its private key."""
    path = tmp_path / "db.pem"
    request = "openssl req -x509 -newkey rsa:2048 -noenc -subj /CN=db.test -keyout - -out -"
    path.write_text(get_output(*request.split()))
    return path


def test_image_is_small_and_its_user_can_change_nothing(image):
    size = sum(status.st_size for status in image.files.values())
    print(f"\nUnpacked, the image is {size / 1e6:.1f} MB.")
    assert size <= MAX_IMAGE_BYTES
    assert image.config["User"] == "65532:65532"
    links = {path for path in image.files if (image.root / path).is_symlink()}
    modifiable_paths = [
        path for path, status in image.files.items() if status.st_uid or (status.st_mode & 0o022 and path not in links)
    ]
    assert modifiable_paths == []
    assert [path.name for path in image.files if path.parent.name in ("bin", "sbin")] == ["walrelay"]


def test_default_command_relays_and_health_check_reports_relay_state(image, run_relays_in_image, pipeline, walrelay):
    assert "WALRELAY_HTTP=0.0.0.0:9464" in image.config["Env"]
    variables = {f"WALRELAY_{flag[2:].upper().replace('-', '_')}": value for flag, value in pipeline.options.items()}
    variables["WALRELAY_HTTP"] = f"{HOST}:{reserve_port()}"

    def run_health_check():
        return image.run_in_container(*image.config["Healthcheck"]["Test"][1:], env=variables).returncode

    pipeline.insert(5)
    result = image.run_in_container(*image.config["Entrypoint"], "run", "--until-caught-up", env=variables)
    assert result.returncode == 0, result.stderr
    pipeline.verify()
    assert run_health_check() == 1

    run_relays_in_image({})
    relay = walrelay(*image.config["Cmd"], env=variables).wait_until_streaming()
    assert Path(f"/proc/{relay.process.pid}").stat().st_uid == 65532
    pipeline.deliver()
    wait_until("the health check to pass", lambda: run_health_check() == 0)
    pipeline.sql("ALTER PUBLICATION walrelay DROP TABLE outbox")
    wait_until("the health check to fail", lambda: run_health_check() == 1)
    relay.stop()
    pipeline.verify()


def test_dns_user_lookup_and_system_ca_certificates_work(
    image, run_relays_in_image, new_pipeline, cleanup, resolv_conf, certificate, tmp_path
):
    server = Postgres(ssl="on", ssl_cert_file="../db.pem", ssl_key_file="../db.pem")
    shutil.chown(shutil.copy(certificate, server.directory), server.user)
    (server.directory / "db.pem").chmod(0o600)
    pipeline = new_pipeline(postgres=cleanup.enter_context(server))
    pipeline.sql("CREATE ROLE walrelay LOGIN SUPERUSER")
    pipeline.options["--database"] = f"postgresql://db.test:{server.port}/{pipeline.database.name}?sslrootcert=system"
    pipeline.options["--brokers"] = pipeline.kafka.address.replace(HOST, "kafka.test")
    pipeline.insert(5)

    run_relays_in_image({"etc/resolv.conf": resolv_conf})
    failed_relay = pipeline.launch("run --until-caught-up", "--give-up-after=1s").expect_exit(3)
    assert "certificate verify failed" in failed_relay.stderr

    bundle = "etc/ssl/certs/ca-certificates.crt"
    ca_certificates = (image.root / bundle).read_text()
    assert ca_certificates.count("BEGIN CERTIFICATE") > 100
    (tmp_path / "bundle").write_text(ca_certificates + get_output("openssl", "x509", "-in", certificate))
    run_relays_in_image({"etc/resolv.conf": resolv_conf, bundle: tmp_path / "bundle"})
    pipeline.catch_up()
    pipeline.verify()


def test_key_store_with_legacy_ciphers_opens(run_relays_in_image, pipeline, certificate, tmp_path):
    store = tmp_path / "old.p12"
    get_output("openssl", "pkcs12", "-export", "-legacy", "-in", certificate, "-passout", "pass:secret", "-out", store)
    store.chmod(0o644)
    run_relays_in_image({"old.p12": store})
    pipeline.options["--brokers"] = f"{HOST}:{reserve_port()}"
    properties = ["security.protocol=SSL", "ssl.keystore.location=/old.p12", "ssl.keystore.password=secret"]
    relay = pipeline.launch("run", *(f"-X{assignment}" for assignment in properties))
    assert "Kafka" in relay.wait_for_message("waiting: ")


def test_kerberos_module_loads(run_relays_in_image, pipeline):
    run_relays_in_image({})
    loader_log = pipeline.catch_up(env={"LD_DEBUG": "files"}).stderr
    assert re.search(r"calling init: \S+/sasl2/libgssapiv2", loader_log)
