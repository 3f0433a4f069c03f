"""The dashboard in JupyterLab, on real engines. The tests share one kernel and one cluster."""

import json
import re

import psutil
import pytest
from playwright.sync_api import expect
from treereduce_widgets.palette import COLOURS

from tests.browser.driver import Notebook, wait_until
from tests.trace.scripts import HOSTILE
from treereduce.trace.trace import load_trace

SETUP = """
import treereduce as tr
cluster = tr.Cluster(engines=4)
lines = ["a b a", "b c", "a c c", "a d"]
job = tr.Job(map=lambda line: [(word, 1) for word in line.split()], reduce=sum)
"""
TIDY = """
for run in cluster.runs:
    run.cancel()
if len(cluster.engines) > 4:
    cluster.close()
    cluster = tr.Cluster(engines=4)
cluster.reset()
"""
ANSWER = {"a": 4, "b": 2, "c": 3, "d": 1}
# So slow that the run stays in its first phase until a test moves it on.
HELD = "pace=600"


@pytest.fixture(scope="module")
def kernel(browser, lab):
    notebook = Notebook(browser, lab, lab.new_notebook("live"))
    notebook.ask("None", after=SETUP)
    yield notebook
    notebook.close()


@pytest.fixture
def notebook(kernel):
    yield kernel
    kernel.command("notebook:interrupt-kernel")
    kernel.ask("None", after=TIDY)
    kernel.command("notebook:clear-all-cell-outputs")
    expect(kernel.dashboard).to_have_count(0)
    troubles, kernel.troubles = kernel.troubles, []
    assert troubles == []


def start(notebook, options=HELD, job="job"):
    notebook.run(0, f"run = cluster.submit({job}, lines, chunks=4, {options})\nrun")
    expect(notebook.status).to_contain_text("of 4 alive")


def hurry(notebook):
    notebook.dashboard.get_by_label("Speed").select_option("Full speed")


def finish(notebook):
    hurry(notebook)
    expect(notebook.status).to_contain_text("Done")
    assert notebook.ask("dict(run.result())") == ANSWER


def await_end(notebook, phase):
    ended = f"any(bar.phase == {phase!r} and bar.end for bar in run.trace.timeline().bars)"
    wait_until(lambda: notebook.ask(ended), f"a {phase} to end")


def gone(pid):
    try:
        return psutil.Process(pid).status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


@pytest.mark.parametrize("wait", ["run.result()", "await run"])
def test_kill_while_a_cell_waits_for_the_result(notebook, wait):
    start(notebook)
    pid = notebook.ask("cluster.engines[3].pid")
    notebook.run(1, f"print('waiting', flush=True)\nprint(dict({wait}))")
    expect(notebook.output(1)).to_have_text("waiting")
    notebook.click("Kill engine 3")
    expect(notebook.notice).to_have_text("Kill engine 3 ✓")
    wait_until(lambda: gone(pid), "the process to end")
    expect(notebook.output(1)).to_have_text("waiting")
    expect(notebook.page.locator("#jp-main-statusbar")).to_contain_text("Busy")
    hurry(notebook)
    expect(notebook.output(1)).to_contain_text(str(ANSWER))
    expect(notebook.page.locator("#jp-main-statusbar")).to_contain_text("Idle")


def test_pause_step_scrub_and_breakpoints(notebook):
    start(notebook)
    notebook.click("Pause")
    expect(notebook.button("Resume")).to_be_visible()
    notebook.dashboard.get_by_label("Breakpoint").select_option("Break at map")
    hurry(notebook)
    notebook.click("Resume")
    expect(notebook.story).to_contain_text("Paused: a breakpoint")
    expect(notebook.story).not_to_contain_text("Merge:")

    await_end(notebook, "map")
    notebook.click("Step")
    expect(notebook.story).to_contain_text("Sort:")
    expect(notebook.story).not_to_contain_text("Reduce:")
    await_end(notebook, "sort")
    notebook.page.keyboard.press("PageDown")
    expect(notebook.story).to_contain_text("Merge:")

    notebook.dashboard.get_by_role("slider", name="Time").fill("0")
    expect(notebook.story).not_to_contain_text("Map:")
    notebook.click("Live")
    expect(notebook.story).to_contain_text("Merge:")

    notebook.dashboard.get_by_label("Breakpoint").select_option("Break at round 2")
    notebook.click("Resume")
    expect(notebook.story.get_by_text("Paused: a breakpoint")).to_have_count(2)
    expect(notebook.status).to_contain_text("Round 2 of 2")
    notebook.click("Resume")
    expect(notebook.status).to_contain_text("Done")


