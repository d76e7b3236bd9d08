"""Does a node's part: runs an admitted pod's container, as its spec says, under Bubblewrap.

The container has the spec's arguments, variables, volumes and user, a read-only root, and a network
with nothing but loopback. socat carries the servers' ports in, and its own ports out, through Unix
sockets. So it can listen on every interface, at the chart's ports, and still be out of all reach.
"""

import base64
import json
import os
import signal
import socket
import ssl
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from http.client import HTTPConnection, HTTPException
from pathlib import Path
from typing import Any

from scripts.sandbox import BINARY, Failure, Run
from tests.kubernetes.cluster import NAMESPACE, Cluster

# A listener on every interface answers at both, and one on loopback only at the second.
POD_IP = "127.0.0.2"
PORT_FORWARD = "127.0.0.1"
SYSTEM = ["/usr", "/bin", "/lib", "/lib64", "/etc/ssl", "/etc/alternatives"]


@contextmanager
def relays(folder: Path, ports: list[str]) -> Iterator[None]:
    """The outer ends of the pods' ways to these ports."""
    (folder / "servers").mkdir()
    processes = [
        subprocess.Popen(
            ["socat", f"UNIX-LISTEN:{folder}/servers/{port},fork", f"TCP:127.0.0.1:{port},nodelay"],
            stderr=subprocess.DEVNULL,
        )
        for port in ports
    ]
    try:
        yield
    finally:
        for process in processes:
            process.terminate()
            process.wait()


