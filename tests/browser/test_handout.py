"""The replay, from a file, with the network off and no Python behind it."""

import re

import pytest
from playwright.sync_api import expect
from treereduce_widgets.palette import COLOURS

from tests.browser.driver import View, wait_until
from tests.protocol.scenario import Scenario
from tests.trace.scripts import HOSTILE, Script, hostile, recovery, trace_of
from treereduce.plan import Topology
from treereduce.protocol import faults
from treereduce.protocol.orders import Controls
from treereduce.protocol.pastry import Settings
from treereduce.trace.trace import Trace

ACCENT = "#1f5fd0"  # in the light theme


@pytest.fixture
def handout(browser, tmp_path):
    views = []

    def open_page(trace, **options):
        trace.save_html(tmp_path / "run.html")
        views.append(view := View(browser, offline=True, **options))
        view.page.goto((tmp_path / "run.html").as_uri())
        expect(view.status).to_contain_text("alive")
        return view

    yield open_page
    for view in views:
        view.context.close()
        assert view.troubles == []


def test_scrubbing_stepping_and_playing(handout):
    view = handout(recovery().trace)
    outages = view.dashboard.get_by_role("list", name="Outages")
    expect(view.status).to_have_text("Done · 1 of 2 alive")
    expect(outages).to_contain_text("chunk 1 redone by engine 0")
    assert view.pixels(COLOURS["map"]) > 100

    view.dashboard.get_by_role("slider", name="Time").fill("400")
    expect(view.status).to_have_text("Mapping · 2 of 2 alive")
    expect(outages).to_have_text("Engine 1killed at 6.0 s")
    view.page.keyboard.press("PageDown")
    expect(view.dashboard.locator(".headline")).to_contain_text("Engine 1 is suspected")
    view.click("Step")
    expect(outages).to_contain_text("declared dead at 8.0 s")
    view.page.keyboard.press("PageUp")
    expect(outages).not_to_contain_text("declared dead")

    view.dashboard.get_by_label("Speed").select_option("4× speed")
    view.click("Play")
    expect(view.status).to_contain_text("Done")


def test_pointing_zooming_and_the_critical_path(handout):
    view = handout(Script(6).play().trace)
    box = view.chart.bounding_box()
    last_reduce = {"x": box["width"] * 0.96, "y": box["height"] * 0.3}
    view.chart.hover(position=last_reduce)
    expect(view.dashboard.locator(".tip")).to_have_text("Engine 0: reduce chunks 0–5, 1.0 s")
    view.chart.click(position=last_reduce)
    expect(view.panel).to_contain_text("The other 990 ms is added delay. On the critical path.")
    for _ in range(2):
        view.page.keyboard.press("ArrowLeft")
    expect(view.panel.locator(".sample > b")).to_have_text(["chunks 0–3", "chunks 4–5", "out"])

    whole = view.pixels(COLOURS["map"])
    view.click("Zoom in")
    wait_until(lambda: view.pixels(COLOURS["map"]) == 0, "the maps to leave the view")
    view.chart.drag_to(view.chart, source_position={"x": 10, "y": 9}, target_position={"x": 800, "y": 9})
    wait_until(lambda: view.pixels(COLOURS["map"]) > whole, "the maps to come back wider")
    view.click("Fit the whole run")
    wait_until(lambda: view.pixels(COLOURS["map"]) == whole, "the whole run")
    view.click("Critical path")
    wait_until(lambda: 0 < view.pixels(COLOURS["map"]) < whole / 4, "other maps to fade")


def test_a_key_is_followed_through_the_samples(handout):
    view = handout(Script().play().trace)
    view.open_tab("Follow a key")
    view.dashboard.get_by_label("Key to follow").fill("the")
    view.click("Follow")
    expect(view.panel).to_contain_text("From the samples")
    expect(view.panel.get_by_role("row").last).to_contain_text("0 and 1 → 2")


