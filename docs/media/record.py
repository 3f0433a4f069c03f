"""Record recovery.gif from a real run in JupyterLab: python -m docs.media.record (needs ffmpeg)."""

import base64
import itertools
import subprocess
import tempfile
from pathlib import Path

from playwright.sync_api import expect

from tests.browser.driver import Lab, Notebook, chromium

RUN = """
import treereduce as tr
cluster = tr.Cluster(engines=6)
lines = ["a brook meets a brook", "and the two are a stream", "the river meets the sea"] * 4
run = cluster.submit(tr.jobs.word_count(), lines, chunks=6, pace=1.3)
run
"""
SIZE = {"width": 1440, "height": 746}
FILTER = "fps=8,scale=1080:-1:flags=lanczos,split[a][b];[a]palettegen=128[p];[b][p]paletteuse=dither=none"


def film(notebook):
    """The frames of the window, each with its time."""
    frames = []
    session = notebook.context.new_cdp_session(notebook.page)

    def keep(frame):
        frames.append((frame["metadata"]["timestamp"], base64.b64decode(frame["data"])))
        session.send("Page.screencastFrameAck", {"sessionId": frame["sessionId"]})

    session.on("Page.screencastFrame", keep)
    session.send("Page.startScreencast", {"format": "png", "everyNthFrame": 3})
    expect(notebook.story).to_contain_text("Sort:")
    notebook.button("Kill engine 3").click(delay=900)
    expect(notebook.status).to_contain_text("Done")
    notebook.page.wait_for_timeout(500)
    session.send("Page.stopScreencast")
    return [*frames, (frames[-1][0] + 0.1, notebook.page.screenshot())]


def main():
    with tempfile.TemporaryDirectory() as home, chromium() as browser, Lab(Path(home)) as lab:
        notebook = Notebook(browser, lab, lab.new_notebook("recovery"), viewport=SIZE)
        notebook.run(0, RUN)
        notebook.click("Projector")
        notebook.dashboard.locator(".details").evaluate("panels => panels.style.opacity = 0")
        frames = film(notebook)
        notebook.close()
        frames.append((frames[-1][0] + 4, frames[-1][1]))
        entries = []
        for number, ((began, picture), (ended, _)) in enumerate(itertools.pairwise([*frames, frames[-1]])):
            Path(home, f"{number}.png").write_bytes(picture)
            entries.append(f"file {number}.png\nduration {max(0.001, ended - began):.3f}\n")
        Path(home, "frames.txt").write_text("".join(entries))
        source = ["-f", "concat", "-i", Path(home, "frames.txt")]
        gif = Path(__file__).with_name("recovery.gif")
        subprocess.run(["ffmpeg", "-v", "error", "-y", *source, "-filter_complex", FILTER, gif], check=True)


if __name__ == "__main__":
    main()
