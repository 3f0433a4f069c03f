"""A run on a detached cluster, through Restart Kernel."""

import psutil
from playwright.sync_api import expect

from tests.browser.driver import Notebook

SUBMIT = """
import treereduce as tr
cluster = tr.Cluster(engines=3, name="restart", detach=True, lease=120)
job = tr.Job(map=lambda line: [(word, 1) for word in line.split()], reduce=sum, name="Before the restart")
cluster.submit(job, ["a b a", "b c", "a c c"], pace=600)
"""
ATTACH = """
import treereduce as tr
cluster = tr.attach("restart")
cluster.runs[-1]
"""


def test_a_new_kernel_finds_the_run_its_dashboard_and_its_result(browser, lab):
    notebook = Notebook(browser, lab, lab.new_notebook("detached"))
    notebook.run(0, SUBMIT)
    expect(notebook.status).to_contain_text("3 of 3 alive")
    notebook.click("More faults for engine 1", "Slow down engine 1")
    expect(notebook.story).to_contain_text("Engine 1 was slowed down")
    engines = [psutil.Process(pid) for pid in notebook.ask("[engine.pid for engine in cluster.engines]")]

    notebook.restart_kernel()
    expect(notebook.dashboard).to_contain_text("No news from the kernel")
    assert notebook.ask("'cluster' in globals()") is False
    notebook.run(0, ATTACH)
    expect(notebook.story).to_contain_text("The run has no master")
    expect(notebook.story).to_contain_text("Engine 1 was slowed down")
    notebook.dashboard.get_by_label("Speed").select_option("Full speed")
    expect(notebook.status).to_have_text("Done · 3 of 3 alive")
    expect(notebook.story).to_contain_text("is elected master after the notebook")
    expect(notebook.dashboard.get_by_role("list", name="Outages")).to_contain_text("silent since about")
    assert notebook.ask("dict(cluster.runs[-1].result())") == {"a": 3, "b": 2, "c": 3}

    notebook.ask("None", after="cluster.close()")
    assert not psutil.wait_procs(engines, timeout=30)[1]
    assert notebook.troubles == []
    notebook.close()
