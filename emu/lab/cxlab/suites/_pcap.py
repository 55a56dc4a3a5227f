"""Classic pcap files: making traffic, and comparing what came out with what went in."""

import random
import struct
from collections.abc import Iterable, Sequence
from pathlib import Path

from .. import LabError, expect_equal

TEST_ETHERTYPE = 0x88B5
"""IEEE's type for local experiments, which no stack answers."""

_MAGICS = (0xA1B2C3D4, 0xA1B23C4D)  # For microseconds and for nanoseconds.
_FILE_HEADER = "IHHiIII"
_RECORD_HEADER = "IIII"
_VERSION = (2, 4)
_SNAP_LENGTH = 1 << 18
_ETHERNET = 1
_SHORTEST, _LONGEST = 60, 1514
HEADER = struct.pack(f"<{_FILE_HEADER}", _MAGICS[0], *_VERSION, 0, 0, _SNAP_LENGTH, _ETHERNET)


def read(path: Path) -> list[bytes]:
    """The frames of a capture."""
    data = path.read_bytes()
    orders = [order for order in "<>" if struct.unpack_from(f"{order}I", data)[0] in _MAGICS]
    if not orders:
        raise LabError(f"{path} is not a classic pcap file")
    record = struct.Struct(orders[0] + _RECORD_HEADER)
    frames, offset = [], struct.calcsize(f"<{_FILE_HEADER}")
    while offset < len(data):
        start = offset + record.size
        offset = start + record.unpack_from(data, offset)[2]
        frames.append(data[start:offset])
    return frames


def write(path: Path, frames: Iterable[bytes]) -> Path:
    """Makes a capture, and returns its path."""
    path.write_bytes(HEADER + records(frames))
    return path


def records(frames: Iterable[bytes]) -> bytes:
    """What follows `HEADER` in a capture of these frames."""
    return b"".join(struct.pack(f"<{_RECORD_HEADER}", 0, 0, len(f), len(f)) + f for f in frames)


def random_frames(count: int, destination: str, source: str, seed: int = 0) -> list[bytes]:
    """Frames of random bytes: the shortest, the longest, then random lengths."""
    chance = random.Random(seed)
    header = bytes.fromhex((destination + source).replace(":", "")) + TEST_ETHERTYPE.to_bytes(2)
    lengths = [_SHORTEST, _LONGEST, *(chance.randint(_SHORTEST, _LONGEST) for _ in range(count))]
    return [header + chance.randbytes(length - len(header)) for length in lengths[:count]]


def expect_frames(actual: Sequence[bytes], expected: Sequence[bytes]) -> None:
    """Fails the check unless they are the same bytes in the same order."""
    for number, (found, wanted) in enumerate(zip(actual, expected, strict=False)):
        expect_equal(found.hex(), wanted.hex(), f"frame {number}")
    expect_equal(len(actual), len(expected), "the number of frames")
