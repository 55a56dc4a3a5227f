"""RSS and flow rules, seen through compressed CQEs."""

import re
from dataclasses import replace

from ... import Guest, Lab, expect, expect_equal
from .._cable import FarEnd
from .._dpdk import testpmd
from .._frames import TCP, Frame
from .._testpmd import Testpmd
from .watching import watch

_QUEUES = 4


def run(lab: Lab, guest: Guest, end: FarEnd) -> None:
    options = f"--forward-mode=rxonly --rxq={_QUEUES} --txq={_QUEUES} --rss-udp"
    with testpmd(guest, {end.model: ""}, options) as dpdk:
        dpdk.command("set verbose 1")
        for name, body in {
            "mini CQEs carry each frame's Toeplitz hash, which chooses its queue": _check_hashes,
            "only a symmetric hash is the same in both directions": _check_symmetry,
            "flow rules match under masks, and steer, spread, mark and drop": _check_rules,
            "the rule of the lower priority number wins, whichever came first": _check_priorities,
            "a rule's counter counts its frames and their bytes": _check_counters,
        }.items():
            with lab.check(name):
                dpdk.command("flow flush 0")
                body(dpdk, end)


def _check_hashes(dpdk: Testpmd, end: FarEnd) -> None:
    shown = dpdk.command("show port 0 rss-hash key")
    key = bytes.fromhex(re.findall(r"[0-9A-F]{80}", shown)[0])
    frames = [Frame(bytes(32 + flow), source_port=1024 + 37 * flow) for flow in range(100)]
    before = end.model.stats()["compressed_cqes"]
    seen = [each and (each.hash, each.queue, each.length) for each in watch(dpdk, end, frames)]
    hashes = ((frame.toeplitz(key), len(bytes(frame))) for frame in frames)
    expect_equal(seen, [(hash, hash % _QUEUES, length) for hash, length in hashes], "what it saw")
    expect(end.model.stats()["compressed_cqes"] - before > len(frames) / 2, "few were compressed")


def _fates(dpdk: Testpmd, end: FarEnd, frames: list[Frame]) -> list[object]:
    """Each frame's queue and mark. A frame that no rule marked is `other`."""
    seen = watch(dpdk, end, frames)
    return [each and ("other" if each.mark is None else (each.queue, each.mark)) for each in seen]


def _rule(dpdk: Testpmd, pattern: str, actions: str, priority: int = 0) -> str:
    rule = f"priority {priority} ingress pattern {pattern} / end actions {actions} / end"
    return str(re.findall(r"Flow rule #(\d+) created", dpdk.command(f"flow create 0 {rule}"))[0])


def _check_symmetry(dpdk: Testpmd, end: FarEnd) -> None:
    there = Frame(source="192.0.2.1", destination="192.0.2.6", source_port=7, destination_port=9)
    back = Frame(source="192.0.2.6", destination="192.0.2.1", source_port=9, destination_port=7)
    frames = [there, back, replace(there, source_port=8)]

    def hashes() -> list[object]:
        return [each and each.hash for each in watch(dpdk, end, frames)]

    expect_equal(len(set(hashes())), 3, "the number of plain hashes")
    _rule(dpdk, "eth / ipv4 / udp", "rss func symmetric_toeplitz types ipv4-udp end queues 0 1 end")
    first, second, other = hashes()
    expect(first == second != other, f"the symmetric hashes are {first}, {second} and {other}")


def _check_rules(dpdk: Testpmd, end: FarEnd) -> None:
    _rule(dpdk, "eth / ipv4 src spec 10.1.0.0 src prefix 16", "mark id 1 / queue index 1")
    _rule(dpdk, "eth / ipv6 / tcp dst spec 0x100 dst mask 0xff00", "mark id 2 / queue index 2")
    _rule(dpdk, "eth / vlan vid is 5", "mark id 0xabcde / queue index 3")
    _rule(dpdk, "eth dst is 02:00:00:00:00:44", "drop")
    _rule(dpdk, "eth / ipv4 / udp dst is 70", "mark id 4 / rss queues 2 3 end")
    six = Frame(protocol=TCP, source="fd00::1", destination="fd00::2")
    expected = {
        Frame(source="10.1.2.3"): (1, 1),
        Frame(source="10.1.255.255"): (1, 1),
        Frame(source="10.2.2.3"): "other",
        replace(six, destination_port=0x1FF): (2, 2),
        replace(six, destination_port=0x200): "other",
        Frame(protocol=TCP, destination_port=0x1FF): "other",
        Frame(vlan=5): (3, 0xABCDE),
        Frame(vlan=6): "other",
        Frame(to_mac="02:00:00:00:00:44"): None,
    }
    expect_equal(_fates(dpdk, end, list(expected)), list(expected.values()), "where they went")
    flows = [Frame(source=f"192.0.2.{host}", destination_port=70) for host in range(32)]
    expect_equal(set(_fates(dpdk, end, flows)), {(2, 4), (3, 4)}, "where RSS spread them")


def _check_priorities(dpdk: Testpmd, end: FarEnd) -> None:
    wide, narrow = "eth / ipv4 src spec 10.0.0.0 src prefix 8", "eth / ipv4 src is 10.0.0.1"
    frames = [Frame(source="10.0.0.1"), Frame(source="10.0.0.2")]
    _rule(dpdk, narrow, "mark id 1 / queue index 1", priority=2)
    middle = _rule(dpdk, wide, "mark id 2 / queue index 2", priority=1)
    expect_equal(_fates(dpdk, end, frames), [(2, 2), (2, 2)], "what a later rule did")
    first = _rule(dpdk, narrow, "mark id 3 / queue index 3", priority=0)
    expect_equal(_fates(dpdk, end, frames), [(3, 3), (2, 2)], "what three rules did")
    dpdk.command(f"flow destroy 0 rule {first} rule {middle}")
    expect_equal(_fates(dpdk, end, frames), [(1, 1), "other"], "what the last rule left did")


def _check_counters(dpdk: Testpmd, end: FarEnd) -> None:
    kept, dropped = Frame(bytes(100), destination_port=80), Frame(bytes(200), destination_port=81)
    rules = [
        _rule(dpdk, "eth / ipv4 / udp dst is 80", "count / queue index 1"),
        _rule(dpdk, "eth / ipv4 / udp dst is 81", "count / drop"),
    ]
    watch(dpdk, end, [kept] * 3 + [dropped] * 2 + [Frame()])
    shown = "".join(dpdk.command(f"flow query 0 {rule} count") for rule in rules)
    counted = list(map(int, re.findall(r"^ (?:hits|bytes): (\d+)", shown, re.MULTILINE)))
    expect_equal(
        counted, [3, 3 * len(bytes(kept)), 2, 2 * len(bytes(dropped))], "what they counted"
    )
