import pytest
from playwright.sync_api import expect
from treereduce_widgets.palette import COLOURS

from tests.browser.driver import NOTEBOOK, Notebook, wait_until


@pytest.fixture
def tour(browser, lab):
    tour = Notebook(browser, lab, "")
    yield tour
    tour.close()


def test_the_tour_under_run_all_survives_a_kill(tour):
    assert tour.name == "01-tour.ipynb"
    # Slower than a student has it, so that even a stalled browser clicks before chunk 3 is safe.
    source = f"{NOTEBOOK}.content.model.cells.get(5).sharedModel"
    tour.page.evaluate(f"{source}.setSource({source}.getSource().replace('pace=2.5', 'pace=60'))")
    tour.command("notebook:run-all-cells")
    tour.page.wait_for_function(f"{NOTEBOOK}.content.model.cells.get(5).outputs.length")
    tour.page.evaluate(f"{NOTEBOOK}.content.scrollToItem(5, 'start')")
    tour.chart.scroll_into_view_if_needed()

    wait_until(lambda: tour.pixels(COLOURS["receive"]), "the chunks to set out")
    tour.click("Pause", "Step", "Resume")  # a step ends the delay of the phase under way
    first = wait_until(lambda: tour.pixels(COLOURS["map"]), "a map bar")
    wait_until(lambda: tour.pixels(COLOURS["map"]) > first, "the bars to grow")
    tour.click("Kill engine 3")
    expect(tour.story).to_contain_text("Engine 3 is suspected")
    tour.dashboard.get_by_label("Speed").select_option("Full speed")
    expect(tour.status).to_have_text("Done · 5 of 6 alive")
    expect(tour.story).to_contain_text("redoes chunk 3")

    assert tour.ask("[dict(counts) == Counter(text.split()), cluster.state]") == [True, "closed"]
    outputs = tour.page.evaluate(f"{NOTEBOOK}.content.model.toJSON().cells.flatMap(c => c.outputs ?? [])")
    assert [output for output in outputs if output["output_type"] == "error"] == []
    assert tour.troubles == []
