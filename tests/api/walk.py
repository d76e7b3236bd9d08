"""One connector's life, and the mistakes that can be made in it, as a list of answers."""

from typing import Any

from scripts.sandbox import POSTGRES_PORT, Sandbox, wait_until
from scripts.workers import Api

CLASS = "io.debezium.connector.postgresql.PostgresConnector"
SHOP = "CREATE TABLE t (id serial PRIMARY KEY); INSERT INTO t DEFAULT VALUES"

Answers = dict[str, tuple[int, Any]]


def settings_for(sandbox: Sandbox) -> dict[str, str]:
    return {
        "connector.class": CLASS,
        "plugin.name": "pgoutput",
        "database.hostname": "127.0.0.1",
        "database.port": POSTGRES_PORT,
        "database.user": "postgres",
        "database.password": "unused",
        "database.dbname": sandbox.name,
        "slot.name": sandbox.name,
        "publication.name": sandbox.name,
        "topic.prefix": sandbox.name,
        "topic.creation.default.partitions": "1",
        "topic.creation.default.replication.factor": "1",
    }


class Walk:
    def __init__(self, api: Api, sandbox: Sandbox, reader: Api | None = None) -> None:
        """`reader` is another worker of the cluster, which gets the requests that only read."""
        self.api, self.reader, self.sandbox = api, reader or api, sandbox
        self.name, self.settings = sandbox.name, settings_for(sandbox)
        self.answers: Answers = {}
        self.stage = ""

    def step(self, request: str, body: object = None, note: str = "") -> Any:
        """`N` in the path stands for the connector's."""
        method, path = request.split(" ")
        api = self.reader if method == "GET" else self.api
        answer = api.ask(method, path.replace("N", f"/connectors/{self.name}"), body)
        self.answers[f"{self.stage}: {request}{note and f' ({note})'}"] = answer
        return answer[1]

    def await_state(self, state: str) -> None:
        """A connector's own worker knows its state a moment before the others do."""
        for api in (self.reader, self.api):
            api.await_state(self.name, state)

    def reach(self, stage: str, state: str) -> None:
        self.await_state(state)
        self.stage = stage
        self.step("GET N/status")

    def run(self) -> Answers:
        stages = [self.empty, self.loggers, self.plugins, self.refusals, self.running, self.stopped]
        for stage in stages:
            self.stage = stage.__name__
            stage()
        return self.answers

    def empty(self) -> None:
        for path in ["/", "/health", "/connectors", "/connectors?expand=status", "/nowhere"]:
            self.step(f"GET {path}")
        self.step("DELETE /connectors")
        for route in ["", "/config", "/status", "/tasks", "/tasks/0/status", "/topics", "/offsets"]:
            self.step(f"GET N{route}")
        for request in ["PUT N/pause", "PUT N/resume", "PUT N/stop", "PUT N/topics/reset"]:
            self.step(request)
        for request in ["POST N/restart", "POST N/tasks/0/restart", "DELETE N/offsets", "DELETE N"]:
            self.step(request)
        self.step("PATCH N/config", {})

    def loggers(self) -> None:
        for request, body, note in [
            ("PUT /admin/loggers/a.b", {}, "no level"),
            ("PUT /admin/loggers/a.b", {"level": "LOUD"}, "an unknown level"),
            ("PUT /admin/loggers/a.b", {"level": "debug"}, ""),
            ("PUT /admin/loggers/a.b?scope=cluster", {"level": "WARN"}, ""),
        ]:
            self.step(request, body, note)
        self.step("GET /admin/loggers/missing")

    def plugins(self) -> None:
        self.step("GET /connector-plugins")
        self.step("GET /connector-plugins/PostgresConnector/config")
        self.step("GET /connector-plugins/Unknown/config")
        named = self.settings | {"name": self.name}
        validate = "PUT /connector-plugins/PostgresConnector/config/validate"
        self.step(validate, named)
        self.step(validate, named | {"tombstones.on.delete": "maybe"}, "a bad value")
        self.step(validate, named | {"database.dbname": "missing"}, "no such database")
        self.step(validate, {"name": self.name}, "no class")
        self.step(validate, named | {"connector.class": "Unknown"}, "another class")

    def refusals(self) -> None:
        mistakes: dict[str, dict[str, str | None]] = {
            "a bad value": {"tombstones.on.delete": "maybe"},
            "no such database": {"database.dbname": "missing"},
            "an unknown class": {"connector.class": "Unknown"},
            "a null": {"table.include.list": None},
            "two names": {"name": "other"},
        }
        for note, more in mistakes.items():
            self.step("POST /connectors", {"name": self.name, "config": self.settings | more}, note)
            self.api.ask("DELETE", f"/connectors/{self.name}")
        self.step("POST /connectors", {"config": self.settings}, "no name")
        self.step("POST /connectors", {"name": self.name, "config": {}}, "no settings")
        self.step("POST /connectors", b"{", "not JSON")
        unknown = {"name": self.name, "config": self.settings, "initial_state": "ASLEEP"}
        self.step("POST /connectors", unknown, "an unknown state")

    def running(self) -> None:
        self.step("POST /connectors/", {"name": self.name, "config": self.settings})
        self.reach("running", "RUNNING")
        self.step("POST /connectors", {"name": self.name, "config": self.settings}, "again")
        validate = "PUT /connector-plugins/PostgresConnector/config/validate"
        self.step(validate, self.settings | {"name": "dummy-name"}, "as kcctl's dry run")
        self.await_delivery()
        for route in ["", "/config", "/tasks", "/tasks/0/status", "/tasks/1/status", "/topics"]:
            self.step(f"GET N{route}")
        self.step("GET /connectors")
        self.step("GET /connectors?expand=status&expand=info")
        self.step("PATCH N/offsets", self.step("GET N/offsets"))
        self.step("DELETE N/offsets")
        self.step("PUT N/topics/reset")
        self.step("PUT N/pause")
        self.reach("paused", "PAUSED")
        self.step("PUT N/resume")
        self.reach("resumed", "RUNNING")
        self.step("POST N/tasks/1/restart")
        for request, body in [
            ("POST N/restart?includeTasks=true&onlyFailed=true", None),
            ("POST N/restart?includeTasks=true", None),
            ("POST N/restart", None),
            ("POST N/tasks/0/restart", None),
            ("PUT N/config", self.settings | {"tombstones.on.delete": False}),
            ("PATCH N/config", {"tombstones.on.delete": None, "skipped.operations": "t"}),
        ]:
            self.step(request, body)
            self.await_state("RUNNING")

    def stopped(self) -> None:
        self.step("PUT N/stop")
        self.reach("stopped", "STOPPED")
        for route in ["", "/tasks", "/tasks/0/status"]:
            self.step(f"GET N{route}")
        self.step("PATCH N/offsets", self.reader.call("GET", f"/connectors/{self.name}/offsets"))
        self.step("PATCH N/offsets", {"offsets": []}, "none")
        self.step("DELETE N/offsets")
        self.step("GET N/offsets")
        self.step("DELETE N")

        self.stage = "deleted"
        self.step("GET N")
        doomed = {"publication.autocreate.mode": "disabled", "publication.name": "missing"}
        self.step("PUT N/config", self.settings | doomed)
        self.reach("failed", "FAILED")
        self.step("POST N/restart?includeTasks=true&onlyFailed=true")
        self.step("DELETE N")

    def await_delivery(self) -> None:
        """Until a streamed change is in the offset."""
        seen: set[int] = set()

        def has_moved() -> bool:
            self.sandbox.sql("INSERT INTO t DEFAULT VALUES")
            offsets = self.reader.call("GET", f"/connectors/{self.name}/offsets")["offsets"]
            seen.update(entry["offset"].get("lsn_commit", 0) for entry in offsets)
            return len(seen - {0}) > 1

        wait_until("the offset to move", has_moved)
