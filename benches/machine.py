"""The hardware and the versions that a result belongs to."""

import os
import re
import subprocess
from datetime import date
from pathlib import Path

from scripts.mysql_sandbox import mysql
from scripts.sandbox import BINARY, psql


def output_of(*command: str) -> str:
    return subprocess.run(command, capture_output=True, text=True, check=True).stdout.strip()


def jar_version(name: str) -> str:
    jar = next(Path(os.environ["CONNECT_CLASSPATH"]).parent.glob(f"{name}-[0-9]*.jar"))
    return jar.stem.removeprefix(f"{name}-")


def describe_machine() -> dict[str, str]:
    models = re.findall(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    cores = f"{len(os.sched_getaffinity(0))} cores of {models[0] if models else os.uname().machine}"
    memory_gib = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") / 2**30
    return {
        "Machine": f"{cores}, {memory_gib:.0f} GiB, Linux",
        "rowferry": output_of(BINARY, "--version").removeprefix("rowferry "),
        "Debezium": jar_version("debezium-connector-postgres"),
        "Kafka and Connect": jar_version("connect-runtime"),
        "Java": output_of("java", "--version").splitlines()[0],
        "PostgreSQL": psql("postgres", "SHOW server_version").split()[0],
        "MySQL": mysql("mysql", "SELECT version()"),
        "Date": date.today().isoformat(),
    }
