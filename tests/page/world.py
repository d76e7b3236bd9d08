"""What the checks share: one cluster, and one open page."""

import socket
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from playwright.sync_api import Locator, Page, expect

from scripts.sandbox import Failure, Sandbox, read_topic, wait_until
from scripts.workers import Api, Worker
from tests.page.gateway import Gateway

SCHEMES: list[Literal["light", "dark"]] = ["light", "dark"]
SCREENS = {"phone": (360, 640), "tablet": (820, 1000), "desktop": (1280, 780)}


@dataclass
class World:
    page: Page
    workers: list[Worker]
    gateway: Gateway
    boxes: dict[str, Sandbox]
    screenshots: Path | None

    @property
    def api(self) -> Api:
        return self.workers[0].api

    @property
    def verdict(self) -> Locator:
        return self.page.locator("[data-part=streamingNote]")

    @property
    def dialog(self) -> Locator:
        return self.page.get_by_role("dialog")

    def create(self, box: str, settings: dict[str, str], name: str | None = None) -> None:
        definition = self.boxes[box].definition(settings) | {"name": name or box}
        self.api.call("POST", "/connectors", definition)

    def delete(self, name: str) -> None:
        self.api.call("DELETE", f"/connectors/{name}")
        expect(self.link(name)).to_have_count(0)

    def link(self, name: str) -> Locator:
        return self.page.locator("#connectors a", has=self.page.get_by_text(name, exact=True))

    def select(self, name: str) -> None:
        self.link(name).click()
        expect(self.part("name")).to_have_text(name)

    def part(self, name: str) -> Locator:
        return self.page.locator(f"#detail [data-part={name}]")

    def cell(self, table: str, name: str) -> Locator:
        row = self.part("rows").locator("li", has=self.page.get_by_text(table, exact=True))
        return row.locator(f"[data-part={name}]")

    def button(self, name: str) -> Locator:
        return self.page.get_by_role("button", name=name, exact=True).first

    def press(self, *names: str) -> None:
        for name in names:
            self.button(name).click()

    def confirm(self, *names: str) -> None:
        self.press(*names)
        expect(self.dialog).to_have_count(0)

    def wait_for_metric(self, sample: str) -> None:
        urls = [f"{worker.api.url}/metrics" for worker in self.workers]
        wait_until(sample, lambda: any(sample in self.page.request.get(url).text() for url in urls))

    def resize(self, screen: str) -> None:
        width, height = SCREENS[screen]
        self.page.set_viewport_size({"width": width, "height": height})

    def look_at_every_size(self, name: str) -> None:
        self.page.mouse.move(0, 0)
        for screen, (width, _) in SCREENS.items():
            self.resize(screen)
            self.page.evaluate("scrollTo(0, 0)")
            if self.page.evaluate("document.documentElement.scrollWidth") > width:
                raise Failure(f"the page is wider than a {screen}")
            for scheme in SCHEMES if self.screenshots else []:
                self.page.emulate_media(color_scheme=scheme)
                path = f"{self.screenshots}/{name}-{screen}-{scheme}.png"
                self.page.screenshot(path=path, full_page=True, animations="disabled")


@contextmanager
def closed_address() -> Iterator[str]:
    """One that is ours, and refuses connections."""
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        yield f"127.0.0.1:{closed.getsockname()[1]}"


def wait_for_records(box: Sandbox, table: str, count: int) -> None:
    topic = box.topic(table)
    wait_until(f"{count} records in {topic}", lambda: len(list(read_topic(topic))) >= count)
