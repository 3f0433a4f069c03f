"""The ticket is on the screen, and in nothing that is saved."""

import base64
import gzip

from playwright.sync_api import expect

from tests.browser.driver import Notebook

OPEN = """
import treereduce as tr
cluster = tr.Cluster(engines=0, listen="127.0.0.1")
cluster.ticket
"""
WIDGET_STATE = "str(__import__('ipywidgets').Widget.get_manager_state())"


def test_the_ticket_is_shown_and_never_saved(browser, lab):
    notebook = Notebook(browser, lab, lab.new_notebook("ticket"))
    notebook.run(0, OPEN)
    box = notebook.page.get_by_role("group", name="Ticket")
    expect(box).to_contain_text("treereduce join 127.0.0.1:")
    ticket = notebook.ask("cluster.ticket.text")
    expect(box.locator("code")).to_have_text(f"treereduce join {ticket}")
    notebook.run(1, "print(cluster.ticket, [cluster.ticket])")
    expect(notebook.output(1)).to_contain_text("<Ticket to 127.0.0.1:")
    notebook.save()

    saved = (lab.folder / "ticket.ipynb").read_text()
    packed = saved.partition('\\"cluster\\", \\"')[2].split('\\"')[2]
    shown = gzip.decompress(base64.b64decode(packed)).decode()
    assert '"door":"127.0.0.1:' in shown
    assert ticket.partition("/")[2] not in saved + shown + notebook.ask(WIDGET_STATE)
    notebook.ask("cluster.close()")
    expect(box).to_be_hidden()
    assert notebook.troubles == []
    notebook.close()
