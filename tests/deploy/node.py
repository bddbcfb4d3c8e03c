"""Stands in for a kubelet: it runs a pod's command as a process, on a loopback address."""

import base64
import contextlib
import json
import re
import subprocess
from pathlib import Path
from typing import Any, NamedTuple

from control_plane import ControlPlane
from programs import listens, running, wait_for
from server import PROGRAM, eventually, free_port


class Pod(NamedTuple):
    name: str
    url: str
    process: subprocess.Popen[bytes]


class Node(contextlib.ExitStack):
    def __init__(self, plane: ControlPlane, namespace: str, folder: Path) -> None:
        super().__init__()
        self.plane = plane
        self.namespace = namespace
        self.folder = folder
        self.ports = {8000: free_port(), 6379: free_port()}
        self.addresses = (f"127.0.0.{last}" for last in range(2, 255))
        # What stands for the cluster's ports, names and mounts in commands and variables.
        self.local = {"port=8000": f"port={self.ports[8000]}", "6379": str(self.ports[6379])}

    def start(self, deployment: str) -> Pod:
        """Returns once the pod is ready, and the API server has been told."""
        address = next(self.addresses)
        name = f"{deployment}-{address.replace('.', '-')}"
        spec = self.plane.create_pod(self.namespace, deployment, name)["spec"]
        [container] = spec["containers"]
        self.mount_secrets(spec)
        words, env = self.command(container, address)
        if account := spec.get("serviceAccountName"):
            token = self.plane.kubectl("create", "token", "-n", self.namespace, account)
            env |= self.plane.access(token.strip())
            words += ["--prometheus-port", str(free_port())]
        process = self.enter_context(running(*words, env=env))

        port = self.ports[container["ports"][0]["containerPort"]]
        url = f"http://{address}:{port}"
        if probe := container["readinessProbe"].get("httpGet"):
            wait_for(url + probe["path"], process)
            wait_for(url + container["livenessProbe"]["httpGet"]["path"], process)
        else:
            assert eventually(lambda: listens(address, port), 10)
            self.local[f"@{deployment}:"] = f"@{address}:"
        ready = [{"type": "Ready", "status": "True"}]
        status = {"status": {"phase": "Running", "podIP": address, "conditions": ready}}
        patch = ("patch", "pod", name, "--subresource=status", "-p", json.dumps(status))
        self.plane.kubectl("-n", self.namespace, *patch)
        return Pod(name, url, process)

    def delete(self, pod: Pod) -> None:
        """The signal comes first, as it may in a cluster."""
        pod.process.terminate()
        self.plane.kubectl("-n", self.namespace, "delete", "pod", pod.name, "--wait=false")
        spec = self.plane.get(self.namespace, f"pod/{pod.name}")["spec"]
        assert pod.process.wait(spec["terminationGracePeriodSeconds"]) == 0
        self.plane.kubectl("-n", self.namespace, "delete", "pod", pod.name, "--force")

    def secret(self, name: str, key: str) -> str:
        data = self.plane.get(self.namespace, f"secret/{name}")["data"]
        return base64.b64decode(data[key]).decode()

    def mount_secrets(self, spec: Any) -> None:
        volumes = {volume["name"]: volume for volume in spec.get("volumes", [])}
        for mount in spec["containers"][0].get("volumeMounts", []):
            if source := volumes[mount["name"]].get("secret"):
                self.local[mount["mountPath"]] = str(self.folder)
                for item in source["items"]:
                    text = self.secret(source["secretName"], item["key"])
                    (self.folder / item["path"]).write_text(text)

    def command(self, container: Any, address: str) -> tuple[list[str], dict[str, str | None]]:
        local = self.local | {"0.0.0.0": address}
        variables: dict[str, str] = {}

        def resolved(text: str) -> str:
            text = re.sub("|".join(map(re.escape, local)), lambda found: local[found[0]], text)
            return re.sub(r"\$\((\w+)\)", lambda found: variables[found[1]], text)

        for variable in container.get("env", []):
            if source := variable.get("valueFrom"):
                variables[variable["name"]] = self.secret(**source["secretKeyRef"])
            elif variable["name"] != "HF_HOME":  # The machine's own cache has the model.
                variables[variable["name"]] = resolved(variable["value"])
        program, *words = map(resolved, container["command"] + container["args"])
        return [str(PROGRAM) if program == "troupe" else program, *words], {**variables}
