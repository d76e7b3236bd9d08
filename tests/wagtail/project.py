"""A Wagtail site with no code of its own, whose migrations run one at a time."""

import os
from collections.abc import Iterator

import django
import pymysql
from django.conf import settings
from django.db import connection
from django.db.migrations import Migration
from django.db.migrations.executor import MigrationExecutor
from django.db.migrations.state import ProjectState

APPS = [
    *(f"django.contrib.{app}" for app in ["admin", "auth", "contenttypes", "sessions", "sites"]),
    *(f"django.contrib.{app}" for app in ["flatpages", "redirects"]),
    *(f"wagtail.{app}" for app in ["admin", "documents", "embeds", "images", "search", "users"]),
    *(f"wagtail.contrib.{app}" for app in ["forms", "redirects", "search_promotions"]),
    "wagtail",
    "taggit",
]


def configure(database: str, name: str) -> None:
    pymysql.install_as_MySQLdb()
    server = {
        "ENGINE": f"django.db.backends.{'mysql' if database == 'mysql' else 'postgresql'}",
        "HOST": "127.0.0.1",
        "PORT": os.environ[f"TEST_{database.upper()}_PORT"],
        "USER": "root" if database == "mysql" else "postgres",
        "NAME": name,
    }
    settings.configure(
        DATABASES={"default": server},
        INSTALLED_APPS=APPS,
        SECRET_KEY="unused",
        STATIC_URL="/static/",
        USE_TZ=True,
    )
    django.setup()


class History:
    """`state` has the models as the migrations so far have left them."""

    def __init__(self) -> None:
        self._executor = MigrationExecutor(connection)
        self.state = ProjectState()

    def __iter__(self) -> Iterator[Migration]:
        plan = self._executor.migration_plan(self._executor.loader.graph.leaf_nodes())
        return (migration for migration, _ in plan)

    def apply(self, migration: Migration) -> None:
        self._executor.recorder.ensure_schema()
        self.state = self._executor.apply_migration(self.state.clone(), migration)
