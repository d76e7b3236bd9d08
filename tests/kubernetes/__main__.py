"""Installs the chart with the manual's values, runs its pods, and upgrades it under live writes."""

import argparse
import base64
import json
import re
import subprocess
import sys
from pathlib import Path
from typing import Any

from scripts.sandbox import KAFKA, POSTGRES_PORT, Failure, Sandbox, psql, read_topic
from tests.kubernetes.cluster import NAMESPACE, RELEASE, Cluster
from tests.kubernetes.pod import PORT_FORWARD, Pod, relays

# The manual's first example is the base of every release here.
MANUAL = re.findall(r"```yaml\n(.*?)```", Path("docs/kubernetes.md").read_text(), re.DOTALL)[0]
NAME = "kubernetes"
PASSWORD = 'CANARY \\ #:= "é'
OPERATOR = "monitoring.coreos.com"
SERVICE = {"Host": f"{RELEASE}.{NAMESPACE}.svc:8083"}
LOGIN = {"Authorization": f"Basic {base64.b64encode(b'ada:CANARY').decode()}"}
KAFKA_PORT = KAFKA.rsplit(":", 1)[1]

SHOP = f"""
    CREATE TABLE ledger (id serial PRIMARY KEY);
    CREATE TABLE keyless AS SELECT n, repeat('x', 100) AS filler FROM generate_series(1, 5000) n;
    ALTER TABLE keyless REPLICA IDENTITY FULL;
    DROP ROLE IF EXISTS {NAME};
    CREATE ROLE {NAME} LOGIN SUPERUSER PASSWORD '{PASSWORD}'
"""


def check(promise: str, found: object, expected: object = True) -> None:
    if found != expected:
        raise Failure(f"{promise}: found {found!r}, and not {expected!r}")
    print(f"ok: {promise}")


def connector(name: str, settings: dict[str, object]) -> dict[str, object]:
    return {
        "database.hostname": "127.0.0.1",
        "database.port": int(POSTGRES_PORT),
        "database.user": NAME,
        "database.dbname": NAME,
        "slot.name": f"{NAME}_{name}",
        "publication.name": f"{NAME}_{name}",
        "topic.prefix": f"{NAME}.{name}",
        "state.topic": f"{NAME}.{name}.state",
        "signal.topic": f"{NAME}.{name}.signals",
    } | settings


def local_values() -> dict[str, Any]:
    """Aims the manual's connector at our servers, and adds one as a Strimzi user would have it."""
    moved = {
        "database.password": f"${{secrets:{NAMESPACE}/moved-db:password}}",
        "table.include.list": r"public\.ledger",
    }
    # Only the worker's file names this connector's converters.
    converters = {
        "key.converter": "org.apache.kafka.connect.storage.StringConverter",
        "value.converter": "org.apache.kafka.connect.json.JsonConverter",
    }
    spec = {"class": "io.debezium.connector.postgresql.PostgresConnector", "tasksMax": 1}
    return {
        "kafka": {
            "bootstrapServers": "${directory:/mnt/kafka/brokers:servers}",
            "secrets": ["brokers"],
        },
        # Helm prints a number this large with an exponent, unless the chart takes care.
        "config": {"group.id": NAME, "producer.max.request.size": 1_000_000} | converters,
        "rbac": {"secrets": ["moved-db"]},
        "connectors": {
            "shop": {"config": connector("shop", {})},
            "moved": spec | {"state": "stopped", "config": connector("moved", dict(moved))},
        },
    }


def await_state(pod: Pod, name: str, state: str, **access: Any) -> None:
    def is_reached() -> bool:
        code, body = pod.ask("api", f"/connectors/{name}/status", **access)
        status = json.loads(body)
        if code != 200 or "FAILED" in body:
            raise Failure(f"connector {name}: {body}")
        return bool((status["tasks"] or [status["connector"]])[0]["state"] == state)

    pod.wait_until(f"connector {name} to be {state}", is_reached)
    print(f"ok: connector {name} is {state}")


def check_refusals(cluster: Cluster) -> None:
    cases: list[tuple[dict[str, Any], str]] = [
        ({"image": {"repository": ""}}, "set image.repository"),
        ({"kafka": {"bootstrapServers": ""}}, "set kafka.bootstrapServers"),
        ({"config": {"listeners": "http://:80"}}, "remove listeners from config"),
        ({"api": {"userSecret": "users"}}, "userSecret"),
        ({"connectors": {"shop": {"state": "off"}}}, "running"),
    ]
    for values, cause in cases:
        try:
            cluster.install(MANUAL, values)
        except Failure as refusal:
            check(f"helm refuses {values}", cause in str(refusal) or refusal)
        else:
            raise Failure(f"helm accepts {values}")


