"""A database, a connector and its topics on the servers of ./dev, for the demo and benchmarks."""

import json
import os
import re
import subprocess
import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

from confluent_kafka import Consumer, KafkaError, KafkaException, Message, TopicPartition
from confluent_kafka.admin import AdminClient
from confluent_kafka.cimpl import NewTopic
from confluent_kafka.schema_registry import SchemaRegistryClient
from confluent_kafka.schema_registry.avro import AvroDeserializer
from confluent_kafka.serialization import MessageField, SerializationContext

KAFKA = os.environ["TEST_KAFKA"]
REGISTRY = os.environ["TEST_REGISTRY"]
POSTGRES_PORT = os.environ.get("TEST_POSTGRES_PORT", "")
POSTGRES_BIN = Path(os.environ.get("TEST_POSTGRES_BIN", ""))
BINARY = os.environ["ROWFERRY_BIN"]

DEADLINE_SECONDS = 1800
POLL_SECONDS = 0.02
NEW_TOPIC_ERRORS = (
    KafkaError.NOT_LEADER_FOR_PARTITION,
    KafkaError.UNKNOWN_TOPIC_OR_PART,
    KafkaError._UNKNOWN_PARTITION,
)


class Failure(Exception):
    """Something that was promised did not happen."""


def wait_until(what: str, holds: Callable[[], bool], seconds: float = DEADLINE_SECONDS) -> None:
    deadline = time.monotonic() + seconds
    while not holds():
        if time.monotonic() > deadline:
            raise Failure(f"gave up waiting for {what}")
        time.sleep(POLL_SECONDS)


def client_command(program: str, *arguments: str, port: str = POSTGRES_PORT) -> list[str]:
    """The command line of a PostgreSQL client that connects as the superuser."""
    address = ["--host=127.0.0.1", f"--port={port}", "--username=postgres"]
    return [str(POSTGRES_BIN / program), *address, *arguments]


def psql_command(database: str, *statements: str, port: str = POSTGRES_PORT) -> list[str]:
    options = ["--no-psqlrc", "--quiet", "--tuples-only", "--no-align", "--set=ON_ERROR_STOP=1"]
    commands = [f"--command={statement}" for statement in statements]
    return client_command("psql", *options, *commands, database, port=port)


def psql(database: str, *statements: str) -> str:
    command = psql_command(database, "SET client_min_messages = warning", *statements)
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout.strip()


def consumer(topic: str, isolation: str = "read_committed", report_end: bool = False) -> Consumer:
    """A consumer at the start of a topic that has one partition."""
    client = Consumer(
        {
            "bootstrap.servers": KAFKA,
            "group.id": "dev",
            "enable.auto.commit": False,
            "enable.partition.eof": report_end,
            "isolation.level": isolation,
            "fetch.queue.backoff.ms": 10,
        }
    )
    client.assign([TopicPartition(topic, 0, 0)])
    return client


def end_offset(client: Consumer, topic: str, partition: int = 0) -> int:
    """A topic is created a moment before its leader answers for it."""
    deadline = time.monotonic() + DEADLINE_SECONDS
    while True:
        try:
            return client.get_watermark_offsets(TopicPartition(topic, partition))[1]
        except KafkaException as error:
            if error.args[0].code() not in NEW_TOPIC_ERRORS or time.monotonic() > deadline:
                raise
        time.sleep(POLL_SECONDS)


def read_topic(topic: str) -> Iterator[Message]:
    """Every committed record, also of a commit that is answered but not yet visible."""
    with closing(consumer(topic, "read_uncommitted")) as client:
        written = end_offset(client, topic)
    with closing(consumer(topic, report_end=True)) as client:
        wait_until("open transactions to end", lambda: end_offset(client, topic) >= written)
        while True:
            for message in client.consume(10_000, 0.1):
                error = message.error()
                if error is None:
                    # A topic that is written to without a pause never reports its end.
                    if (message.offset() or 0) >= written:
                        return
                    yield message
                elif error.code() == KafkaError._PARTITION_EOF:
                    return
                else:
                    raise Failure(f"reading {topic}: {error}")


_deserialize = AvroDeserializer(SchemaRegistryClient({"url": REGISTRY}))


def decode(message: Message) -> tuple[Any, Any]:
    """The key and the value, by Confluent's deserializer."""
    topic = message.topic() or ""
    return (
        _deserialize(message.key(), SerializationContext(topic, MessageField.KEY)),
        _deserialize(message.value(), SerializationContext(topic, MessageField.VALUE)),
    )


class Run:
    """A `rowferry run` process."""

    def __init__(self, connector: Path) -> None:
        self.log = connector.with_name("log")
        command = [BINARY, "run", str(connector), "--bootstrap-servers", KAFKA]
        with self.log.open("w") as log:
            self.process = subprocess.Popen(
                command, stdin=subprocess.DEVNULL, stdout=log, stderr=log, start_new_session=True
            )
        # For `./dev down`, and for the clean-up after an interruption.
        connector.with_name("pid").write_text(str(self.process.pid))

    def check_alive(self) -> None:
        if self.process.poll() is not None:
            raise Failure(f"rowferry ended with {self.process.returncode}:\n{self.log.read_text()}")

    def wait_until(self, what: str, holds: Callable[[], bool]) -> None:
        def holds_while_alive() -> bool:
            self.check_alive()
            return holds()

        wait_until(what, holds_while_alive)

    def has_logged(self, text: str) -> bool:
        return text in self.log.read_text()

    def wait_for_log(self, text: str) -> None:
        self.wait_until(f"{text!r} in the log", lambda: self.has_logged(text))

    @property
    def listener(self) -> str:
        """Its URL."""
        self.wait_for_log("listening on")
        return str(re.findall(r"listening on (\S+)", self.log.read_text())[0])

    def stop(self) -> None:
        self.process.terminate()
        if self.process.wait(DEADLINE_SECONDS) != 0:
            self.check_alive()

    def kill(self) -> None:
        self.process.kill()
        self.process.wait()


