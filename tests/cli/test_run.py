import os
import signal
import subprocess
import sys
import time
from collections import Counter
from contextlib import nullcontext, suppress
from pathlib import Path

import psutil
import pytest
from typer.testing import CliRunner

import treereduce as tr
from treereduce.cli import app, run
from treereduce.errors import InputError, JobError, UsageError

COMMAND = [sys.executable, "-c", "from treereduce.cli import main; main()", "run"]
posix = pytest.mark.skipif(sys.platform == "win32", reason="needs signals and pseudo-terminals")


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    Path("a.txt").write_text("the café\nThe end the\n", encoding="utf-8")
    Path("b.txt").write_text("a\tcafé\n", encoding="utf-8")


@pytest.fixture(scope="module")
def warm_cluster():
    with tr.Cluster(engines=2) as cluster:
        yield cluster


@pytest.fixture
def lines(warm_cluster, monkeypatch):
    """The lines that a command prints, run in this process on one cluster for all such tests."""
    monkeypatch.setattr(run, "_cluster", lambda engines: nullcontext(warm_cluster))

    def lines(*arguments):
        done = CliRunner().invoke(app, ["run", *arguments], catch_exceptions=False)
        assert done.exit_code == 0, done.output
        return done.stdout.splitlines()

    return lines


def test_word_count(lines):
    assert lines("wordcount", "*.txt") == ["café\t2", "the\t2", "The\t1", "a\t1", "end\t1"]
    assert lines("wordcount", "a.txt", "--top", "1", "--lower") == ["the\t3"]
    assert lines("wordcount", "b.txt", "--pattern", r"a\s.") == ["a\\tc\t1"]


def test_saving_in_place_of_printing(lines):
    assert lines("wordcount", "b.txt", "--output", "out.jsonl") == []
    assert list(tr.read_jsonl("out.jsonl")) == [{"key": "a", "value": 1}, {"key": "café", "value": 1}]


def test_index_grep_and_sort(lines):
    assert lines("index", "*.txt", "--pattern", "caf.") == ["café\ta.txt\tb.txt"]
    assert lines("grep", "-i", "CAF", "*.txt") == ["a.txt\tthe café", "b.txt\ta\tcafé"]
    assert lines("sort", "*.txt") == ["The end the", "a\tcafé", "the café"]


def test_group_by_and_pagerank(lines):
    Path("t.csv").write_text("k;v\nx;1,5\nx;2,5\ny;\n")
    arguments = "groupby", "t.csv", "--by", "k", "--value", "v"
    assert lines(*arguments, "--decimal", ",") == ["x\t2\t4.0\t2.0\t1.5\t2.5", "y\t0\t0\t\t\t"]
    with pytest.raises(InputError, match="On the command line, use --decimal"):
        lines(*arguments)
    Path("edges").write_text("a b\n")
    assert lines("pagerank", "edges", "--rounds", "1", "--damping", "1") == ["b\t0.75", "a\t0.25"]


def test_a_job_of_ones_own_with_a_module_beside_it(lines):
    Path("jobs").mkdir()
    Path("jobs/own_measures.py").write_text("def size(row):\n    return len(row['k'])\n")
    Path("jobs/mine.py").write_text(
        "import treereduce as tr\nimport own_measures\n"
        "sizes = tr.Job(lambda row: [(own_measures.size(row), 1)], sum)\n"
        "keys = tr.Job(lambda row: [(row['k'], 1)], sum)\n"
        "if __name__ == '__main__':\n    raise SystemExit('not for the command line')\n"
    )
    Path("t.csv").write_text("k\nab\ncd\ne\n")
    assert lines("jobs/mine.py:sizes", "t.csv") == ["1\t1", "2\t2"]
    assert lines("job", "jobs/mine.py:sizes", "t.csv", "--top", "1") == ["2\t2"]
    with pytest.raises(UsageError, match="defines sizes, keys"):
        lines("jobs/mine.py", "t.csv")
    with pytest.raises(UsageError, match="several formats"):
        lines("jobs/mine.py:keys", "t.csv", "a.txt")


def test_a_job_file_that_fails_shows_only_its_own_frames(lines):
    Path("bad.py").write_text("1 / 0\n")
    with pytest.raises(JobError, match=r'(?s)"bad.py", line 1.*ZeroDivisionError') as caught:
        lines("bad.py", "a.txt")
    assert "runpy" not in str(caught.value)


def test_an_error_is_one_message_and_a_failing_status():
    done = subprocess.run([*COMMAND, "wordcount", "nope.txt"], capture_output=True, text=True)
    assert (done.returncode, done.stdout) == (1, "")
    assert done.stderr.startswith("treereduce: There is no file or folder named 'nope.txt'")
    assert done.stderr.count("\n") == 1


def test_the_standard_library_through_a_pipe_that_closes_early():
    library = Path(os.__file__).parent
    counts = Counter(word for path in library.glob("*.py") for word in path.read_text("utf-8").split())
    command = [*COMMAND, "wordcount", str(library / "*.py"), "--engines", "2"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as process:
        first = process.stdout.readline()
        process.stdout.close()
        assert (process.stderr.read(), process.wait()) == ("", 0)
    assert first == "{}\t{}\n".format(*counts.most_common(1)[0])


@posix
def test_a_terminal_gets_a_progress_bar_and_no_control_characters():
    Path("c.txt").write_text("\x1b[2Jx")
    ours, theirs = os.openpty()
    termios = pytest.importorskip("termios")
    termios.tcsetwinsize(theirs, (24, 80))
    with subprocess.Popen([*COMMAND, "wordcount", "c.txt", "--engines", "1"], stdout=theirs, stderr=theirs):
        os.close(theirs)
        shown = b""
        with suppress(OSError):  # how Linux reports that the other end has closed
            while more := os.read(ours, 4096):
                shown += more
    os.close(ours)
    assert b"steps" in shown
    assert b"\\x1b[2Jx\t1" in shown


@posix
def test_ctrl_c_leaves_no_traceback_and_no_process():
    started = Path("started").absolute()
    Path("slow.py").write_text(
        "import time, treereduce as tr\n"
        f"job = tr.Job(lambda line: [(open({str(started)!r}, 'w').close(), time.sleep(600))], sum)\n"
    )
    command = [*COMMAND, "slow.py", "a.txt", "--engines", "1"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True, start_new_session=True) as process:
        while not started.exists():
            assert process.poll() is None
            time.sleep(0.02)
        children = psutil.Process(process.pid).children(recursive=True)
        os.killpg(process.pid, signal.SIGINT)
        assert (process.stderr.read().strip(), process.wait()) == ("", 130)
    psutil.wait_procs(children, timeout=5)
    assert all(not child.is_running() or child.status() == psutil.STATUS_ZOMBIE for child in children)
