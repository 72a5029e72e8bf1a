"""A temporary certificate authority, and Java key stores and trust stores for its certificates."""

import subprocess
from dataclasses import dataclass
from pathlib import Path

from harness.server import HOST

STORE_PASSWORD = "store-secret"
NEW_KEY = ["-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-nodes"]


def run_command(*command: str | Path) -> None:
    subprocess.run(command, check=True, capture_output=True)


@dataclass
class Identity:
    certificate: Path
    key: Path

    def create_key_store(self, *options: str) -> Path:
        store = self.key.with_suffix(".p12")
        files = ["-in", self.certificate, "-inkey", self.key, "-out", store]
        run_command("openssl", "pkcs12", "-export", *files, "-passout", f"pass:{STORE_PASSWORD}", *options)
        return store


class CertificateAuthority:
    def __init__(self, directory: Path) -> None:
        self.directory = directory
        self.certificate, self.key = directory / "ca.crt", directory / "ca.key"
        files = ["-keyout", self.key, "-out", self.certificate]
        run_command("openssl", "req", "-x509", *NEW_KEY, "-subj", f"/CN={directory.name}", *files)

    def issue(self, name: str, address: str = HOST) -> Identity:
        """Issues a certificate for a client called `name`, or a server at `address`."""
        identity = Identity(self.directory / f"{name}.crt", self.directory / f"{name}.key")
        files = ["-CA", self.certificate, "-CAkey", self.key, "-keyout", identity.key, "-out", identity.certificate]
        extensions = ["-addext", f"subjectAltName=IP:{address}", "-addext", "basicConstraints=CA:FALSE"]
        run_command("openssl", "req", "-x509", *NEW_KEY, "-subj", f"/CN={name}", *extensions, *files)
        return identity

    def create_trust_store(self, store: Path, kind: str) -> Path:
        store_flags = ["-keystore", store, "-storetype", kind, "-storepass", STORE_PASSWORD]
        run_command("keytool", "-importcert", "-noprompt", "-file", self.certificate, *store_flags)
        return store
