"""The Helm chart: its rendered manifests, and relays started with the pods' arguments and variables."""

import json
import re

import pytest
import yaml
from packaging_support import ROOT, get_output, get_version, is_url_ok, run_command

from harness.postgres import PASSWORD_ROLE
from harness.server import HOST, reserve_port
from harness.wait import wait_until

CHART = ROOT / "deploy/helm/walrelay"
EXAMPLE = ROOT / "deploy/helm/example-values.yaml"
HELM_TEMPLATE_COMMAND = ["helm", "template", "events", CHART, "--values", "-"]
IMAGE = {"image": {"repository": "registry.example.com/walrelay"}}


def render_manifests(values):
    """Return the manifests for `values`, keyed by kind and name."""
    manifests = yaml.safe_load_all(get_output(*HELM_TEMPLATE_COMMAND, input=json.dumps(IMAGE | values)))
    return {(manifest["kind"], manifest["metadata"]["name"]): manifest for manifest in manifests if manifest}


def get_pod_spec(manifests, name):
    return manifests["Deployment", f"events-{name}"]["spec"]["template"]["spec"]


def expand_references(text):
    """Expand `$(NAME)` and `$$` in `text`, as the kubelet does in arguments and variables."""
    return re.sub(r"\$\$|\$\(\w+\)", lambda match: "$" if match[0] == "$$" else "expanded", text)


def prepare_pod(manifests, name, secrets, root, address):
    """Return the pod's arguments and variables, with its volumes written under `root` and its port at `address`."""
    pod = get_pod_spec(manifests, name)
    [container] = pod["containers"]
    volumes = {volume["name"]: volume for volume in pod["volumes"] or []}
    replacements = {f"0.0.0.0:{container['ports'][0]['containerPort']}": address}
    for mount in container["volumeMounts"] or []:
        volume, directory = volumes[mount["name"]], root / mount["name"]
        directory.mkdir(exist_ok=True)
        replacements[mount["mountPath"]] = str(directory)
        if "secret" in volume:
            files = secrets[volume["secret"]["secretName"]]
        else:
            files = manifests["ConfigMap", volume["configMap"]["name"]]["data"]
        for file, text in files.items():
            (directory / file).write_text(text)

    def resolve_text(text):
        return re.sub(
            "|".join(map(re.escape, replacements)), lambda match: replacements[match[0]], expand_references(text)
        )

    def get_value(variable):
        source = variable.get("valueFrom", {}).get("secretKeyRef")
        return secrets[source["name"]][source["key"]] if source else resolve_text(variable["value"])

    arguments = [resolve_text(argument) for argument in container["args"]]
    return arguments, {variable["name"]: get_value(variable) for variable in container["env"]}


@pytest.mark.parametrize("values", [[], ["--values", EXAMPLE, "--set", "podMonitor.enabled=true"]])
def test_chart_passes_helm_lint(values):
    get_output("helm", "lint", "--strict", CHART, *values)


def test_each_relay_has_two_pods_and_its_own_disruption_budget():
    manifests = render_manifests(yaml.safe_load(EXAMPLE.read_text()))
    deployments = [manifests["Deployment", name]["spec"] for name in ("events-shop", "events-billing")]
    assert [deployment["replicas"] for deployment in deployments] == [2, 2]
    assert deployments[0]["selector"] != deployments[1]["selector"]
    assert manifests["PodDisruptionBudget", "events-shop"]["spec"]["selector"] == deployments[0]["selector"]
    assert deployments[0]["template"]["metadata"]["labels"] == deployments[0]["selector"]["matchLabels"]
    assert get_pod_spec(manifests, "shop")["containers"][0]["image"] == f"registry.example.com/walrelay:{get_version()}"


@pytest.mark.parametrize("name", ["shop", "billing"])
def test_program_accepts_the_examples_flags(name, walrelay):
    arguments = get_pod_spec(render_manifests(yaml.safe_load(EXAMPLE.read_text())), name)["containers"][0]["args"]
    # Parsing stops at the first error, so the last flag is reported only if every earlier one is valid.
    assert "unknown option --the-end" in walrelay(*arguments, "--the-end").expect_exit(2).stderr


def test_relay_values_override_defaults_even_when_false_zero_or_null():
    defaults = {"options": {"exactly-once": True, "slot": "shared", "brokers": "kafka:9092"}}
    overrides = {"exactly-once": False, "slot": None, "table": ["a", "b"], "kafka-property": {"batch.size": 2_000_000}}
    manifests = render_manifests(
        {"defaults": defaults, "relays": [{"name": "a", "replicas": 0, "options": overrides}, {"name": "b"}]}
    )
    assert manifests["Deployment", "events-a"]["spec"]["replicas"] == 0
    assert " ".join(get_pod_spec(manifests, "a")["containers"][0]["args"]) == (
        "run --brokers=kafka:9092 --exactly-once=false --http=0.0.0.0:9464 --kafka-property=batch.size=2000000 "
        "--log-format=json --table=a --table=b"
    )
    assert {"--exactly-once=true", "--slot=shared"} < set(get_pod_spec(manifests, "b")["containers"][0]["args"])


