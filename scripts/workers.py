"""`rowferry worker` processes, and the REST API that they share with Kafka Connect."""

import json
import re
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any
from urllib.error import HTTPError
from urllib.request import Request, urlopen

from scripts.sandbox import BINARY, KAFKA, Failure, Run, Sandbox, wait_until


class Api:
    def __init__(self, url: str) -> None:
        self.url = url

    def ask(self, method: str, path: str, body: object = None) -> tuple[int, Any]:
        """The status and the body. Bytes are sent as they are."""
        data = body if body is None or isinstance(body, bytes) else json.dumps(body).encode()
        headers = {"Content-Type": "application/json"}
        try:
            with urlopen(Request(self.url + path, data, headers, method=method), timeout=240) as ok:
                return ok.status, json.loads(ok.read() or "null")
        except HTTPError as error:
            return error.code, json.loads(error.read() or "null")

    def call(self, method: str, path: str, body: object = None) -> Any:
        status, answer = self.ask(method, path, body)
        if status >= 300:
            raise Failure(f"{method} {path} was answered with {answer}")
        return answer

    def await_state(self, name: str, state: str) -> Any:
        """Waits for the task, or for a connector that has none, and gives its status."""
        found: dict[str, Any] = {}

        def is_reached() -> bool:
            code, status = self.ask("GET", f"/connectors/{name}/status")
            if code != 200 or status["connector"]["state"] not in (state, "RUNNING"):
                return False
            found.update(status["tasks"][0] if status["tasks"] else status["connector"])
            if found["state"] == "FAILED" != state:
                raise Failure(f"connector {name} has failed: {found['trace']}")
            return found["state"] == state and bool(status["tasks"]) != (state == "STOPPED")

        wait_until(f"connector {name} to be {state}", is_reached)
        return found


class Worker(Run):
    """A worker of the group that is named after the sandbox."""

    def __init__(
        self, sandbox: Sandbox, number: int, address: str = "127.0.0.1:0", kafka: str = KAFKA
    ) -> None:
        file = sandbox.connector.with_name(f"worker-{number}.properties")
        file.write_text(
            f"bootstrap.servers={kafka}\ngroup.id={sandbox.name}\nlisteners=http://{address}\n"
        )
        self.log = file.with_suffix(".log")
        with self.log.open("w") as log:
            self.process = subprocess.Popen(
                [BINARY, "worker", str(file)], stdin=subprocess.DEVNULL, stdout=log, stderr=log
            )

    @property
    def id(self) -> str:
        self.wait_for_log("worker is ready")
        return str(re.findall(r"worker is ready, as (\S+)", self.log.read_text())[0])

    @property
    def api(self) -> Api:
        return Api(f"http://{self.id}")


@contextmanager
def workers(sandbox: Sandbox, count: int) -> Iterator[list[Worker]]:
    """None of them outlives the block."""
    started: list[Worker] = []
    try:
        started.extend(Worker(sandbox, number) for number in range(count))
        api = started[0].api
        wait_until("the workers to meet", lambda: len(api.call("GET", "/workers")) == count)
        yield started
        for worker in started:
            if worker.process.poll() is None:
                worker.stop()
    finally:
        for worker in started:
            worker.kill()
