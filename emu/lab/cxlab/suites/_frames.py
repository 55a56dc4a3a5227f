"""TCP and UDP frames with right checksums, bare or in tunnels, and their RSS hash."""

import struct
from dataclasses import dataclass, replace
from ipaddress import ip_address

TCP, UDP, GRE = 6, 17, 47
PORT_MAC = "02:00:00:00:00:01"
"""Where frames go unless they say otherwise. Give it to a NIC as its `mac=`."""
PEER_MAC = "02:00:00:00:00:02"

_ETHERTYPES = {4: 0x0800, 6: 0x86DD}
_VLAN = 0x8100
_HOPS = 64
_TCP_ACK = 0x10


@dataclass(frozen=True)
class Frame:
    """`bytes(frame)` is what goes on the wire."""

    payload: bytes = bytes(32)
    protocol: int = UDP
    source: str = "192.0.2.1"
    destination: str = "198.51.100.1"
    source_port: int = 7
    destination_port: int = 9
    sequence: int = 0
    ip_id: int = 0
    vlan: int | None = None
    to_mac: str = PORT_MAC
    from_mac: str = PEER_MAC
    bad_ip_checksum: bool = False
    bad_transport_checksum: bool = False
    summed: bool = True
    """Whether UDP has a checksum."""

    def __bytes__(self) -> bytes:
        version, transport = ip_address(self.source).version, self._transport()
        tag = b"" if self.vlan is None else struct.pack("!HH", _VLAN, self.vlan)
        macs = bytes.fromhex((self.to_mac + self.from_mac).replace(":", ""))
        if version == 4:
            fields = (0x45, 20 + len(transport), self.ip_id, _HOPS, self.protocol)
            ip = struct.pack("!BxHHxxBBxx", *fields) + self._addresses
            ip = ip[:10] + _checksum(ip, self.bad_ip_checksum) + ip[12:]
        else:
            ip = struct.pack("!IHBB", 6 << 28, len(transport), self.protocol, _HOPS)
            ip += self._addresses
        return macs + tag + _ETHERTYPES[version].to_bytes(2) + ip + transport

    def inside(self, tunnel: str, outer: "Frame | None" = None, key: int = 42) -> "Frame":
        """It in `vxlan`, `geneve`, `nvgre`, or with no Ethernet header in `gre` or `ipip`."""
        outer = outer or Frame(source="203.0.113.1", destination="203.0.113.2", source_port=50_000)
        version, frame, vni = ip_address(self.source).version, bytes(self), (key << 8).to_bytes(4)
        packet, ether_type = bytes(replace(self, vlan=None))[14:], _ETHERTYPES[version].to_bytes(2)
        protocol, port, payload = {
            "vxlan": (UDP, 4789, b"\x08\0\0\0" + vni + frame),
            "geneve": (UDP, 6081, b"\0\0\x65\x58" + vni + frame),
            "nvgre": (GRE, 0, b"\x20\0\x65\x58" + vni + frame),
            "gre": (GRE, 0, b"\x20\0" + ether_type + key.to_bytes(4) + packet),
            "ipip": ({4: 4, 6: 41}[version], 0, packet),
        }[tunnel]
        return replace(
            outer, protocol=protocol, destination_port=port, payload=payload, summed=False
        )

    def toeplitz(self, key: bytes) -> int:
        """The hash of its addresses and ports."""
        data = self._addresses + struct.pack("!HH", self.source_port, self.destination_port)
        bits, value, whole_key = len(data) * 8, int.from_bytes(data), int.from_bytes(key)
        result = 0
        for bit in range(bits):
            if value >> bits - 1 - bit & 1:
                result ^= whole_key >> len(key) * 8 - 32 - bit & 0xFFFF_FFFF
        return result

    @property
    def _addresses(self) -> bytes:
        return ip_address(self.source).packed + ip_address(self.destination).packed

    def _transport(self) -> bytes:
        ports = struct.pack("!HH", self.source_port, self.destination_port)
        if self.protocol not in (TCP, UDP):
            return self.payload
        if self.protocol == UDP:
            before, after = ports + (8 + len(self.payload)).to_bytes(2), self.payload
            if not self.summed:
                return before + bytes(2) + after
        else:
            before = ports + struct.pack("!IIBBH", self.sequence, 1, 5 << 4, _TCP_ACK, 1024)
            after = bytes(2) + self.payload
        pseudo = self._addresses + struct.pack("!HH", self.protocol, len(before + after) + 2)
        return before + _checksum(pseudo + before + after, self.bad_transport_checksum) + after


def _checksum(data: bytes, spoilt: bool) -> bytes:
    total = int.from_bytes(data + bytes(len(data) % 2)) + spoilt
    return (0xFFFF - total % 0xFFFF).to_bytes(2)
