"""A real kube-apiserver on 127.0.0.1. It has no controllers and no nodes, so it starts no pod."""

import contextlib
import json
import secrets
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from programs import attempt, run, running, wait_for
from server import ROOT, Argument, Environment, eventually, free_port

CHART = ROOT / "deploy/helm/troupe"


class ControlPlane:
    def __init__(self, folder: Path, port: int, token: str) -> None:
        self.folder = folder
        self.port = port
        self.admin = self.access(token)

    def access(self, token: str) -> Environment:
        """The environment of a client that knows no other cluster."""
        cluster = {
            "server": f"https://127.0.0.1:{self.port}",
            "certificate-authority": str(self.folder / "apiserver.crt"),
        }
        config = {
            "apiVersion": "v1",
            "kind": "Config",
            "clusters": [{"name": "test", "cluster": cluster}],
            "users": [{"name": "test", "user": {"token": token}}],
            "contexts": [{"name": "test", "context": {"cluster": "test", "user": "test"}}],
            "current-context": "test",
        }
        file = self.folder / f"kubeconfig-{secrets.token_hex(4)}"
        file.touch(0o600)
        file.write_text(json.dumps(config))
        return {
            "KUBECONFIG": str(file),
            "KUBECACHEDIR": str(self.folder / "cache"),
            "KUBERNETES_SERVICE_HOST": None,
            "HELM_KUBEAPISERVER": None,
        }

    def kubectl(self, *words: Argument, body: Any = None) -> str:
        return run("kubectl", *words, env=self.admin, input=json.dumps(body))

    def get(self, namespace: str, *what: str) -> Any:
        return json.loads(self.kubectl("get", "-n", namespace, *what, "-o", "json"))

    def new_namespace(self) -> str:
        """One that admits only pods of the strictest security standard."""
        name = f"test-{secrets.token_hex(4)}"
        labels = {"pod-security.kubernetes.io/enforce": "restricted"}
        items = [
            {"kind": "Namespace", "metadata": {"name": name, "labels": labels}},
            {"kind": "ServiceAccount", "metadata": {"name": "default", "namespace": name}},
        ]
        self.create(name, *({"apiVersion": "v1", **item} for item in items))
        return name

    def create(self, namespace: str, *items: Any) -> None:
        body = {"apiVersion": "v1", "kind": "List", "items": items}
        self.kubectl("create", "-n", namespace, "--validate=strict", "-f", "-", body=body)

    def install(self, namespace: str, values: Any, release: str = "troupe") -> None:
        words = ("upgrade", "--install", release, CHART, "-n", namespace, "-f", "-")
        run("helm", *words, env=self.admin, input=json.dumps(values))

    def create_pod(self, namespace: str, deployment: str, name: str) -> Any:
        """Does what the Deployment's controllers and the scheduler would."""
        template = self.get(namespace, f"deployment/{deployment}")["spec"]["template"]
        pod = {
            "apiVersion": "v1",
            "kind": "Pod",
            "metadata": template["metadata"] | {"name": name},
            "spec": template["spec"] | {"nodeName": "node"},
        }
        self.create(namespace, pod)
        return pod


@contextlib.contextmanager
def control_plane(folder: Path) -> Iterator[ControlPlane]:
    store, peers = (f"http://127.0.0.1:{free_port()}" for _ in range(2))
    etcd = {
        "data-dir": folder / "etcd",
        "listen-client-urls": store,
        "advertise-client-urls": store,
        "listen-peer-urls": peers,
        "initial-advertise-peer-urls": peers,
        "initial-cluster": f"default={peers}",
    }
    plane = ControlPlane(folder, free_port(), token := secrets.token_hex())
    (folder / "tokens").write_text(f"{token},admin,admin,system:masters\n")
    run("openssl", "genrsa", "-out", key := folder / "accounts.key")
    apiserver = {
        "etcd-servers": store,
        "bind-address": "127.0.0.1",
        "advertise-address": "127.0.0.1",
        "endpoint-reconciler-type": "none",
        "secure-port": plane.port,
        "cert-dir": folder,
        "token-auth-file": folder / "tokens",
        "authorization-mode": "RBAC",
        "service-account-issuer": "https://127.0.0.1",
        "service-account-key-file": key,
        "service-account-signing-key-file": key,
        "service-cluster-ip-range": "10.96.0.0/24",
    }
    with running("etcd", *(f"--{flag}={value}" for flag, value in etcd.items())) as process:
        wait_for(f"{store}/health", process)
        with running("kube-apiserver", *(f"--{flag}={value}" for flag, value in apiserver.items())):
            ready = ("kubectl", "get", "--raw", "/readyz")
            assert eventually(lambda: attempt(*ready, env=plane.admin).returncode == 0, 60)
            yield plane
