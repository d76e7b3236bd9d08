"""What the runs of a case measured, and the file that keeps it."""

import json
from dataclasses import asdict, dataclass, field
from pathlib import Path

OURS, THEIRS, TENTH, PLAIN = "rowferry", "Debezium", "a tenth", "no transforms"
PUBLISHED = Path("benches/results")
UNITS = {
    "rate": "rows/s",
    "cpu": "CPU s per million",
    "database": "of the database",
    "broker": "of the broker",
    "peak": "MiB",
    "timed": "% of the rows timed",
    "p50": "ms",
    "p99": "ms",
    "seconds": "s",
    "busy": "% of a core",
}

# One run's, by the names in UNITS.
Figures = dict[str, float]
# By who ran: a tool or a limit.
Runs = dict[str, list[Figures]]


@dataclass
class Measured:
    rows: int
    runs: Runs
    machine: dict[str, str] = field(default_factory=dict)

    def save(self, folder: Path, case: str) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        (folder / f"{case}.json").write_text(json.dumps(asdict(self), indent=1) + "\n")


def load(folder: Path) -> dict[str, Measured]:
    return {file.stem: Measured(**json.loads(file.read_text())) for file in folder.glob("*.json")}


def number(value: float) -> str:
    """Three digits, which is already more than the runs agree on."""
    rounded = float(f"{value:.3g}")
    return f"{rounded:,.0f}" if rounded >= 100 else f"{rounded:g}"


def describe(figures: Figures) -> str:
    return ", ".join(f"{number(value)} {UNITS[name]}" for name, value in figures.items())