def test_null_security_context_lets_cluster_assign_the_user():
    defaults = dict.fromkeys(["podSecurityContext", "podLabels", "podAnnotations", "resources", "env", "secretEnv"])
    context = get_pod_spec(render_manifests({"defaults": defaults, "relays": [{"name": "a"}]}), "a")["securityContext"]
    assert context == {"runAsNonRoot": True, "seccompProfile": {"type": "RuntimeDefault"}}


def test_special_characters_are_passed_literally(tmp_path):
    text = 'a: "b" #$(HOME) $$ {{ .c }} \\d é'
    manifests = render_manifests({"relays": [{"name": "a", "options": {"table": text}, "env": {"NOTE": text}}]})
    arguments, variables = prepare_pod(manifests, "a", {}, tmp_path, "")
    assert (arguments[-1], variables["NOTE"]) == (f"--table={text}", text)


def test_changed_file_replaces_the_pods():
    first, second = (render_manifests({"relays": [{"name": "a", "files": {"connector.json": text}}]}) for text in "12")
    assert first["Deployment", "events-a"] != second["Deployment", "events-a"]


INVALID_VALUES = {
    "no relay": ({}, "relays is empty"),
    "no image": ({"relays": [{"name": "a"}], "image": {}}, "image.repository is empty"),
    "no name": ({"relays": [{"replicas": 1}]}, "name"),
    "invalid name": ({"relays": [{"name": "Not_DNS"}]}, "does not match pattern"),
    "duplicate name": ({"relays": [{"name": "a"}, {"name": "a"}]}, "two relays are named a"),
    "misspelled key": ({"relays": [{"name": "a", "replica": 1}]}, "replica"),
    "flag with dashes": ({"relays": [{"name": "a", "options": {"--slot": "a"}}]}, "--slot"),
    "option and variable": ({"relays": [{"name": "a", "env": {"WALRELAY_LOG_FORMAT": "text"}}]}, "has both"),
    "several lines": ({"relays": [{"name": "a", "options": {"table": "a\nb"}}]}, "put them in files"),
    "another port": ({"relays": [{"name": "a", "options": {"http": "0.0.0.0:80"}}]}, "probes need port 9464"),
}


@pytest.mark.parametrize(("values", "message_part"), INVALID_VALUES.values(), ids=INVALID_VALUES)
def test_invalid_values_are_rejected(values, message_part):
    result = run_command(*HELM_TEMPLATE_COMMAND, input=json.dumps(IMAGE | values))
    assert result.returncode != 0
    assert message_part in result.stderr


def test_rendered_pods_pass_their_probes_and_fail_over(pipeline, walrelay, tmp_path):
    role = f"{pipeline.database.name}_relay"
    pipeline.sql(f"CREATE ROLE {role} LOGIN SUPERUSER PASSWORD 'only-for-tests' IN ROLE {PASSWORD_ROLE}")
    secrets = {"login": {"password": "only-for-tests\n", "uri": pipeline.database.uri(role)}}
    relay = {
        "name": "shop",
        "options": {
            "topic": pipeline.options["--topic"],
            "database-password-file": "/secrets/login/password",
            "worker-config": "/etc/walrelay/worker.properties",
        },
        "secretEnv": {"WALRELAY_DATABASE": {"name": "login", "key": "uri"}},
        "secrets": ["login"],
        "files": {"worker.properties": f"bootstrap.servers={pipeline.kafka.address}\n"},
    }
    manifests = render_manifests({"relays": [relay]})
    [container] = get_pod_spec(manifests, "shop")["containers"]

    def start_pod():
        address = f"{HOST}:{reserve_port()}"
        arguments, variables = prepare_pod(manifests, "shop", secrets, tmp_path, address)
        pod = walrelay(*arguments, env=variables)
        for probe in ("livenessProbe", "readinessProbe"):
            url = f"http://{address}{container[probe]['httpGet']['path']}"
            wait_until(url, lambda url=url: is_url_ok(url))
        return pod

    leader = start_pod()
    wait_until("the first start", lambda: pipeline.database.list_slots() == [pipeline.slot.name])
    start_pod()
    pipeline.deliver()
    _, variables = prepare_pod(manifests, "shop", secrets, tmp_path, "")
    assert pipeline.slot.name in walrelay("status", env=variables).expect_exit(0).stdout  # As `kubectl exec` runs it.
    leader.stop()
    pipeline.deliver()
    pipeline.verify()
