"""Gives cx-emu each control line and, as QEMU would, one firmware command. Prints its `stats`."""

import mmap
import os
import socket
import struct
import time

VERSION, DMA_MAP, REGION_READ, REGION_WRITE = 1, 2, 9, 10
BAR, CONFIG = 0, 7
QUEUE_ADDRESS = PAGE = 4096
ENABLE_HCA = 0x104


def connect(path: str) -> socket.socket:
    client = socket.socket(socket.AF_UNIX)
    client.connect(path)
    return client


def ask(command: int, payload: bytes, *fds: int) -> bytes:
    socket.send_fds(
        nic, [struct.pack("=HHIII", 0, command, 16 + len(payload), 0, 0) + payload], fds
    )
    _, _, length, _, errno = struct.unpack("=HHIII", replies.read(16))
    assert errno == 0, os.strerror(errno)
    return replies.read(length - 16)


def write(region: int, offset: int, data: bytes) -> None:
    ask(REGION_WRITE, struct.pack("=QII", offset, region, len(data)) + data)


nic = connect("nic.sock")
replies = nic.makefile("rb")
ask(VERSION, struct.pack("=HH", 0, 1))
memory = os.memfd_create("queue")
os.ftruncate(memory, PAGE)
queue = mmap.mmap(memory, PAGE)
ask(DMA_MAP, struct.pack("=IIQQQ", 32, 3, 0, QUEUE_ADDRESS, PAGE), memory)
# Memory space and bus mastering, then a wait for the `initializing` bit to clear.
write(CONFIG, 4, struct.pack("<H", 6))
while ask(REGION_READ, struct.pack("=QII", 0x1FC, BAR, 4))[16] & 0x80:
    time.sleep(0.01)
# An entry of the PCIe type with 16 bytes in and out, owned by the card; the queue; its doorbell.
queue[:64] = struct.pack(">B3xI8xH38xI3xB", 7, 16, ENABLE_HCA, 16, 1)
write(BAR, 0x14, struct.pack(">I", QUEUE_ADDRESS))
write(BAR, 0x18, struct.pack(">I", 1))
while queue[63] & 1:
    time.sleep(0.01)

control = connect("control.sock").makefile("rw")
for line in ("release", "hold", "drained", "flush", "link down", "link up", "mark here", "stats"):
    print(line, file=control, flush=True)
    word, _, value = control.readline().partition(" ")
    assert word == "ok", f"{line}: {value}"
print(value)
