"""Checks a PC and starts its host process over SSH, with the sender of ipyparallel's SSH launcher.

That sender knows sh, cmd and PowerShell, and passes everything through standard input, so the ticket is
on no command line. The launcher's own `start` is not used: it takes seven logins for each engine, writes
a profile on the PC, and copies the client's connection file there.
"""

import json
import shlex
import subprocess
import sys
from collections.abc import Sequence
from typing import Any

from ipyparallel.cluster.shellcmd import ShellCommandSend

from treereduce.errors import ClusterError
from treereduce.runtime.checks import Finding, check_python, faults
from treereduce.runtime.hosts import PC
from treereduce.runtime.lab_host import ORDER_VARIABLE
from treereduce.runtime.ticket import Ticket

OPTIONS = "-o", "BatchMode=yes", "-o", "ConnectTimeout=5", "-o", "ServerAliveInterval=5"
COMMAND_S = 90
SSH_FAILED = 255
MARK = "treereduce says "  # a login script may print things too
# Sent as text that any Python can run.
EXAMINATION = """
import json, sys
answer = {"version": "%%d.%%d" %% sys.version_info[:2], "python": sys.executable}
if answer["version"] == %(version)r:
    try:
        sys.path = [folder for folder in sys.path if folder]
        from treereduce.runtime.ticket import Ticket
        from treereduce.runtime.visit import examine
        order = json.loads(%(order)r)
        report = examine(Ticket.parse(order.pop("ticket")), peers=True, **order)
        answer.update(name=report.name, engines=report.engines, findings=report.findings)
    except ImportError as error:
        answer["lacks"] = error.name
    except Exception as error:
        answer["error"] = str(error)
print("\\n" + %(mark)r + json.dumps(answer))
"""
ADVICE = {
    "Permission denied": "Install your key there with ssh-copy-id: no password can be typed here.",
    "Host key verification failed": "Log in to it once by hand, to check and accept its host key.",
    "Could not resolve": "Check its name.",
    "Connection refused": "Start its SSH server, or let it join by ticket.",
}


class Sender(ShellCommandSend):  # type: ignore[misc]
    """Keeps what ssh prints for our own message, and never waits for ever."""

    complaint = ""

    def _check_output(self, cmd: list[str], input: str = "", **_: Any) -> str:
        self.complaint = f"no answer in {COMMAND_S} s"
        done = subprocess.run(cmd, input=input.encode(), capture_output=True, timeout=COMMAND_S)
        self.complaint = " ".join(done.stderr.decode(errors="replace").splitlines()[-2:])[-400:].rstrip(". ")
        done.check_returncode()
        output = done.stdout.decode(errors="replace")
        return output[max(0, output.find("OS-WIN-CMD=")) :]  # a greeting would confuse its test of the shell


class Login:
    def __init__(self, pc: PC, ssh: Sequence[str]) -> None:
        self.pc, self._ssh = pc, list(ssh)
        self._arguments = [*OPTIONS, *(["-l", pc.user] if pc.user else [])]
        self._arguments += [*(["-p", str(pc.port)] if pc.port else []), pc.name]
        self._sender = Sender(self._ssh, self._arguments, None, initialize=False, send_receiver_code=True)

    def address(self) -> str:
        """Where ssh would connect to, after the aliases in its configuration."""
        try:
            settings = self._sender._check_output([*self._ssh, "-G", *self._arguments]).splitlines()
        except (OSError, subprocess.SubprocessError):
            settings = []
        return next((line.split()[1] for line in settings if line.startswith("hostname ")), self.pc.name)

    def connect(self) -> None:
        try:
            self._sender.initialize()
        except OSError as error:
            raise ClusterError(
                f"Cannot run {self._ssh[0]}: {error.strerror}. Install OpenSSH's client."
            ) from None
        except Exception:  # the sender raises nothing narrower
            raise self._unreachable() from None

    def _unreachable(self) -> ClusterError:
        complaint = self._sender.complaint
        advice = next((ADVICE[words] for words in ADVICE if words in complaint), "Is it switched on?")
        return ClusterError(f"Cannot log in to {self.pc.name} ({complaint}). {advice}")

    def examine(self, ticket: Ticket, joins: bool) -> list[Finding]:
        """Run the checks there. Unless told which Python, take the first that has treereduce."""
        version, name = "{}.{}".format(*sys.version_info), self.pc.name
        order = {"ticket": ticket.text, "name": name[:64], "engines": self.pc.engines, "joins": joins}
        code = EXAMINATION % {"version": version, "order": json.dumps(order), "mark": MARK}
        pythons = (
            [self.pc.python] if self.pc.python else [sys.executable, f"python{version}", "python3", "python"]
        )
        answers = []
        for python in pythons:
            if answer := self._run(python, code):
                if "error" in answer:
                    return [Finding("fault", answer["error"])]
                if "findings" in answer:
                    self._python = answer["python"]
                    self.pc = self.pc._replace(name=answer["name"], engines=answer["engines"])
                    return [Finding(*finding) for finding in answer["findings"]]
                answers.append(answer)
        other = "If another Python there has it, give its path as python=."
        if answer := next((answer for answer in answers if "lacks" in answer), None):
            why = f"{name} lacks {answer['lacks']}. Install treereduce there, for {answer['python']}."
        elif answers:
            why = faults([check_python(name, answers[0]["version"], version)])
        else:
            why = (
                f"Cannot run {' or '.join(pythons)} on {name}. Install Python {version} and treereduce there."
            )
        return [Finding("fault", f"{why} {other}")]

    def _run(self, python: str, code: str) -> Any:
        self._sender.python_path = self._quoted(python)
        try:
            output = self._sender.check_output_python_code(code)
        except subprocess.SubprocessError as error:
            if getattr(error, "returncode", SSH_FAILED) == SSH_FAILED:
                raise self._unreachable() from None
            return None
        return json.loads(output.rpartition(MARK)[2].splitlines()[0]) if MARK in output else None

    def _quoted(self, path: str) -> str:
        if self._sender.is_powershell:
            return "& '{}'".format(path.replace("'", "''"))
        if self._sender.pathsep == "\\":
            return subprocess.list2cmdline([path])
        return f"~/{shlex.quote(path[2:])}" if path.startswith("~/") else shlex.quote(path)

    def start(self, ticket: Ticket, id: int) -> None:
        """Start the host process of a PC that has been examined, as the member `id`."""
        order = {"ticket": ticket.text, "name": self.pc.name, "engines": self.pc.engines, "id": id}
        command = [self._python, "-P", "-c", "from treereduce.runtime.lab_host import main; main()"]
        try:
            self._sender.cmd_start(command, env={ORDER_VARIABLE: json.dumps(order)})
        except (subprocess.SubprocessError, RuntimeError):
            raise ClusterError(
                f"Cannot start a process on {self.pc.name}: {self._sender.complaint}."
            ) from None
