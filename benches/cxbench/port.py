"""A model NIC with endless input, and what it saw of one run."""

import os
import struct
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

from cxlab import Model, Nic, expect, expect_equal, wait_until

from .works import Traffic, Work

SECONDS = 600
"""How long a start or a run may take on a busy host."""

_MAC = "02:00:00:00:00:01"
# Where the generator's frames go.
_GENERATED_IP, _GENERATED_PORT = bytes([198, 19, 0, 1]), 9
_VXLAN_HEADERS_LEN = 50
_TAG_LEN = 4
_FILE_HEADER_LEN, _RECORD_HEADER_LEN = 24, 16
_BUS = ["bus_send_wqe_bytes", "bus_receive_wqe_bytes", "bus_cqe_bytes", "bus_doorbell_bytes"]
_SEND_FORMATS = ["wqes_send", "wqes_inline_header", "inline_segments", "tags_inserted"]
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

    @property
    def mean_burst(self) -> float:
        """Both programs ring one send doorbell for each poll that found packets."""
        return self.packets / self.counts["doorbells"]

    def details(self) -> Iterator[str]:
        """What a reader of the log needs to tell the modes apart."""
        yield f"{self.bus_bytes:.1f} bus bytes"
        if sessions := self.counts["compression_sessions"]:
            yield f"sessions of {self.counts['compressed_cqes'] / sessions:.1f}"
        if self.counts["frames_out"]:
            yield f"bursts of {self.mean_burst:.2f}"
        yield from filter(self.uses, _SEND_FORMATS)

    def uses(self, counter: str) -> bool:
        """Whether most packets were in the format that `counter` counts."""
        return self.counts[counter] > self.packets / 2


def nic(traffic: Traffic, capture: Path) -> Nic:
    """A NIC for `Port`."""
    options = {"gen": traffic.size, "batch": traffic.batch}
    options |= {"gen_vlan": traffic.vlan, "gen_vxlan": traffic.vni}
    generator = ",".join(f"{key}={value}" for key, value in options.items() if value is not None)
    return Nic(f"emu,mac={_MAC},{generator},tx_pcap={capture}", hold=True)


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

    def trickle(self, packets: int) -> int:
        """Lets at least `packets` arrive, and as few more as it can. Gives their number."""

        def enough() -> bool:
            self.model.release()
            self.model.hold()
            return self.count("frames_received") >= packets

        self._wait(enough)
        self._wait(lambda: self.count("frames_out") >= self.count("frames_received"))
        return self.count("frames_received")

    def finish(self, work: Work, received: int, sent: int) -> Seen:
        """Ends a run. Fails unless the counts equal the model's, and every sent frame is intact."""
        self._wait(lambda: self.count("frames_out") >= sent)
        self.model.flush()
        now = Counter(self.model.stats())
        counts, self._before = now - self._before, now
        trouble = {name: count for name, count in counts.items() if name.startswith(_TROUBLE)}
        expect_equal(trouble, {}, "the model's trouble")
        seen = (counts["frames_received"], counts["frames_out"])
        expect_equal((received, sent), seen, "what the program received and sent")
        frames = self._take_sent(_sent_len(work))
        expect_equal(frames.total(), sent, "the number of frames on the wire")
        for frame in frames:
            expect(_is_intact(frame, work), f"{work.mode} sent a damaged frame: {frame.hex()}")
        return Seen(counts)

    def _take_sent(self, frame_len: int) -> Counter[bytes]:
        with self._capture.open("rb") as capture:
            capture.seek(self._read)
            records = capture.read()
        self._read += len(records)
        # This only frees disk space: the model keeps its offset, so later frames follow a hole.
        os.truncate(self._capture, 0)
        record_len = _RECORD_HEADER_LEN + frame_len
        expect(len(records) % record_len == 0, f"not every sent frame has {frame_len} bytes")
        starts = range(_RECORD_HEADER_LEN, len(records), record_len)
        return Counter(records[start : start + frame_len] for start in starts)

    def _wait(self, condition: Callable[[], bool]) -> None:
        wait_until(condition, SECONDS, f"the frames of {self.model.address}")


def _sent_len(work: Work) -> int:
    """Tagged traffic is stripped."""
    tags = (work.inserted_vlan is not None) - (work.traffic.vlan is not None)
    return work.traffic.size + tags * _TAG_LEN


def _is_intact(frame: bytes, work: Work) -> bool:
    """Checks the tag, the direction of each header, and both checksums.

    `txonly` makes its own frames, with no UDP checksum, as in testpmd.
    """
    if work.traffic.vni is not None:
        frame = frame[_VXLAN_HEADERS_LEN:]
    tag = b"" if work.inserted_vlan is None else b"\x81\x00" + work.inserted_vlan.to_bytes(2)
    types, packet = frame[12 : 14 + len(tag)], frame[14 + len(tag) :]
    destination, source, ip, udp = frame[:6], frame[6:12], packet[:20], packet[20:]
    own = destination if work.mode == "io" else source
    end = (ip[12:16], udp[:2]) if work.mode == "5tswap" else (ip[16:], udp[2:4])
    pseudo_header = ip[12:] + b"\0" + ip[9:10] + udp[4:6]
    is_generated = end == (_GENERATED_IP, _GENERATED_PORT.to_bytes(2))
    return (
        own.hex(":") == _MAC
        and types == tag + b"\x08\x00"
        and int.from_bytes(udp[4:6]) == len(udp)
        and _has_valid_checksum(ip)
        and (work.mode == "txonly" or (is_generated and _has_valid_checksum(pseudo_header + udp)))
    )


def _has_valid_checksum(data: bytes) -> bool:
    words: tuple[int, ...] = struct.unpack(f">{len(data) // 2}H", data)
    return sum(words) % 0xFFFF == 0
