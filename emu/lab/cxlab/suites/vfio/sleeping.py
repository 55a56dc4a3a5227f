"""cx-testpmd's workers asleep on the MSI-X vectors that vfio-pci gives a user."""

import re

from ... import AS_USER, Guest, Lab, Model, expect, expect_equal, wait_until
from .. import _pcap
from .._cable import FarEnd, cable
from .._frames import Frame
from .._health import expect_no_trouble, expect_quiet_kernel
from .._testpmd import Testpmd, at_prompt
from .steps import SECONDS

_ROUNDS = 20
# More than a ring holds, so that the worker must also wake to refill and to send.
_BURST = 1500
_QUEUES = 2
_MEMLOCK = 1 << 30


def run(lab: Lab) -> None:
    with cable(lab, "sleeping") as wire, lab.guest(wire.nic) as guest:
        (nic,) = guest.nics
        far_end = wire.plug(nic)
        guest.run(f"cx-tool bind {nic.address} --user lab")
        command = (
            f"prlimit --memlock={_MEMLOCK} {AS_USER} cx-testpmd -a {nic.address} -- -i -a "
            f"--rxq {_QUEUES} --txq {_QUEUES} --nb-cores {_QUEUES}"
        )
        with (
            lab.check("a user's sleeping workers are woken by interrupts that the kernel counts"),
            at_prompt(guest, f"{command} --rx-interrupts") as testpmd,
        ):
            expect_equal(guest.output("ps -o user= -C cx-testpmd"), "lab", "its user")
            _check_waking(guest, testpmd, far_end)
        with (
            lab.check("without --rx-interrupts, the kernel counts no interrupt"),
            at_prompt(guest, command) as testpmd,
        ):
            _forward(far_end, _BURST, seed=0)
            expect_equal(sum(_interrupts(guest, nic)), 0, "the count of interrupts")
            expect_equal(testpmd.stop().sent, _BURST, "what it says that it sent")
        with lab.check("the model saw no fault in either run, and the kernel logged no complaint"):
            expect_no_trouble(nic)
            expect_quiet_kernel(guest)


def _check_waking(guest: Guest, testpmd: Testpmd, far_end: FarEnd) -> None:
    def count_once_asleep() -> int:
        def all_asleep() -> bool:
            view = testpmd.command("watch 0.05")
            return len(re.findall(r"^Core .* 100\.0%$", view, re.MULTILINE)) == _QUEUES

        wait_until(all_asleep, SECONDS, "every worker to sleep")
        return sum(_interrupts(guest, far_end.model))

    count = count_once_asleep()
    expect_equal(count, 0, "the count of interrupts before any frame")
    for seed, frames in enumerate([1] * _ROUNDS + [_BURST]):
        _forward(far_end, frames, seed)
        before, count = count, count_once_asleep()
        expect(count > before, f"round {seed} left the count of interrupts at {count}")
    expect_equal(count_once_asleep(), count, "the count of interrupts with no more frames")
    fired = [each for each in _interrupts(guest, far_end.model) if each]
    expect(len(fired) >= _QUEUES, f"only {len(fired)} vector(s) fired")
    forwarded = testpmd.stop()
    total = _ROUNDS + _BURST
    expect_equal((forwarded.received, forwarded.sent), (total, total), "its totals")


def _forward(far_end: FarEnd, count: int, seed: int) -> None:
    frames = [bytes(Frame(source_port=port, ip_id=seed)) for port in range(seed, seed + count)]
    far_end.send(frames)
    # Frames of different queues may overtake each other.
    _pcap.expect_frames(sorted(far_end.receive(count)), sorted(frames))


def _interrupts(guest: Guest, nic: Model) -> list[int]:
    """For each of the function's vectors that has an IRQ, the count on all CPUs."""
    header, *rows = guest.output("cat /proc/interrupts").splitlines()
    cpus = len(header.split())
    ours = (row for row in rows if re.search(rf"vfio-msix\[\d+\]\({nic.address}\)", row))
    return [sum(map(int, row.split()[1 : 1 + cpus])) for row in ours]
