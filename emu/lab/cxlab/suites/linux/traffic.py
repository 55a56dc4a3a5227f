"""Ping, TCP with offloads, and the counters of both."""

import hashlib
import random
import re
from collections import Counter

from ... import Lab, expect, expect_equal
from . import frames
from .port import PATIENCE, Port, expect_counts

MEGABYTE = 1_000_000
_FCS = 4
_SEGMENT = 1000
# SOL_UDP and UDP_SEGMENT.
_UDP_SEGMENT = "17:103"


def check_pair(lab: Lab, near: Port, far: Port) -> None:
    """The checks that need nothing but two ports on a cable."""
    with lab.check("ping works at 1,500 and 9,000 bytes"):
        ping_at_both_sizes(near, far)
    # From here on no ARP frame disturbs a count.
    for port, peer in ((near, far), (far, near)):
        port.run(f"ip neighbour replace {peer.ip} lladdr {peer.mac} dev cx nud permanent")
    with lab.check("ethtool -S agrees with what was sent"):
        _check_counters(near, far)
    with lab.check("10 MB arrive whole over TCP, with checksum offload and TSO"):
        features = near.run("ethtool -k cx")
        for name in ("rx-checksumming", "tx-checksumming", "tcp-segmentation-offload"):
            expect(f"{name}: on" in features, f"{name} is off")
        _, received = transfer(near, far, far.ip, 10 * MEGABYTE)
        summed = received["rx_csum_complete"] + received["rx_csum_unnecessary"]
        expect_equal(summed, received["rx_packets"], "the count of frames that the card summed")
    with lab.check("UDP is segmented too"):
        _check_udp_segments(near, far)


def ping_at_both_sizes(near: Port, far: Port) -> None:
    """Leaves both MTUs at 1,500."""
    for mtu in (9000, 1500):
        for port in (near, far):
            port.run(f"ip link set cx mtu {mtu}")
        for port in (near, far):
            port.wait_for_link()
        near.ping(far.ip, mtu)


def ping_with_inserted_tags(near: Port, far: Port) -> None:
    """`near` has `wqe_vlan_insert`, so Linux leaves its tags to the card."""
    for protocol in ("802.1Q", "802.1ad"):
        for port in (near, far):
            # Linux warns if an 802.1ad interface makes it stop stripping tags.
            port.run(
                "ethtool --offload cx rxvlan off\n"
                f"ip link add link cx name tagged up type vlan protocol {protocol} id 5\n"
                f"ip address add 10.0.5.{port.host}/24 dev tagged"
            )
        try:
            before = near.counters()
            near.ping(f"10.0.5.{far.host}")
            inserted = (near.counters() - before)["model_tags_inserted"]
            expect(inserted >= 3, f"the model inserted {inserted} tags of {protocol}")
        finally:
            for port in (near, far):
                port.run("ip link delete tagged; ethtool --offload cx rxvlan on")


def transfer(
    near: Port, far: Port, address: str, size: int, tso: str = "tso"
) -> tuple[Counter[str], Counter[str]]:
    """Sends a file by TCP, with the kind of `tso` that Linux's counters name, and checks it.

    Gives the rises of both ports' counters.
    """
    data = random.Random(size).randbytes(size)
    (near.lab.shared / "sent").write_bytes(data)
    family, host = ("TCP6", f"[{address}]") if ":" in address else ("TCP4", address)
    before = near.counters(), far.counters()
    server = far.start(f"socat -d -d -u -b 65536 {family}-LISTEN:5001,reuseaddr - | sha256sum")
    server.wait_for("listening on", PATIENCE)
    near.run(f"socat -u -b 65536 OPEN:sent {family}:{host}:5001")
    digest = server.wait(PATIENCE).stdout.split()[0]
    expect_equal(digest, hashlib.sha256(data).hexdigest(), "the SHA-256 of what arrived")
    errors = far.run("nstat --ignore --zeros --noupdate TcpInCsumErrors IpExtInCsumErrors")
    expect_equal(re.findall(r"Errors +(\d+)", errors), ["0", "0"], "the count of bad checksums")

    sent, received = near.counters() - before[0], far.counters() - before[1]
    by_tso = sent[f"tx_{tso}_bytes"]
    expect(by_tso > size // 2, f"only {by_tso} bytes went by TSO")
    expect_counts(sent, model_wqes_lso=sent[f"tx_{tso}_packets"], model_error_cqes=0)
    expect(sent["model_lso_segments"] > sent["model_wqes_lso"], "the model cut no WQE")
    summed = sent[
        "model_checksums_offloaded" if tso == "tso" else "model_inner_checksums_offloaded"
    ]
    expect(summed >= sent["model_lso_segments"], f"the model filled in only {summed} checksums")
    return sent, received


def _check_counters(near: Port, far: Port) -> None:
    unicast = [frames.udp(far.mac, size=size) for size in (60, 61, 500, 1514) * 5]
    broadcast = [frames.udp("ff:ff:ff:ff:ff:ff", size=70)] * 3
    # Every IPv4 host is in the group of this address.
    multicast = [frames.udp("01:00:5e:00:00:01", size=80)] * 2
    everything = unicast + broadcast + multicast
    count, size = len(everything), sum(map(len, everything))
    before = near.counters()
    received = near.send(everything, to=far)
    for side, rises in (("tx", near.counters() - before), ("rx", received)):
        expected = {
            "packets": count,
            "bytes": size,
            "packets_phy": count,
            "bytes_phy": size + count * _FCS,
            "broadcast_phy": len(broadcast),
            "multicast_phy": len(multicast),
        }
        for cast, sent in {"uni": unicast, "broad": broadcast, "multi": multicast}.items():
            expected[f"vport_{cast}cast_packets"] = len(sent)
            expected[f"vport_{cast}cast_bytes"] = sum(map(len, sent))
        expect_counts(rises, **{f"{side}_{name}": value for name, value in expected.items()})


def _check_udp_segments(near: Port, far: Port) -> None:
    data = random.Random(0).randbytes(4 * _SEGMENT)
    (near.lab.shared / "sent").write_bytes(data)
    before = near.counters()
    server = far.start(f"exec socat -d -d -u UDP4-RECV:5002,readbytes={len(data)} CREATE:arrived")
    server.wait_for("starting data transfer", PATIENCE)
    near.run(f"socat -u OPEN:sent UDP4:{far.ip}:5002,setsockopt-int={_UDP_SEGMENT}:{_SEGMENT}")
    server.wait(PATIENCE)
    expect((near.lab.shared / "arrived").read_bytes() == data, "other bytes arrived")
    expect_counts(near.counters() - before, model_wqes_lso=1, model_lso_segments=4)


def check_ipv6(lab: Lab, near: Port, far: Port) -> None:
    """The ports are not quiet after it."""
    with lab.check("TSO works over IPv6, by checksums that Linux verifies in software"):
        for port in (near, far):
            port.run(
                "sysctl -q net.ipv6.conf.cx.disable_ipv6=0\n"
                f"ip address add fd00::{port.host}/64 dev cx nodad\n"
                "ethtool -K cx rx off"
            )
        _, received = transfer(near, far, f"fd00::{far.host}", MEGABYTE)
        expect_counts(received, rx_csum_complete=0, rx_csum_unnecessary=0)