def test_every_fault_of_an_engine_and_the_network(notebook):
    start(notebook)
    for clicks, sentence in [
        (["More faults for engine 1", "Slow down engine 1"], "Engine 1 was slowed down 4 times"),
        (["More faults for engine 1", "Full speed for engine 1"], "back to full speed"),
        (["More faults for engine 2", "Freeze engine 2"], "Engine 2 was frozen"),
        (["More faults for engine 2", "Thaw engine 2"], "Engine 2 was thawed"),
        (["More faults for engine 0", "Isolate engine 0"], "Engine 0 was cut off"),
        (["More faults for engine 0", "Heal engine 0"], "Engine 0 was healed"),
        (["Cluster", "Lose 10% of messages"], "loses 10%"),
        (["Cluster", "Split in two halves"], "The network was split"),
        (["Cluster", "Heal the network"], "The network was healed"),
        (["More faults for engine 3", "Cut power to engine 3"], "Engine 3 lost power"),
        (["Cluster", "Add engine"], "Engine 4 has joined"),
    ]:
        notebook.click(*clicks)
        expect(notebook.story).to_contain_text(sentence)
    notebook.open_tab("Gossip")
    wait_until(
        lambda: notebook.pixels(COLOURS["suspected"], notebook.panel.get_by_role("img")), "a suspicion"
    )
    finish(notebook)
    notebook.click("Cluster", "Reset")
    expect(notebook.notice).to_have_text("Reset ✓")
    assert notebook.ask("len(cluster.engines.alive)") == 5


def test_kill_master(notebook):
    start(notebook, f"ranks=3, {HELD}")
    notebook.open_tab("Roles")
    roles = notebook.panel.locator("b")
    who = ["the notebook", "beside the controller", "the notebook", r"engines \d, \d", r"engines \d, \d, \d"]
    expect(roles).to_have_text([re.compile(f"^{names}$") for names in [*who, r"engine \d"]])
    notebook.click("Kill master")
    expect(notebook.story).to_contain_text("The master in the notebook was killed")
    expect(roles.nth(2)).to_have_text("nobody")
    finish(notebook)
    master = notebook.ask("run.trace.timeline().get('master')")
    expect(notebook.story).to_contain_text(f"Engine {master} is elected master after the notebook")
    expect(notebook.dashboard.locator(".head").filter(has_text="master")).to_contain_text(f"Engine {master}")
    expect(notebook.dashboard.locator(".head").nth(1)).to_have_text("Tracker")


def test_a_simulated_run_is_broken_by_the_same_buttons(notebook):
    notebook.run(0, "run = tr.simulate(4, pace=600)\nrun")
    expect(notebook.dashboard.locator(".labels")).to_contain_text("Simulated")
    notebook.click("Kill engine 3")
    expect(notebook.story).to_contain_text("Engine 3 was killed")
    notebook.click("Kill master")
    expect(notebook.story).to_contain_text("The master in the notebook was killed")
    notebook.ask("None", after="run.playback = 50")
    hurry(notebook)
    expect(notebook.status).to_have_text("Done · 3 of 4 alive")
    expect(notebook.story).to_contain_text("is elected master")
    assert notebook.ask("len(cluster.engines.alive)") == 4


def test_a_click_on_a_run_that_is_over_cannot_hit_the_next(notebook):
    start(notebook)
    stale = notebook.button("Kill engine 1").element_handle()
    notebook.ask("None", after=f"run.cancel(); old, run = run, cluster.submit(job, lines, {HELD})")
    expect(notebook.status).to_contain_text("Cancelled")
    expect(notebook.button("Kill engine 1")).to_have_count(0)
    stale.evaluate("button => button.click()")
    expect(notebook.notice).to_contain_text("This run is over")
    assert notebook.ask("[engine.fault for engine in cluster.engines]") == [None] * 4


