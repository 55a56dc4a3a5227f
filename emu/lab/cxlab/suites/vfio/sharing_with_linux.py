"""A card goes from mlx5_core to cxpmd and back, cabled to one that Linux drives throughout."""

from ... import Guest, Lab, Model, expect, expect_equal
from .. import _pcap
from .._health import expect_quiet_kernel
from .steps import (
    OTHER_MAC,
    OUR_MAC,
    SECONDS,
    driver,
    expect_fault,
    expect_refusal,
    stop,
    sysfs,
    testpmd,
)

# Fewer than a ring holds, so that none is dropped however slowly the guest runs.
_FRAMES = 200
_MAC_LENGTH = 6
_OUR_IP, _PEER_IP = "192.0.2.1", "192.0.2.2"
_AT_PEER = "ip netns exec peer"


def run(lab: Lab, guest: Guest, card: Model, peer: Model) -> None:
    # With IPv6, any interface that is up has routes, and sends frames of its own.
    quiet = "sysctl -q net.ipv6.conf.default.disable_ipv6=1"
    guest.run(f"{quiet}; ip netns add peer; {_AT_PEER} {quiet}; modprobe mlx5_core", 2 * SECONDS)
    ours, theirs = guest.netdev(card), guest.netdev(peer)
    guest.run(f"ip link set {theirs} netns peer name peer0; ip -n peer link set peer0 up", SECONDS)

    with lab.check("fault: still bound to mlx5_core"):
        words = ("still bound to mlx5_core", "DPDK", f"cx-tool bind {card.address}")
        expect_fault(guest, card.address, *words)
        listed = guest.output(f"cx-tool list | grep {card.address}").split()
        expect_equal(listed[4:6], ["mlx5_core", ours], "its driver and interface")
    _check_bind_guards(lab, guest, card, peer, ours)
    with lab.check("cx-testpmd answers every frame from a NIC that Linux drives"):
        _exchange(lab, guest, card)
    with lab.check("handed back, the card works under mlx5_core"):
        guest.run(f"cx-tool unbind {card.address}", SECONDS)
        expect_equal(driver(guest, card), "mlx5_core", "its driver")
        ours = guest.netdev(card)
        guest.run(f"ip address add {_OUR_IP}/24 dev {ours}; ip link set {ours} up", SECONDS)
        guest.run(f"ip -n peer address add {_PEER_IP}/24 dev peer0")
        guest.run(f"ping -c 3 -i 0.2 -s 1400 -w {SECONDS // 2} {_PEER_IP}", SECONDS)
    with lab.check("the kernel logged no complaint, and no DMA faulted"):
        expect_quiet_kernel(guest)
        expect_equal(card.stats()["dma_faults"], 0, "the count of DMA faults")


def _check_bind_guards(lab: Lab, guest: Guest, card: Model, peer: Model, interface: str) -> None:
    bind = f"cx-tool bind {card.address}"
    with lab.check("bind refuses an interface that is up"):
        guest.run(f"ip link set {interface} up", SECONDS)
        expect_refusal(guest, bind, f"{interface} is up", "--force")
    with lab.check("bind refuses an interface that carries a route"):
        guest.run(f"ip address add {_OUR_IP}/24 dev {interface}")
        expect_refusal(guest, bind, f"{interface} carries a route", "--force")
        expect(interface in guest.output(f"ip route get {_PEER_IP}"), "the route is gone")
    with lab.check("bind refuses an interface in another network namespace"):
        expect_refusal(guest, f"cx-tool bind {peer.address}", "another network namespace")
    with lab.check("bind refuses a PF that sysfs shows with live VFs, even if forced"):
        # The model has no SR-IOV, so this one attribute is laid over the function's own.
        overlay = f"mount -t overlay -o lowerdir=/tmp/pf:. overlay $PWD; {bind} --force"
        guest.run("modprobe overlay; mkdir /tmp/pf; echo 2 > /tmp/pf/sriov_numvfs")
        staged = f"cd {sysfs(card)}; unshare --mount sh -ec '{overlay}'"
        expect_refusal(guest, staged, "2 live VFs", "bind a VF instead")
        expect_equal(driver(guest, card), "mlx5_core", "its driver")
    with lab.check("bind --force takes it"):
        guest.run(f"{bind} --force", SECONDS)
        expect_equal(driver(guest, card), "vfio-pci", "its driver")


def _exchange(lab: Lab, guest: Guest, card: Model) -> None:
    frames = _pcap.random_frames(_FRAMES, OUR_MAC, OTHER_MAC)
    _pcap.write(lab.shared / "asked.pcap", frames)
    with testpmd(guest, card, options="--forward-mode macswap") as job:
        capture = f"tcpdump -i peer0 -p -Q in -Z root -s 2048 -c {_FRAMES} -w answered.pcap"
        listener = guest.start(f"exec {_AT_PEER} {capture}")
        listener.wait_for("listening on", SECONDS)
        # Linux has a send queue for each CPU, so a sender that changes CPU can reorder frames.
        guest.run(f"{_AT_PEER} taskset 1 tcpreplay -i peer0 --topspeed asked.pcap", SECONDS)
        listener.wait(SECONDS)
        expect_equal(stop(job), (_FRAMES, _FRAMES), "what it says that it received and sent")
    _pcap.expect_frames(_pcap.read(lab.shared / "answered.pcap"), list(map(_swapped, frames)))


def _swapped(frame: bytes) -> bytes:
    return frame[_MAC_LENGTH : 2 * _MAC_LENGTH] + frame[:_MAC_LENGTH] + frame[2 * _MAC_LENGTH :]
