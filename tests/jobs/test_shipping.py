"""A job is packed in one process and run in another, which sees none of the first one's files."""

import re
import textwrap
import threading

import pytest

from tests.jobs.driving import python, run
from treereduce.errors import JobError
from treereduce.jobs import Job, associative
from treereduce.jobs.shipping import pack_job, unpack_job

lock = threading.Lock()

ENGINE = """
    import pickle
    from tests.jobs.driving import *
    from treereduce.errors import JobError
    from treereduce.jobs.shipping import unpack_job
    for data in pickle.loads(bytes.fromhex(sys.argv[1])):
        try:
            job = unpack_job(data)
            chunks = chunks_of(range(4), 2)
            tables = [sent(map_chunk(job, *chunk, Unwatched(), final=False)) for chunk in chunks]
            print(pickle.dumps([bytes(frame) for frame in pack(fold(job, tables))]).hex())
        except JobError as error:
            print(pickle.dumps(str(error)).hex())
"""

KERNEL = f"""
import importlib, linecache, pickle
from tests.jobs.driving import *
from treereduce.jobs import Job, associative
from treereduce.jobs.shipping import pack_job

def cell(source):
    name = f"<cell {{len(linecache.cache)}}>"
    linecache.cache[name] = (len(source), None, source.splitlines(True), name)
    exec(compile(source, name, "exec"), globals())

def on_engine(*packed):
    lines = python({ENGINE!r}, pickle.dumps(packed).hex()).split()
    replies = [pickle.loads(bytes.fromhex(line)) for line in lines]
    return [reply if isinstance(reply, str) else Result([unpack(reply)]) for reply in replies]
"""


def in_kernel(code, folder):
    return python(KERNEL + textwrap.dedent(code), cwd=folder)


def guarded(record):
    with lock:
        yield record, 1


class Mapper:
    def __init__(self):
        self.guard = threading.Lock()

    def __call__(self, record):
        return []


def test_what_cannot_be_pickled_is_named():
    connection = threading.Lock()
    cases = {
        "the mapper guarded, which uses the global `lock`": Job(guarded, sum),
        "the global `guarded`, which uses the global `lock`": Job(lambda record: guarded(record), sum),
        "the reducer lambda.*the variable `connection`": Job(
            str, associative(lambda key, values: connection)
        ),
        "the attribute `guard`": Job(Mapper(), sum),
        "side=": Job(lambda record, side: [], sum, side=[connection]),
    }
    for culprit, job in cases.items():
        with pytest.raises(JobError, match=f"cannot be sent to the engines: .*{culprit}"):
            pack_job(job)


def test_a_global_module_is_no_obstacle():
    job = unpack_job(pack_job(Job(lambda line: [(word, 1) for word in re.findall("a+", line)], sum)))
    assert run(job, ["a aa a"]) == {"a": 2, "aa": 1}


def test_notebook_code_travels_with_its_globals_and_its_source(tmp_path):
    code = '''
        cell("""import functools
        STEP = 1
        @functools.cache
        def fib(n):
            return n if n < 2 else fib(n - 1) + fib(n - 2)
        class Scale:
            def of(self, n):
                return n // STEP
        def mapper(n):
            yield "k", Scale().of(fib(n + 5))
        """)
        packed = [pack_job(Job(mapper, sum))]
        for STEP in 2, 0:
            packed.append(pack_job(Job(mapper, sum)))
        first, second, error = on_engine(*packed)
        assert (first, second) == ({"k": 47}, {"k": 22})
        print(error)
    '''
    error = in_kernel(code, tmp_path)
    assert "record 0" in error and "return n // STEP" in error and "ZeroDivisionError" in error


def test_notebook_classes_come_back_as_themselves_and_unchanged(tmp_path):
    code = """
        import dataclasses, enum
        Side = enum.Enum("Side", "EVEN ODD")
        UNIT = "m"
        @dataclasses.dataclass(frozen=True)
        class Length:
            n: int
            def show(self):
                return f"{self.n} {UNIT}"
        show = Length.show
        add = associative(lambda key, values: Length(sum(value.n for value in values)))
        [result] = on_engine(pack_job(Job(lambda n: [((Side(n % 2 + 1), Length(0)), Length(n))], add)))
        assert result == {(Side.EVEN, Length(0)): Length(2), (Side.ODD, Length(0)): Length(4)}
        assert Length.show is show
        UNIT = "km"
        print(result[Side.ODD, Length(0)].show())
    """
    assert in_kernel(code, tmp_path) == "4 km"


def test_local_modules_travel_and_so_do_edits(tmp_path):
    (tmp_path / "kit").mkdir()
    (tmp_path / "kit/__init__.py").write_text("")
    (tmp_path / "kit/sizes.py").write_text("import kit\nclass Box:\n    size = 1\n")
    (tmp_path / "kit/late.py").write_text("def name():\n    from .last import NAME\n    return NAME\n")
    (tmp_path / "kit/last.py").write_text("NAME = 'late'\n")
    (tmp_path / "rules.py").write_text(
        "import threading\nfrom kit import sizes\nlock = threading.Lock()\n"
        "def weight(n):\n    return sizes.Box().size\ndef locked(n):\n    return lock\n"
    )
    code = """
        import rules
        def mapper(n):
            from kit import late
            yield late.name(), rules.weight(n)
        before = pack_job(Job(mapper, sum))
        Path("kit/sizes.py").write_text("class Box:\\n    size = 100\\n")
        importlib.reload(rules.sizes)
        print(*on_engine(before, pack_job(Job(mapper, sum))))
        try:
            pack_job(Job(lambda n: [rules.locked(n)], sum))
        except Exception as error:
            print(error)
    """
    results, error = in_kernel(code, tmp_path).splitlines()
    assert results == "Result({'late': 4}) Result({'late': 400})"
    assert "`rules.locked`, which uses the global `lock`" in error


def test_a_package_that_an_engine_lacks_is_named(tmp_path):
    (tmp_path / "site-packages").mkdir()
    (tmp_path / "site-packages/rare.py").write_text("ONE = 1\n")
    code = """
        sys.path.append("site-packages")
        import rare
        print(*on_engine(pack_job(Job(lambda n: [(n, rare.ONE)], sum))))
    """
    error = in_kernel(code, tmp_path)
    assert "No module named 'rare'" in error and "Install the same packages" in error
