"""The Helm chart, before a real kube-apiserver."""

import json
import shutil

import pytest

from clients import Clients, metric, wait_until_busy
from control_plane import CHART, control_plane
from node import Node
from programs import MODEL, attempt, run
from server import PROGRAM, eventually

SETTINGS = {
    "default": {},
    "gpus": {
        "gpus": 2,
        "extraArgs": ["-tp", 2, "--max-num-queued-reqs", 1000000],
        "modelCache": {"create": True, "storageClass": "shared"},
        "huggingFaceToken": {"secret": "hub"},
        "tolerations": [{"key": "nvidia.com/gpu", "operator": "Exists"}],
        "nodeSelector": {"pool": "gpus"},
        "rollingUpdate": {"maxSurge": 0, "maxUnavailable": "25%"},
    },
    "all parts": {
        "apiKey": {"secret": "keys"},
        "kvStore": {"valkey": {"enabled": True}},
        "router": {"enabled": True, "replicas": 2},
        "serviceMonitor": {"enabled": True, "labels": {"release": "prometheus"}},
    },
    "parts of one's own": {
        "model": "/models/a model.gguf",
        "extraVolumes": [{"name": "models", "persistentVolumeClaim": {"claimName": "models"}}],
        "extraVolumeMounts": [{"name": "models", "mountPath": "/models"}],
        "extraEnv": [{"name": "HF_HUB_OFFLINE", "value": "1"}],
        "modelCache": {"existingClaim": "cache"},
        "kvStore": {"secret": "store"},
        "imagePullSecrets": [{"name": "registry"}],
        "disruptionBudget": {"enabled": False},
        "service": {"type": "LoadBalancer", "port": 80},
        "resources": None,
    },
}
# It stands in for the Prometheus Operator's definition, and checks no field.
MONITORS = {
    "apiVersion": "apiextensions.k8s.io/v1",
    "kind": "CustomResourceDefinition",
    "metadata": {"name": "servicemonitors.monitoring.coreos.com"},
    "spec": {
        "group": "monitoring.coreos.com",
        "scope": "Namespaced",
        "names": {"kind": "ServiceMonitor", "plural": "servicemonitors"},
        "versions": [
            {
                "name": "v1",
                "served": True,
                "storage": True,
                "schema": {
                    "openAPIV3Schema": {
                        "type": "object",
                        "x-kubernetes-preserve-unknown-fields": True,
                    }
                },
            }
        ],
    },
}


@pytest.fixture(scope="module")
def plane(tmp_path_factory):
    with control_plane(tmp_path_factory.mktemp("plane")) as started:
        started.create("default", MONITORS)
        yield started


def strict_dry_run(plane, chart, values):
    text = run("helm", "template", chart, "-f", "-", env=plane.admin, input=json.dumps(values))
    words = ("create", "--dry-run=server", "--validate=strict", "-f", "-")
    return attempt("kubectl", *words, env=plane.admin, input=text)


@pytest.mark.parametrize("setting", SETTINGS)
def test_the_chart_and_its_pods_are_accepted(plane, setting):
    values = SETTINGS[setting]
    run("helm", "lint", "--strict", CHART, "-f", "-", env=plane.admin, input=json.dumps(values))
    result = strict_dry_run(plane, CHART, values)
    assert (result.returncode, result.stderr) == (0, "")

    namespace = plane.new_namespace()
    plane.install(namespace, values, release="the-longest-name-that-helm-allows".ljust(53, "x"))
    for deployment in plane.get(namespace, "deployments")["items"]:
        plane.create_pod(namespace, name := deployment["metadata"]["name"], name)
    for service in plane.get(namespace, "services")["items"]:
        selector = ",".join(map("=".join, service["spec"]["selector"].items()))
        [pod] = plane.get(namespace, "pods", "-l", selector)["items"]
        ports = [port["name"] for port in pod["spec"]["containers"][0]["ports"]]
        assert service["spec"]["ports"][0]["targetPort"] in ports


def test_gpus_are_requested_and_arguments_keep_their_digits(plane):
    plane.install(namespace := plane.new_namespace(), SETTINGS["gpus"])
    [container] = plane.create_pod(namespace, "troupe", "pod")["spec"]["containers"]
    assert container["resources"]["limits"] == {"memory": "4Gi", "nvidia.com/gpu": "2"}
    assert container["args"][1:5] == ["-tp", "2", "--max-num-queued-reqs", "1000000"]
    assert "--device=cuda" in container["args"]
    assert container["image"] == run(PROGRAM, "--version").strip().replace(" ", ":")


def test_an_upgrade_keeps_the_stores_secrets(plane):
    namespace = plane.new_namespace()
    passwords = []
    for replicas in (1, 2):
        plane.install(namespace, {"kvStore": {"valkey": {"enabled": True}}, "replicas": replicas})
        passwords.append(plane.get(namespace, "secret/troupe-valkey")["data"])
    assert passwords[0] == passwords[1]


@pytest.mark.parametrize(
    ("right", "wrong", "complaint"),
    [
        ("readinessProbe:", "readynessProbe:", "unknown field"),
        ("- {name: shm, mountPath", "- {name: shared, mountPath", "Not found"),
    ],
)
def test_the_server_refuses_a_planted_mistake(plane, tmp_path, right, wrong, complaint):
    chart = shutil.copytree(CHART, tmp_path / "troupe")
    template = chart / "templates/servers.yaml"
    template.write_text(template.read_text().replace(right, wrong))
    result = strict_dry_run(plane, chart, {})
    assert result.returncode != 0 and complaint in result.stderr


@pytest.mark.parametrize(
    ("wrong", "complaint"),
    [
        ("replica=3", "replica"),
        ("gpus=-1", "gpus"),
        ("router.policy=best", "policy"),
        ("kvStore.valkey.enable=true", "enable"),
    ],
)
def test_helm_refuses_wrong_values(plane, wrong, complaint):
    result = attempt("helm", "template", CHART, "--set", wrong, env=plane.admin)
    assert result.returncode != 0 and complaint in result.stderr


def test_the_router_follows_a_rolling_update_and_no_request_fails(plane, tmp_path):
    namespace = plane.new_namespace()
    keys = ("secret", "generic", "keys", "--from-literal=api-key=one\ntwo\n")
    plane.kubectl("create", "-n", namespace, *keys)
    values = SETTINGS["all parts"] | {
        "model": MODEL,
        "extraArgs": ["--device", "cpu", "--threads", 1],
        "shutdown": {"delaySeconds": 1},
    }
    plane.install(namespace, values)
    with Node(plane, namespace, tmp_path) as node:
        node.start("troupe-valkey")
        old = [node.start("troupe") for _ in range(2)]
        router = node.start("troupe-router")
        with Clients(router.url, old[0].url, {"Authorization": "Bearer two"}) as clients:
            assert eventually(lambda: clients.answered or clients.failures)
            new = []
            for pod in old:
                new.append(node.start("troupe"))
                node.delete(pod)
            # The router may keep prompts that begin alike on one server.
            wait_until_busy(*(pod.url for pod in new))
        assert not clients.failures
        assert any(metric(pod.url, "vllm:external_prefix_cache_hits_total") for pod in new)
        print(f"measured: {len(clients.answered)} answers during the update")
