import base64
import re
from html.parser import HTMLParser
from xml.etree import ElementTree

from treereduce_widgets.page import STATIC, handout, script

from tests.trace.scripts import HOSTILE, Script, hostile, recovery


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.text = [], ""
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        self.tags.append((tag, dict(attributes)))

    def handle_data(self, data):
        self.text += data

    def picture(self):
        (source,) = (attributes["src"] for tag, attributes in self.tags if tag == "img")
        return "|".join(ElementTree.fromstring(base64.b64decode(source.partition(",")[2])).itertext())


def test_a_six_engine_handout_is_one_small_file(tmp_path):
    Script(6).play().trace.save_html(tmp_path / "run.html")
    assert (tmp_path / "run.html").stat().st_size < 300_000
    page = Page((tmp_path / "run.html").read_text(encoding="utf-8"))
    links = [value for _, tag in page.tags for name, value in tag.items() if name in ("src", "href")]
    assert links and all(link.startswith("data:") for link in links)


def test_the_still_picture_tells_the_recovery():
    assert "Engine 1: killed at 6.0 s, suspected at 7.0 s" in Page(handout(recovery().trace)).picture()


def test_text_stays_text():
    page = Page(handout(hostile().trace))
    assert [tag for tag, _ in page.tags].count("script") == 1
    assert not any("onerror" in attributes for _, attributes in page.tags)
    assert HOSTILE in page.text and HOSTILE in page.picture()


def test_the_script_has_every_module_once_and_cannot_end_its_element():
    for module in STATIC.glob("*.js"):
        assert script().count(module.read_text(encoding="utf-8").partition("\n")[0]) == 1
    assert not re.search(r"^(import|export) |</script|<!--", script(), re.MULTILINE)
