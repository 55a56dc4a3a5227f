"""Commands in the guest, run by the agent (guest/agent) at the far end of a virtio-serial port."""

import itertools
import re
import socket
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from .host import LabError, read_text, tail, wait_until

DEFAULT_TIMEOUT = 60.0

_POLL_SECONDS = 0.05


@dataclass(frozen=True)
class Result:
    """How a command ended. A signal gives the status 128 plus its number."""

    command: str
    status: int
    stdout: str
    stderr: str

    def __str__(self) -> str:
        return f"`{self.command}` exited with {self.status}" + _outputs(self.stdout, self.stderr)


class Agent:
    """The connection to the agent. `check_alive` raises once the guest cannot answer."""

    def __init__(self, port: socket.socket, folder: Path, check_alive: Callable[[], None]) -> None:
        port.settimeout(_POLL_SECONDS)
        self.folder = folder
        self.ready = False
        self.pids: dict[str, int] = {}
        self.statuses: dict[str, int] = {}
        self._port = port
        self._check_alive = check_alive
        self._unread = b""
        self._numbers = itertools.count()

    def start(self, command: str, interactive: bool) -> "Job":
        """Starts `command` and returns at once."""
        name = str(next(self._numbers))
        (self.folder / f"{name}.sh").write_text(command)
        self.request(f"start {name} {'fifo' if interactive else 'null'}")
        return Job(self, name, command)

    def request(self, line: str) -> None:
        """Sends the agent one line."""
        self._check_alive()
        self._port.sendall(f"{line}\n".encode())

    def wait(self, condition: Callable[[], object], timeout: float) -> bool:
        """Takes the agent's reports until `condition` holds, or says that it never did."""
        deadline = time.monotonic() + timeout
        while not condition():
            self._receive()
            if time.monotonic() > deadline:
                return bool(condition())
        return True

    def _receive(self) -> None:
        self._check_alive()
        try:
            received = self._port.recv(4096)
        except TimeoutError:
            return
        except ConnectionError:
            received = b""
        if not received:
            # QEMU is ending; once it has, the check raises with the cause.
            wait_until(self._check_alive, 5, "QEMU to end after it closed the agent's port")
        *lines, self._unread = (self._unread + received).split(b"\n")
        for line in lines:
            match line.decode().split():
                case ["ready"]:
                    self.ready = True
                case ["started", name, pid]:
                    self.pids[name] = int(pid)
                case ["exited", name, status]:
                    self.statuses[name] = int(status)
                case _:
                    raise LabError(f"the guest's agent said {line!r}")


class Job:
    """A command that runs in the guest, in a process group of its own."""

    def __init__(self, agent: Agent, name: str, command: str) -> None:
        self._agent = agent
        self._name = name
        self._command = command
        self.stdout_file = agent.folder / f"{name}.out"
        self.stderr_file = agent.folder / f"{name}.err"

    @property
    def stdout(self) -> str:
        """Its standard output so far."""
        return read_text(self.stdout_file)

    @property
    def stderr(self) -> str:
        """Its standard error so far."""
        return read_text(self.stderr_file)

    @property
    def running(self) -> bool:
        """Whether it has yet to end."""
        return not self._agent.wait(self._ended, 0)

    def send(self, text: str) -> None:
        """Types lines at a job that was started as interactive."""
        for line in text.splitlines():
            self._agent.request(f"input {self._name} {line}")

    def signal(self, name: str = "TERM") -> None:
        """Signals its process group, unless it has ended."""
        if not self._agent.wait(lambda: self._name in self._agent.pids, DEFAULT_TIMEOUT):
            raise LabError(f"the guest never started `{self._command}`")
        if not self._ended():
            self._agent.request(f"signal {self._agent.pids[self._name]} {name}")

    def wait(self, timeout: float = DEFAULT_TIMEOUT, check: bool = True) -> Result:
        """Waits for its end. Raises if it is late, and kills it; with `check`, if it failed."""
        if not self._agent.wait(self._ended, timeout):
            self.signal("KILL")
            raise self._error(f"ran over {timeout:g} s")
        result = Result(self._command, self._agent.statuses[self._name], self.stdout, self.stderr)
        if check and result.status != 0:
            raise LabError(str(result))
        return result

    def wait_for(self, pattern: str, timeout: float = DEFAULT_TIMEOUT) -> re.Match[str]:
        """Waits until a regular expression matches in either of its outputs."""

        def search() -> re.Match[str] | None:
            outputs = (self.stdout, self.stderr)
            return next(filter(None, (re.search(pattern, o, re.MULTILINE) for o in outputs)), None)

        self._agent.wait(lambda: self._ended() or search(), timeout)
        if match := search():
            return match
        outcome = "ended" if self._ended() else f"ran for {timeout:g} s"
        raise self._error(f"{outcome} without printing /{pattern}/")

    def _ended(self) -> bool:
        return self._name in self._agent.statuses

    def _error(self, what: str) -> LabError:
        return LabError(f"`{self._command}` {what}" + _outputs(self.stdout, self.stderr))


def _outputs(stdout: str, stderr: str) -> str:
    named = (("output", stdout), ("error", stderr))
    return "".join(f"\nstandard {name}:\n{tail(text)}" for name, text in named if text.strip())
