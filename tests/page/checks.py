"""What the status page must do. The checks run in order, on one cluster and one open page."""

import os
import re
import socket
import threading
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Literal

from playwright.sync_api import Error, Locator, Page, expect

from scripts.sandbox import Failure, Sandbox, read_topic, wait_until
from scripts.workers import Api, Worker

MARKUP = "<img src=x onerror=alert(1)>"
SCHEMES: list[Literal["light", "dark"]] = ["light", "dark"]
SCREENS = {"phone": (360, 760), "tablet": (820, 1000), "desktop": (1280, 780)}


@dataclass
class World:
    page: Page
    workers: list[Worker]
    boxes: dict[str, Sandbox]
    screenshots: Path | None

    @property
    def api(self) -> Api:
        return self.workers[0].api

    def create(self, box: str, settings: dict[str, str], name: str | None = None) -> None:
        definition = self.boxes[box].definition(settings) | {"name": name or box}
        self.api.call("POST", "/connectors", definition)

    def select(self, name: str) -> None:
        self.page.locator("#connectors").get_by_text(name, exact=True).click()
        expect(self.part("name").first).to_have_text(name)

    def part(self, name: str) -> Locator:
        return self.page.locator(f"#detail [data-part={name}]")

    def press(self, name: str) -> None:
        self.page.get_by_role("button", name=name, exact=True).click()

    def wait_for_metric(self, sample: str) -> None:
        urls = [f"{worker.api.url}/metrics" for worker in self.workers]
        wait_until(sample, lambda: any(sample in self.page.request.get(url).text() for url in urls))

    def look_at_every_size(self, name: str) -> None:
        self.page.mouse.move(0, 0)
        for screen, (width, height) in SCREENS.items():
            self.page.set_viewport_size({"width": width, "height": height})
            if self.page.evaluate("document.documentElement.scrollWidth") > width:
                raise Failure(f"the page is wider than a {screen}")
            for scheme in SCHEMES if self.screenshots else []:
                self.page.emulate_media(color_scheme=scheme)
                path = f"{self.screenshots}/{name}-{screen}-{scheme}.png"
                self.page.screenshot(path=path, full_page=True, animations="disabled")


def an_empty_cluster_shows_its_workers(world: World) -> None:
    world.page.goto(world.api.url)
    expect(world.page.get_by_text("No connectors yet")).to_be_visible()
    ids = sorted(worker.id for worker in world.workers)
    expect(world.page.locator("#workers bdi")).to_have_count(len(ids))
    if sorted(world.page.locator("#workers bdi").all_inner_texts()) != ids:
        raise Failure("the workers are not those that were started")
    world.look_at_every_size("empty")


def a_halt_shows_its_remedy(world: World) -> None:
    for name in ("billing", "inventory"):
        world.create(name, {"schema.change.policy": "halt", "healing.enabled": "false"})
    world.select("billing")
    expect(world.part("tablesNote")).to_have_text("1 of 1 table done")
    world.boxes["billing"].sql("ALTER TABLE items DROP note", "INSERT INTO items VALUES (0)")
    expect(world.part("state")).to_have_text("Halted")
    expect(world.part("code")).to_have_text("schema-change")
    expect(world.part("cause")).to_contain_text("note")
    expect(world.part("remedy")).to_contain_text("accept")
    expect(world.part("facts")).to_contain_text("Log retained")
    expect(world.page).to_have_title("(1) rowferry")
    world.wait_for_metric('rowferry_halted{connector="billing",code="schema-change"} 1')
    world.wait_for_metric('rowferry_cluster_connectors{group="production",state="FAILED"} 1')
    world.wait_for_metric('rowferry_cluster_workers{group="production"} 2')


