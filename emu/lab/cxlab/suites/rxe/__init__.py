"""cxpmd's RC against Linux's Soft-RoCE, which makes and checks every packet in software."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass, replace

from ... import Guest, Lab, Machine, Model, Nic, expect, expect_equal, wait_until
from .._health import expect_quiet_kernel
from .._rdma import exchange, peer
from .._rdma.peer import Peer, Request
from . import tshark

_SECONDS = 300
_RNR_SECONDS = 45
_VLAN = 5
_FAULTS = "loss=0.03,reorder=0.03,dup=0.03"
_FAULTY_ROUNDS = 3
# Soft-RoCE answers only when the guest runs, so the timeout is about a second.
_SETTINGS = peer.Settings(dc=False, timeout=18)


def _with_equal_segments(request: Request) -> Request:
    """The rxe provider's `ibv_wr_set_sge_list` takes every segment to be as long as the first."""
    if len(request.segments) < 2:
        return request
    start = request.segments[0][0]
    return replace(request, segments=tuple((start + 800 * at, 701) for at in range(3)))


_FROM_SOFT_ROCE = {name: _with_equal_segments(one) for name, one in exchange.REQUESTS.items()}
# Soft-RoCE's requester gives up with a warning if a response arrives after it has begun to retry.
_WITHOUT_RESPONSES = {
    name: one for name, one in _FROM_SOFT_ROCE.items() if one.operation in ("send", "write")
}


@dataclass(frozen=True)
class _Cable:
    """A card on vfio-pci, and the Ethernet port that Soft-RoCE uses at the other end."""

    guest: Guest
    number: int

    @property
    def card(self) -> Model:
        return self.guest.nics[2 * self.number]

    @property
    def rxe(self) -> str:
        return f"rxe{self.number}"

    def start_soft_roce(self) -> None:
        netdev = self.guest.netdev(self.guest.nics[2 * self.number + 1])
        self.guest.run(
            f"ip link set {netdev} name cx{self.number} up\n"
            f"ip address add 10.0.{self.number}.2/24 dev cx{self.number}\n"
            f"rdma link add {self.rxe} type rxe netdev cx{self.number}\n"
            f"echo 0 > /sys/class/infiniband/{self.rxe}/ports/1/hw_counters/lifespan",
            _SECONDS,
        )

    def count(self, name: str) -> int:
        """One of Soft-RoCE's counters."""
        folder = f"/sys/class/infiniband/{self.rxe}/ports/1/hw_counters"
        return int(self.guest.output(f"cat {folder}/{name}"))

    @contextmanager
    def connected(self, options: str, address: str) -> Iterator[tuple[Peer, Peer]]:
        """cxpmd with these device options, and Soft-RoCE at that address."""
        commands = (
            f"{peer.CXPMD} {self.card.address},{options}",
            f"{peer.VERBS} {self.rxe} {address}",
        )
        jobs = [self.guest.start(f"exec {command}", interactive=True) for command in commands]
        with peer.running(jobs[0], _SETTINGS) as ours, peer.running(jobs[1], _SETTINGS) as theirs:
            exchange.connect(ours, theirs)
            yield ours, theirs


def run(lab: Lab) -> None:
    capture, good, bad = lab.folder / "sent.pcap", lab.link(), lab.link()
    # With RoCE off, a card hands RoCE frames to Linux as it does any others.
    devices = [
        f"link={good},tx_pcap={capture}",
        f"link={good},roce=off",
        f"link={bad},{_FAULTS},seed=1",
        f"link={bad},{_FAULTS},seed=2,roce=off",
    ]
    nics = [Nic(f"emu,{device}") for device in devices]
    with lab.guest(*nics, machine=Machine(timeout=1200)) as guest:
        clean, faulty = _Cable(guest, 0), _Cable(guest, 1)
        binding = "".join(f"cx-tool bind {cable.card.address}\n" for cable in (clean, faulty))
        guest.run(f"{binding}modprobe --all mlx5_core rdma_rxe ib_uverbs 8021q", _SECONDS)
        for cable in (clean, faulty):
            cable.start_soft_roce()
        _on_a_clean_cable(lab, clean)
        _on_a_faulty_cable(lab, faulty)
        with lab.check("no ICRC was wrong, no WQE failed, and the kernel did not complain"):
            for cable in (clean, faulty):
                stats = cable.card.stats()
                expect_equal([stats["rdma_bad_icrc"], stats["error_cqes"]], [0, 0], "the faults")
            expect_quiet_kernel(guest)
    tshark.check(lab, capture)


def _on_a_clean_cable(lab: Lab, cable: _Cable) -> None:
    cable.guest.run(
        f"ip link add link cx0 name tagged up type vlan id {_VLAN}\n"
        "ip address add fd00::2/64 dev tagged nodad"
    )
    networks = {
        "IPv4": ("ip=10.0.0.1/24", "10.0.0.2"),
        "IPv6 in a VLAN": (f"ip=fd00::1/64,vlan={_VLAN}", "fd00::2"),
    }
    for network, ends in networks.items():
        with cable.connected(*ends) as (ours, theirs):
            with lab.check(f"{network}: cxpmd's requests are verified at Soft-RoCE"):
                exchange.verify(lab, "rc", ours, theirs)
            with lab.check(f"{network}: Soft-RoCE's requests are verified at cxpmd"):
                exchange.verify(lab, "rc", theirs, ours, _FROM_SOFT_ROCE)
            with lab.check(f"{network}: each end waits while the other has no receive posted"):
                _outrun_the_receiver(cable, ours, theirs, "send_rnr_err")
                _outrun_the_receiver(cable, theirs, ours, "rcvd_rnr_err")
    with lab.check("Soft-RoCE took every packet that cxpmd's card sent"):
        sent = cable.card.stats()["rdma_frames_out"]
        expect_equal(cable.count("rcvd_pkts"), sent, "what Soft-RoCE counted")


def _outrun_the_receiver(cable: _Cable, sender: Peer, receiver: Peer, naks: str) -> None:
    """`naks` is Soft-RoCE's count of the RNR NAKs that this gives."""
    numbers = list(range(receiver.settings.buffers + 2))
    before = cable.count(naks)
    sender.tell("rc", [asdict(Request("send", ((0, 8),), 0, immediate=n)) for n in numbers])
    wait_until(lambda: cable.count(naks) >= before + 3, _RNR_SECONDS, "RNR NAKs")
    arrivals = receiver.ask("receive", len(numbers))
    expect_equal([arrival["immediate"] for arrival in arrivals], numbers, "what arrived")


def _on_a_faulty_cable(lab: Lab, cable: _Cable) -> None:
    with lab.check(f"with {_FAULTS}, both ends' requests are verified"):
        with cable.connected("ip=10.0.1.1/24", "10.0.1.2") as (ours, theirs):
            for _ in range(_FAULTY_ROUNDS):
                exchange.verify(lab, "rc", ours, theirs)
                exchange.verify(lab, "rc", theirs, ours, _WITHOUT_RESPONSES)
        recoveries = {
            "the model sent a packet again": cable.card.stats()["rdma_retransmissions"],
            "Soft-RoCE saw a gap": cable.count("out_of_seq_request"),
            "Soft-RoCE saw a duplicate": cable.count("duplicate_request"),
            "Soft-RoCE had to retry": cable.count("completer_retry_err"),
        }
        for what, count in recoveries.items():
            expect(count > 0, f"it never happened that {what}")
