"""A host as most are: 48 address bits, 2 MiB hugepages and an IOMMU group for each function."""

from ... import AS_USER, Guest, Lab, Machine, Model, Nic, Skip, expect, expect_equal
from ...host import reference_data
from .. import _pcap
from .._health import expect_no_trouble, expect_quiet_kernel
from . import addresses, sharing_with_linux
from .steps import (
    BAD_USAGE,
    OTHER_MAC,
    OUR_MAC,
    Replay,
    apply_cure,
    expect_fault,
    expect_ready,
    expect_refusal,
    expect_selftest_to_pass,
    forward,
    group,
    hugepages_in_use,
    replay,
    stop,
    testpmd,
    wait_for_count,
)

_HOST_BRIDGE = "0000:00:00.0"
_NOTHING = "0000:7f:00.0"
_KILLED = 128 + 9
_MID_TRAFFIC_FRAMES = 500
_SMALL_MEMLOCK = 1 << 20
_HUGEPAGES = "/sys/kernel/mm/hugepages/hugepages-2048kB/nr_hugepages"


def run(lab: Lab) -> None:
    reference = reference_data()
    public_frames = _pcap.read(reference / "captures/afs.pcap") if reference else []
    replays = [
        replay(lab, "root", "cx6dx"),
        replay(lab, "user", "vf"),
        replay(lab, "public", "cx4lx", public_frames),
    ]
    cable = lab.link()
    others = [
        Nic("emu,gen=64,rate=2000", hold=True),
        Nic("emu,profile=cx5-infiniband"),
        Nic(f"emu,link={cable},mac={OUR_MAC}"),
        Nic(f"emu,link={cable},mac={OTHER_MAC}"),
    ]
    with lab.guest(*(each.nic for each in replays), *others) as guest:
        first, vf, old, busy, infiniband, card, peer = guest.nics
        _check_finding(lab, guest, first)
        for nic in (vf, old, busy, infiniband):
            guest.run(f"cx-tool bind {nic.address}")
        _check_as_root(lab, guest, first, replays[0])
        addresses.check(lab, guest, first)
        with lab.check("a ConnectX-4 Lx forwards a public capture byte for byte"):
            if not reference:
                raise Skip("no reference data: CXPMD_REFERENCE_DATA is not set")
            with testpmd(guest, old) as job:
                forward(job, [(old, replays[2])])
        _check_as_user(lab, guest, vf, replays[1])
        _check_busy_card(lab, guest, busy)
        for nic, card_name in ((first, "a PF"), (vf, "a VF"), (old, "a ConnectX-4 Lx")):
            with lab.check(f"cx-tool selftest passes on {card_name}"):
                expect_selftest_to_pass(lab, guest, nic)
        with lab.check("fault: the port is in InfiniBand mode"):
            cure = f"mstconfig -d {infiniband.address} set LINK_TYPE_P1=ETH"
            expect_fault(guest, infiniband.address, "InfiniBand mode", cure, library=False)
        with lab.check("the kernel logged no complaint, and every hugepage is free again"):
            expect_quiet_kernel(guest)
            expect_equal(hugepages_in_use(guest), 0, "the count of hugepages in use")
        sharing_with_linux.run(lab, guest, card, peer)


def _check_finding(lab: Lab, guest: Guest, nic: Model) -> None:
    with lab.check("fault: no such function"):
        expect_fault(guest, _NOTHING, "no such PCI function", "cx-tool list", status=BAD_USAGE)
    with lab.check("fault: not a ConnectX"):
        words = ("not a ConnectX", "8086:29c0", "cx-tool list")
        expect_fault(guest, _HOST_BRIDGE, *words, status=BAD_USAGE)
        expect_refusal(guest, f"cx-tool bind {_HOST_BRIDGE} --force", *words, status=BAD_USAGE)
    with lab.check("with no card on vfio-pci, cx-testpmd points to doctor and to the model"):
        expect_refusal(guest, "cx-testpmd", "cx-tool doctor", "`emu`", status=BAD_USAGE)
    with lab.check("only root may bind"):
        expect_refusal(guest, f"{AS_USER} cx-tool bind {nic.address}", "only root")
    with lab.check("fault: no driver; its cure loads vfio-pci and binds"):
        apply_cure(guest, expect_fault(guest, nic.address, "bound to no driver"))
        expect_ready(guest, nic)
    with lab.check("list shows each ConnectX, and nothing else"):
        rows = [" ".join(row.split()) for row in guest.output("cx-tool list").splitlines()[1:]]
        addresses = [row.split()[0] for row in rows]
        expect_equal(addresses, [each.address for each in guest.nics], "the first column")
        row = f"{nic.address} 101d ConnectX-6 Dx vfio-pci - {group(guest, nic)} -"
        expect_equal(rows[0], row, "the first row")


