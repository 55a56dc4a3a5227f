"""cxpmd on vfio-pci against libmlx5 on a second NIC: their traffic, and their WQEs."""

from ... import Lab, Model, expect, expect_equal
from .._rdma import exchange, peer
from .._rdma.peer import Peer, Request, Settings
from .device import Device

_SEGMENT = 16
_VLAN = 5
# The bytes of a segment that are addresses or numbers, and so each driver's own.
_QPN = range(4, 7)
_DCT_NUMBER = range(9, 12)
_MAC = range(4, 10)
_KEY_AND_ADDRESS = range(4, 16)
_ADDRESS_AND_KEY = range(12)
_GID = range(16)
# The GID's index has bits 20 to 27 of the second segment's last word.
_GID_INDEX = bytes(12) + (0xFF << 20).to_bytes(4)


def check(lab: Lab, card: Model, device: Device) -> None:
    """`card` is on vfio-pci, and cabled to `device`."""
    device.run(
        f"ip link add link cx name tagged type vlan id {_VLAN} egress-qos-map 3:3\n"
        "sysctl -q net.ipv6.conf.tagged.disable_ipv6=0\n"
        "ip address add fd00::2/64 dev tagged nodad\n"
        "ip link set tagged up"
    )
    networks = {
        "IPv4": ("ip=10.0.0.9/24", device.ip),
        "IPv6 in a VLAN": (f"ip=fd00::9/64,vlan={_VLAN}", "fd00::2"),
    }
    for network, (options, address) in networks.items():
        commands = [
            f"exec {peer.CXPMD} {card.address},{options}",
            device.in_namespace(f"{peer.VERBS} {device.name} {address}"),
        ]
        with lab.check(f"{network}: cxpmd and libmlx5 resolve each other, connect and close"):
            jobs = [device.guest.start(command, interactive=True) for command in commands]
            with peer.running(jobs[0], Settings()) as ours:
                with peer.running(jobs[1], Settings()) as theirs:
                    exchange.connect(ours, theirs)
                    _exchange(lab, network, {card: ours, device.model: theirs})


def _exchange(lab: Lab, network: str, peers: dict[Model, Peer]) -> None:
    ours, theirs = peers.values()
    for transport, service in {"dc": "DCI", "rc": "RC"}.items():
        name = f"{transport.upper()} over {network}"
        for nic in peers:
            nic.mark(name)
        with lab.check(f"{name}: cxpmd's requests are verified at libmlx5"):
            exchange.verify(lab, transport, ours, theirs)
        with lab.check(f"{name}: libmlx5's requests are verified at cxpmd"):
            exchange.verify(lab, transport, theirs, ours)
        with lab.check(f"{name}: each of {len(exchange.REQUESTS)} WQEs is libmlx5's"):
            our_wqes, their_wqes = (nic.wqes(service, name) for nic in peers)
            _compare(our_wqes, their_wqes, is_dc=transport == "dc")


def _compare(ours: list[bytes], theirs: list[bytes], is_dc: bool) -> None:
    counts = [len(ours), len(theirs)]
    expect_equal(counts, [len(exchange.REQUESTS)] * 2, "how many WQEs each card read")
    differences = []
    for (name, request), *both in zip(exchange.REQUESTS.items(), ours, theirs, strict=True):
        own = _own_bits(request, is_dc)
        masked = [
            bytes(byte & ~mask for byte, mask in zip(wqe, own.ljust(len(wqe), b"\0"), strict=False))
            for wqe in both
        ]
        if masked[0] != masked[1]:
            differences += [f"the {name}, ours first:", *(wqe.hex(" ", 4) for wqe in masked)]
    expect(not differences, "\n".join(differences))


def _own_bits(request: Request, is_dc: bool) -> bytes:
    """The bits of a request's WQE that may differ. The traffic's arrival vouches for them."""

    def segment(places: range) -> bytes:
        return bytes(0xFF * (at in places) for at in range(_SEGMENT))

    segments = [segment(_QPN)]
    if is_dc:
        next_hop = bytes(map(max, segment(_MAC), _GID_INDEX))
        segments += [segment(_DCT_NUMBER), next_hop, segment(_GID)]
    if request.operation != "send":
        segments.append(segment(_ADDRESS_AND_KEY))
    if request.operation in ("swap", "add"):
        segments.append(bytes(_SEGMENT))
    if not request.inline:
        segments += [segment(_KEY_AND_ADDRESS)] * len(request.segments)
    return b"".join(segments)
