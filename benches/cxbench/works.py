"""What each Ethernet row has the two testpmds do, and the modes in which DPDK is tried."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field

from cxlab.suites._dpdk import INLINED_SENDS, MULTI_PACKET_RECEIVE, PLAIN_CQES, SCALAR

BURST = 32
SINGLE_SENDS = "txq_mpw_en=0"

_MARK, _STRIPPED_VLAN, _INSERTED_VLAN = 7, 5, 6


@dataclass(frozen=True)
class Traffic:
    """The frames that the model's generator makes."""

    size: int = 64
    vlan: int | None = None
    vni: int | None = None
    batch: int | None = None
    """How many arrive together, once the last ones are back. `None` keeps the ring full."""


@dataclass(frozen=True)
class Setup:
    """How a port is set up, in words that both programs know."""

    options: str = ""
    dpdk_options: str = ""
    while_stopped: str = ""
    rules: str = ""


@dataclass(frozen=True)
class Work:
    """One run of either program."""

    mode: str = "io"
    burst: int = BURST
    packets: int = 200_000
    traffic: Traffic = field(default_factory=Traffic)
    setup: Setup = field(default_factory=Setup)
    shows: Callable[[Sequence[str]], bool] | None = None
    """Whether the verbose lines of received packets have what the setup is for."""
    inserted_vlan: int | None = None
    compresses: bool = True
    """Whether CQEs are compressed unless a device argument forbids it."""


@dataclass(frozen=True)
class Case:
    """A row. Modes are device arguments, by the name that the table gives them."""

    work: Work
    modes: Mapping[str, str]
    send_modes: Mapping[str, str] = field(default_factory=dict)
    """Each is added to the cheapest of `modes`."""
    only_send_modes: bool = False
    """Whether `modes` serve only to find that one."""
    our_mode: str = ""


def _all_have(text: str) -> Callable[[Sequence[str]], bool]:
    return lambda lines: all(f" - {text} " in line for line in lines)


def _times_rise(lines: Sequence[str]) -> bool:
    times = [int(time) for time in re.findall(r" - timestamp (\d+)", "".join(lines))]
    return len(times) == len(lines) and times == sorted(times) and 0 < times[0] < times[-1]


def _is_inner(lines: Sequence[str]) -> bool:
    """Only the inner headers differ, so only their hashes do."""
    hashes = set(re.findall(r"RSS hash=(\w+)", "".join(lines)))
    words = ("TUNNEL_VXLAN", "INNER_L4_UDP", "RX_IP_CKSUM_GOOD", "RX_L4_CKSUM_GOOD")
    return len(hashes) > min(len(lines), 100) // 2 and all(
        word in line for line in lines for word in words
    )


def _plain(modes: Mapping[str, str]) -> dict[str, str]:
    return {name: mode for name, mode in modes.items() if PLAIN_CQES in mode}


_STRIDES = MULTI_PACKET_RECEIVE
_VECTOR = {
    "vector, compressed": "",
    "vector, plain": PLAIN_CQES,
    "vector, multi-packet, compressed": f"{_STRIDES},mprq_log_stride_num=9",
    "vector, multi-packet without copies, plain": f"{_STRIDES},mprq_max_memcpy_len=0,{PLAIN_CQES}",
}
# DPDK chains only in its scalar code. With multi-packet receive, a long frame is one segment.
_CHAINING = {"scalar, compressed": SCALAR, "scalar, plain": f"{SCALAR},{PLAIN_CQES}"}
_SCALAR = _CHAINING | {"scalar, multi-packet, compressed": f"{SCALAR},{_STRIDES}"}
_RECEIVE = _VECTOR | _SCALAR
# With few packets a poll, refilling the ring less often can save DPDK more than a copy costs.
_FEW = {"scalar, multi-packet, plain": f"{SCALAR},{_STRIDES},mprq_log_stride_num=9,{PLAIN_CQES}"}
_INLINED = {"inlined": INLINED_SENDS}
_SINGLE = {"single sends": SINGLE_SENDS}

