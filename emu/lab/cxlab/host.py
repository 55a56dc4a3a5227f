"""The host's side of things: places, errors, and processes that cannot outlive the run."""

import contextlib
import os
import shlex
import signal
import subprocess
import sys
import time
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from types import TracebackType
from typing import Self

LAB = Path(__file__).resolve().parent.parent
REPOSITORY = LAB.parent.parent

Argv = Sequence[str | Path]

NOTICE = "lab: "
"""How each line on standard error starts."""

_POLL_SECONDS = 0.02
_GRACE_SECONDS = 5


class LabError(Exception):
    """Something went wrong; the message says what. Inside a check, it fails the check."""


def notice(message: str) -> None:
    """Tells the user what the lab is doing."""
    print(f"{NOTICE}{message}", file=sys.stderr, flush=True)


def reference_data() -> Path | None:
    """The folder that CXPMD_REFERENCE_DATA names, if it names one."""
    named = os.environ.get("CXPMD_REFERENCE_DATA")
    if named and not Path(named).is_dir():
        raise LabError(f"CXPMD_REFERENCE_DATA is {named}, which is not a folder")
    return Path(named).resolve() if named else None


def read_text(path: Path) -> str:
    """What a log holds so far, which is nothing if it has yet to be made."""
    try:
        return path.read_text(errors="replace")
    except FileNotFoundError:
        return ""


def tail(text: str, lines: int = 30) -> str:
    """The last lines of `text`."""
    return "\n".join(text.splitlines()[-lines:])


def wait_until(condition: Callable[[], object], timeout: float, what: str) -> None:
    """Polls until `condition` holds; `what` completes "waited for ..." if it never does."""
    deadline = time.monotonic() + timeout
    while not condition():
        if time.monotonic() > deadline:
            raise LabError(f"waited {timeout:g} s for {what}")
        time.sleep(_POLL_SECONDS)


class Process:
    """A host program with its output in a log. It dies with the lab, however the lab ends."""

    def __init__(self, argv: Argv, log: Path, env: Mapping[str, str] | None = None) -> None:
        self.log = log
        self._command = shlex.join(map(str, argv))
        with log.open("ab") as output:
            # Its own session keeps Ctrl-C from it, so that the lab chooses the order of stopping.
            self._child = subprocess.Popen(
                ["setpriv", "--pdeathsig", "KILL", *argv],
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                env={**os.environ, **(env or {})},
                start_new_session=True,
            )

    def __enter__(self) -> Self:
        return self

    def __exit__(
        self,
        kind: type[BaseException] | None,
        error: BaseException | None,
        traceback: TracebackType | None,
    ) -> None:
        self.stop()

    @property
    def pid(self) -> int:
        """Its process id."""
        return self._child.pid

    @property
    def status(self) -> int | None:
        """The exit status, negative for a signal, or None while it runs."""
        return self._child.poll()

    def wait(self, timeout: float) -> int | None:
        """The exit status, or None if it still runs after `timeout` seconds."""
        with contextlib.suppress(subprocess.TimeoutExpired):
            self._child.wait(timeout)
        return self.status

    def finish(self, timeout: float) -> None:
        """Waits for its end, and raises with the end of its log unless it succeeds."""
        status = self.wait(timeout)
        if status != 0:
            outcome = f"ran over {timeout:g} s" if status is None else f"exited with {status}"
            raise LabError(f"`{self._command}` {outcome}:\n{tail(read_text(self.log))}")

    def stop(self) -> int:
        """Ends it and its children, by force if they linger, and returns its exit status."""
        for signum in (signal.SIGTERM, signal.SIGKILL):
            if self.status is None:
                with contextlib.suppress(ProcessLookupError):
                    os.killpg(self._child.pid, signum)
                self.wait(_GRACE_SECONDS)
        return self._child.wait()


def run(argv: Argv, log: Path, timeout: float, env: Mapping[str, str] | None = None) -> None:
    """Runs a host program that must succeed."""
    with Process(argv, log, env) as process:
        process.finish(timeout)
