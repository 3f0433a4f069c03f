"""Tickets, hosts files, checks, clocks and reused ports, each on its own."""

import socket
import string
from random import Random

import pytest

import treereduce as tr
from tests.runtime.support import wait_for
from treereduce.protocol.members import TRACKER, Member
from treereduce.protocol.post import Post
from treereduce.protocol.presence import Presence
from treereduce.protocol.roster import Clock
from treereduce.runtime.checks import check_clock, judge, survey
from treereduce.runtime.curve import Keys
from treereduce.runtime.hosts import PC, read_hosts
from treereduce.runtime.links import Links, Site
from treereduce.runtime.ticket import Ticket

TICKET = Ticket("192.0.2.7", 27100, bytes(range(16)))


def test_a_ticket_survives_capitals_and_lookalikes():
    place, code = TICKET.text.split("/")
    misread = code.replace("o", "0").replace("l", "1").replace("b", "8").replace("-", "").upper()
    assert Ticket.parse(TICKET.text) == Ticket.parse(f" {place}/{misread}\n") == TICKET


def test_every_slip_in_a_ticket_is_caught_before_anything_is_sent():
    text = TICKET.text
    for at in range(len(text)):
        for slip in ["", *string.ascii_lowercase, *"2345679"] if text[at] != "-" else ():
            if slip != text[at]:
                with pytest.raises(tr.UsageError):
                    Ticket.parse(text[:at] + slip + text[at + 1 :])


def test_hosts_come_as_a_file_a_list_or_a_mapping(tmp_path):
    text = "\ufeffpc1\r\n\r\n# off\r\nada@pc2:2222 3  # spare\r\n"
    text += "pc3 python='C:\\My Python\\python.exe' engines=1"
    (tmp_path / "hosts").write_bytes(text.encode())
    assert read_hosts(tmp_path / "hosts", engines=2) == [
        PC("pc1", engines=2),
        PC("pc2", "ada", 2222, 3),
        PC("pc3", engines=1, python="C:\\My Python\\python.exe"),
    ]
    assert read_hosts({"pc1": 4}) == read_hosts(["pc1 4"]) == [PC("pc1", engines=4)]


@pytest.mark.parametrize(
    ("hosts", "message"),
    [
        (["-oProxyCommand=x"], "does not have the form"),
        (["pc1; ls"], "does not have the form"),
        (["pc1 slots=2"], "does not have the form"),
        (["pc1 'open"], "does not have the form"),
        ([7], "does not have the form"),
        (["pc1:70000"], "the port must be"),
        ({"pc1": 0}, "The engines of pc1"),
        (["pc1", "ada@pc1:22"], "listed twice"),
        ([], "from 1 to 1,000"),
        (map("pc{}".format, range(10**12)), "from 1 to 1,000"),
        ("pc1", "put it in a list"),
        (8, "takes a list"),
    ],
)
def test_bad_hosts_are_refused(hosts, message):
    with pytest.raises(tr.UsageError, match=message):
        read_hosts(hosts)


@pytest.mark.parametrize(
    ("change", "level", "words"),
    [
        ({"cloudpickle": "2.2.1"}, "fault", "Install version 3.1.1 there"),
        ({"cloudpickle": "3.1.0"}, "warning", "pc7 has cloudpickle 3.1.0"),
        ({"numba": None}, "fault", "pc7 lacks numba"),
        ({"treereduce": "99.0.0"}, "fault", "pc7 has treereduce 99.0.0"),
        ({"disk": 10**6}, "fault", "pc7 has only 0.00 GB"),
        ({"disk": 10**9}, "warning", "set TMPDIR"),
    ],
)
def test_a_mismatch_names_the_pc_and_the_fix(change, level, words):
    head = survey() | {"disk": 10**11}
    head["packages"]["cloudpickle"] = "3.1.1"
    findings = judge("pc7", head | change | {"packages": head["packages"] | change}, head)
    ((found, text),) = [finding for finding in findings if finding.level != "ok"]
    assert (found, words in text) == (level, True)


def test_a_wrong_clock_is_a_warning():
    assert check_clock("pc7", 0.3).level == "ok"
    assert "pc7 is 3,600 s behind" in check_clock("pc7", -3600).text


@pytest.mark.parametrize("drift", [0, 1e-4, -1e-4])
def test_the_offset_follows_a_drifting_clock_through_answers_that_queue(drift):
    """Every third answer waits up to 5 s behind a chunk, which a midpoint would turn into 2.5 s of error."""
    random, post = Random(1), Post(Member(0, "engine", "pc", None), 0.0)
    post.members[TRACKER] = Member(TRACKER, "tracker", "head", None)
    presence = Presence(post, random, lambda belief: None)
    for second in range(3600):
        read_at = second + 0.001
        post.now = read_at + (random.uniform(0, 5) if second % 3 == 2 else 0.001)
        presence.clocked(Clock(second, read_at + 1000 + drift * second, None))
        assert post.offset_s == pytest.approx(1000 + drift * second, abs=0.003)


def test_a_node_on_a_dead_ones_port_does_not_answer_for_it():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        first = probe.getsockname()[1]
    keys, site = Keys.new(), Site(None, "127.0.0.1", range(first, min(first + 20, 65536)))
    asker, dead = Links(keys, Site(None, "127.0.0.1")), Links(keys, site)
    dead.close()
    heir = Links(keys, site)
    assert heir.address.tcp == dead.address.tcp
    asker.ping(dead.address)
    for _ in range(3):
        wait_for(lambda: asker.ping(heir.address))
        assert not asker.ping(dead.address)
    asker.close()
    heir.close()
