"""The cases in cases/*.toml. docs/contributing/development.md describes their keys."""

from dataclasses import dataclass, field
from itertools import product
from pathlib import Path

import tomli

from scripts.mysql_sandbox import IS_MARIADB
from scripts.sandbox import REGISTRY

Settings = dict[str, str]

AVRO = "io.confluent.connect.avro.AvroConverter"
APICURIO_AVRO = "io.apicurio.registry.utils.converter.AvroConverter"
APICURIO_API = REGISTRY.replace("ccompat/v6", "registry/v2")
CONVERTERS: dict[str, Settings] = {
    "json": {},
    "schemaless": {
        "converter": "org.apache.kafka.connect.json.JsonConverter",
        "converter.schemas.enable": "false",
    },
    "avro": {"converter": AVRO, "converter.schema.registry.url": REGISTRY},
    "apicurio": {
        "converter": APICURIO_AVRO,
        "converter.apicurio.registry.url": APICURIO_API,
        "converter.apicurio.registry.auto-register": "true",
    },
    "string": {"converter": "org.apache.kafka.connect.storage.StringConverter"},
}


@dataclass
class Case:
    subject: str
    name: str
    before: str
    changes: list[str]
    config: Settings = field(default_factory=dict)
    converters: list[str] = field(default_factory=lambda: ["json"])
    variants: list[Settings] = field(default_factory=lambda: [{}])
    differences: dict[str, list[str]] = field(default_factory=dict)
    volatile: list[str] = field(default_factory=list)
    fast: bool = False
    extensions: bool = False
    rowferry: Settings = field(default_factory=dict)
    must_report: list[str] = field(default_factory=list)

    def trials(self) -> list["Trial"]:
        return [Trial(self, *pair) for pair in product(self.converters, self.variants)]


@dataclass
class Trial:
    """A case under one converter and one variant of its settings."""

    case: Case
    converter: str
    variant: Settings

    def label(self) -> str:
        return " ".join([self.converter, *(f"{k}={v}" for k, v in self.variant.items())])

    def settings(self) -> Settings:
        return for_both_sides(CONVERTERS[self.converter] | self.case.config | self.variant)


def for_both_sides(settings: Settings) -> Settings:
    """A setting that is `converter`, or starts with `converter.`, is for keys and for values."""
    return {
        side + key: value
        for key, value in settings.items()
        for side in (["key.", "value."] if key.split(".")[0] == "converter" else [""])
    }


def load_cases() -> list[Case]:
    cases = []
    for file in sorted(Path(__file__).with_name("cases").glob("*.toml")):
        for name, keys in tomli.loads(file.read_text()).items():
            if keys.pop("only", None) != ("mysql" if IS_MARIADB else "mariadb"):
                cases.append(Case(file.stem, name, **keys))
    return cases
