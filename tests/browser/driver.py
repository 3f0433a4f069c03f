"""Real JupyterLab, started by `treereduce lab`, and Chromium to drive it. Nothing leaves the loopback."""

import contextlib
import json
import os
import secrets
import shutil
import socket
import subprocess
import sys
import time
from pathlib import Path

import nbformat
import psutil
from playwright.sync_api import expect, sync_playwright

PATIENCE_MS = 60_000
CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")
QUIET_CHROMIUM = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-quic",
    "--disable-sync",
    "--no-first-run",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
]
NOTEBOOK = "window.jupyterapp?.shell.currentWidget"


@contextlib.contextmanager
def chromium():
    expect.set_options(timeout=PATIENCE_MS)
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=CHROMIUM, args=QUIET_CHROMIUM)
        yield browser
        browser.close()


def wait_until(condition, what):
    deadline = time.monotonic() + PATIENCE_MS / 1000
    while not (value := condition()):
        assert time.monotonic() < deadline, f"still waiting for {what}"
        time.sleep(0.02)
    return value


class Lab:
    """A server with default settings, apart from those that would reach the internet."""

    def __init__(self, home):
        self.folder = home / "notebooks"
        self.token = secrets.token_hex()
        settings = {
            "IdentityProvider": {"token": self.token},
            "ServerApp": {"ip": "127.0.0.1", "jpserver_extensions": {"jupyter_lsp": False}},
            "LabApp": {
                "news_url": None,
                "check_for_updates_class": "jupyterlab.NeverCheckForUpdate",
                "extension_manager": "readonly",
                "expose_app_in_browser": True,
            },
        }
        (home / "jupyter_lab_config.json").write_text(json.dumps(settings))
        (home / "labconfig").mkdir()
        off = ["@jupyterlab/apputils-extension:announcements", "@jupyterlab/extensionmanager-extension"]
        page_config = {"disabledExtensions": dict.fromkeys(off, True)}
        (home / "labconfig" / "page_config.json").write_text(json.dumps(page_config))
        folders = "JUPYTER_CONFIG_DIR", "JUPYTER_DATA_DIR", "JUPYTER_RUNTIME_DIR", "IPYTHONDIR"
        folders += ("XDG_STATE_HOME",)  # where named clusters are listed
        with socket.create_server(("127.0.0.1", 0)) as probe:
            port = probe.getsockname()[1]
        main = "from treereduce.cli import main; main()"
        with open(home / "server.log", "wb") as log:
            self.process = subprocess.Popen(
                [sys.executable, "-c", main, "lab", self.folder, "--no-browser", f"--port={port}"],
                env=os.environ | dict.fromkeys(folders, str(home)),
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
            )
        self._home = home

    def __enter__(self):
        def address():
            assert self.process.poll() is None, (self._home / "server.log").read_text()
            with contextlib.suppress(StopIteration, ValueError, OSError):
                server = json.loads(next(self._home.glob("jpserver-*.json")).read_text())
                socket.create_connection(("127.0.0.1", server["port"])).close()
                return server["url"]

        try:
            self.url = wait_until(address, "JupyterLab to start")
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_):
        self.process.terminate()
        self.process.wait(PATIENCE_MS / 1000)

    def new_notebook(self, name):
        """A notebook of two empty cells. Gives its path for `Notebook`."""
        kernel = {"kernelspec": {"name": "python3", "display_name": "Python 3"}}
        cells = [nbformat.v4.new_code_cell() for _ in range(2)]
        nbformat.write(nbformat.v4.new_notebook(cells=cells, metadata=kernel), self.folder / f"{name}.ipynb")
        return f"lab/workspaces/{name}/tree/{name}.ipynb"