class Sandbox:
    """`name` is that of the database, the slot, the connector and the topics' prefix."""

    template = Path("connectors/postgres-avro.json")

    def __init__(self, name: str, folder: Path, afresh: bool = True) -> None:
        self.name = name
        self.folder = folder
        self.connector = folder / "connector.json"
        self.admin = AdminClient({"bootstrap.servers": KAFKA})
        if afresh:
            self.remove()
            self.create()

    def create(self) -> None:
        psql("postgres", f"CREATE DATABASE {self.name}")

    def sql(self, *statements: str) -> str:
        return psql(self.name, *statements)

    def json_rows(self, table: str) -> str:
        """A line for each row."""
        return self.sql(f"SELECT to_json({table}) FROM {table}")

    def shell(self, statement: str) -> str:
        """A command that a person can paste."""
        return f"{' '.join(client_command('psql', self.name))} -c '{statement}'"

    def topic(self, table: str) -> str:
        return f"{self.name}.public.{table}"

    def create_topic(self, table: str) -> None:
        for created in self.admin.create_topics([NewTopic(self.topic(table), 1)]).values():
            created.result()

    def database_settings(self) -> dict[str, str]:
        return {
            "database.port": POSTGRES_PORT,
            "database.user": "postgres",
            "database.dbname": self.name,
            "slot.name": self.name,
            "publication.name": self.name,
        }

    def definition(self, settings: dict[str, str]) -> dict[str, Any]:
        """The ready-made Avro connector for this database, with `settings` added."""
        connector: dict[str, Any] = json.loads(self.template.read_text())
        connector["name"] = self.name
        connector["config"] |= {
            "database.hostname": "127.0.0.1",
            **self.database_settings(),
            "topic.prefix": self.name,
            "key.converter.schema.registry.url": REGISTRY,
            "value.converter.schema.registry.url": REGISTRY,
        } | settings
        return connector

    def start(self, settings: dict[str, str]) -> Run:
        self.connector.write_text(json.dumps(self.definition(settings), indent=2))
        return Run(self.connector)

    def catch_up(self, run: Run) -> None:
        """Waits until Kafka has everything that is committed so far."""
        end = self.sql("SELECT pg_current_wal_flush_lsn()")
        query = f"""SELECT confirmed_flush_lsn >= '{end}' FROM pg_replication_slots
                    WHERE slot_name = '{self.name}'"""
        run.wait_until("the slot to catch up", lambda: self.sql(query) == "t")

    @contextmanager
    def load(self, name: str, script: str, per_second: int, clients: int = 1) -> Iterator[None]:
        """Runs a pgbench script at a steady rate for as long as the block lasts."""
        file = self.connector.with_name(f"{name}.sql")
        file.write_text(script)
        pace = [f"--rate={per_second}", f"--client={clients}", f"--time={DEADLINE_SECONDS}"]
        options = ["--no-vacuum", "--protocol=prepared", f"--file={file}", *pace, self.name]
        writer = subprocess.Popen(
            client_command("pgbench", *options),
            stdout=subprocess.DEVNULL,
            env=os.environ | {"PGAPPNAME": name},
        )
        try:
            yield
            if writer.poll() is not None:
                raise Failure(f"the load of {name} ended early")
        finally:
            writer.terminate()
            writer.wait()
        sessions = f"SELECT pid FROM pg_stat_activity WHERE application_name = '{name}'"
        wait_until("the last write to end", lambda: not self.sql(sessions))

    @contextmanager
    def locked(self, table: str) -> Iterator[None]:
        """Keeps every other session from the table, for as long as the block lasts."""
        pipe = subprocess.PIPE
        with subprocess.Popen(psql_command(self.name), stdin=pipe, stdout=pipe) as session:
            assert session.stdin and session.stdout
            session.stdin.write(f"BEGIN; LOCK TABLE {table}; SELECT 1;\n".encode())
            session.stdin.flush()
            session.stdout.readline()
            yield

    def remove_connector(self) -> None:
        """Removes the slots, publications and topics, and leaves the tables."""
        ours = f"FROM pg_replication_slots WHERE database = '{self.name}'"
        psql(
            "postgres",
            f"SELECT pg_terminate_backend(active_pid, 30000) {ours}",
            f"SELECT pg_drop_replication_slot(slot_name) {ours}",
        )
        if psql("postgres", f"SELECT 1 FROM pg_database WHERE datname = '{self.name}'"):
            own = ", ".join(self.name + suffix for suffix in ("", "_inserts", "_new"))
            self.sql(f"DROP PUBLICATION IF EXISTS {own}")
        self.remove_topics()

    def remove_topics(self) -> None:
        if topics := self._topics():
            for deleted in self.admin.delete_topics(topics).values():
                deleted.result()
            wait_until("the topics to go", lambda: not self._topics())

    def remove(self) -> None:
        self.remove_connector()
        psql("postgres", f"DROP DATABASE IF EXISTS {self.name} WITH (FORCE)")

    def _topics(self) -> list[str]:
        prefixes = (f"{self.name}.", f"rowferry.{self.name}.")
        # The topic of schema changes is named by the prefix alone.
        return [name for name in self.admin.list_topics().topics if f"{name}.".startswith(prefixes)]
