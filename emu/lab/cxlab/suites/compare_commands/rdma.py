"""RC queue pairs, SRQs, DC targets, DC initiators and windows: each driver's whole life."""

from ... import Guest, Model
from .._rdma import peer

_ADDRESS = "10.0.0.1"
WINDOW_POOL = "cxpmd's window pool"
"""The section of the trace in which cxpmd makes one. Only its keys are compared: its queue pair
comes from the same code as any other, with settings that the other end does not use."""


def _exercise(guest: Guest, nic: Model, command: str, is_ours: bool = False) -> None:
    settings = peer.Settings(dc="cx4lx" not in nic.device)
    with peer.running(guest.start(f"exec {command}", interactive=True), settings) as alone:
        alone.ask("connect", alone.endpoint)
        alone.ask("set_min_rnr_timer", 5)
        if settings.dc:
            alone.ask("fail_stream", 1)
            if is_ours:
                nic.mark(WINDOW_POOL)
            alone.ask("bind", [0, 1])
            if is_ours:
                nic.mark("cxpmd")


def cxpmd(guest: Guest, nic: Model) -> None:
    _exercise(guest, nic, f"{peer.CXPMD} {nic.address},ip={_ADDRESS}/24", is_ours=True)


def libmlx5(guest: Guest, nic: Model) -> None:
    netdev = guest.netdev(nic)
    device = guest.output(
        f"ip address add {_ADDRESS}/24 dev {netdev}; ip link set {netdev} up\n"
        f"ls /sys/bus/pci/devices/{nic.address}/infiniband"
    )
    _exercise(guest, nic, f"{peer.VERBS} {device} {_ADDRESS}")
    guest.run(f"ip address flush dev {netdev}; ip link set {netdev} down")


OURS = [cxpmd]
THEIRS = {"libmlx5": libmlx5}