class View:
    """A page with a dashboard in it. It notes every script error, and every request for another host."""

    def __init__(self, browser, **options):
        self.context = browser.new_context(**{"viewport": {"width": 1400, "height": 1200}} | options)
        self.context.set_default_timeout(PATIENCE_MS)
        self.page = self.context.new_page()
        self.troubles = []
        self.page.on("pageerror", self._note_error)
        self.page.on("request", self._note_request)
        self.dashboard = self.page.get_by_role("region", name="Run dashboard").first
        self.status = self.dashboard.locator(".status")
        self.story = self.dashboard.get_by_role("group", name="Story")
        self.notice = self.dashboard.get_by_role("status")
        self.panel = self.dashboard.get_by_role("tabpanel")
        self.chart = self.dashboard.get_by_role("img", name="Gantt chart")

    def _note_error(self, error):
        if "/static/lab/" not in (error.stack or ""):  # JupyterLab has some of its own
            self.troubles.append(error.stack or error.message)

    def _note_request(self, request):
        if not request.url.startswith(("http://127.0.0.1:", "file:", "data:", "blob:")):
            self.troubles.append(request.url)

    def button(self, name):
        return self.dashboard.get_by_role("button", name=name, exact=True)

    def click(self, *names):
        """Click a button, or a menu's button and then its item."""
        for name in names:
            self.button(name).click()

    def open_tab(self, name):
        self.dashboard.get_by_role("tab", name=name).click()

    def pixels(self, colour, canvas=None):
        """How many pixels of the chart have exactly this colour, given as #rrggbb."""
        count = """(canvas, [r, g, b]) => {
            const copy = new OffscreenCanvas(canvas.width, canvas.height).getContext("2d");
            copy.drawImage(canvas, 0, 0);
            const { data } = copy.getImageData(0, 0, canvas.width, canvas.height);
            let found = 0;
            for (let i = 0; i < data.length; i += 4) {
                found += data[i] === r && data[i + 1] === g && data[i + 2] === b;
            }
            return found;
        }"""
        return (canvas or self.chart).evaluate(count, list(bytes.fromhex(colour[1:])))


class Notebook(View):
    """A notebook open in JupyterLab."""

    def __init__(self, browser, lab, path, **options):
        super().__init__(browser, **options)
        self.page.goto(f"{lab.url}{path}?token={lab.token}")
        self.await_kernel()

    @property
    def name(self):
        return Path(self.page.evaluate(f"{NOTEBOOK}.context.path")).name

    def await_kernel(self):
        kernel = f"{NOTEBOOK}?.sessionContext?.session?.kernel"
        self.page.wait_for_function(f"{kernel}?.connectionStatus === 'connected' && {NOTEBOOK}.isRevealed")
        self.page.evaluate(f"{kernel}.info")

    def command(self, name):
        """Start one of JupyterLab's commands, as its menu would."""
        self.page.evaluate("name => { jupyterapp.commands.execute(name); }", name)

    def run(self, cell, source):
        """Type into a cell and start it."""
        self.page.evaluate(
            f"""([cell, source]) => {{
                const notebook = {NOTEBOOK}.content;
                notebook.activeCellIndex = cell;
                notebook.activeCell.model.sharedModel.setSource(source);
                jupyterapp.commands.execute("notebook:run-cell");
            }}""",
            [cell, source],
        )

    def output(self, cell):
        return self.page.locator(".jp-Notebook .jp-Cell").nth(cell).locator(".jp-OutputArea")

    def ask(self, expression, after=""):
        """The value of an expression in the kernel, once the statements in `after` have run."""
        reply = self.page.evaluate(
            f"""async ([code, value]) => {{
                const request = {{ code, silent: true, user_expressions: {{ value }} }};
                return (await {NOTEBOOK}.sessionContext.session.kernel.requestExecute(request).done).content;
            }}""",
            [after, f"__import__('IPython').display.JSON([{expression}])"],
        )
        if reply["status"] == "aborted":  # it was queued behind a cell that failed, and has not run
            return self.ask(expression, after)
        answer = reply["user_expressions"]["value"] if reply["status"] == "ok" else reply
        assert answer["status"] == "ok", "\n".join(answer["traceback"])
        return answer["data"]["application/json"][0]

    def save(self):
        self.page.evaluate(f"{NOTEBOOK}.context.save()")

    def stop_kernel(self):
        self.page.evaluate(f"{NOTEBOOK}.sessionContext.shutdown()")

    def restart_kernel(self):
        """By the menu's command and its dialog."""
        pid = self.ask("__import__('os').getpid()")
        self.command("notebook:restart-kernel")
        self.page.get_by_role("button", name="Confirm Kernel Restart").click()
        wait_until(lambda: not psutil.pid_exists(pid), "the kernel to end")
        self.page.wait_for_function(f"!{NOTEBOOK}.sessionContext.isRestarting")
        self.await_kernel()

    def reload(self):
        self.page.reload()
        self.await_kernel()

    def close(self):
        self.stop_kernel()
        self.context.close()
