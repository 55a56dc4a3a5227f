"""Every kind of request from one peer to another, and what each must do to their memory."""

import itertools
import random
from collections.abc import Mapping, Sequence
from dataclasses import asdict
from typing import Any

from ... import Lab, expect, expect_equal
from .peer import Peer, Request

_WORD = 8
# Each request has this much of each region to itself.
_SLOT = 4096
# Several packets, of which the last is short and needs padding.
_LONG = 3001
_IMMEDIATE = 0x1122_3344
_OPERAND = 0x0102_0304_0506_07F8
_COMPARE = 0x1020_3040_5060_7080

_KINDS: dict[str, tuple[str, Sequence[int], dict[str, Any]]] = {
    "send": ("send", [_LONG], {}),
    "empty send": ("send", [], {}),
    "inline send": ("send", [29], {"inline": True}),
    "send with immediate": ("send", [64], {"immediate": _IMMEDIATE}),
    "gathered send": ("send", [1, 1500, 700], {}),
    "write": ("write", [_LONG], {}),
    "inline write": ("write", [60], {"inline": True}),
    "write with immediate": ("write", [_LONG], {"immediate": _IMMEDIATE}),
    "empty write with immediate": ("write", [], {"immediate": 0}),
    "gathered write": ("write", [1030, 5, 7, 1024], {}),
    "unsignalled write": ("write", [100], {"signalled": False}),
    "write on another stream": ("write", [100], {"stream": 2}),
    "read": ("read", [_LONG], {}),
    "short read": ("read", [100], {}),
    "scattered read": ("read", [3, 2000, 100], {}),
    "compare-and-swap": ("swap", [_WORD], {"operand": _OPERAND, "compare": _COMPARE}),
    "compare-and-swap that differs": ("swap", [_WORD], {"operand": _OPERAND, "compare": 1}),
    "fetch-and-add": ("add", [_WORD], {"operand": _OPERAND}),
    "fenced write": ("write", [100], {"fence": True}),
}


def _request(slot: int, operation: str, lengths: Sequence[int], options: Any) -> Request:
    # A gap parts each segment from the next.
    offsets = itertools.accumulate((length + _WORD for length in lengths), initial=slot * _SLOT)
    segments = tuple(zip(offsets, lengths, strict=False))
    return Request(operation, segments, slot * _SLOT + _WORD, **options)


REQUESTS = {name: _request(slot, *kind) for slot, (name, kind) in enumerate(_KINDS.items())}


def connect(one: Peer, other: Peer) -> None:
    """Connects both ends."""
    for peer, to in ((one, other), (other, one)):
        peer.ask("connect", to.endpoint)


def verify(
    lab: Lab, transport: str, near: Peer, far: Peer, requests: Mapping[str, Request] = REQUESTS
) -> None:
    """Has `near` post `requests` by `rc` or `dc`, and checks both regions and each arrival."""
    generator = random.Random(transport)
    own, other = (bytearray(generator.randbytes(near.settings.region_len)) for _ in range(2))
    for request in requests.values():
        if request.operation == "swap":
            other[request.remote : request.remote + _WORD] = _COMPARE.to_bytes(_WORD, "little")
    ends = {"near": (near, own), "far": (far, other)}
    for name, (peer, memory) in ends.items():
        (lab.shared / f"{name}.before").write_bytes(memory)
        peer.ask("load", f"{name}.before")

    near.ask(transport, [asdict(request) for request in requests.values()])
    arrivals = {name: _apply(request, own, other) for name, request in requests.items()}
    expected = {name: arrival for name, arrival in arrivals.items() if arrival}
    for name, arrived in zip(expected, far.ask("receive", len(expected)), strict=True):
        expect_equal(arrived, expected[name], f"the arrival of the {name}")
    for name, (peer, memory) in ends.items():
        peer.ask("save", f"{name}.after")
        found = (lab.shared / f"{name}.after").read_bytes()
        slots = {kind: slice(at * _SLOT, (at + 1) * _SLOT) for at, kind in enumerate(_KINDS)}
        wrong = [kind for kind, slot in slots.items() if found[slot] != memory[slot]]
        expect(found == memory, f"the {name} end's memory is wrong after {wrong or 'it all'}")


def _apply(request: Request, own: bytearray, other: bytearray) -> dict[str, Any] | None:
    """Does to the two regions what a request must, and gives its arrival if it has one."""
    data = b"".join(own[at : at + length] for at, length in request.segments)
    remote = slice(request.remote, request.remote + len(data))
    if request.operation in ("send", "write"):
        is_send = request.operation == "send"
        if not is_send:
            other[remote] = data
        arrival = {"operation": request.operation, "len": len(data), "immediate": request.immediate}
        arrives = is_send or request.immediate is not None
        return arrival | {"data": data.hex() if is_send else ""} if arrives else None

    fetched = other[remote]
    word = int.from_bytes(fetched, "little")
    if request.operation == "add":
        other[remote] = ((word + request.operand) % 2**64).to_bytes(_WORD, "little")
    elif request.operation == "swap" and word == request.compare:
        other[remote] = request.operand.to_bytes(_WORD, "little")
    for at, length in request.segments:
        own[at : at + length], fetched = fetched[:length], fetched[length:]
    return None