def test_a_route_is_drawn_hop_by_hop_with_any_nodes_tables(handout):
    run = Scenario(12, ring=Settings(b=1, leaf_set=2)).submit(12, controls=Controls(pace=0.5))
    run.until("begin", phase="sort").inject(faults.kill("master"))
    trace = trace_of(run.finish())
    routes = run.find("route")
    longest = max(routes, key=lambda route: len(route["hops"]))
    path = [f"engine {engine}" for engine in longest["hops"]]
    assert len(path) > 3

    view = handout(trace)
    view.open_tab("Pastry")
    hops, tables = (view.panel.get_by_role("group", name=name) for name in ("Hops", "Tables"))
    visited, ring = hops.get_by_text(re.compile(r"^engine \d+$")), view.panel.get_by_role("img")
    expect(view.panel.get_by_role("button", name="Tables of engine")).to_have_count(12)
    view.panel.get_by_label("Route", exact=True).select_option(str(routes.index(longest)))
    expect(visited).to_have_text(path)  # it plays by itself
    expect(hops.locator("code").first).to_have_text(f"{int(longest['key'], 16):032b}"[:10] + "…")
    view.click("Next hop")
    expect(visited).to_have_text(path[:1])
    assert view.pixels(ACCENT, ring) == 0
    view.click("Next hop")
    expect(visited).to_have_text(path[:2])
    assert view.pixels(ACCENT, ring) > 100
    expect(tables.locator("h4")).to_contain_text(f"{path[1].capitalize()} ")

    view.panel.get_by_label("Route", exact=True).select_option("The latest route")
    expect(hops).to_contain_text("It took")
    view.click("Tables of engine 7")
    expect(tables.locator("h4")).to_contain_text("Engine 7 ")
    known = run.find("ring", engine=7)[-1]
    entries = [*known["leaves"], *(engine for row in known["rows"] for _, engine in row)]
    entries += [engine for engine, _ in known["neighbours"]]
    expect(tables.locator("button b")).to_have_text(list(map(str, entries)))


def test_themes_projector_and_a_narrow_window(handout):
    view = handout(recovery().trace, color_scheme="dark", viewport={"width": 800, "height": 600})
    expect(view.dashboard).to_have_css("color-scheme", "dark")
    view.click("Switch theme")
    expect(view.dashboard).to_have_css("color-scheme", "light")
    assert view.page.evaluate("document.documentElement.scrollWidth") == 800
    view.click("Projector")
    expect(view.dashboard).to_have_css("font-size", "18px")
    view.page.keyboard.press("Escape")
    expect(view.button("Projector")).to_have_attribute("aria-pressed", "false")


def test_a_phase_too_short_to_see_still_shows(handout):
    script = Script(1)
    script.evaluate(0, 0, 0)
    view = handout(script.finish(1_000_000).trace)
    assert all(view.pixels(COLOURS[phase]) for phase in ("map", "sort", "merge", "reduce"))


def test_a_truncated_trace_says_so(handout):
    view = handout(Trace(recovery().trace.events[:-12]))
    expect(view.dashboard).to_contain_text("This trace ends before its run did")
    expect(view.story).to_contain_text("Engine 1 is declared dead")


@pytest.mark.parametrize(
    "shape",
    [
        {"ranks": 1000},
        {"ranks": 70, "engines": 3, "chunks": 400},
        {"ranks": 9, "topology": "shuffle"},
        {"ranks": 9, "topology": Topology(fan_in=3, partitions=2)},
    ],
    ids=["many engines", "many ranks", "shuffle", "forest"],
)
def test_every_panel_draws_any_plan(handout, shape):
    view = handout(Script(**shape).play().trace)
    if shape["ranks"] == 1000:
        view.dashboard.get_by_label("First lane shown").press("End")
        expect(view.dashboard.get_by_text("Engine 999", exact=True)).to_be_visible()
    view.open_tab("Chunks")
    wait_until(lambda: view.pixels(COLOURS["map"], view.panel.get_by_role("img")), "mapped chunks")
    view.open_tab("Pastry")
    expect(view.panel.get_by_text("No tables so far")).to_be_visible()
    view.open_tab("Gossip")
    view.chart.press("ArrowRight")
    expect(view.panel).to_contain_text("map chunk")


def test_hostile_text_stays_text(handout):
    view = handout(hostile().trace)
    for part in ".title b", ".host", ".headline", ".error", ".printed":
        expect(view.dashboard.locator(part).filter(has_text=HOSTILE).first).to_be_attached()
    view.chart.press("ArrowRight")
    expect(view.panel).to_contain_text(HOSTILE)
    assert view.page.locator("img").count() == 0
    assert view.page.evaluate("window.hacked") is None