def test_cancel(notebook):
    start(notebook)
    notebook.click("Cluster", "Cancel run")
    expect(notebook.status).to_contain_text("Cancelled")
    assert notebook.ask("run.state") == "cancelled"


def test_a_click_that_cannot_be_delivered_says_so_and_does_not_act_later(notebook, tmp_path):
    start(notebook)
    # As in a front end that holds clicks back until the cell has ended.
    unroute = "from treereduce_widgets import dashboard, link\nfor view in dashboard._unsettled:\n"
    unroute += "    view.comm._reply_subshell_for = lambda data, default: None\n"
    block = f"while not os.path.exists({str(tmp_path / 'go')!r}): time.sleep(0.01)\ntime.sleep(link.STALE_S)"
    notebook.run(1, f"import os, time\n{unroute}print('blocked', flush=True)\n{block}")
    expect(notebook.output(1)).to_have_text("blocked")
    notebook.click("Kill engine 1")
    expect(notebook.notice).to_contain_text("the kernel has not answered")
    (tmp_path / "go").touch()
    expect(notebook.notice).to_contain_text("too late")
    assert notebook.ask("cluster.engines[1].fault") is None


def test_inspecting_following_checking_and_exporting(notebook):
    start(notebook)
    finish(notebook)
    notebook.click("Check against run_inline")
    expect(notebook.panel).to_contain_text("run_inline gives the same answer")
    notebook.open_tab("Follow a key")
    notebook.dashboard.get_by_label("Key to follow").press_sequentially("a\n")
    expect(notebook.panel).to_contain_text("Worked out again in the kernel")
    expect(notebook.panel.get_by_role("row").last).to_contain_text("2 and 2 → 4")
    notebook.chart.press("ArrowRight")
    expect(notebook.panel).to_contain_text("a b a")

    files = []
    for item in "Trace", "Perfetto (JSON)", "Replay page (HTML)", "Chart (PNG)":
        with notebook.page.expect_download() as download:
            notebook.click("Export", item)
        files.append(download.value.path())
    assert load_trace(files[0]).summary().state == "done"
    assert json.loads(files[1].read_bytes())["traceEvents"]
    assert files[2].read_bytes().startswith(b"<!doctype html>")
    assert files[3].read_bytes().startswith(b"\x89PNG")


def test_prints_and_errors_arrive_as_text(notebook):
    mapper = f"lambda line: [print({HOSTILE!r}), int({HOSTILE!r}) if line == 'a d' else 0][2:]"
    start(notebook, job=f"tr.Job(map={mapper}, reduce=sum, name={HOSTILE!r})")
    hurry(notebook)
    expect(notebook.status).to_contain_text("Failed")
    expect(notebook.dashboard.locator(".printed")).to_contain_text(f"[engine 3, chunk 3] {HOSTILE}")
    expect(notebook.panel).to_contain_text("</script><img")
    assert notebook.page.evaluate("window.hacked") is None


def test_the_cluster_shows_itself(notebook):
    notebook.run(0, "cluster")
    view = notebook.page.get_by_role("region", name="Cluster", exact=True)
    expect(view).to_contain_text(f"pid {notebook.ask('cluster.engines[2].pid')}")
    view.get_by_role("button", name="Kill engine 2").click()
    expect(view).to_contain_text("3 of 4 alive")
    view.get_by_role("button", name="Reset").click()
    expect(view).to_contain_text("4 of 4 alive")


def test_a_reload_restores_a_live_view_and_a_finished_one(notebook):
    start(notebook)
    notebook.click("Kill engine 1")
    expect(notebook.story).to_contain_text("Engine 1 was killed")
    notebook.save()
    notebook.reload()
    expect(notebook.story).to_contain_text("Engine 1 was killed")
    finish(notebook)

    notebook.run(0, "run")
    notebook.ask("None")
    notebook.save()
    notebook.reload()
    expect(notebook.status).to_have_text("Done · 3 of 4 alive")
    notebook.click("Check against run_inline")
    expect(notebook.panel).to_contain_text("run_inline gives the same answer")
