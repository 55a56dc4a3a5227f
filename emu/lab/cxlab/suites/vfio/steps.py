"""What the checks of this suite are made of."""

import json
import re
from collections.abc import Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from pathlib import Path

from ... import Guest, Job, Lab, Model, Nic, expect, expect_equal, wait_until
from .. import _pcap
from .._health import expect_no_trouble
from .._testpmd import Forwarded, forwarding

SECONDS = 120
"""How long a start, a probe or a transfer may take on a busy host."""
OUR_MAC = "02:00:00:00:00:01"
OTHER_MAC = "02:00:00:00:00:02"
FAILURE = 1
BAD_USAGE = 2

# Enough to go round the default rings twice.
_FRAMES = 2500


@dataclass(frozen=True)
class Replay:
    """A NIC's input, and the capture of what it sends."""

    nic: Nic
    frames: list[bytes]
    sent: Path


def replay(lab: Lab, name: str, profile: str, frames: Sequence[bytes] | None = None) -> Replay:
    """A NIC that receives `frames`, or random ones of its own, once it is released."""
    if frames is None:
        frames = _pcap.random_frames(_FRAMES, OUR_MAC, OTHER_MAC, seed=sum(name.encode()))
    source, sent = _pcap.write(lab.folder / f"{name}.pcap", frames), lab.folder / f"{name}-out.pcap"
    device = f"emu,profile={profile},mac={OUR_MAC},rx_pcap={source},tx_pcap={sent}"
    return Replay(Nic(device, hold=True), list(frames), sent)


def sysfs(nic: Model) -> str:
    return f"/sys/bus/pci/devices/{nic.address}"


def driver(guest: Guest, nic: Model) -> str:
    return guest.output(f"basename $(readlink {sysfs(nic)}/driver)")


def group(guest: Guest, nic: Model) -> str:
    return guest.output(f"basename $(readlink {sysfs(nic)}/iommu_group)")


def testpmd(
    guest: Guest, *nics: Model, prefix: str = "", eal: str = "", options: str = ""
) -> AbstractContextManager[Job]:
    """cx-testpmd, once it forwards. Whatever happens, it is gone after the `with` block."""
    ports = " ".join(f"-a {nic.address}" for nic in nics)
    return forwarding(guest, f"{prefix} cx-testpmd {ports} {eal} -- {options}")


def stop(job: Job, notice: str = "") -> tuple[int, int]:
    """Stops cx-testpmd, which may give only `notice`. Gives the packets received and sent."""
    job.signal("INT")
    result = job.wait(SECONDS)
    notices = [notice in line for line in result.stderr.splitlines()]
    expect(notices == [True] * bool(notice), f"its standard error is {result.stderr!r}")
    forwarded = Forwarded.parse(result.stdout)
    return forwarded.received, forwarded.sent


def forward(job: Job, ports: Sequence[tuple[Model, Replay]], notice: str = "") -> None:
    """Lets the inputs go, stops cx-testpmd and compares. One port is its own partner."""
    for nic, _ in ports:
        nic.release()
    for (nic, own), (_, partner) in zip(ports, reversed(ports), strict=True):
        wait_for_count(nic, "frames_out", len(partner.frames))
        nic.flush()
        _pcap.expect_frames(_pcap.read(own.sent), partner.frames)
    total = sum(len(own.frames) for _, own in ports)
    expect_equal(stop(job, notice), (total, total), "what it says that it received and sent")
    for nic, _ in ports:
        expect_no_trouble(nic)


def wait_for_count(nic: Model, name: str, count: int) -> None:
    wait_until(lambda: nic.stats()[name] >= count, SECONDS, f"{name} to reach {count}")


def hugepages_in_use(guest: Guest, size_kib: int = 2048) -> int:
    folder = f"/sys/kernel/mm/hugepages/hugepages-{size_kib}kB"
    reserved, free = guest.output(f"cat {folder}/nr_hugepages {folder}/free_hugepages").split()
    return int(reserved) - int(free)


def expect_refusal(guest: Guest, command: str, *words: str, status: int = FAILURE) -> str:
    """Runs a command that must fail with all these words, and gives its standard error."""
    result = guest.run(command, SECONDS, check=False)
    expect(result.status == status, f"{result}\nand not with {status}")
    for word in words:
        expect(word in result.stderr, f"{result}\nand did not say {word!r}")
    return result.stderr


def expect_fault(
    guest: Guest,
    address: str,
    *words: str,
    prefix: str = "",
    status: int = FAILURE,
    library: bool = True,
    count: int = 1,
) -> str:
    """Checks that doctor finds this as the first of `count` faults, and that opening says the same.

    cx-testpmd looks before it opens, so it takes the library's example to show that the kernel's
    own refusal is explained too. That maps less memory, so its figures may differ.
    """
    doctor = guest.run(f"{prefix} cx-tool doctor {address}", SECONDS, check=False)
    faults = re.findall(r"^fault: (.*)", doctor.stdout, re.MULTILINE)
    expect(doctor.status == FAILURE and len(faults) == count, f"{doctor}\nwithout {count} fault(s)")
    fault = str(faults[0])
    expect_equal([word for word in words if word not in fault], [], f"what {fault!r} lacks")
    expect_refusal(guest, f"{prefix} cx-testpmd -a {address} -- --duration 0", fault, status=status)
    if library:
        said = expect_refusal(guest, f"{prefix} open_function {address}").strip()
        expect_equal(_without_figures(said), _without_figures(fault), "the library's message")
    return fault


def apply_cure(guest: Guest, fault: str, user: str = "root") -> None:
    """Runs, as root, the last command that a message gives."""
    cure = re.findall(r"`([^`]+)`", fault)[-1]
    guest.run(f"USER={user}; {cure.replace('sudo ', '')}", SECONDS)


def expect_ready(guest: Guest, nic: Model, prefix: str = "") -> None:
    said = guest.output(f"{prefix} cx-tool doctor {nic.address}", SECONDS)
    expect(said.startswith(f"ok: {nic.address} is ready"), f"doctor says {said!r}")


def expect_selftest_to_pass(lab: Lab, guest: Guest, nic: Model) -> None:
    guest.run(f"cx-tool selftest -d {nic.address} --report selftest.json", 5 * SECONDS)
    text = (lab.shared / "selftest.json").read_text()
    report = json.loads(text)
    results = {check["result"] for check in report["checks"]}
    expect_equal(results - {"skipped"}, {"passed"}, "its results")
    expect(not report["device"]["is_model"], "it did not go through vfio-pci")
    expect(nic.address not in text, "the report holds the function's address")


def _without_figures(message: str) -> str:
    return re.sub(r"\d+(?= of | bytes needed| \| sudo)", "N", message)
