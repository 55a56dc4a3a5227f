"""The frames that both programs are given."""

from dataclasses import replace

from .._frames import PEER_MAC, TCP, Frame

_ICMP_ECHO = "0800 4500001c 00000000 40018eab c0000201 c6336401 0800f7fc 00010002"
_ARP_REQUEST = "0806 00010800 06040001 020000000002 c0000201 000000000000 c6336401"
_SHORTEST = 60


def _raw(to_mac: str, rest: str) -> bytes:
    return bytes.fromhex((to_mac + PEER_MAC).replace(":", "") + rest).ljust(_SHORTEST, b"\0")


def frames() -> list[bytes]:
    """124 that all differ, of which two are too long for an MTU of 1,500."""
    plain = Frame()
    udp = [Frame(bytes(range(20 + n)), source=f"192.0.2.{n}", source_port=n) for n in range(1, 91)]
    web = [Frame(bytes(700 + n), TCP, source_port=n, destination_port=80) for n in range(10)]
    six = [Frame(source="2001:db8::1", destination=f"2001:db8::{n}") for n in range(2, 12)]
    tagged = [Frame(vlan=vlan) for vlan in range(5, 9)]
    damaged = [
        replace(plain, protocol=protocol, bad_ip_checksum=bad, bad_transport_checksum=not bad)
        for protocol in (plain.protocol, TCP)
        for bad in (False, True)
    ]
    groups = [Frame(to_mac=mac) for mac in ("01:00:5e:00:00:05", "01:00:5e:00:00:06")]
    long = [Frame(bytes(length)) for length in (2000, 2900)]
    built = [bytes(frame) for frame in udp + web + six + tagged + damaged + groups + long]
    return [*built, _raw(plain.to_mac, _ICMP_ECHO), _raw("ff:ff:ff:ff:ff:ff", _ARP_REQUEST)]


def tunnels() -> list[bytes]:
    """Six packets in each of five tunnels over both versions of IP, and then four without one."""
    four = Frame(bytes(40), TCP, "10.0.0.1", "10.0.0.2", destination_port=80)
    six = Frame(bytes(50), source="fd00::1", destination="fd00::2")
    packets = [
        four,
        six,
        replace(four, payload=bytes(range(250)) * 4, source_port=8),
        replace(four, bad_ip_checksum=True, bad_transport_checksum=True, source_port=9),
        replace(six, protocol=TCP, bad_transport_checksum=True),
        replace(four, protocol=six.protocol, bad_transport_checksum=True),
    ]
    outers = [None, Frame(source="2001:db8::1", destination="2001:db8::2")]
    carried = [
        # DPDK's csum mode does not look into IPv6 that is directly inside IP.
        (four if tunnel == "ipip" and ":" in packet.source else packet).inside(
            tunnel, outer, key=42 + index % 2
        )
        for tunnel in ("vxlan", "geneve", "nvgre", "gre", "ipip")
        for outer in outers
        for index, packet in enumerate(packets)
    ]
    bare = [four, six, replace(four, vlan=5), Frame(destination_port=53)]
    return [bytes(frame) for frame in carried + bare]
