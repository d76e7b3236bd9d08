"""Any name is shown whole and as text, and the page is safe to serve."""

import os
import re
from http.server import BaseHTTPRequestHandler

from playwright.sync_api import Error, expect

from scripts.sandbox import Failure
from tests.page.gateway import serving
from tests.page.world import SCREENS, World

MARKUP = "<img src=x onerror=alert(1)>"
CLIPPED_NAMES = """() => [...document.querySelectorAll("bdi, .tiles dd")]
    .filter((name) => name.scrollWidth > name.clientWidth).map((name) => name.textContent)"""


def names_stay_text_and_whole(world: World) -> None:
    name, box = f"{MARKUP} a/b?c#d&e%20" + "_long" * 12, world.boxes["search"]
    box.sql(f'CREATE TABLE "{MARKUP}" AS SELECT 1 AS id')
    topics = {"state.topic": "search.state", "signal.topic": "search.signals"}
    world.create("search", topics, name)
    world.select(name)
    expect(world.part("backfillStatus")).to_have_text(["Copied"] * 2)
    box.sql(f'TRUNCATE "{MARKUP}"')
    expect(world.part("cause")).to_contain_text(f"public.{MARKUP} may differ")
    world.press("Pause")
    expect(world.page.get_by_role("status")).to_have_text(f"Pausing {name}")
    expect(world.part("state")).to_have_text("Paused")
    world.page.reload()
    expect(world.part("name")).to_have_text(name)
    expect(world.page.locator("img")).to_have_count(1)
    for screen in SCREENS:
        world.resize(screen)
        if clipped := world.page.evaluate(CLIPPED_NAMES):
            raise Failure(f"a {screen} shows only a part of {clipped}")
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
            if re.search("TrustedHTML|Sink type mismatch", error.message):
                return
    raise Failure("a script may write markup")


def another_site_cannot_submit_a_form(world: World) -> None:
    action = f"{world.api.url}/connectors/billing/restart"

    class OtherSite(BaseHTTPRequestHandler):
        def do_GET(self) -> None:
            form = f"<form method=post action={action}><button>Go</button></form>"
            self.wfile.write(f"HTTP/1.0 200 OK\r\nContent-Type: text/html\r\n\r\n{form}".encode())

    with serving(OtherSite) as site, world.page.context.new_page() as page:
        page.goto(site)
        with page.expect_response(action) as answer:
            page.get_by_role("button").click()
        if answer.value.status != 403:
            raise Failure(f"the form was answered with {answer.value.status}")


def run_shows_its_connector_with_no_buttons(world: World) -> None:
    world.page.goto("about:blank")
    os.environ["ROWFERRY_LISTEN"] = "http://127.0.0.1:0"
    world.boxes["catalog"].remove_connector()
    run = world.boxes["catalog"].start({"snapshot.mode": "no_data"})
    try:
        world.page.goto(run.listener)
        expect(world.part("state")).to_have_text("Streaming")
        world.part("search").fill("zebra")
        expect(world.part("table")).to_have_text(["public.zebras"])
        expect(world.page.get_by_role("button")).to_have_count(0)
        world.look_at_every_size("run")
        world.page.goto("about:blank")
    finally:
        del os.environ["ROWFERRY_LISTEN"]
        run.stop()
