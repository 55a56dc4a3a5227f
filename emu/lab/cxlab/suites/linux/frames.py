"""Frames for Linux to count. They are for an address that no port has, so none is answered."""

import struct

_IPV4 = 0x0800
_VLAN = 0x8100
_UDP = 17
_SOURCE_MAC = "02:00:00:00:00:77"
_ADDRESSES = bytes([192, 0, 2, 1, 198, 51, 100, 1])


def udp(
    mac: str, source: int = 7, destination: int = 9, size: int = 100, vlan: int | None = None
) -> bytes:
    """A frame of `size` bytes, and 4 more with a tag, between two UDP ports."""
    tag = struct.pack("!HH", _VLAN, vlan) if vlan else b""
    ethernet = bytes.fromhex((mac + _SOURCE_MAC).replace(":", "")) + tag + _IPV4.to_bytes(2)
    length = size - 14

    def header(checksum: int) -> bytes:
        return struct.pack("!BxHxxxxBBH", 0x45, length, 64, _UDP, checksum) + _ADDRESSES

    ip = header(-sum(struct.unpack("!10H", header(0))) % 0xFFFF)
    datagram = struct.pack("!HHHxx", source, destination, length - len(ip))
    return (ethernet + ip + datagram).ljust(size + len(tag), b"\0")
