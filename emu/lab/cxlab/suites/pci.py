"""The model as a PCI function of the guest, before any NIC driver; and the lab's own workings."""

from .. import AS_USER, Guest, Lab, LabError, Machine, Model, Nic, expect, expect_equal, wait_until
from ._health import expect_quiet_kernel

_SIGNALLED = 128
_SIGINT = 2
# What a real ConnectX-6 Dx shows to `lspci -vv`.
_AS_A_CARD = [
    "ConnectX-6 Dx",
    "(64-bit, prefetchable) [size=32M]",
    "[60] Express (v2) Endpoint",
    "FLReset+",
    "Speed 16GT/s, Width x16",
    "[9c] MSI-X: Enable- Count=64",
    "Vector table: BAR=0 offset=00002000",
    "PBA: BAR=0 offset=00003000",
    "[c0] Vendor Specific Information: Len=18",
]


def run(lab: Lab) -> None:
    generating = Nic("emu,gen=64,rate=1000", hold=True, trace=True)
    with lab.guest(generating, Nic("emu,profile=vf")) as guest:
        _check_functions(lab, guest)
        _check_jobs(lab, guest)
        with lab.check("mlx5_core's first command reaches the firmware, and the trace"):
            nic = guest.nics[0]
            nic.mark("probe")
            guest.run(f"echo none > {_sysfs(guest.nics[1])}/driver_override")
            guest.run("modprobe mlx5_core", timeout=120)
            first = [(command["name"], command["status"]) for command in nic.commands("probe")[:1]]
            expect_equal(first, [("ENABLE_HCA", 0)], "the first command")
        with lab.check("its interrupts reach the guest"):
            counts = guest.output("grep mlx5_async /proc/interrupts").split()[1 : 1 + Machine.cpus]
            expect(any(map(int, counts)), "the command queue's vector never fired")

    with lab.guest(Nic(), Nic(), machine=Machine(shared_group=True, icount=True)) as guest:
        with lab.check("functions of one slot share an IOMMU group"):
            members = guest.output(f"ls {_sysfs(guest.nics[0])}/iommu_group/devices").split()
            expect_equal(members, [nic.address for nic in guest.nics], "the group")


def _sysfs(nic: Model) -> str:
    return f"/sys/bus/pci/devices/{nic.address}"


def _check_functions(lab: Lab, guest: Guest) -> None:
    card, vf = guest.nics
    with lab.check("lspci shows what it shows of a card"):
        shown = guest.output(f"lspci -vv -s {card.address}")
        expect_equal([text for text in _AS_A_CARD if text not in shown], [], "what is missing")
        expect("[size=1M]" in guest.output(f"lspci -v -s {vf.address}"), "the VF's BAR is wrong")
    with lab.check("each function has an IOMMU group to itself"):
        for nic in guest.nics:
            expect_equal(guest.output(f"ls {_sysfs(nic)}/iommu_group/devices"), nic.address, "it")
    with lab.check("Linux resets it by FLR"):
        expect("flr" in guest.output(f"cat {_sysfs(card)}/reset_method"), "FLR is not offered")
        guest.run(f"echo flr > {_sysfs(card)}/reset_method; echo 1 > {_sysfs(card)}/reset")
        expect_quiet_kernel(guest)
    with lab.check("a held input waits for its release"):
        expect_equal(card.stats()["frames_in"], 0, "the count of frames taken")
        card.release()
        wait_until(lambda: card.stats()["frames_in"], 30, "a frame to be taken")
        card.hold()


def _check_jobs(lab: Lab, guest: Guest) -> None:
    with lab.check("a command gives its status, its outputs and its files"):
        command = f"{AS_USER} sh -c 'id -un | tee made; echo oh >&2; exit 3'"
        result = guest.run(command, check=False)
        expect_equal((result.status, result.stdout, result.stderr), (3, "lab\n", "oh\n"), "it")
        expect_equal((lab.shared / "made").read_text(), "lab\n", "the file")
    with lab.check("a job takes input and signals"):
        job = guest.start("cat", interactive=True)
        job.send("  two  words")
        job.wait_for("^  two  words$")
        job.signal("INT")
        expect_equal(job.wait(check=False).status, _SIGNALLED + _SIGINT, "the status")
    with lab.check("a late command fails, and is killed"):
        job = guest.start("sleep 600; true")
        try:
            job.wait(timeout=0.5)
        except LabError:
            job.wait(check=False)
        else:
            raise LabError("it passed")
