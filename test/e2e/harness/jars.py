"""Apache Kafka's jars, fetched once with Maven and kept in the user's cache. Run this file to prefetch them."""

import fcntl
import os
import subprocess
import sys
from pathlib import Path

KAFKA_VERSION = os.environ.get("KAFKA_VERSION", "4.4.0")
CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "walrelay"


def _build_pom(artifacts: list[str]) -> str:
    parts = ("groupId", "artifactId", "version", "type", "classifier")
    # An artifact with a classifier bundles its dependencies.
    exclusions = "<exclusions><exclusion><groupId>*</groupId><artifactId>*</artifactId></exclusion></exclusions>"
    dependencies = ""
    for values in (artifact.split(":") for artifact in artifacts):
        tags = "".join(f"<{part}>{value}</{part}>" for part, value in zip(parts, values, strict=False))
        dependencies += f"<dependency>{tags}{exclusions if len(values) == len(parts) else ''}</dependency>"
    return (
        "<project><modelVersion>4.0.0</modelVersion><groupId>walrelay</groupId><artifactId>test</artifactId>"
        f"<version>1</version><dependencies>{dependencies}</dependencies></project>"
    )


def get_classpath(name: str, artifacts: list[str]) -> str:
    """A class path with these `group:artifact:version[:type:classifier]` artifacts and their dependencies."""
    directory = CACHE / name
    directory.mkdir(parents=True, exist_ok=True)
    with (directory / "lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)  # Several pytest workers may get here at the same time.
        if not (directory / "complete").exists():
            print(f"Fetching {name} into {directory}", file=sys.stderr)
            (directory / "pom.xml").write_text(_build_pom(artifacts))
            copy = ["dependency:copy-dependencies", "-DoutputDirectory=jars", "-DincludeScope=runtime"]
            subprocess.run(["mvn", "--quiet", "--batch-mode", *copy], cwd=directory, check=True)
            (directory / "complete").touch()
    return f"{directory}/jars/*"


def get_kafka_classpath() -> str:
    artifacts = [f"org.apache.kafka:kafka_2.13:{KAFKA_VERSION}", "org.slf4j:slf4j-simple:1.7.36"]
    return get_classpath(f"kafka-{KAFKA_VERSION}", artifacts)


if __name__ == "__main__":
    get_kafka_classpath()