def check_options(cluster: Cluster) -> None:
    """What no pod here can show, the API server at least accepts."""
    for kind in ("ServiceMonitor", "PrometheusRule"):
        cluster.add_kind(OPERATOR, kind)
    parts = ("serviceMonitor", "alerts", "dashboard")
    values = {
        "monitoring": {part: {"enabled": True} for part in parts},
        "spill": {"storageClassName": "fast"},
        "nodeSelector": {"pool": "data"},
        "tolerations": [{"operator": "Exists"}],
        "podLabels": {"team": "data"},
        "envFrom": [{"secretRef": {"name": "aws"}}],
    }
    cluster.install(MANUAL, values)
    pod = cluster.admit_pod("options")
    check("a pod that needs no token has none", "projected" not in json.dumps(pod["spec"]))
    check("its placement is as given", pod["spec"]["nodeSelector"], values["nodeSelector"])

    service = cluster.resource(f"services/{RELEASE}-monitoring")
    monitor = cluster.resource(f"servicemonitors/{RELEASE}", group=OPERATOR)["spec"]
    budget = cluster.resource(f"poddisruptionbudgets/{RELEASE}", group="policy")["spec"]
    for what, selector, selected in [
        ("the Service selects the pods", service["spec"]["selector"], pod),
        ("the disruption budget selects the pods", budget["selector"]["matchLabels"], pod),
        ("the ServiceMonitor selects the Service", monitor["selector"]["matchLabels"], service),
    ]:
        check(what, selector.items() <= selected["metadata"]["labels"].items())
    check("the job is the alerts'", service["metadata"]["labels"][monitor["jobLabel"]], "rowferry")

    dashboard = cluster.resource(f"configmaps/{RELEASE}-dashboard")["data"]["rowferry.json"]
    check(
        "the dashboard is whole", dashboard == Path("deploy/monitoring/dashboard.json").read_text()
    )
    rules, tests = cluster.folder / "rules.json", cluster.folder / "alerts.yml"
    stored = cluster.resource(f"prometheusrules/{RELEASE}", group=OPERATOR)["spec"]
    rules.write_text(json.dumps(stored))
    text = Path("tests/kubernetes/alerts.yml").read_text()
    tests.write_text(re.sub("rule_files: .*", f"rule_files: [{rules.name}]", text))
    promtool = subprocess.run(["promtool", "test", "rules", tests], stdout=subprocess.DEVNULL)
    check("the installed rules pass their tests", promtool.returncode, 0)


def check_closed(cluster: Cluster, pods: list[Pod]) -> None:
    pod = pods[0]
    check("the API has no Service", len(cluster.resource("services")["items"]), 1)
    check("the API is closed to other pods", pod.ask("api", "/connectors")[0], 0)
    check("the monitoring port has no API", pod.ask("monitoring", "/connectors")[0], 404)
    await_state(pod, "shop", "RUNNING", address=PORT_FORWARD)
    await_state(pod, "moved", "STOPPED", address=PORT_FORWARD)

    def workers() -> set[str]:
        listed = json.loads(pod.ask("api", "/workers", address=PORT_FORWARD)[1])
        return {it["worker_id"] for it in listed}

    pod.wait_until("both workers", lambda: workers() == {f"{it.name}:8083" for it in pods})
    for reference, cause in [
        ("${secrets:users:users.properties}", "HTTP 403"),
        ("${directory:/mnt/kafka/brokers:servers}", "allowed.paths"),
    ]:
        config = connector("other", {"database.password": reference})
        config["connector.class"] = "io.debezium.connector.postgresql.PostgresConnector"
        _, answer = pod.ask("api", "/connectors/other/config", address=PORT_FORWARD, put=config)
        check(f"a connector cannot use {reference}", cause in answer or answer)


def check_scrape(pods: list[Pod]) -> None:
    host = {"Host": f"{RELEASE}-monitoring.{NAMESPACE}.svc:8084"}
    wanted = 'rowferry_connector_state{connector="shop",state="streaming"} 1'
    pods[0].wait_until(
        "a scrape", lambda: any(wanted in it.ask("monitoring", "/metrics", host)[1] for it in pods)
    )
    print("ok: a scrape through the Service's name needs no password")


