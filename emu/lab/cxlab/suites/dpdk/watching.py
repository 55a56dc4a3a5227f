"""What DPDK says about each frame that it receives."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace

from ... import wait_until
from .._cable import FarEnd
from .._frames import Frame
from .._testpmd import SECONDS, Testpmd

_PACKET = re.compile(r"^ +src=.* - dst=.*\n +ol_flags: .*\n", re.MULTILINE)


@dataclass(frozen=True)
class Seen:
    """A received packet. What its flags do not claim is None."""

    length: int
    queue: int
    hash: int | None
    mark: int | None
    vlan: int | None
    flags: frozenset[str]


def watch(dpdk: Testpmd, end: FarEnd, frames: Sequence[Frame]) -> list[Seen | None]:
    """What became of each frame: None if the card dropped it. testpmd is stopped, and verbose."""
    # Each gets a source address of its own, by which it is known again.
    sources = [f"02:00:00:00:01:{index:02X}" for index in range(len(frames))]
    dpdk.command("start")
    start, before = len(dpdk.output), end.model.stats()["frames_received"]
    end.send([bytes(replace(f, from_mac=mac)) for f, mac in zip(frames, sources, strict=True)])
    count = end.model.stats()["frames_received"] - before

    def printed() -> list[str]:
        return _PACKET.findall(dpdk.output[start:])

    wait_until(lambda: len(printed()) >= count, SECONDS, f"testpmd to print {count} packets")
    dpdk.stop()
    seen = {text.split()[0].removeprefix("src="): _parse(text) for text in printed()}
    return [seen.get(source) for source in sources]


def _parse(text: str) -> Seen:
    def number(label: str) -> int | None:
        found = re.search(rf"{label}=(\w+)", text)
        return int(found[1], 0) if found else None

    flags = frozenset(re.findall(r"RTE_MBUF_F_RX_(\w+)", text))
    length, queue = number("length") or 0, number("Receive queue") or 0
    return Seen(length, queue, number("RSS hash"), number("matched ID"), number("VLAN tci"), flags)
