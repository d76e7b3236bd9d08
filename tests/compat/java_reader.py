"""Has Java's Avro read every Avro key and value that rowferry wrote."""

import os
import subprocess
from base64 import b64encode
from pathlib import Path

from .case import Settings
from .records import Record, avro_parts


class JavaReader:
    def __init__(self) -> None:
        self.data: set[tuple[str, bytes]] = set()

    def add(self, records: list[Record], settings: Settings) -> None:
        for record in records:
            sides = (avro_parts(side, record, settings) for side in ("key", "value"))
            self.data.update(filter(None, sides))

    def report(self) -> bool:
        if not self.data:
            return True
        schema, longest = max(self.data, key=lambda parts: len(parts[1]))
        with_damaged = [(schema, longest[:-1]), *self.data]
        lines = [f"{b64encode(datum).decode()} {schema}" for schema, datum in with_damaged]
        java = ["java", "-XX:TieredStopAtLevel=1", "-cp", os.environ["CONNECT_CLASSPATH"]]
        control, *answers = subprocess.check_output(
            [*java, Path(__file__).with_name("ReadAvro.java")], input="\n".join(lines).encode()
        ).splitlines()
        faults = {answer.decode() for answer in answers} - {"ok"}
        if control == b"ok" or len(answers) != len(self.data):
            faults.add("the reader took a damaged datum, or skipped one")
        print(f"{'FAILED' if faults else 'ok':6} Java's Avro reads {len(answers)} keys and values")
        for fault in faults:
            print(f"    {fault}")
        return not faults
