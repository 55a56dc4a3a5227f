"""A NIC whose far end is the suite: it sends frames when it likes, and reads what comes back."""

import fcntl
import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from .. import Lab, Model, Nic, wait_until
from . import _pcap
from ._frames import PORT_MAC

_SECONDS = 60
_PIPE_BYTES = 1 << 20


class FarEnd:
    """The suite's end of the cable to `model`."""

    def __init__(self, model: Model, pipe: int, sent: Path) -> None:
        self.model = model
        self._pipe = pipe
        self._sent = sent
        self._taken = 0

    def send(self, frames: Sequence[bytes]) -> None:
        """Returns once the NIC has received or dropped them all. They wait for buffers."""
        expected = self.model.stats()["frames_in"] + len(frames)
        unwritten = _pcap.records(frames)

        def taken() -> bool:
            nonlocal unwritten
            with suppress(BlockingIOError):
                unwritten = unwritten[os.write(self._pipe, unwritten) :]
            return not unwritten and self.model.stats()["frames_in"] >= expected

        wait_until(taken, _SECONDS, f"{self.model.address} to take {len(frames)} frames")

    def receive(self, count: int = 0) -> list[bytes]:
        """What the NIC has sent since the last call, once that is at least `count` frames."""
        expected = self._taken + count
        what = f"{self.model.address} to send {count} frames"
        wait_until(lambda: self.model.stats()["frames_out"] >= expected, _SECONDS, what)
        self.model.flush()
        frames = _pcap.read(self._sent)
        fresh, self._taken = frames[self._taken :], len(frames)
        return fresh


@dataclass(frozen=True)
class Cable:
    """Give `nic` to a guest, and that guest's model of it to `plug`."""

    nic: Nic
    plug: Callable[[Model], FarEnd]


@contextmanager
def cable(lab: Lab, name: str, options: str = "") -> Iterator[Cable]:
    """`options` are further ones for the model. Its address is `PORT_MAC`."""
    path, sent = lab.folder / f"{name}.pipe", lab.folder / f"{name}-out.pcap"
    os.mkfifo(path)
    # Open for reading too, so that it need not wait for the model.
    pipe = os.open(path, os.O_RDWR | os.O_NONBLOCK)
    try:
        fcntl.fcntl(pipe, fcntl.F_SETPIPE_SZ, _PIPE_BYTES)
        os.write(pipe, _pcap.HEADER)
        device = f"emu,mac={PORT_MAC},rx_pcap={path},tx_pcap={sent},{options}".rstrip(",")
        yield Cable(Nic(device), lambda model: FarEnd(model, pipe, sent))
    finally:
        os.close(pipe)
