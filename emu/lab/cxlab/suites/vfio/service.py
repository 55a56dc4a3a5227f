"""A host that runs services: pods that get a part of it, systemd, and a function taken back."""

import shlex

from ... import AS_USER, Guest, Lab, Machine, Model, Nic, expect, expect_equal, wait_until
from .. import _pcap
from .._health import expect_no_trouble
from .._testpmd import Forwarded, forwarding
from .steps import (
    FAILURE,
    OTHER_MAC,
    OUR_MAC,
    SECONDS,
    Replay,
    expect_refusal,
    group,
    hugepages_in_use,
    replay,
    sysfs,
    wait_for_count,
)

_GIB = 1 << 30
_MACHINE = Machine(
    # Enough for two aligned gigabytes beside the nodes' own data. The host backs what is touched.
    memory_mib=8192,
    hugepages=128,
    kernel_args=["hugepagesz=1G", "hugepages=2", "numa=fake=2"],
)
_CGROUPS = "/sys/fs/cgroup"
_PORT = 9810
_FRAMES = 200
_UNIT = "/repository/configs/cx-testpmd@.service"

_UNITS = "/run/units"
# Nothing else of a boot is wanted, so there is no journal either.
_BARE_SYSTEM = rf"""
cp {_UNIT} .
mkdir cx-testpmd@.service.d
printf '[Unit]\nDefaultDependencies=no\n' | tee lab.target >cx-testpmd@.service.d/lab.conf
printf '[Service]\nStandardOutput=append:/lab/unit.log\n' >>cx-testpmd@.service.d/lab.conf
"""


def run(lab: Lab) -> None:
    traffic = replay(lab, "pod", "vf", _pcap.random_frames(_FRAMES, OUR_MAC, OTHER_MAC, seed=1))
    with lab.guest(Nic(), traffic.nic, machine=_MACHINE) as guest:
        other, own = guest.nics
        guest.run(
            f"cx-tool bind {other.address}; cx-tool bind {own.address} --user lab\n"
            f"mount -t cgroup2 none {_CGROUPS}; mkdir -p {_CGROUPS}/pod/container\n"
            f"echo +hugetlb | tee {_CGROUPS}/{{,pod/}}cgroup.subtree_control",
            SECONDS,
        )
        _check_pod(lab, guest, own, traffic)
        _check_choice(lab, guest, own, other)
        _check_limits(lab, guest, own)
        _check_systemd(lab, guest, other)
        _check_release(lab, guest, own, other)


def _in_pod(guest: Guest, nic: Model, sees_limits: bool = True) -> str:
    """A prefix that runs a command as a user in the pod's cgroup, with only this NIC's node."""
    script = (
        f"echo $$ > {_CGROUPS}/pod/container/cgroup.procs; mount -t tmpfs none /mnt; "
        f"cp -a /dev/vfio/vfio /dev/vfio/{group(guest, nic)} /mnt; mount --bind /mnt /dev/vfio; "
        f"{'' if sees_limits else f'umount {_CGROUPS};'} "
        f'exec {AS_USER} "$@"'
    )
    return f"unshare --mount sh -ec {shlex.quote(script)} pod"


def _limit(guest: Guest, **limits: int | str) -> None:
    """Limits the pod, which is the parent of the process's own cgroup."""
    files = {"small": "2MB.max", "large": "1GB.max", "small_reserved": "2MB.rsvd.max"}
    values = {name: limits.get(key, "max") for key, name in files.items()}
    guest.run("; ".join(f"echo {v} > {_CGROUPS}/pod/hugetlb.{n}" for n, v in values.items()))


def _probe(guest: Guest, path: str) -> tuple[int, str]:
    request = f"exec 3<>/dev/tcp/127.0.0.1/{_PORT}; printf 'GET {path} HTTP/1.0\\n\\n' >&3; cat <&3"
    lines = guest.output(request, SECONDS).splitlines()
    return int(lines[0].split()[1]), lines[-1]