def _check_as_root(lab: Lab, guest: Guest, nic: Model, traffic: Replay) -> None:
    with lab.check("cx-testpmd forwards a capture byte for byte, on hugepages"):
        with testpmd(guest, nic) as job:
            expect(hugepages_in_use(guest) > 0, "it uses no hugepage")
            forward(job, [(nic, traffic)])
        expect_quiet_kernel(guest)


def _check_as_user(lab: Lab, guest: Guest, nic: Model, traffic: Replay) -> None:
    with lab.check("fault: no permission on the group; its cure gives it to the user"):
        words = (f"no permission to open /dev/vfio/{group(guest, nic)}", "--user")
        apply_cure(guest, expect_fault(guest, nic.address, *words, prefix=AS_USER), user="lab")
        expect_ready(guest, nic, AS_USER)
    needed = None
    with lab.check("fault: the memlock limit, with bytes needed and allowed"):
        limited = f"prlimit --memlock={_SMALL_MEMLOCK} {AS_USER}"
        words = (f"bytes needed, {_SMALL_MEMLOCK} allowed", "prlimit")
        fault = expect_fault(guest, nic.address, *words, prefix=limited)
        refusals = [m for m in guest.kernel_messages() if "RLIMIT_MEMLOCK" in m.text]
        expect_equal(len(refusals), 1, "how often the kernel itself refused")
        needed = fault.partition(" bytes needed")[0].split()[-1]
    with lab.check("a user with just that limit forwards a capture byte for byte, on a VF"):
        with testpmd(guest, nic, prefix=f"prlimit --memlock={needed} {AS_USER}") as job:
            expect_equal(guest.output("ps -o user= -C cx-testpmd"), "lab", "its user")
            forward(job, [(nic, traffic)], notice="may not be promiscuous")


def _check_busy_card(lab: Lab, guest: Guest, nic: Model) -> None:
    def see_traffic() -> None:
        nic.release()
        wait_for_count(nic, "frames_out", nic.stats()["frames_out"] + _MID_TRAFFIC_FRAMES)

    def see_a_whole_run(eal: str = "") -> None:
        with testpmd(guest, nic, eal=eal) as job:
            see_traffic()
            expect(min(stop(job)) >= _MID_TRAFFIC_FRAMES, "it counted too few packets")
        nic.hold()
        expect_no_trouble(nic)

    with testpmd(guest, nic) as job:
        with lab.check("fault: in use by another process, which is named and not disturbed"):
            holder = f"cx-testpmd (pid {guest.output('pidof cx-testpmd')})"
            expect_fault(guest, nic.address, "in use by another process", holder, "kill")
            expect_refusal(guest, f"cx-tool unbind {nic.address}", holder)
            see_traffic()
        with lab.check("after kill -9 in mid-traffic it starts again"):
            see_traffic()
            job.signal("KILL")
            expect_equal(job.wait(check=False).status, _KILLED, "its status")
            see_a_whole_run()
    with lab.check("fault: too few hugepages; --no-huge works, and so does the cure"):
        guest.run(f"echo 1 > {_HUGEPAGES}")
        fault = expect_fault(guest, nic.address, "too few hugepages", "1 free", "--no-huge")
        see_a_whole_run("--no-huge")
        apply_cure(guest, fault)
        see_a_whole_run()
    guest.run(f"echo {Machine.hugepages} > {_HUGEPAGES}")