def run_pods(cluster: Cluster, shop: Sandbox, ports: list[str]) -> None:
    local = local_values()
    cluster.install(MANUAL, local)
    cut_off = Pod(cluster, "cut-off", [port for port in ports if port != KAFKA_PORT])
    cut_off.wait_until("a pod to be alive", lambda: cut_off.passes("livenessProbe"))
    check("without Kafka a pod is alive, and not ready", cut_off.passes("readinessProbe"), False)
    cut_off.delete()

    pods = [Pod(cluster, f"first-{number}", ports).await_ready() for number in range(2)]
    check_closed(cluster, pods)
    check_scrape(pods)

    def roll(generation: str) -> None:
        for number, old in enumerate(pods):
            pods[number] = Pod(cluster, f"{generation}-{number}", ports).await_ready()
            old.delete()

    with shop.load("ledger", "INSERT INTO ledger DEFAULT VALUES", per_second=20):
        cluster.install(MANUAL, local, {"connectors": {"shop": {"config": {"snapshot.mode": "x"}}}})
        bad = Pod(cluster, "bad", ports)
        bad.process.wait(120)
        check("a bad setting ends the new pod", "shop.yaml: snapshot.mode" in bad.log.read_text())
        await_state(pods[0], "shop", "RUNNING", address=PORT_FORWARD)

        local["connectors"]["moved"]["state"] = "running"
        cluster.install(MANUAL, local, {"api": {"allowUnauthenticated": True}})
        roll("open")
        check("an open API answers to its Service", pods[0].ask("api", "/", SERVICE)[0], 200)
        check("and to no other name", pods[0].ask("api", "/", {"Host": "other.test"})[0], 403)
        await_state(pods[0], "moved", "RUNNING")

        cluster.install(MANUAL, local, {"api": {"usersSecret": "users", "tlsSecret": "tls"}})
        roll("guarded")
        for headers, status in [(SERVICE, 401), (SERVICE | LOGIN, 200)]:
            found = pods[0].ask("api", "/connectors", headers, tls=cluster.tls)[0]
            check(f"over TLS, with {sorted(headers)}, the API answers {status}", found, status)
        check_scrape(pods)
        check("a command logs in over TLS", "shop" in pods[0].execute("status", "shop"))
        pods.pop(0).kill()

    [pod] = pods
    written = int(shop.sql("SELECT count(*) FROM ledger"))
    for topic, rows in [("shop.public.keyless", 5000)] + [
        (f"{name}.public.ledger", written) for name in ("shop", "moved")
    ]:
        check_once(pod, f"{NAME}.{topic}", rows)
    for command in ("status", "verify"):
        pod.execute(command, "/etc/rowferry/moved.yaml")
        pod.execute(command, "moved")
        print(f"ok: rowferry {command} works in a pod, with no option")

    # The manual's way to remove a connector.
    del local["connectors"]["moved"]
    cluster.install(MANUAL, local)
    roll("last")
    [pod] = pods
    await_state(pod, "moved", "RUNNING", address=PORT_FORWARD)
    pod.execute("retire", "moved", "--yes")
    slots = shop.sql(f"SELECT slot_name FROM pg_replication_slots WHERE database = '{NAME}'")
    check("a retired connector's slot is gone", slots, f"{NAME}_shop")
    pod.delete()
    logs = [log.read_text() for log in cluster.folder.glob("*/log")]
    check("no log has a password", any("CANARY" in log for log in logs), False)


def check_once(pod: Pod, topic: str, rows: int) -> None:
    """A backfill under live writes may read a row that has also been streamed."""

    def read() -> list[tuple[str, str]]:
        values = (json.loads(message.value() or b"")["payload"] for message in read_topic(topic))
        return [(value["op"], str(value["after"])) for value in values]

    pod.wait_until(f"the rows of {topic}", lambda: len({row for _, row in read()}) == rows)
    changes = read()
    check(f"{topic} has all {rows} rows, and no change twice", len(changes), len(set(changes)))


def main() -> None:
    parser = argparse.ArgumentParser(prog="./dev kubernetes", description=__doc__)
    parser.add_argument("--folder", type=Path, required=True)
    parser.add_argument("--apiserver", type=Path, required=True)
    arguments = parser.parse_args()

    cluster = Cluster(arguments.apiserver, arguments.folder)
    for name, entries in {
        "shop-db": {"password": PASSWORD},
        "moved-db": {"password": PASSWORD},
        "brokers": {"servers": KAFKA},
        "users": {"users.properties": "ada=CANARY"},
        "tls": {"tls.crt": cluster.certificate.read_text(), "tls.key": cluster.key.read_text()},
    }.items():
        cluster.add_secret(name, entries)
    check_refusals(cluster)
    check_options(cluster)

    shop = Sandbox(NAME, arguments.folder)
    shop.sql(SHOP)
    ports = [KAFKA_PORT, POSTGRES_PORT, cluster.port]
    with relays(arguments.folder, ports):
        run_pods(cluster, shop, ports)
    shop.remove()
    psql("postgres", f"DROP ROLE {NAME}")


if __name__ == "__main__":
    try:
        main()
    except Failure as failure:
        sys.exit(f"kubernetes: {failure}")
