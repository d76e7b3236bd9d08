"""A real Kubernetes API server, and Helm aimed at it. It has no controllers and no nodes."""

import json
import os
import ssl
import subprocess
from pathlib import Path
from typing import Any
from urllib.error import HTTPError
from urllib.request import HTTPSHandler, ProxyHandler, Request, build_opener

from scripts.sandbox import Failure, wait_until

NAMESPACE = "cdc"
RELEASE = "rowferry"


class Cluster:
    def __init__(self, server: Path, folder: Path) -> None:
        self.folder = folder
        self.port = (server / "port").read_text().strip()
        self.url = f"https://127.0.0.1:{self.port}"
        self.certificate, self.key = server / "tls.crt", server / "tls.key"
        self.tls = ssl.create_default_context(cafile=self.certificate)
        self._token = (server / "tokens.csv").read_text().split(",")[0]
        wait_until("the API server", lambda: self.ask("/readyz")[0] == 200, 240)
        labels = {"pod-security.kubernetes.io/enforce": "restricted"}
        self.call("/api/v1/namespaces", {"metadata": {"name": NAMESPACE, "labels": labels}})

    def ask(self, path: str, body: object = None) -> tuple[int, bytes]:
        headers = {"Authorization": f"Bearer {self._token}", "Content-Type": "application/json"}
        data = None if body is None else json.dumps(body).encode()
        opener = build_opener(ProxyHandler({}), HTTPSHandler(context=self.tls))
        try:
            with opener.open(Request(self.url + path, data, headers), timeout=60) as answer:
                return answer.status, answer.read()
        except HTTPError as error:
            return error.code, error.read()

    def call(self, path: str, body: object = None) -> Any:
        """A GET, or with a body a POST."""
        status, answer = self.ask(path, body)
        if status >= 300:
            raise Failure(f"{path} was answered with {answer.decode()}")
        return json.loads(answer)

    def resource(self, path: str, body: object = None, group: str = "") -> Any:
        """The same, in the release's namespace."""
        start = f"/apis/{group}/v1" if group else "/api/v1"
        return self.call(f"{start}/namespaces/{NAMESPACE}/{path}", body)

    def add_secret(self, name: str, entries: dict[str, str]) -> None:
        self.resource("secrets", {"metadata": {"name": name}, "stringData": entries})

    def add_kind(self, group: str, kind: str) -> None:
        """A custom resource that takes any fields."""
        plural = f"{kind.lower()}s"
        schema = {"type": "object", "x-kubernetes-preserve-unknown-fields": True}
        version = {"name": "v1", "served": True, "storage": True}
        spec = {
            "group": group,
            "scope": "Namespaced",
            "names": {"kind": kind, "plural": plural},
            "versions": [version | {"schema": {"openAPIV3Schema": schema}}],
        }
        definition = {"metadata": {"name": f"{plural}.{group}"}, "spec": spec}
        self.call("/apis/apiextensions.k8s.io/v1/customresourcedefinitions", definition)
        wait_until(kind, lambda: self.ask(f"/apis/{group}/v1/{plural}")[0] == 200, 60)

    def install(self, *values: str | dict[str, Any]) -> None:
        """Installs or upgrades the release. Later values override earlier ones."""
        command = ["helm", "upgrade", "--install", RELEASE, "deploy", f"--namespace={NAMESPACE}"]
        for number, layer in enumerate(values):
            file = self.folder / f"values-{number}.yaml"
            file.write_text(layer if isinstance(layer, str) else json.dumps(layer))
            command.append(f"--values={file}")
        # Helm must never find the developer's own cluster.
        environment = {
            "PATH": os.environ["PATH"],
            "HOME": str(self.folder),
            "HELM_KUBEAPISERVER": self.url,
            "HELM_KUBECAFILE": str(self.certificate),
            "HELM_KUBETOKEN": self._token,
        }
        helm = subprocess.run(command, env=environment, capture_output=True, text=True)
        if helm.returncode != 0:
            raise Failure(f"helm refused: {helm.stderr}")

    def admit_pod(self, name: str) -> Any:
        """A pod of the Deployment, as the server would give it to a node."""
        template = self.resource(f"deployments/{RELEASE}", group="apps")["spec"]["template"]
        template["metadata"]["name"] = name
        return self.resource("pods?dryRun=All", template)