def charts_and_backfill_bars_move(world: World) -> None:
    world.create("storefront", {"snapshot.max.rows.per.second": "1500"})
    world.select("storefront")
    world.api.await_state("storefront", "RUNNING")
    sale = Path("scripts/postgres-shopping.sql").read_text()
    stock = "UPDATE items SET note = 'moved' WHERE id = 1"
    with (
        world.boxes["storefront"].load("sales", sale, per_second=60),
        world.boxes["inventory"].load("stock", stock, per_second=30),
    ):
        expect(world.part("rate")).to_have_text(re.compile(r"^[1-9][\d,]* rows/s"))
        points = 35 if world.screenshots else 5
        for chart in ("rateChart", "lagChart"):
            line = world.part(chart).locator(".line")
            expect(line).to_have_attribute("d", re.compile(f"(L[^L]+){{{points}}}"))
        bar = world.page.get_by_role("progressbar", name="public.orders")
        expect(bar).to_have_attribute("aria-valuenow", re.compile(r"^[1-9]\d?$"))
        expect(world.part("state")).to_have_text("Backfilling")
        world.look_at_every_size("backfill")
        world.select("billing")
        world.look_at_every_size("halt")
        world.select("storefront")
    world.part("rateChart").hover()
    expect(world.part("rateChart")).to_contain_text("rows/s at")
    world.press("Pause backfill")
    expect(world.part("tablesNote")).to_contain_text("paused")
    expect(world.part("rate")).to_have_text("0 rows/s")
    world.press("Resume backfill")
    expect(world.part("tablesNote")).not_to_contain_text("paused")
    world.api.call("DELETE", "/connectors/storefront")
    expect(world.page.locator("#connectors li")).to_have_count(2)


def accept_lets_the_change_through(world: World) -> None:
    world.select("billing")
    world.press("Accept the change to public.items…")
    world.press("Accept and restart")
    expect(world.part("state")).to_have_text("Streaming")
    expect(world.part("title")).to_have_text(["Drift in public.items"])
    expect(world.page.locator("#tiles")).to_contain_text("1 needs attention")
    wait_for_records(world.boxes["billing"], "items", 11)


def pause_and_resume_reach_the_connector(world: World) -> None:
    world.press("Pause")
    expect(world.part("state")).to_have_text("Paused")
    world.api.await_state("billing", "PAUSED")
    world.boxes["billing"].sql("INSERT INTO items VALUES (-1)")
    world.press("Resume")
    expect(world.part("state")).to_have_text("Streaming")
    wait_for_records(world.boxes["billing"], "items", 12)


def backfill_reads_a_table_again_or_says_why_not(world: World) -> None:
    world.press("Backfill…")
    world.page.get_by_label("Table", exact=True).fill("public.absent")
    world.press("Start backfill")
    expect(world.page.get_by_role("dialog").get_by_role("alert")).to_contain_text("public.absent")
    world.look_at_every_size("dialog")
    world.page.get_by_label("Table", exact=True).fill("public.items")
    world.press("Start backfill")
    expect(world.page.get_by_role("dialog")).to_be_hidden()
    wait_for_records(world.boxes["billing"], "items", 24)


def a_retry_shows_its_cause(world: World) -> None:
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{closed.getsockname()[1]}"
        world.create("search", {"value.converter.schema.registry.url": url})
        world.select("search")
        expect(world.part("state")).to_have_text("Retrying")
        expect(world.part("cause")).to_contain_text(f"schema registry at {url}")
        expect(world.part("since")).to_contain_text("since")
        world.api.call("DELETE", "/connectors/search")
        expect(world.page.locator("#connectors li")).to_have_count(2)


def names_stay_text(world: World) -> None:
    name, box = f"{MARKUP} a/b?c#d&e%20" + "_long" * 12, world.boxes["search"]
    box.sql(f'CREATE TABLE "{MARKUP}" AS SELECT 1 AS id')
    topics = {"state.topic": "search.state", "signal.topic": "search.signals"}
    world.create("search", topics, name)
    world.select(name)
    expect(world.part("tablesNote")).to_have_text("2 of 2 tables done")
    box.sql(f'TRUNCATE "{MARKUP}"')
    expect(world.part("title")).to_have_text(f"Drift in public.{MARKUP}")
    world.press("Pause")
    expect(world.page.get_by_role("status")).to_have_text(f"Pausing {name}")
    expect(world.part("state")).to_have_text("Paused")
    world.page.reload()
    expect(world.part("name").first).to_have_text(name)
    expect(world.page.locator("img")).to_have_count(1)
    world.look_at_every_size("names")


