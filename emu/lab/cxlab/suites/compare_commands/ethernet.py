"""Bring-up, Ethernet queues and steering: what each driver is made to do."""

from ... import Guest, Model
from .._dpdk import MULTI_PACKET_RECEIVE, testpmd
from .._testpmd import SECONDS

_QUEUES = "--rxq=2 --txq=2"


def _is_ancient(nic: Model) -> bool:
    """Whether its firmware is too old for DPDK, and for multi-packet queues without links."""
    return "cx4lx" in nic.device


def cxpmd(guest: Guest, nic: Model) -> None:
    for tuning in [""] if _is_ancient(nic) else ["", ",mprq_en=1"]:
        guest.run(f"cx-testpmd -a {nic.address}{tuning} -- {_QUEUES} --duration 0.1", SECONDS)


def linux(guest: Guest, nic: Model) -> None:
    netdev = guest.netdev(nic)
    guest.run(
        f"""
        ethtool -X {netdev} hfunc toeplitz
        ip link set {netdev} up promisc on
        ethtool -S {netdev}
        ip link set {netdev} down
        """,
        SECONDS,
    )


def dpdk(guest: Guest, nic: Model) -> None:
    if _is_ancient(nic):
        return
    with testpmd(guest, {nic: "rx_vec_en=0"}, _QUEUES) as running:
        running.command("port 0 rxq 0 stop")
    with testpmd(guest, {nic: MULTI_PACKET_RECEIVE}, _QUEUES):
        pass


OURS = [cxpmd]
THEIRS = {"Linux": linux, "DPDK": dpdk}
