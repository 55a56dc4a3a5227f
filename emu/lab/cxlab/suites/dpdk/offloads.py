"""VLAN tags, checksums and TSO."""

import random
from collections import Counter
from dataclasses import replace

from ... import Guest, Lab, expect_equal
from .. import _pcap
from .._cable import FarEnd
from .._dpdk import testpmd
from .._frames import PEER_MAC, PORT_MAC, TCP, UDP, Frame
from .._testpmd import Testpmd
from .watching import watch

_TAG = 4
_SEGMENT = 500
_KINDS = [
    Frame(protocol=protocol, source=source, destination=destination)
    for protocol in (TCP, UDP)
    for source, destination in (("192.0.2.1", "192.0.2.2"), ("fd00::1", "fd00::2"))
]


def run(lab: Lab, guest: Guest, end: FarEnd, cx5: FarEnd) -> None:
    options = f"--forward-mode=rxonly --enable-rx-cksum --eth-peer=0,{PEER_MAC}"
    with testpmd(guest, {end.model: ""}, options) as dpdk:
        for name, body in {
            "receive checksum status tells good from bad": _check_checksum_status,
            "VLAN tags are stripped and filtered": _check_vlan_receive,
            "checksums are filled in, over IPv4 and IPv6": _check_checksum_offload,
            "TSO cuts segments with right headers, over IPv4 and IPv6": _check_tso,
            "VLAN tags are inserted": _check_vlan_insert,
        }.items():
            with lab.check(name):
                body(dpdk, end)
    with lab.check("cx5 inserts them itself"), testpmd(guest, {cx5.model: ""}, options) as dpdk:
        _check_vlan_insert(dpdk, cx5, by_card=True)


def _check_checksum_status(dpdk: Testpmd, end: FarEnd) -> None:
    dpdk.command("set verbose 1")
    # DPDK reports what is not good as unknown.
    expected = {
        **dict.fromkeys(_KINDS, ["IP", "L4"]),
        **{replace(kind, bad_transport_checksum=True): ["IP"] for kind in _KINDS},
        Frame(bad_ip_checksum=True): ["L4"],
    }
    good = [
        each and [layer for layer in ("IP", "L4") if f"{layer}_CKSUM_GOOD" in each.flags]
        for each in watch(dpdk, end, list(expected))
    ]
    expect_equal(good, list(expected.values()), "what was called good")


def _check_vlan_receive(dpdk: Testpmd, end: FarEnd) -> None:
    frames = [Frame(vlan=5), Frame(vlan=0xE005), Frame(vlan=6), Frame()]
    plain = len(bytes(Frame()))

    def seen(commands: str, frames: list[Frame] = frames) -> list[object]:
        dpdk.command(commands)
        return [each and (each.length, each.vlan) for each in watch(dpdk, end, frames)]

    expect_equal(seen(""), [(plain + _TAG, None)] * 3 + [(plain, None)], "what came untouched")
    stripped = [(plain, frame.vlan) for frame in frames]
    expect_equal(seen("vlan set strip on 0"), stripped, "what came stripped")
    filtering = "set promisc 0 off\nvlan set filter on 0\nrx_vlan add 5 0"
    # With a filter, DPDK leaves untagged frames to Linux.
    expect_equal(seen(filtering, frames[:3]), [*stripped[:2], None], "what the filter let in")
    dpdk.command("rx_vlan rm 5 0\nvlan set filter off 0\nvlan set strip off 0\nset promisc 0 on")


def _forward(
    dpdk: Testpmd, end: FarEnd, settings: str, frames: list[Frame], expected: list[Frame]
) -> Counter[str]:
    """Checks what comes back, from the port to its peer. Gives the rises of the model's counts."""
    before = Counter(end.model.stats())
    dpdk.command(f"set verbose 0\nport stop 0\n{settings}\nport start 0\nstart")
    try:
        end.send(list(map(bytes, frames)))
        answers = end.receive(len(expected))
    finally:
        dpdk.stop()
    turned = (replace(frame, to_mac=PEER_MAC, from_mac=PORT_MAC) for frame in expected)
    _pcap.expect_frames(answers, list(map(bytes, turned)))
    return Counter(end.model.stats()) - before


def _check_checksum_offload(dpdk: Testpmd, end: FarEnd) -> None:
    payloads = [random.Random(size).randbytes(size) for size in (18, 333, 1400)]
    right = [replace(kind, payload=payload) for kind in _KINDS for payload in payloads]
    wrong = [replace(each, bad_ip_checksum=True, bad_transport_checksum=True) for each in right]
    settings = "set fwd csum\ncsum set ip hw 0\ncsum set udp hw 0\ncsum set tcp hw 0"
    rises = _forward(dpdk, end, settings, wrong, right)
    expect_equal(rises["checksums_offloaded"], len(right), "how many the model filled in")


def _check_tso(dpdk: Testpmd, end: FarEnd) -> None:
    payload = random.Random(0).randbytes(1400)
    whole = [replace(kind, payload=payload) for kind in _KINDS if kind.protocol == TCP]
    segments = [
        replace(frame, payload=payload[start : start + _SEGMENT], sequence=start, ip_id=index)
        for frame in whole
        for index, start in enumerate(range(0, len(payload), _SEGMENT))
    ]
    rises = _forward(dpdk, end, f"tso set {_SEGMENT} 0", whole, segments)
    expect_equal(rises["lso_segments"], len(segments), "how many the model cut")


def _check_vlan_insert(dpdk: Testpmd, end: FarEnd, by_card: bool = False) -> None:
    frames = [Frame(bytes(size)) for size in (18, 1400)]
    tagged = [replace(frame, vlan=7) for frame in frames]
    rises = _forward(dpdk, end, "tso set 0 0\nset fwd mac\ntx_vlan set 0 7", frames, tagged)
    way = "tags_inserted" if by_card else "wqes_inline_header"
    expect_equal(rises[way], len(frames), f"the model's {way}")
