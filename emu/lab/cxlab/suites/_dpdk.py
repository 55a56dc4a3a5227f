"""Debian's dpdk-testpmd, on NICs that Linux drives."""

import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager

from .. import Guest, Model, expect, expect_equal, wait_until
from ._linux import LOAD_FOR_VERBS
from ._testpmd import SECONDS, Forwarded, Testpmd, at_prompt

# Device arguments, to be joined by commas. Without any, DPDK receives by vector code from
# compressed CQEs, and sends pointers in enhanced multi-packet WQEs.
PLAIN_CQES = "rxq_cqe_comp_en=0"
SCALAR = "rx_vec_en=0"
# DPDK silently ignores the first of each of these, on few queues, without the second.
MULTI_PACKET_RECEIVE = "mprq_en=1,rxqs_min_mprq=1"
INLINED_SENDS = "txq_inline_mpw=256,txqs_min_inline=0"

LOSSLESS = "set fwd io retry\nset burst tx delay 100 retry 1000000"
"""Commands after which it waits for room in a send ring, where it would drop."""


def load_drivers(guest: Guest) -> None:
    """Gives Linux every free NIC, and makes sure that it sends nothing of its own."""
    quiet = "sysctl -q net.ipv6.conf.default.disable_ipv6=1 net.ipv6.conf.all.disable_ipv6=1"
    guest.run(f"{quiet}; {LOAD_FOR_VERBS}", SECONDS)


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
    command = f"stdbuf -oL dpdk-testpmd {eal} -- {usual} {options} > >(cat)"
    with at_prompt(guest, command) as running:
        started = re.findall(r"^Port (\d+): [0-9A-F:]{17}", running.banner, re.MULTILINE)
        expect(len(started) == len(ports), f"not every port started:\n{running.banner}")
        yield running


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