def the_lag_axis_has_short_labels_at_any_scale(world: World) -> None:
    labels = world.page.evaluate("""async () => {
        const { axisMillis, roundUpMillis } = await import("./chart.js");
        const steps = Array.from({ length: 80 }, (_, power) => roundUpMillis(500 * 1.2 ** power));
        return steps.flatMap((step) => [1, 2, 3, 4].map((line) => axisMillis(line * step, step)));
    }""")
    if too_long := {label for label in labels if len(label) > 6}:
        raise Failure(f"these do not fit beside a chart: {too_long}")


def the_policy_forbids_markup(world: World) -> None:
    with world.page.context.new_page() as page:
        page.goto(world.api.url)
        try:
            page.evaluate("document.body.innerHTML = '<b>'")
        except Error as error:
            if "TrustedHTML" in error.message:
                return
    raise Failure("a script may write markup")


def another_site_cannot_submit_a_form(world: World) -> None:
    action = f"{world.api.url}/connectors/billing/restart"

    class OtherSite(BaseHTTPRequestHandler):
        def do_GET(self) -> None:
            form = f"<form method=post action={action}><button>Go</button></form>"
            self.wfile.write(f"HTTP/1.0 200 OK\r\nContent-Type: text/html\r\n\r\n{form}".encode())

    site = ThreadingHTTPServer(("127.0.0.1", 0), OtherSite)
    threading.Thread(target=site.serve_forever, daemon=True).start()
    with site, world.page.context.new_page() as page:
        page.goto(f"http://127.0.0.1:{site.server_port}")
        with page.expect_response(action) as answer:
            page.get_by_role("button").click()
        site.shutdown()
        if answer.value.status != 403:
            raise Failure(f"the form was answered with {answer.value.status}")


def a_worker_that_is_gone_is_not_shown_as_live(world: World) -> None:
    world.workers[1].stop()
    expect(world.page.locator("#workers li")).to_have_count(1)
    expect(world.page.locator("#connection")).to_have_text("Live")
    world.workers[0].stop()
    expect(world.page.locator("#connection")).to_have_text("Disconnected")
    expect(world.page.locator("#notice")).to_contain_text("how things stood")


def run_shows_its_connector_with_no_buttons(world: World) -> None:
    world.page.goto("about:blank")
    os.environ["ROWFERRY_LISTEN"] = "http://127.0.0.1:0"
    run = world.boxes["inventory"].start({})
    try:
        run.wait_for_log("listening on")
        world.page.goto(re.findall(r"listening on (\S+)", run.log.read_text())[0])
        expect(world.part("state")).to_have_text("Streaming")
        expect(world.page.get_by_role("button")).to_have_count(0)
        world.look_at_every_size("run")
        world.page.goto("about:blank")
    finally:
        run.stop()


def wait_for_records(box: Sandbox, table: str, count: int) -> None:
    topic = box.topic(table)
    wait_until(f"{count} records in {topic}", lambda: len(list(read_topic(topic))) >= count)


CHECKS = [
    an_empty_cluster_shows_its_workers,
    a_halt_shows_its_remedy,
    charts_and_backfill_bars_move,
    accept_lets_the_change_through,
    pause_and_resume_reach_the_connector,
    backfill_reads_a_table_again_or_says_why_not,
    a_retry_shows_its_cause,
    names_stay_text,
    the_lag_axis_has_short_labels_at_any_scale,
    the_policy_forbids_markup,
    another_site_cannot_submit_a_form,
    a_worker_that_is_gone_is_not_shown_as_live,
    run_shows_its_connector_with_no_buttons,
]
