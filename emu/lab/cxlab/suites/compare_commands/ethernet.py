"""Bring-up, Ethernet queues and steering: what each driver is made to do."""

from ... import Guest, Model

_SECONDS = 180
_QUEUES = "--rxq 2 --txq 2"


def cxpmd(guest: Guest, nic: Model) -> None:
    guest.run(f"cx-testpmd -a {nic.address} -- {_QUEUES} --duration 0.1", _SECONDS)


def linux(guest: Guest, nic: Model) -> None:
    netdev = guest.netdev(nic)
    guest.run(
        f"""
        ethtool -X {netdev} hfunc toeplitz
        ip link set {netdev} up promisc on
        ethtool -S {netdev}
        ip link set {netdev} down
        """,
        _SECONDS,
    )


OURS = [cxpmd]
THEIRS = {"Linux": linux}