class Pod(Run):
    def __init__(self, cluster: Cluster, name: str, ports: list[str]) -> None:
        """It can reach the servers at `ports`. It does not outlive this program."""
        self.cluster, self.name, self.ports = cluster, name, ports
        self.spec = cluster.admit_pod(name)["spec"]
        [self.container] = self.spec["containers"]
        self.folder = cluster.folder / name
        (self.folder / "ports").mkdir(parents=True)
        for volume in self.spec["volumes"]:
            write_volume(self.folder / volume["name"], self._contents(volume))
        inward = [
            f"UNIX-LISTEN:/run/ports/{address}-{port},fork TCP:{address}:{port}"
            for port in (it["containerPort"] for it in self.container["ports"])
            for address in (POD_IP, PORT_FORWARD)
        ]
        self.log = self.folder / "log"
        with self.log.open("w") as log, (self.folder / "info").open("w") as info:
            options = ["--info-fd", str(info.fileno())]
            self.process = subprocess.Popen(
                self._command(self.container["args"], options, inward),
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                pass_fds=[info.fileno()],
            )

    def _contents(self, volume: dict[str, Any]) -> dict[str, str]:
        resource = self.cluster.resource
        if "configMap" in volume:
            return dict(resource(f"configmaps/{volume['configMap']['name']}")["data"])
        if "secret" in volume:
            data = resource(f"secrets/{volume['secret']['secretName']}")["data"]
            return {key: base64.b64decode(value).decode() for key, value in data.items()}
        if "projected" in volume:
            account = f"serviceaccounts/{self.spec['serviceAccountName']}"
            token = resource(f"{account}/token", {"spec": {}})["status"]["token"]
            authority = self.cluster.certificate.read_text()
            return {"token": token, "namespace": NAMESPACE, "ca.crt": authority}
        return {}

    def _command(self, arguments: list[str], options: list[str], inward: list[str]) -> list[str]:
        user = self.spec["securityContext"]
        command = ["bwrap", "--unshare-all", "--unshare-user", "--as-pid-1", "--die-with-parent"]
        command += ["--uid", str(user["runAsUser"]), "--gid", str(user["runAsGroup"])]
        command += ["--hostname", self.name, "--proc", "/proc", "--dev", "/dev", *options]
        for path in SYSTEM:
            command += ["--ro-bind-try", path, path]
        command += [
            "--ro-bind",
            BINARY,
            "/rowferry",
            "--bind",
            f"{self.folder}/ports",
            "/run/ports",
        ]
        command += ["--ro-bind", f"{self.cluster.folder}/servers", "/run/servers"]
        for mount in self.container["volumeMounts"]:
            kind = "--ro-bind" if mount.get("readOnly") else "--bind"
            command += [kind, str(self.folder / mount["name"]), mount["mountPath"]]
        if self.container["securityContext"]["readOnlyRootFilesystem"]:
            command += ["--remount-ro", "/"]
        variables = {
            "PATH": "/usr/bin:/bin",
            "KUBERNETES_SERVICE_HOST": "127.0.0.1",
            "KUBERNETES_SERVICE_PORT": self.cluster.port,
        } | {it["name"]: it["value"] for it in self.container["env"]}
        command.append("--clearenv")
        for name, value in variables.items():
            command += ["--setenv", name, value]
        outward = [
            f"TCP-LISTEN:{port},bind=127.0.0.1,fork,nodelay UNIX-CONNECT:/run/servers/{port}"
            for port in self.ports
        ]
        script = [f"socat {ends} >/dev/null 2>&1 &" for ends in inward + outward]
        listeners = sum(ends.startswith("TCP-LISTEN") for ends in inward + outward)
        # 0A is the state of a socket that listens.
        script.append(
            f"until [ $(grep -c ' 0A ' /proc/net/tcp) = {listeners} ]; do sleep 0.1; done"
        )
        script.append('exec /rowferry "$@"')
        return [*command, "sh", "-c", "\n".join(script), "sh", *arguments]

    def execute(self, *arguments: str) -> str:
        """As `kubectl exec POD -- rowferry ARGUMENTS`."""
        # The sandbox has a network of its own, so the pod's loopback API is relayed into it.
        api = f"TCP-LISTEN:8083,bind=127.0.0.1,fork UNIX-CONNECT:/run/ports/{PORT_FORWARD}-8083"
        command = self._command([*arguments], [], [api])
        done = subprocess.run(command, capture_output=True, text=True)
        if done.returncode != 0:
            raise Failure(f"rowferry {' '.join(arguments)} failed:\n{done.stdout}{done.stderr}")
        return done.stdout

    def ask(
        self,
        port: str,
        path: str,
        headers: dict[str, str] | None = None,
        address: str = POD_IP,
        tls: ssl.SSLContext | None = None,
        put: object = None,
    ) -> tuple[int, str]:
        """A GET of the port that has this name, or a PUT. The status is 0 if nothing listens."""
        [number] = [it["containerPort"] for it in self.container["ports"] if it["name"] == port]
        connection = HTTPConnection(address, number)
        try:
            connection.sock = socket.socket(socket.AF_UNIX)
            connection.sock.settimeout(60)
            connection.sock.connect(f"{self.folder}/ports/{address}-{number}")
            if tls:
                connection.sock = tls.wrap_socket(connection.sock, server_hostname="127.0.0.1")
            method, body = ("GET", None) if put is None else ("PUT", json.dumps(put))
            headers = {"Content-Type": "application/json"} | (headers or {})
            connection.request(method, path, body, headers)
            answer = connection.getresponse()
            return answer.status, answer.read().decode()
        except (ConnectionError, FileNotFoundError, HTTPException):
            return 0, ""
        finally:
            connection.close()

    def passes(self, probe: str) -> bool:
        request = self.container[probe]["httpGet"]
        return 200 <= self.ask(request["port"], request["path"])[0] < 400

    def await_ready(self) -> "Pod":
        self.wait_until(f"{self.name} to be ready", lambda: self.passes("readinessProbe"))
        return self

    def delete(self) -> None:
        """It must end cleanly within its grace period."""
        os.kill(json.loads((self.folder / "info").read_text())["child-pid"], signal.SIGTERM)
        if self.process.wait(self.spec["terminationGracePeriodSeconds"]) != 0:
            self.check_alive()


def write_volume(folder: Path, files: dict[str, str]) -> None:
    """Behind two links, as the kubelet does it."""
    (folder / "..version").mkdir(parents=True)
    (folder / "..data").symlink_to("..version")
    for name, text in files.items():
        (folder / "..version" / name).write_text(text)
        (folder / name).symlink_to(f"..data/{name}")
