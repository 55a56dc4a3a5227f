"""Frames for Linux to count. They are for an address that no port has, so none is answered."""

import struct

_IPV4 = 0x0800
_VLAN = 0x8100
_MAC_CONTROL = 0x8808
_UDP = 17
_SOURCE_MAC = "02:00:00:00:00:77"
_ADDRESSES = bytes([192, 0, 2, 1, 198, 51, 100, 1])


def udp(
    mac: str,
    source: int = 7,
    destination: int = 9,
    size: int = 100,
    vlan: int | None = None,
    dscp: int = 0,
) -> bytes:
    """A frame of `size` bytes, and 4 more with a tag, between two UDP ports."""
    tag = struct.pack("!HH", _VLAN, vlan) if vlan else b""
    ethernet = _addresses(mac) + tag + _IPV4.to_bytes(2)
    length = size - 14

    def header(checksum: int) -> bytes:
        return struct.pack("!BBHxxxxBBH", 0x45, dscp << 2, length, 64, _UDP, checksum) + _ADDRESSES

    ip = header(-sum(struct.unpack("!10H", header(0))) % 0xFFFF)
    datagram = struct.pack("!HHHxx", source, destination, length - len(ip))
    return (ethernet + ip + datagram).ljust(size + len(tag), b"\0")


def pause(quanta: int) -> bytes:
    """Asks for a pause of the whole port."""
    return _mac_control(0x0001, quanta)


def priority_pause(priority: int, quanta: int) -> bytes:
    """Asks for a pause of one priority."""
    return _mac_control(0x0101, 1 << priority, *[0] * priority, quanta)


def _mac_control(*words: int) -> bytes:
    body = struct.pack(f"!H{len(words)}H", _MAC_CONTROL, *words)
    return (_addresses("01:80:c2:00:00:01") + body).ljust(60, b"\0")


def _addresses(destination: str) -> bytes:
    return bytes.fromhex((destination + _SOURCE_MAC).replace(":", ""))
