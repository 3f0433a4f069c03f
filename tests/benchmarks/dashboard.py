"""The dashboard's figures, in real JupyterLab on real engines.

python -m tests.benchmarks.dashboard [latency] [cost] [handout] [crowded]
"""

import statistics
import sys
import tempfile
import threading
import time
from pathlib import Path

import psutil
from playwright.sync_api import expect

from tests.benchmarks.speed.race import await_quiet
from tests.browser.driver import Lab, Notebook, chromium

SETUP = """
import time, treereduce as tr
cluster = tr.Cluster(engines={engines})
job = tr.Job(map=lambda line: [(word, 1) for word in line.split()], reduce=sum)
lines = [f"w{{i % 1000}} w{{i % 7}} the" for i in range(6000)]
"""

# Resolves with the time just after the first frame in which a dashboard has a chart.
FIRST_PAINT = """() => { window.painted = new Promise(resolve => {
    const look = () => [...document.querySelectorAll(".treereduce")].some(
        host => host.isConnected && host.shadowRoot.querySelector(".gantt canvas").style.width)
        ? setTimeout(() => resolve(Date.now() / 1000)) : requestAnimationFrame(look);
    look();
}); }"""

# For each new bar, the time from its start on its engine until the frame that shows it has been drawn.
WATCH = """async seconds => {
    const { links, views } = globalThis[Symbol.for("treereduce")];
    const [key, view] = [...views].at(-1);
    const delays = [];
    let [seen, frames] = [view.store.bars.length, 0];
    links.get(key).addEventListener("frame", ({ detail: { wall, clock } }) => {
        const fresh = view.store.bars.slice(seen).filter(bar => bar.step !== null);
        seen = view.store.bars.length;
        requestAnimationFrame(() => setTimeout(() => {
            delays.push(...fresh.map(bar => Date.now() / 1000 - (wall - clock + bar.start)));
        }));
    });
    for (const end = Date.now() + 1000 * seconds; Date.now() < end; frames++) {
        await new Promise(requestAnimationFrame);
    }
    return { delays, rate: frames / seconds, bars: seen };
}"""


def report(what, figure, target):
    print(f"{what:<58}{figure:<34}target: {target}", flush=True)


def ms(seconds):
    return f"{1000 * seconds:.0f} ms"


def clear(notebook):
    notebook.ask("None", after="run.cancel(); cluster.reset()")
    notebook.command("notebook:clear-all-cell-outputs")
    expect(notebook.dashboard).to_have_count(0)


def first_paint(notebook):
    notebook.page.evaluate(FIRST_PAINT)
    notebook.run(0, "began = time.time()\nrun = cluster.submit(job, lines, pace=600)\nrun")
    seconds = notebook.page.evaluate("window.painted") - notebook.ask("began")
    clear(notebook)
    return seconds


def click_to_death(notebook):
    """While a cell waits for the result."""
    notebook.run(0, "run = cluster.submit(job, lines, pace=600)\nrun")
    processes = [psutil.Process(pid) for pid in notebook.ask("[engine.pid for engine in cluster.engines]")]
    notebook.run(1, "print('waiting', flush=True); run.result()")
    expect(notebook.output(1)).to_have_text("waiting")
    notebook.page.evaluate("addEventListener('click', () => { window.clicked = Date.now() / 1000; }, true)")
    deaths, seconds = [], []

    def note_death(process):
        try:
            while process.status() != psutil.STATUS_ZOMBIE:
                time.sleep(0.001)
        except psutil.NoSuchProcess:
            pass
        deaths.append(time.time())

    for engine in range(1, len(processes)):
        watcher = threading.Thread(target=note_death, args=(processes[engine],), daemon=True)
        watcher.start()
        notebook.click(f"Kill engine {engine}")
        watcher.join(10)
        seconds.append(deaths.pop() - notebook.page.evaluate("window.clicked"))
    notebook.click("Cluster", "Cancel run")
    expect(notebook.status).to_contain_text("Cancelled")
    clear(notebook)
    return seconds


