"""Debian's dpdk-testpmd, on NICs that Linux drives."""

import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass

from .. import Guest, Job, LabError, Model, expect, expect_equal, wait_until
from ._linux import LOAD_FOR_VERBS

SECONDS = 120
"""How long a probe, a start or a command may take on a busy host."""

# Device arguments, to be joined by commas. Without any, DPDK receives by vector code from
# compressed CQEs, and sends pointers in enhanced multi-packet WQEs.
PLAIN_CQES = "rxq_cqe_comp_en=0"
SCALAR = "rx_vec_en=0"
# DPDK silently ignores the first of each of these, on few queues, without the second.
MULTI_PACKET_RECEIVE = "mprq_en=1,rxqs_min_mprq=1"
INLINED_SENDS = "txq_inline_mpw=256,txqs_min_inline=0"

LOSSLESS = "set fwd io retry\nset burst tx delay 100 retry 1000000"
"""Commands after which it waits for room in a send ring, where it would drop."""

_PROMPT = "testpmd> "
_ALARMS = r"^(Bad arguments|Command not found|Ambiguous|Fail|Invalid|Please |\w+\(\): Caught)"


def load_drivers(guest: Guest) -> None:
    """Gives Linux every free NIC, and makes sure that it sends nothing of its own."""
    quiet = "sysctl -q net.ipv6.conf.default.disable_ipv6=1 net.ipv6.conf.all.disable_ipv6=1"
    guest.run(f"{quiet}; {LOAD_FOR_VERBS}", SECONDS)


@dataclass(frozen=True)
class Forwarded:
    """What testpmd says when it stops, of all ports together."""

    received: int
    sent: int
    cycles_per_packet: float | None
    """With `--record-core-cycles`. On a `Machine(icount=True)` these are instructions."""
    text: str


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
            if re.search(_ALARMS, answers[-1], re.MULTILINE):
                raise LabError(f"testpmd refused `{line}`:\n{answers[-1]}")
        return "".join(answers)

    @property
    def output(self) -> str:
        """All of its standard output so far, with what `set verbose` adds."""
        return self._job.stdout

    def stop(self) -> Forwarded:
        """Stops forwarding."""
        text = self.command("stop")
        received, sent = re.findall(r"[RT]X-packets: (\d+)", text)[-2:]
        cycles = re.search(r"CPU cycles/packet=([\d.]+)", text)
        return Forwarded(int(received), int(sent), float(cycles[1]) if cycles else None, text)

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
def testpmd(guest: Guest, ports: Mapping[Model, str], options: str = "") -> Iterator[Testpmd]:
    """Starts it on NICs with their device arguments. Each port forwards to itself, after `start`.

    Call `load_drivers` first. It quits at the end of the `with` block, and must do so cleanly.
    """
    devices = " ".join(f"-a {nic.address},{more}".rstrip(",") for nic, more in ports.items())
    # The forwarding thread has the last CPU, which with `icount` is the only one.
    eal = f"--lcores 0@0,1@$(($(nproc) - 1)) --in-memory --no-telemetry {devices}"
    usual = "-i --port-topology=loop --total-num-mbufs=16384 --no-mlockall --disable-link-check"
    # It echoes a byte at a time, which is slow to the host's files. `cat` gathers them.
    command = f"exec stdbuf -oL dpdk-testpmd {eal} -- {usual} {options} > >(cat)"
    job = guest.start(command, interactive=True)
    try:
        running = Testpmd(job)
        started = re.findall(r"^Port (\d+): [0-9A-F:]{17}", running.banner, re.MULTILINE)
        expect(len(started) == len(ports), f"not every port started:\n{running.banner}")
        yield running
        job.send("quit")
        job.wait(SECONDS)
    finally:
        job.signal("KILL")
        job.wait(SECONDS, check=False)


def count_instructions(guest: Guest, nic: Model, mode: str, arguments: str = "") -> Forwarded:
    """Runs a forwarding mode on a `Machine(icount=True)`, until the NIC's input is drained.

    The NIC is held, and has `gen=SIZE,count=N`. Only polls that found packets are counted.
    """
    options = f"--forward-mode={mode} --record-core-cycles --record-burst-stats"
    with testpmd(guest, {nic: arguments}, options) as running:
        before = nic.stats()["frames_received"]
        nic.release()
        running.command("start")
        nic.wait_drained(SECONDS)
        arrived = nic.stats()["frames_received"] - before

        def all_taken() -> bool:
            return f"RX-packets: {arrived} " in running.command("show port stats 0")

        wait_until(all_taken, SECONDS, "testpmd to take the last frames")
        forwarded = running.stop()
    expect_equal(forwarded.received, arrived, "the number of packets that it counted")
    return forwarded