def _check_pod(lab: Lab, guest: Guest, nic: Model, traffic: Replay) -> None:
    with lab.check(
        "in a pod with one of two nodes and only 1 GiB pages, a user forwards a capture"
    ):
        _limit(guest, small=0, large=2 * _GIB)
        with forwarding(guest, f"{_in_pod(guest, nic)} cx-testpmd -- --metrics {_PORT}") as job:
            expect_equal(guest.output("ps -o user= -C cx-testpmd"), "lab", "its user")
            in_use = (hugepages_in_use(guest), hugepages_in_use(guest, _GIB >> 10))
            expect_equal(in_use, (0, 2), "the 2 MiB and 1 GiB pages in use")
            expect_equal(_probe(guest, "/readyz"), (200, "ok"), "its readiness")
            nic.release()
            wait_for_count(nic, "frames_out", len(traffic.frames))
            nic.flush()
            _pcap.expect_frames(_pcap.read(traffic.sent), traffic.frames)
            nic.set_link(False)
            probes = [_probe(guest, "/readyz"), _probe(guest, "/livez")]
            nic.set_link(True)
            expect_equal(probes, [(503, "port 0: the link is down"), (200, "ok")], "with no link")
            job.signal("TERM")
            expect_equal(
                Forwarded.parse(job.wait(SECONDS).stdout).sent, len(traffic.frames), "sent"
            )
        expect_no_trouble(nic)


def _check_choice(lab: Lab, guest: Guest, own: Model, other: Model) -> None:
    def expect_only_own(prefix: str) -> None:
        rows = guest.output(f"{prefix} cx-tool list --given").splitlines()[1:]
        expect_equal([row.split()[0] for row in rows], [own.address], "the functions given")

    with lab.check("doctor in the pod checks its function, and says why the other is not its own"):
        pod = _in_pod(guest, own)
        said = guest.output(f"{pod} cx-tool doctor", SECONDS)
        expect(said.startswith(f"ok: {own.address}") and "\n" not in said, f"doctor says {said!r}")
        expect_refusal(guest, f"{pod} cx-testpmd -a {other.address}", "was not given /dev/vfio/")
    with lab.check("a node's mode, and PCIDEVICE_* for root, choose among nodes that are there"):
        expect_only_own(AS_USER)
        expect_only_own(f"PCIDEVICE_NVIDIA_COM_CXPMD={own.address}")


def _check_limits(lab: Lab, guest: Guest, nic: Model) -> None:
    hidden = f"{_in_pod(guest, nic, sees_limits=False)} open_function {nic.address}"
    with lab.check("a limit that the process cannot see costs a second try, or gives an error"):
        guest.run(hidden, SECONDS)
        _limit(guest, small=0, large=0)
        expect_refusal(guest, hidden, "the kernel refuses hugepages", "cgroup")
    with lab.check("fault: a limit on reservations, with its file"):
        _limit(guest, small_reserved=4 << 20, large=0)
        words = ("2 MiB needed, 2 left", f"{_CGROUPS}/pod/hugetlb.2MB.rsvd.max")
        expect_refusal(guest, f"{_in_pod(guest, nic)} cx-testpmd", *words)
    with lab.check("a card whose node has no pages gets another node's, with one warning"):
        _limit(guest, large=0)
        pages = "/sys/devices/system/node/node{}/hugepages/hugepages-2048kB/nr_hugepages"
        guest.run(f"echo 0 > {pages.format(1)}; echo 1 > {sysfs(nic)}/numa_node")
        result = guest.run(f"{_in_pod(guest, nic)} cx-testpmd -- --duration 0", SECONDS)
        expect_equal(result.stderr.count("NUMA node 1 has too few"), 1, "the count of warnings")
    with lab.check("fault: a limit of version 1, with its file"):
        guest.run(
            f"rmdir {_CGROUPS}/pod{{/container,}}; echo -hugetlb >{_CGROUPS}/cgroup.subtree_control"
        )
        # The kernel frees the old cgroups a moment later.
        mount = "mount -t cgroup -o hugetlb none /mnt"
        wait_until(lambda: guest.run(mount, check=False).status == 0, SECONDS, "the controller")
        enter = "mkdir /mnt/pod; cd /mnt/pod; echo 0 | tee hugetlb.{2MB,1GB}.limit_in_bytes"
        command = f"{enter}; echo $$ > tasks; exec cx-testpmd -a {nic.address}"
        expect_refusal(guest, command, "0 left under /mnt/pod/hugetlb.2MB.limit_in_bytes")
        guest.run("rmdir /mnt/pod; umount /mnt")


