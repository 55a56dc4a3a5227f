"""A model NIC: one cx-emu process, and its control socket."""

import json
import socket
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from .host import LabError, Process, read_text, tail, wait_until

_ANSWER_SECONDS = 30


@dataclass(frozen=True)
class Nic:
    """A model NIC that a guest is to have."""

    device: str = "emu"
    """Its device string. Paths in it are the host's."""
    trace: bool = False
    """Whether its firmware commands are recorded, for `Model.commands`."""
    trace_wqes: bool = False
    """Whether, with `trace`, the send WQEs of its queue pairs are recorded, for `Model.wqes`."""
    hold: bool = False
    """Whether its input waits for `Model.release`."""


class Model:
    """A running model NIC. `address` is its PCI address in the guest."""

    def __init__(self, cx_emu: Path, nic: Nic, address: str, logs: Path, sockets: Path) -> None:
        """`logs` and `sockets` are paths that lack only a suffix."""
        self.address = address
        self.device = nic.device
        self.socket = sockets.with_suffix(".vfio")
        self.trace_file = logs.with_suffix(".trace")
        self._control = sockets.with_suffix(".control")
        argv: list[str | Path] = [cx_emu, "--vfio-user", self.socket, nic.device]
        argv += ["--control", self._control]
        argv += ["--trace", self.trace_file] if nic.trace else []
        argv += ["--trace-wqes"] if nic.trace_wqes else []
        argv += ["--hold"] if nic.hold else []
        self.process = Process(argv, logs.with_suffix(".log"))

    def wait_until_listening(self) -> None:
        """Waits until QEMU can connect."""

        def listening() -> bool:
            self.check_alive()
            with socket.socket(socket.AF_UNIX) as probe:
                return probe.connect_ex(str(self._control)) == 0

        wait_until(listening, _ANSWER_SECONDS, "cx-emu to listen")
        # It answers only once its wire is open.
        self.flush()

    def check_alive(self) -> None:
        """Raises if the model has ended."""
        if self.process.status is not None:
            raise self.failure()

    def failure(self) -> LabError:
        """The error that tells of its end."""
        ended = f"cx-emu for {self.address} exited with {self.process.status}"
        return LabError(f"{ended}:\n{tail(self.log)}")

    @property
    def log(self) -> str:
        """Its standard error so far, which gives the reason for each thing that it refused."""
        return read_text(self.process.log)

    def control(self, request: str) -> Any:
        """Sends one line to the control socket, and returns the answer's JSON value."""
        self.check_alive()
        verdict = value = ""
        with socket.socket(socket.AF_UNIX) as connection, suppress(ConnectionError):
            connection.settimeout(_ANSWER_SECONDS)
            connection.connect(str(self._control))
            connection.sendall(f"{request}\n".encode())
            with connection.makefile() as answers:
                verdict, _, value = answers.readline().partition(" ")
        if not verdict and self.process.wait(_ANSWER_SECONDS) is not None:
            raise self.failure()
        if verdict != "ok":
            raise LabError(f"cx-emu did not do `{request}`: {value.strip() or 'no answer'}")
        return json.loads(value)

    def stats(self) -> dict[str, int]:
        """The model's own counts."""
        return dict(self.control("stats"))

    def hold(self) -> None:
        """Stops taking frames from the wire."""
        self.control("hold")

    def release(self) -> None:
        """Takes frames from the wire again."""
        self.control("release")

    def wait_drained(self, timeout: float = 60) -> None:
        """Waits until the last frame of its `rx_pcap` or counted `gen` has been taken."""
        wait_until(lambda: self.control("drained"), timeout, f"{self.address}'s input to drain")

    def flush(self) -> None:
        """Brings its `tx_pcap` up to date on disk."""
        self.control("flush")

    def set_link(self, up: bool) -> None:
        """Plugs or pulls the cable."""
        self.control(f"link {'up' if up else 'down'}")

    def mark(self, label: str) -> None:
        """Starts a section of the trace."""
        self.control(f"mark {label}")

    def commands(self, section: str | None = None) -> list[dict[str, Any]]:
        """The traced commands: all, or those from the mark `section` to the next mark."""
        return [record for record in self._records(section) if "wqe" not in record]

    def wqes(self, service: str, section: str | None = None) -> list[bytes]:
        """The traced WQEs of the queue pairs of one service, such as `RC` or `DCI`."""
        records = self._records(section)
        return [bytes.fromhex(each["wqe"]) for each in records if each.get("service") == service]

    def _records(self, section: str | None) -> list[dict[str, Any]]:
        records = []
        current = None
        # What follows the last newline is a record that is still being written.
        for line in self.trace_file.read_text().split("\n")[:-1]:
            record = json.loads(line)
            if "mark" in record:
                current = record["mark"]
            elif section in (None, current):
                records.append(record)
        return records
