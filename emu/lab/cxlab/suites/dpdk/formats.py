"""A capture, forwarded byte for byte in each of DPDK's ways to receive and to send."""

import random
from collections import Counter
from dataclasses import dataclass

from ... import Guest, Lab, expect, expect_equal
from .. import _pcap
from .._cable import FarEnd
from .._dpdk import INLINED_SENDS, LOSSLESS, MULTI_PACKET_RECEIVE, PLAIN_CQES, SCALAR, testpmd
from .._frames import PEER_MAC, PORT_MAC, TCP, UDP, Frame
from .._testpmd import Testpmd

# Enough to go round the rings several times.
_FRAMES = 3000
_SMALL_STRIDES = "mprq_log_stride_size=8,mprq_log_stride_num=6"
_INLINED_HEADERS = "txq_mpw_en=0,txq_inline_min=18"
_RINGS = "--rxd=512 --txd=512"
# The model's counts of formats. A mode names those that it must raise; the rest must stay.
_FORMATS = {
    "compressed_cqes",
    "frames_in_strides",
    "inline_segments",
    "wqes_multi_packet",
    "wqes_legacy_multi_packet",
}
_COMPRESSED, _STRIDES = "compressed_cqes", "frames_in_strides"
_EMPW, _INLINE = "wqes_multi_packet", "inline_segments"


@dataclass(frozen=True)
class _Mode:
    arguments: tuple[str, ...]
    receive: str
    send: str
    """How DPDK's name for its send code starts."""
    formats: set[str]


def run(lab: Lab, guest: Guest, prompt: FarEnd, irregular: FarEnd, vf: FarEnd) -> None:
    vector, strided = "Vector SSE", "MPRQ Vector SSE"
    enhanced, mprq = "Enhanced MPW", MULTI_PACKET_RECEIVE
    # Each is one run of testpmd, with a mode for each NIC.
    rounds = [
        {
            prompt: _Mode((PLAIN_CQES,), vector, enhanced, {_EMPW}),
            irregular: _Mode((), vector, enhanced, {_EMPW, _COMPRESSED}),
            vf: _Mode(
                (_INLINED_HEADERS,),
                vector,
                "No MPW",
                {_COMPRESSED, "wqes_inline_header"},
            ),
        },
        {
            prompt: _Mode((INLINED_SENDS,), vector, enhanced, {_EMPW, _COMPRESSED, _INLINE}),
            irregular: _Mode(
                (SCALAR, INLINED_SENDS), "Scalar", enhanced, {_EMPW, _COMPRESSED, _INLINE}
            ),
        },
        {
            prompt: _Mode((mprq,), strided, enhanced, {_EMPW, _COMPRESSED, _STRIDES}),
            irregular: _Mode(
                (mprq, SCALAR), "Multi-Packet RQ", enhanced, {_EMPW, _COMPRESSED, _STRIDES}
            ),
        },
        {
            prompt: _Mode((mprq, PLAIN_CQES), strided, enhanced, {_EMPW, _STRIDES}),
            irregular: _Mode(
                (mprq, _SMALL_STRIDES),
                strided,
                enhanced,
                {_EMPW, _COMPRESSED, _STRIDES, "filler_cqes"},
            ),
        },
    ]
    names = {prompt: "cx6dx", irregular: "an irregular cx6dx", vf: "vf"}
    for modes in rounds:
        ports = {end.model: ",".join(mode.arguments) for end, mode in modes.items()}
        with testpmd(guest, ports, _RINGS) as dpdk:
            dpdk.command(f"{LOSSLESS}\nstart")
            for port, (end, mode) in enumerate(modes.items()):
                told = ports[end.model] or "no arguments"
                with lab.check(f"{mode.receive} and {mode.send}, on {names[end]}, with {told}"):
                    _forward(dpdk, port, end, mode)


def _forward(dpdk: Testpmd, port: int, end: FarEnd, mode: _Mode) -> None:
    receive, send = dpdk.burst_modes(port)
    expect_equal((receive, send[: len(mode.send)]), (mode.receive, mode.send), "what DPDK chose")
    frames, before = _traffic(), Counter(end.model.stats())
    end.send(frames)
    _pcap.expect_frames(end.receive(len(frames)), frames)
    rises = Counter(end.model.stats()) - before
    used = {name for name in _FORMATS | mode.formats if rises[name]}
    expect_equal(sorted(used), sorted(mode.formats), "the formats that the model counted")
    if _COMPRESSED in used:
        longest = rises[_COMPRESSED] / rises["compression_sessions"]
        expect(longest > 8, f"sessions of {longest:.1f} CQEs hardly need a second array")


def _traffic() -> list[bytes]:
    """Runs of frames that are alike enough to be compressed, of lengths that change."""
    chance = random.Random(0)
    frames = _pcap.random_frames(20, PORT_MAC, PEER_MAC)
    while len(frames) < _FRAMES:
        protocol, longest = chance.choice([TCP, UDP]), chance.choice([40, 200, 1400])
        source, destination = chance.choice([("192.0.2.1", "192.0.2.2"), ("fd00::1", "fd00::2")])
        for _ in range(chance.choice([1, 2, 9, 100, 150])):
            payload = chance.randbytes(chance.randint(18, longest))
            frames.append(
                bytes(Frame(payload, protocol, source, destination, chance.getrandbits(16)))
            )
    return frames