def _check_systemd(lab: Lab, guest: Guest, nic: Model) -> None:
    unit = f"cx-testpmd@{nic.address}.service"
    with lab.check("systemd-analyze finds nothing wrong with the unit"):
        guest.run(
            "ln -s /opt/cxpmd/cx-{testpmd,tool} /usr/local/bin\n"
            "useradd --system --no-create-home --shell /usr/sbin/nologin cxpmd",
            SECONDS,
        )
        verified = guest.run(f"systemd-analyze verify {_UNIT}", SECONDS)
        expect_equal(verified.stdout + verified.stderr, "", "what it says")
    with lab.check("systemd starts the unit in its sandbox, and leaves it stopped after an unbind"):
        guest.run(f"mkdir {_CGROUPS}/systemd {_UNITS}; cd {_UNITS}\n{_BARE_SYSTEM}")
        systemd = guest.start(
            f"echo $$ > {_CGROUPS}/systemd/cgroup.procs\n"
            f"export container=lab SYSTEMD_UNIT_PATH={_UNITS} SYSTEMD_GENERATOR_PATH=/nowhere\n"
            "exec unshare --pid --cgroup --kill-child --mount-proc sh -c "
            f"'umount {_CGROUPS}; exec /usr/lib/systemd/systemd --system --unit=lab.target'"
        )
        try:
            systemctl = "nsenter --all --target $(pidof -s systemd) systemctl"
            ready = "test -S /run/systemd/private"
            wait_until(lambda: guest.run(ready, check=False).status == 0, SECONDS, "systemd")
            guest.run(f"{systemctl} start {unit} || {{ cat unit.log; false; }}", SECONDS)
            expect_equal(guest.output("ps -o user= -C cx-testpmd"), "cxpmd", "its user")
            expect_equal(_probe(guest, "/readyz"), (200, "ok"), "its readiness")
            _unbind(guest, nic)
            state = f"{systemctl} show --value -p ActiveState -p Result {unit}"
            stopped = ["inactive", "success"]
            wait_until(lambda: sorted(guest.output(state).split()) == stopped, SECONDS, "its end")
        finally:
            systemd.signal("KILL")
            systemd.wait(SECONDS, check=False)


def _unbind(guest: Guest, nic: Model) -> None:
    """Returns once the function is closed."""
    guest.run(f"echo {nic.address} > {sysfs(nic)}/driver/unbind", SECONDS)


def _check_release(lab: Lab, guest: Guest, nic: Model, other: Model) -> None:
    notice = f"{nic.address}: the kernel asks for the function back"
    with lab.check("cx-testpmd's shell stops cleanly when its function is unbound"):
        job = guest.start(f"exec cx-testpmd -a {nic.address} --no-huge -- -i -a", interactive=True)
        job.wait_for("testpmd> ", SECONDS)
        _unbind(guest, nic)
        result = job.wait(SECONDS)
        expect(notice in result.stderr and "TX-packets" in result.stdout, str(result))
        expect_no_trouble(nic)
    with lab.check("cx-perf stops when its function is removed from the bus"):
        guest.run(f"cx-tool bind {other.address}", SECONDS)
        job = guest.start(f"exec cx-perf send-bw -d {other.address},ip=198.18.0.1/24 2>&1")
        job.wait_for("waiting for a client", SECONDS)
        guest.run(f"echo 1 > {sysfs(other)}/remove", SECONDS)
        result = job.wait(SECONDS, check=False)
        expect(result.status == FAILURE and "asks for the function" in result.stdout, str(result))
        expect_no_trouble(other)
