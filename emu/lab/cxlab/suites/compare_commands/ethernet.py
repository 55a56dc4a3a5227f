"""Bring-up, Ethernet queues and steering: what each driver is made to do."""

from ... import Guest, Model
from .._dpdk import MULTI_PACKET_RECEIVE, testpmd
from .._testpmd import SECONDS, at_prompt

_QUEUES = "--rxq=2 --txq=2"
_LRO = "--rss-ip --rxd=64 --enable-lro --enable-scatter --max-lro-pkt-size=16384"
_VXLAN_PORT = 8472


def _is_ancient(nic: Model) -> bool:
    """Whether its firmware is too old for DPDK, and for multi-packet queues without links."""
    return "cx4lx" in nic.device


def _is_pf(nic: Model) -> bool:
    return "vf" not in nic.device


def cxpmd(guest: Guest, nic: Model) -> None:
    for tuning in [""] if _is_ancient(nic) else ["", ",mprq_en=1"]:
        guest.run(f"cx-testpmd -a {nic.address}{tuning} -- {_QUEUES} --duration 0.1", SECONDS)
    # No real driver has LRO or inner RSS on the oldest card.
    for options in [] if _is_ancient(nic) else [_LRO, "--rss-level-inner"]:
        guest.run(f"cx-testpmd -a {nic.address} -- {_QUEUES} {options} --duration 0.1", SECONDS)
    with at_prompt(guest, f"cx-testpmd -a {nic.address} -- -i") as running:
        if _is_pf(nic):
            running.command(f"rx_vxlan_port add {_VXLAN_PORT} 0")


def linux(guest: Guest, nic: Model) -> None:
    netdev = guest.netdev(nic)
    guest.run(
        f"""
        ethtool -X {netdev} hfunc toeplitz
        ip link set {netdev} up promisc on
        ethtool -S {netdev}
        ip link add vx0 up type vxlan id 1 dstport {_VXLAN_PORT} dev {netdev}
        ip link delete vx0
        ip link set {netdev} down
        """,
        SECONDS,
    )


def dpdk(guest: Guest, nic: Model) -> None:
    if _is_ancient(nic):
        return
    with testpmd(guest, {nic: "rx_vec_en=0"}, _QUEUES) as running:
        running.command("port 0 rxq 0 stop")
    for tuning, options in ((MULTI_PACKET_RECEIVE, ""), ("", _LRO)):
        with testpmd(guest, {nic: tuning}, f"{_QUEUES} {options}"):
            pass


OURS = [cxpmd]
THEIRS = {"Linux": linux, "DPDK": dpdk}
