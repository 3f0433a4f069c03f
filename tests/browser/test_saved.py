"""What is left of a dashboard once its kernel is gone."""

import nbformat
import pytest
from nbclient import NotebookClient
from nbconvert import HTMLExporter
from playwright.sync_api import expect

from tests.browser.driver import Notebook, View

SUBMIT = """
import treereduce as tr
cluster = tr.Cluster(engines=2)
run = cluster.submit(tr.jobs.word_count(), ["a b", "b"], chunks=2, pace=600)
run
"""
FINISH = "run.set_pace(0); run.result(); cluster.close()"


def test_a_notebook_saved_after_its_run_shows_the_chart_without_a_kernel(browser, lab):
    notebook = Notebook(browser, lab, lab.new_notebook("saved"))
    notebook.run(0, SUBMIT)
    expect(notebook.status).to_contain_text("2 of 2 alive")
    notebook.run(1, FINISH)
    notebook.ask("None")
    notebook.save()
    notebook.stop_kernel()
    notebook.reload()
    expect(notebook.status).to_have_text("Done · 2 of 2 alive")
    expect(notebook.button("Cluster")).to_have_count(0)
    assert notebook.troubles == []
    notebook.close()


@pytest.fixture(scope="module")
def executed(browser):
    cells = [nbformat.v4.new_code_cell(source) for source in (SUBMIT, FINISH)]
    kernel = {"kernelspec": {"name": "python3", "display_name": "Python 3"}}
    return NotebookClient(nbformat.v4.new_notebook(cells=cells, metadata=kernel)).execute()


def test_an_untrusted_notebook_shows_the_still_picture(browser, lab, executed):
    nbformat.write(executed, lab.folder / "untrusted.ipynb")
    notebook = Notebook(browser, lab, "lab/workspaces/untrusted/tree/untrusted.ipynb")
    picture = notebook.page.get_by_role("img", name="Gantt chart of")
    expect(picture).to_have_js_property("naturalWidth", 960)
    expect(notebook.output(0)).to_contain_text("Run: done after")
    notebook.close()


def test_nbconverts_html_replays_the_run(browser, executed, tmp_path):
    html, _ = HTMLExporter().from_notebook_node(executed)
    (tmp_path / "notebook.html").write_text(html, encoding="utf-8")
    view = View(browser, offline=True)
    view.page.goto((tmp_path / "notebook.html").as_uri())
    expect(view.status).to_have_text("Done · 2 of 2 alive")
    view.context.close()
