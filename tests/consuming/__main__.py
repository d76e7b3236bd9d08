"""Runs the examples of docs/consuming.md on a topic that also has an aborted transaction."""

import argparse
import json
import os
import re
import shlex
import signal
import subprocess
import sys
from pathlib import Path

from confluent_kafka import Producer

from scripts.sandbox import KAFKA, REGISTRY, Failure, Sandbox, read_topic

PAGE = Path("docs/consuming.md").read_text()
JAVA = ["java", "-XX:TieredStopAtLevel=1", "-Dorg.slf4j.simpleLogger.defaultLogLevel=error", "-cp"]
SECONDS_MAX = 240
EVENTS = [
    ("r", {"id": 1, "name": "one"}),
    ("u", {"id": 1, "name": "uno"}),
    ("d", None),
    ("c", {"id": 2, "name": "two", "added": 7}),
]


def example(language: str, start: str = "") -> str:
    return str(re.findall(f"```{language}\n({start}.*?)```", PAGE, re.DOTALL)[0])


def fill(box: Sandbox) -> None:
    box.sql("CREATE TABLE t (id int PRIMARY KEY, name text)", "INSERT INTO t VALUES (1, 'one')")
    run = box.start(
        {"topic.creation.default.partitions": "1", "topic.creation.default.replication.factor": "1"}
    )
    run.wait_for_log("backfill complete")
    producer = Producer({"bootstrap.servers": KAFKA, "transactional.id": "aborted"})
    producer.init_transactions()
    producer.begin_transaction()
    producer.produce(box.topic("t"), next(read_topic(box.topic("t"))).value())
    producer.flush()
    producer.abort_transaction()
    box.sql("UPDATE t SET name = 'uno'", "DELETE FROM t", "ALTER TABLE t ADD added int")
    box.sql("INSERT INTO t VALUES (2, 'two', 7)")
    box.catch_up(run)
    run.stop()


def consume(name: str, command: list[str], topic: str, group: str) -> None:
    with subprocess.Popen(
        [*command, KAFKA, REGISTRY, topic, group], stdout=subprocess.PIPE, text=True
    ) as child:
        signal.signal(signal.SIGALRM, lambda *_: child.kill())
        signal.alarm(SECONDS_MAX)
        lines = [line.split(" ", 1) for _, line in zip(EVENTS, child.stdout or [], strict=False)]
        # Only the Python example leaves its group when it is interrupted.
        child.send_signal(signal.SIGINT if command[0] == sys.executable else signal.SIGKILL)
    signal.alarm(0)
    if (events := [(operation, json.loads(row)) for operation, row in lines]) != EVENTS:
        raise Failure(f"{name} printed {events}")
    print(f"{name}: ok")


def rewind(topic: str, group: str) -> None:
    words = {"localhost:9092": KAFKA, "billing": group, "shop.public.orders": topic}
    _, *options = shlex.split(example("sh", "kafka-consumer-groups"))
    tool = [
        *JAVA,
        os.environ["KAFKA_CLASSPATH"],
        "org.apache.kafka.tools.consumer.group.ConsumerGroupCommand",
    ]
    subprocess.run([*tool, *(words.get(word, word) for word in options)], check=True)


def main() -> None:
    parser = argparse.ArgumentParser(prog="./dev consuming")
    parser.add_argument("--folder", type=Path, required=True)
    folder = parser.parse_args().folder
    # A shell's background job ignores the signal, and the examples would inherit that.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    box = Sandbox("consuming", folder)
    topic, group = box.topic("t"), f"group{os.getpid()}"
    source = folder / "Consume.java"
    source.write_text(example("java"))
    python = [sys.executable, "-c", example("python")]
    try:
        fill(box)
        consume("Python", python, topic, group)
        rewind(topic, group)
        consume("Python, after a rewind", python, topic, group)
        consume(
            "Java", [*JAVA, os.environ["CONNECT_CLASSPATH"], str(source)], topic, f"{group}-java"
        )
        consume(
            "Rust", ["cargo", "run", "--quiet", "--example=consume", "--"], topic, f"{group}-rust"
        )
    finally:
        box.remove()


main()
