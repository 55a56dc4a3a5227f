"""A model NIC that Linux drives, in a network namespace of its own."""

import re
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress

from ... import Guest, Job, Lab, LabError, Model, expect_equal, wait_until
from .. import _pcap

PATIENCE = 90
"""Seconds to wait for anything that should come at once."""


class Port:
    """Its interface is called `cx`, and its address is `ip`."""

    def __init__(self, lab: Lab, guest: Guest, index: int) -> None:
        """Moves the interface to a new namespace, and brings it up."""
        self.lab = lab
        self.guest = guest
        self.model: Model = guest.nics[index]
        self.host = index + 1
        self.ip = f"10.0.0.{self.host}"
        self._namespace = f"port{index}"
        guest.run(
            f"ip netns add {self._namespace}\n"
            f"ip link set $(ls /sys/bus/pci/devices/{self.model.address}/net) "
            f"netns {self._namespace} name cx",
            PATIENCE,
        )
        # Without IPv6 a port sends nothing of its own accord.
        self.mac = self.run(
            "sysctl -q net.ipv6.conf.all.disable_ipv6=1 net.ipv6.conf.default.disable_ipv6=1\n"
            f"ip address add {self.ip}/24 dev cx\n"
            "ip link set cx up\n"
            "cat /sys/class/net/cx/address"
        )

    def in_namespace(self, command: str) -> str:
        """What runs a program in the namespace, in place of the shell."""
        return f"exec ip netns exec {self._namespace} {command}"

    def start(self, script: str) -> Job:
        """Starts a script in the namespace."""
        shell = self.in_namespace("bash -e -o pipefail")
        return self.guest.start(f"{shell} <<'SCRIPT'\n{script}\nSCRIPT")

    def run(self, script: str) -> str:
        """The output of a script that must succeed in the namespace."""
        return self.start(script).wait(PATIENCE).stdout.strip()

    def wait_for_link(self, up: bool = True) -> None:
        """Waits until Linux has noticed the state of the cable."""
        state = "up" if up else "down"
        expect_soon(lambda: self.run("cat /sys/class/net/cx/operstate"), state, "the link")

    def counters(self) -> Counter[str]:
        """What `ethtool -S` shows and, after `model_`, the model's own counts."""
        shown = re.findall(r"^\s*(\w+): (\d+)$", self.run("ethtool -S cx"), re.MULTILINE)
        own = {f"model_{name}": count for name, count in self.model.stats().items()}
        return Counter({name: int(count) for name, count in shown} | own)

    def ping(self, address: str, size: int = 1500) -> None:
        """Exchanges three unfragmented IP packets of `size` bytes."""
        payload = size - 20 - 8
        shown = self.run(f"ping -c 3 -i 0.1 -w 60 -M do -p c0ffee -s {payload} {address}")
        flaws = re.findall(r"wrong data.*|BAD CHECKSUM|DUP!|truncated", shown)
        expect_equal(flaws, [], "what ping found in the replies")

    def send(self, frames: Sequence[bytes], to: "Port") -> Counter[str]:
        """Sends frames, waits until `to` has dealt with them, and gives its counters' rises."""
        _pcap.write(self.lab.shared / "frames.pcap", frames)
        before = to.counters()
        self.run("tcpreplay --quiet --topspeed --intf1=cx frames.pcap")
        taken = before["model_frames_in"] + len(frames)
        wait_until(lambda: to.model.stats()["frames_in"] >= taken, PATIENCE, "the frames to come")
        rises: Counter[str] = Counter()

        def unseen() -> int:
            nonlocal rises
            rises = to.counters() - before
            return rises["model_frames_received"] - rises["rx_packets"]

        expect_soon(unseen, 0, "the count of frames that Linux has not seen")
        return rises


def expect_soon(probe: Callable[[], object], expected: object, what: str) -> None:
    """Fails the check unless `probe` comes to give `expected`."""
    found = None

    def agrees() -> bool:
        nonlocal found
        found = probe()
        return found == expected

    if not agrees():
        with suppress(LabError):
            wait_until(agrees, PATIENCE, what)
    expect_equal(found, expected, what)


def expect_counts(counts: Mapping[str, int], **expected: int) -> None:
    """Fails the check unless the named counters have these values."""
    expect_equal({name: counts[name] for name in expected}, expected, "what was counted")