_IO = Work()
_MARKING = Work(
    setup=Setup(
        rules="flow create 0 ingress pattern eth / ipv4 / udp / end "
        f"actions mark id {_MARK} / queue index 0 / end"
    ),
    shows=_all_have(f"FDIR matched ID={_MARK:#x}"),
)
_STRIPPING = Work(
    traffic=Traffic(vlan=_STRIPPED_VLAN),
    setup=Setup(options="--enable-hw-vlan-strip"),
    shows=_all_have(f"VLAN tci={_STRIPPED_VLAN:#x}"),
)
_STAMPING = Work(setup=Setup(options="--enable-rx-timestamp"), shows=_times_rise, compresses=False)
_TUNNELED = Work(
    # Around frames of 64 bytes.
    traffic=Traffic(size=114, vni=42),
    setup=Setup(
        options="--enable-rx-cksum",
        # DPDK's testpmd asks for no hashes on a port with one queue. Idle polls are not counted.
        dpdk_options="--rxq=2 --txq=2",
        rules="flow create 0 ingress pattern eth / ipv4 / udp / vxlan / eth / ipv4 / udp / end "
        "actions rss level 2 types ipv4-udp end queues 0 end / end",
    ),
    shows=_is_inner,
)
# Send offloads are set by commands, since --tx-offloads would turn off DPDK's fast free.
_INSERTING = Work(
    "mac",
    setup=Setup(while_stopped=f"tx_vlan set 0 {_INSERTED_VLAN}"),
    inserted_vlan=_INSERTED_VLAN,
)
_SUMMING = Work("csum", setup=Setup(while_stopped="csum set ip hw 0\ncsum set udp hw 0"))
_CHAINED = Work(
    packets=10_000,
    traffic=Traffic(size=9000),
    setup=Setup(
        options="--max-pkt-len=9018 --mbuf-size=2176 --enable-scatter",
        while_stopped="port config 0 tx_offload multi_segs on",
    ),
    shows=_all_have("length=9000 - nb_segs=5"),
)
_LIGHT_1 = Work(packets=15_000, traffic=Traffic(batch=1), compresses=False)
_LIGHT_4 = Work(packets=60_000, traffic=Traffic(batch=4))

# In full bursts, `eth-io` shows that DPDK's scalar code costs far more than its vector code, so the
# rows that only add work to it do not try that again.
CASES = {
    "eth-io": Case(_IO, _RECEIVE, _SINGLE),
    "eth-io-plain-cqe": Case(_IO, _plain(_RECEIVE), our_mode=PLAIN_CQES),
    "eth-macswap": Case(Work("macswap"), _VECTOR),
    "eth-rx": Case(Work("rxonly"), _VECTOR),
    # It has no input to hold back, so its run is long enough to make its start and stop negligible.
    "eth-tx": Case(
        Work("txonly", packets=1_000_000, compresses=False),
        {"multi-packet WQEs": ""} | _INLINED | _SINGLE,
    ),
    "eth-io-inline": Case(_IO, _RECEIVE, _INLINED, only_send_modes=True, our_mode=INLINED_SENDS),
    # DPDK's vector code rounds a burst of one down to none.
    "eth-io-burst1": Case(Work(burst=1, packets=15_000), _SCALAR | _FEW, _SINGLE),
    "eth-pcie": Case(_IO, _RECEIVE, our_mode=f"{_STRIDES},mprq_log_stride_num=8"),
    "eth-mark": Case(_MARKING, _VECTOR),
    "eth-vlan-strip": Case(_STRIPPING, _VECTOR),
    "eth-timestamp": Case(_STAMPING, _plain(_VECTOR)),
    "eth-vxlan-rss": Case(_TUNNELED, _VECTOR),
    "eth-vlan-insert": Case(_INSERTING, _VECTOR, _INLINED | _SINGLE),
    "eth-csum": Case(_SUMMING, _VECTOR, _SINGLE),
    "eth-5tswap": Case(Work("5tswap"), _VECTOR),
    "eth-chained": Case(_CHAINED, _CHAINING, _SINGLE),
    "eth-light-1": Case(_LIGHT_1, _RECEIVE | _FEW, _INLINED | _SINGLE),
    "eth-light-4": Case(_LIGHT_4, _RECEIVE | _FEW, _INLINED | _SINGLE),
}
