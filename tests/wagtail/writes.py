"""Inserts, updates and deletes rows of whatever models there are."""

import json
import uuid
from collections import Counter
from contextlib import suppress
from random import Random
from typing import Any

from django.core.exceptions import FieldError
from django.db import Error, connection
from django.db.models import Field, Model
from django.utils import timezone

ROWS_MAX = 30
# Wagtail's data migrations rely on the rows that its first ones create, and on a sound tree.
UNTOUCHED_ROWS = 3
ROOT = 1
# What a page's revision has to say of itself.
REVISION = {"content_type": 1, "title": "Home"}
MUST_BE_EMPTY = {"wagtailsearch", "wagtailsearchpromotions"}
READ_ONLY = "collection"
INSERT_ONLY = {"contenttype", "permission"}


def own_keys(model: type[Model], skipped: int = UNTOUCHED_ROWS) -> list[Any]:
    return list(model._base_manager.order_by("pk").values_list("pk", flat=True))[skipped:]


class Writer:
    def __init__(self, seed: int) -> None:
        self.counts: Counter[str] = Counter()
        self._random = Random(seed)

    def give_way_to_migrations(self) -> None:
        """Must be called on the thread that writes."""
        with connection.cursor() as cursor:
            is_mysql = connection.vendor == "mysql"
            cursor.execute("SET lock_wait_timeout = 1" if is_mysql else "SET lock_timeout = 20")

    def write(self, model: type[Model]) -> None:
        """A write that a constraint or a migration refuses is left out of the counts."""
        if model._meta.model_name == READ_ONLY or model._meta.app_label in MUST_BE_EMPTY:
            return
        with suppress(Error, FieldError, IndexError):
            self.counts[self._write(model)] += 1

    def _write(self, model: type[Model]) -> str:
        rows = model._base_manager
        keys = own_keys(model)
        fields = [it for it in model._meta.concrete_fields if it is not model._meta.auto_field]
        only_grows = model._meta.model_name in INSERT_ONLY
        if only_grows or not keys or (len(keys) < ROWS_MAX and self._random.random() < 0.5):
            new = model(**{field.attname: self._value(field) for field in fields})
            new.save_base(raw=True, force_insert=True)
            return "inserts"
        row = rows.filter(pk=self._random.choice(keys))
        if self._random.random() < 0.2 and model._meta.model_name != "page":
            row._raw_delete(connection.alias)
            return "deletes"
        field = self._random.choice([it for it in fields if not it.primary_key])
        row.update(**{field.attname: self._value(field)})
        return "updates"

    def _value(self, field: Field) -> Any:
        number = self._random.randrange(10, 30_000)
        if field.is_relation and field.related_model._meta.model_name == READ_ONLY:
            return ROOT
        if field.is_relation:
            keys = own_keys(field.related_model, 0 if field.null else UNTOUCHED_ROWS)
            return None if field.null and not keys else self._random.choice(keys)
        if field.choices:
            return field.flatchoices[0][0]
        if (field.name, field.get_internal_type()) == ("object_id", "CharField"):
            return ROOT
        match field.get_internal_type():
            case "BooleanField":
                return number % 2 == 0
            case "DateField" | "DateTimeField":
                return timezone.now()
            case "UUIDField":
                return uuid.UUID(int=self._random.getrandbits(128))
            case "JSONField":
                return REVISION | {"number": number}
            case "TextField":
                # Several of these become JSON columns later. Some are stored out of line.
                size = self._random.choice([1, 1, 4000])
                return json.dumps(REVISION | {"text": self._random.randbytes(size).hex()})
            case "CharField" | "SlugField" | "FileField":
                return str(number)[: field.max_length]
            case _:
                return number
