"""A model NIC with endless input, and what it saw of one run."""

import os
import struct
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from cxlab import Model, Nic, expect, expect_equal, wait_until

FRAME_LEN = 64
SECONDS = 600
"""How long a start or a run may take on a busy host."""

_MAC = "02:00:00:00:00:01"
_FILE_HEADER_LEN, _RECORD_HEADER_LEN = 24, 16
_BUS = ["bus_send_wqe_bytes", "bus_receive_wqe_bytes", "bus_cqe_bytes", "bus_doorbell_bytes"]
_TROUBLE = ("dropped_", "unsent_", "error_cqes", "dma_faults", "cq_overruns")


@dataclass(frozen=True)
class Seen:
    """The model's counts over one run."""

    counts: Counter[str]

    @property
    def packets(self) -> int:
        return max(self.counts["frames_received"], self.counts["frames_out"])

    @property
    def bus_bytes(self) -> float:
        """Descriptors, completions and doorbells, for each packet."""
        return sum(self.counts[name] for name in _BUS) / self.packets

    def uses(self, counter: str) -> bool:
        """Whether most packets were in the format that `counter` counts."""
        return self.counts[counter] > self.packets / 2


def nic(capture: Path) -> Nic:
    """A NIC for `Port`."""
    return Nic(f"emu,mac={_MAC},gen={FRAME_LEN},tx_pcap={capture}", hold=True)


class Port:
    """Lets frames flow for a run, and checks each one that is sent."""

    def __init__(self, model: Model, capture: Path) -> None:
        self.model = model
        self._capture = capture
        self._read = _FILE_HEADER_LEN
        self._before = Counter(model.stats())

    def count(self, name: str) -> int:
        """One of the model's counts since the last run ended."""
        return self.model.stats()[name] - self._before[name]

    def flow(self, mode: str, packets: int) -> None:
        """Lets at least `packets` go through a program that is forwarding, and waits for them."""
        if mode == "txonly":
            self._wait(lambda: self.count("frames_out") >= packets)
            return
        self.model.release()
        self._wait(lambda: self.count("frames_received") >= packets)
        self.model.hold()
        if mode != "rxonly":
            self._wait(lambda: self.count("frames_out") >= self.count("frames_received"))

    def finish(self, mode: str, received: int, sent: int) -> Seen:
        """Ends a run. Fails unless the counts equal the model's, and every sent frame is intact."""
        self._wait(lambda: self.count("frames_out") >= sent)
        self.model.flush()
        now = Counter(self.model.stats())
        counts, self._before = now - self._before, now
        trouble = {name: count for name, count in counts.items() if name.startswith(_TROUBLE)}
        expect_equal(trouble, {}, "the model's trouble")
        seen = (counts["frames_received"], counts["frames_out"])
        expect_equal((received, sent), seen, "what the program received and sent")
        frames = self._take_sent()
        expect_equal(frames.total(), sent, "the number of frames on the wire")
        for frame in frames:
            expect(_is_intact(frame, mode), f"{mode} sent a damaged frame: {frame.hex()}")
        return Seen(counts)

    def _take_sent(self) -> Counter[bytes]:
        with self._capture.open("rb") as capture:
            capture.seek(self._read)
            records = capture.read()
        self._read += len(records)
        # This only frees disk space: the model keeps its offset, so later frames follow a hole.
        os.truncate(self._capture, 0)
        starts = range(_RECORD_HEADER_LEN, len(records), _RECORD_HEADER_LEN + FRAME_LEN)
        return Counter(records[start : start + FRAME_LEN] for start in starts)

    def _wait(self, condition: Callable[[], bool]) -> None:
        wait_until(condition, SECONDS, f"the frames of {self.model.address}")


def _is_intact(frame: bytes, mode: str) -> bool:
    """Checks our MAC address and both checksums. `txonly` sends no UDP checksum, as in testpmd."""
    destination, source, ip, udp = frame[:6], frame[6:12], frame[14:34], frame[34:]
    own = destination if mode == "io" else source
    pseudo_header = ip[12:] + b"\0" + ip[9:10] + udp[4:6]
    return (
        own.hex(":") == _MAC
        and frame[12:14] == b"\x08\x00"
        and int.from_bytes(udp[4:6]) == len(udp)
        and _has_valid_checksum(ip)
        and (mode == "txonly" or _has_valid_checksum(pseudo_header + udp))
    )


def _has_valid_checksum(data: bytes) -> bool:
    words: tuple[int, ...] = struct.unpack(f">{len(data) // 2}H", data)
    return sum(words) % 0xFFFF == 0
