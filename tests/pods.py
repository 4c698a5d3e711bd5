"""Renders the Helm chart, and runs its pods as processes, each on a loopback address of its own.

Only three things change on the way: mount paths lead into a folder, the DNS names that the Services
give to pods become those addresses, and a listener takes its pod's address.
"""

import http.client
import json
import pathlib
import random
import re
import ssl
import subprocess
from collections.abc import Iterator, Mapping
from typing import Any

import pytest
import yaml

from harness.servers import ROOT, Server, binary
from support import PATIENCE_S

CHART = ROOT / "deploy/helm/millrace"
NAMESPACE = "metrics"
UNAVAILABLE = 77

Manifest = dict[str, Any]


def helm(*arguments: object, values: Manifest) -> "subprocess.CompletedProcess[str]":
    command = [ROOT / "scripts/helm", *arguments, CHART, f"--namespace={NAMESPACE}", "--values=-"]
    done = subprocess.run(
        list(map(str, command)), input=json.dumps(values), capture_output=True, text=True
    )
    if done.returncode == UNAVAILABLE:
        pytest.skip(f"no Helm: {done.stderr.strip()[-300:]}")
    return done


def render(values: Manifest, release: str = "millrace") -> list[Manifest]:
    done = helm("template", release, values=values)
    assert done.returncode == 0, done.stderr
    return [manifest for manifest in yaml.safe_load_all(done.stdout) if manifest]


def of_kind(manifests: list[Manifest], *kinds: str) -> dict[str, Manifest]:
    return {one["metadata"]["name"]: one for one in manifests if one["kind"] in kinds}


def selects(selector: Mapping[str, str], manifest: Manifest) -> bool:
    return selector.items() <= manifest["metadata"]["labels"].items()


class Pod(Server):
    """Its requests go to the port named http, with `headers`, and over TLS with `context`."""

    def __init__(self, name: str, host: str, template: Manifest, cluster: "Cluster") -> None:
        self.name, self.host, self.cluster = name, host, cluster
        self.spec = template["spec"]
        [self.container] = self.spec["containers"]
        self.kind = self.container["name"]
        self.ports = {port["name"]: port["containerPort"] for port in self.container["ports"]}
        self.port = self.ports["http"]
        self.home = cluster.folder / name
        self.headers: dict[str, str] = {}

    @property
    def address(self) -> str:
        return f"{self.host}:{self.port}"

    def connect(self) -> http.client.HTTPConnection:
        if self.container["readinessProbe"]["httpGet"]["scheme"] == "HTTP":
            return http.client.HTTPConnection(self.host, self.port, timeout=PATIENCE_S)
        return http.client.HTTPSConnection(
            self.host, self.port, timeout=PATIENCE_S, context=self.cluster.context
        )

    def request(self, method: str, path: str, body: Any = None, headers: Any = None) -> Any:
        return super().request(method, path, body, {**self.headers, **(headers or {})})

    def passes(self, probe: str) -> bool:
        """As the kubelet asks: without credentials."""
        assert self.process.poll() is None, self.log()[-2000:]
        asked = self.container[probe]["httpGet"]
        assert self.ports[asked["port"]] == self.port
        try:
            return super().request("GET", asked["path"]).status == 200
        except OSError:
            return False

    def _localized(self, text: str) -> str:
        for mount in self.container["volumeMounts"]:
            text = text.replace(mount["mountPath"], f"{self.home}/{mount['name']}")
        return re.sub(r"[\w.-]+\.svc\b", lambda name: self.cluster.hosts[name[0]], text)

    def _mount(self) -> None:
        for mount in self.container["volumeMounts"]:
            (self.home / mount["name"]).mkdir(parents=True, exist_ok=True)
        for volume in self.spec["volumes"]:
            files = {}
            if "configMap" in volume:
                files = self.cluster.config_maps[volume["configMap"]["name"]]["data"]
            elif "secret" in volume:
                files = self.cluster.secrets[volume["secret"]["secretName"]]
            for name, text in files.items():
                (self.home / volume["name"] / name).write_text(self._localized(text))

    def _environment(self) -> Iterator[tuple[str, str]]:
        for source in self.container.get("envFrom", []):
            yield from self.cluster.secrets[source["secretRef"]["name"]].items()
        for variable in self.container.get("env", []):
            is_name = variable.get("valueFrom") == {"fieldRef": {"fieldPath": "metadata.name"}}
            yield variable["name"], self.name if is_name else variable["value"]

    def launch(self) -> None:
        self._mount()
        environment = dict(self._environment())
        command = [binary(self.kind)]
        for argument in self.container["args"]:
            argument = re.sub(r"\$\((\w+)\)", lambda name: environment[name[1]], argument)
            argument = re.sub(r"address=(127\.0\.0\.1)?:", f"address={self.host}:", argument)
            command.append(self._localized(argument))
        with open(self.home / "log", "ab") as log:
            self.process = subprocess.Popen(command, stdout=log, stderr=log, env=environment)


class Cluster:
    """Has each pod of a StatefulSet by its name, and one pod of each Deployment."""

    def __init__(self, folder: pathlib.Path, manifests: list[Manifest]) -> None:
        self.folder = folder
        self.config_maps = of_kind(manifests, "ConfigMap")
        self.secrets: dict[str, dict[str, str]] = {}
        self.context: ssl.SSLContext | None = None
        self.pods: dict[str, Pod] = {}
        self.hosts: dict[str, str] = {}
        # The ports are fixed, so tests that run side by side need addresses of their own.
        self._network = f"127.{random.randrange(1, 255)}.{random.randrange(256)}"
        for name, workload in of_kind(manifests, "Deployment").items():
            self._add(name, workload["spec"]["template"])
        for name, workload in of_kind(manifests, "StatefulSet").items():
            spec = workload["spec"]
            service = of_kind(manifests, "Service")[spec["serviceName"]]["spec"]
            assert service["clusterIP"] == "None" and service["publishNotReadyAddresses"]
            assert selects(service["selector"], spec["template"])
            for number in range(spec["replicas"]):
                pod = self._add(f"{name}-{number}", spec["template"])
                self.hosts[f"{pod.name}.{spec['serviceName']}.{NAMESPACE}.svc"] = pod.host

    def _add(self, name: str, template: Manifest) -> Pod:
        self.pods[name] = Pod(name, f"{self._network}.{len(self.pods) + 1}", template, self)
        return self.pods[name]

    @property
    def nodes(self) -> list[Pod]:
        return [pod for pod in self.pods.values() if pod.kind == "millrace"]

    def close(self) -> None:
        """Each node must end without a fault."""
        started = [pod for pod in self.pods.values() if hasattr(pod, "process")]
        try:
            codes = {pod.name: pod.stop() for pod in started if pod.kind == "millrace"}
        finally:
            for pod in started:
                pod.kill()
                print(f"== {pod.name}\n{pod.log()[-3000:]}")
        assert not any(codes.values()), codes
