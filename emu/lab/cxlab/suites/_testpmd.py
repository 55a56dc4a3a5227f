"""Running either testpmd in the guest: DPDK's, or cx-testpmd."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from .. import Guest, Job, LabError, wait_until

SECONDS = 120
"""How long a probe, a start or a command may take on a busy host."""

_PROMPT = "testpmd> "
_REFUSALS = r"^(Bad arguments|Command not found|Ambiguous|Fail|Invalid|Please |\w+\(\): Caught)"


@dataclass(frozen=True)
class Forwarded:
    """What testpmd says when it stops, of all ports together."""

    received: int
    sent: int
    cycles_per_packet: float | None
    """With `--record-core-cycles`. On a `Machine(icount=True)` these are instructions."""
    text: str

    @classmethod
    def parse(cls, text: str) -> "Forwarded":
        """Reads the last totals in testpmd's output."""
        received, sent = re.findall(r"[RT]X-packets: (\d+)", text)[-2:]
        cycles = re.search(r"CPU cycles/packet=([\d.]+)", text)
        return cls(int(received), int(sent), float(cycles[1]) if cycles else None, text)


class Testpmd:
    """A testpmd at its prompt. `banner` is what it printed before that."""

    def __init__(self, job: Job) -> None:
        self._job = job
        self._prompts = 0
        self.banner = self._answer() + job.stderr

    def command(self, lines: str) -> str:
        """Types each line, and gives all that it answers. Raises if it refuses one.

        Type nothing while verbose output flows: that would cut the next prompt to pieces.
        """
        answers = []
        for line in filter(None, map(str.strip, lines.splitlines())):
            complaints = len(self._job.stderr)
            self._job.send(line)
            answers.append(self._answer() + self._job.stderr[complaints:])
            if re.search(_REFUSALS, answers[-1], re.MULTILINE):
                raise LabError(f"testpmd refused `{line}`:\n{answers[-1]}")
        return "".join(answers)

    @property
    def output(self) -> str:
        """All of its standard output so far, with what `set verbose` adds."""
        return self._job.stdout

    def stop(self) -> Forwarded:
        """Stops forwarding."""
        return Forwarded.parse(self.command("stop"))

    def burst_modes(self, port: int = 0) -> tuple[str, str]:
        """What DPDK calls the receive and the send code that it chose."""
        shown = self.command(f"show rxq info {port} 0\nshow txq info {port} 0")
        receive, send = re.findall(r"Burst mode: (.*)", shown)
        return receive.strip(), send.strip()

    def _answer(self) -> str:
        self._prompts += 1

        def prompted() -> bool:
            return self._job.stdout.count(_PROMPT) >= self._prompts or not self._job.running

        wait_until(prompted, SECONDS, "testpmd's prompt")
        answers = self._job.stdout.split(_PROMPT)
        if len(answers) <= self._prompts:
            raise LabError(f"testpmd has ended: {self._job.wait(check=False)}")
        return answers[self._prompts - 1]


@contextmanager
def at_prompt(guest: Guest, command: str) -> Iterator[Testpmd]:
    """Starts a testpmd whose `command` has `-i`. It must quit cleanly after the `with` block."""
    with _started(guest, command, interactive=True, timeout=SECONDS) as job:
        yield Testpmd(job)
        job.send("quit")
        # cx-testpmd's status is 1 if any command failed.
        job.wait(SECONDS)


@contextmanager
def forwarding(
    guest: Guest, command: str, keep_stdin_open: bool = False, timeout: float = SECONDS
) -> Iterator[Job]:
    """Starts a testpmd without a prompt, and waits until it forwards. Stop it with SIGINT.

    DPDK's needs `keep_stdin_open`, since it quits at the end of its input.
    """
    with _started(guest, command, keep_stdin_open, timeout) as job:
        job.wait_for("Press (enter|Ctrl-C)", timeout)
        yield job


@contextmanager
def _started(guest: Guest, command: str, interactive: bool, timeout: float) -> Iterator[Job]:
    """Kills the program however the `with` block ends, so that later checks find the NIC free."""
    job = guest.start(f"exec {command}", interactive)
    try:
        yield job
    finally:
        job.signal("KILL")
        job.wait(timeout, check=False)