def cpu_seconds(notebook, submit, watched):
    """Of the kernel and of every process of its cluster, for one run."""
    pids = notebook.ask("[__import__('os').getpid(), *(engine.pid for engine in cluster.engines)]")
    kernel, *engines = map(psutil.Process, pids)
    processes = {kernel, *engines, *kernel.children(recursive=True)}
    await_quiet()
    before = [sum(process.cpu_times()[:2]) for process in processes]
    notebook.run(0, f"run = {submit}\n" + "run" * watched)
    assert notebook.ask("run.result()['the'] == size", after="run.result()")
    if watched:
        expect(notebook.status).to_contain_text("Done")
    used = sum(sum(process.cpu_times()[:2]) for process in processes) - sum(before)
    clear(notebook)
    return used


def cost_of_watching(notebook, what, size, options, repeats):
    notebook.ask("None", after=f"size = {size}; text = (lines * (size // len(lines) + 1))[:size]")
    submit = f"cluster.submit(job, text, {options})"
    plain, added = [], []
    for _ in range(repeats):  # in this order, a drift in the machine's speed cancels out
        a, b, c, d = (cpu_seconds(notebook, submit, watched) for watched in (False, True, True, False))
        plain.append((a + d) / 2)
        added.append((b + c) / (a + d) - 1)
    error = statistics.stdev(added) / repeats**0.5
    figure = f"{statistics.mean(added):+.1%} ± {error:.1%} of {statistics.mean(plain):.2f} s"
    report(f"CPU time added by watching {what}", figure, "under 5%")


def crowded(notebook):
    """Race to 20,000 bars, then slow down to a pace that keeps every engine reporting."""
    notebook.ask("None", after="cluster.close()" + SETUP.format(engines=40))
    race = "while sum(event['kind'] == 'begin' for event in run.trace.events) < 20_000: time.sleep(0.1)"
    notebook.run(0, f"run = cluster.submit(job, lines, chunks=6000)\n{race}\nrun.set_pace(0.5)\nrun")
    expect(notebook.status).to_contain_text("40 of 40 alive")
    notebook.chart.scroll_into_view_if_needed()
    notebook.page.evaluate(WATCH, 2)  # until the race's last events are through
    watched = notebook.page.evaluate(WATCH, 8)
    scene = f"40 engines, {watched['bars']:,} bars"
    report_delays(scene, watched)
    report(f"Frames a second, {scene}", f"{watched['rate']:.0f}", "55")


def report_delays(scene, watched):
    delays = sorted(watched["delays"])
    figure = f"{ms(statistics.median(delays))} (95%: {ms(delays[len(delays) * 95 // 100])})"
    report(f"Event to pixel, {scene}", figure, "100 ms")


def latency(notebook):
    report("First paint, a kernel's first dashboard", ms(first_paint(notebook)), "500 ms")
    later = statistics.median(first_paint(notebook) for _ in range(5))
    report("First paint, later ones", ms(later), "500 ms")
    clicks = click_to_death(notebook)
    figure = f"{ms(statistics.median(clicks))} (worst: {ms(max(clicks))})"
    report("Click to dead process, during a blocked cell", figure, "100 ms")
    notebook.run(0, "run = cluster.submit(job, lines * 2000, chunks=192)\nrun")
    expect(notebook.status).to_contain_text("Mapping")
    report_delays("6 busy engines at full speed", notebook.page.evaluate(WATCH, 5))
    clear(notebook)


def cost(notebook):
    cost_of_watching(notebook, "a run at full speed", 3_000_000, "chunks=48", repeats=8)
    cost_of_watching(notebook, "a paced run", 12, "pace=0.5", repeats=4)


def handout(notebook):
    recovery = "cluster.submit(job, lines, pace=0.1, faults=[tr.faults.kill(3, phase='sort')])"
    save = f"run = {recovery}; run.result(); run.save_html('run.html'); cluster.reset()"
    nbytes = notebook.ask("__import__('os').path.getsize('run.html')", after=save)
    report("Handout of 6 engines with a kill", f"{nbytes / 1000:.0f} kB", "300 kB")


PARTS = {part.__name__: part for part in (latency, cost, handout, crowded)}


def main(names):
    if not set(names) <= set(PARTS):
        sys.exit(f"The parts are: {', '.join(PARTS)}.")
    with tempfile.TemporaryDirectory() as home, chromium() as browser, Lab(Path(home)) as lab:
        notebook = Notebook(browser, lab, lab.new_notebook("benchmark"))
        notebook.ask("None", after=SETUP.format(engines=6))
        for name, part in PARTS.items():
            if name in names:
                part(notebook)
        notebook.close()


if __name__ == "__main__":
    main(sys.argv[1:] or PARTS)
