"""docker-compose.yml without Docker: each service's own settings and command, run as a process on loopback."""

import json
import re
import subprocess

import pytest
from packaging_support import ROOT, get_output

from harness.jars import KAFKA_VERSION, get_classpath
from harness.kafka import CLUSTER_ID, FAST_STARTUP_JVM_FLAGS
from harness.postgres import Postgres, get_program_path
from harness.server import HOST, Server, get_clean_environment, reserve_port
from harness.wait import wait_until


def build_java_command(*arguments):
    jars = [f"org.apache.kafka:{name}:{KAFKA_VERSION}" for name in ("kafka_2.13", "kafka-tools")]
    return ["java", *FAST_STARTUP_JVM_FLAGS, "-cp", get_classpath(f"kafka-tools-{KAFKA_VERSION}", jars), *arguments]


class ComposedKafka(Server):
    """A broker configured by KafkaDockerWrapper, the class with which the apache/kafka image reads its variables."""

    def prepare(self):
        for name in ("default", "mounted", "final"):
            (self.directory / name).mkdir()
        for name in ("server.properties", "log4j2.yaml", "tools-log4j2.yaml"):
            (self.directory / "default" / name).write_text("Configuration: {Loggers: {Root: {level: INFO}}}\n")
        directory_flags = [f"--{name}-configs-dir={name}" for name in ("default", "mounted", "final")]
        variables = self.variables | {"CLUSTER_ID": CLUSTER_ID, "KAFKA_LOG_DIRS": str(self.directory / "data")}
        get_output(
            *build_java_command("kafka.docker.KafkaDockerWrapper", "setup", *directory_flags),
            env=variables,
            cwd=self.directory,
        )

    def command(self):
        return build_java_command("kafka.Kafka", "final/server.properties")


@pytest.fixture(scope="module")
def configuration():
    return get_output("docker-compose", "--file", ROOT / "docker-compose.yml", "config", "--format", "json")


def test_status_page_is_published_on_loopback_at_the_images_port(configuration):
    [port] = json.loads(configuration)["services"]["walrelay"]["ports"]
    assert port["host_ip"] == "127.0.0.1"
    assert f"WALRELAY_HTTP=0.0.0.0:{port['target']}\n" in (ROOT / "Dockerfile").read_text()


def test_orders_flow_to_the_printer(configuration, cleanup, walrelay, tmp_path):
    postgres, kafka = Postgres(wal_level="replica"), ComposedKafka()
    ports = {"postgres:5432": postgres.port, "kafka:9092": kafka.port, "kafka:9093": reserve_port()}
    services = json.loads(re.sub("|".join(ports), lambda match: f"{HOST}:{ports[match[0]]}", configuration))["services"]

    postgres.settings |= dict(argument.split("=") for argument in services["postgres"]["command"] if "=" in argument)
    kafka.variables = services["kafka"]["environment"]
    database = cleanup.enter_context(postgres).create_database(services["postgres"]["environment"]["POSTGRES_DB"])
    cleanup.enter_context(kafka)
    [schema] = services["postgres"]["volumes"]
    get_output(get_program_path("psql"), database.uri(), "--set=ON_ERROR_STOP=1", "--file", schema["source"])

    def start_service(name, command):
        with (tmp_path / name).open("w") as log:
            process = subprocess.Popen(command, stdout=log, stderr=log, env=get_clean_environment())
        cleanup.callback(process.wait)
        cleanup.callback(process.kill)

        def read_log():
            text = (tmp_path / name).read_text()
            assert process.poll() is None, f"{name} exited:\n{text}"
            return text

        return read_log

    [orders] = services["shop"]["volumes"]
    psql, *arguments = (
        argument.replace(orders["target"], orders["source"]) for argument in services["shop"]["command"]
    )
    read_shop_log = start_service("shop", [get_program_path(psql), *arguments])
    consumer = build_java_command(
        "org.apache.kafka.tools.consumer.ConsoleConsumer", *services["printer"]["command"][1:]
    )
    read_printer_log = start_service("printer", consumer)
    relay = walrelay("run", env=services["walrelay"]["environment"]).wait_until_streaming()

    next_order_id = database.value("SELECT count(*) + 1 FROM orders")
    wait_until("another order", lambda: f"placed order {next_order_id}\n" in read_shop_log())
    wait_until("its event", lambda: f'\t{next_order_id}\t{{"id": {next_order_id}, ' in read_printer_log())
    keys = re.findall(r"^id:[-\w]{36},eventType:OrderPlaced\t(\d+)\t", read_printer_log(), re.M)
    assert keys[:next_order_id] == [str(number) for number in range(1, next_order_id + 1)]
    assert relay.get_errors() == []
