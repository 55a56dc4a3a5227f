"""Debian's Open MPI and libfabric on our provider, with each rank on a vfio-pci function."""

from collections.abc import Iterator
from contextlib import contextmanager

from ... import Lab, Machine, Nic
from .._health import expect_no_trouble, expect_quiet_kernel
from . import benchmarks, conformance, own_tests
from .cluster import Cluster

_PROFILES = ["cx6dx", "vf", "vf", "cx6dx"]
_LOSS = 0.01
_LOSSY_SETTINGS = {
    # 67 ms. Each lost last packet costs a timeout, and a busy host may stall a model for several.
    "FI_CXPMD_TIMEOUT": "14",
    # Eight of those. The ACK of a program's last message may be lost too, just before it closes.
    "FI_CXPMD_TIME_WAIT": "540",
}


def run(lab: Lab) -> None:
    lab.install_libraries()
    with _cluster(lab, is_lossy=False) as cluster:
        own_tests.build(cluster.guest)
        _check_programs(lab, cluster, "")
        with lab.check("killing a rank ends the job with an error"):
            own_tests.killed_rank(cluster)
        with lab.check("the provider fails what waits for a dead rank, if the launcher does not"):
            own_tests.killed_rank_unseen(cluster)
        with lab.check("a job with more ranks than functions ends with the reason"):
            own_tests.too_few_functions(cluster)
        with lab.check("mpirun-emu runs the example for a user without root"):
            own_tests.example(cluster.guest)
    with _cluster(lab, is_lossy=True) as cluster:
        _check_programs(lab, cluster, f", with {_LOSS:.0%} loss")
    with lab.check("the provider's conformance tests pass under the guest's libfabric"):
        conformance.run(lab)


@contextmanager
def _cluster(lab: Lab, is_lossy: bool) -> Iterator[Cluster]:
    wire = f"link={lab.link()},loss={_LOSS if is_lossy else 0}"
    nics = [Nic(f"emu,profile={profile},{wire}") for profile in _PROFILES]
    with lab.guest(*nics, machine=Machine(timeout=1800)) as guest:
        yield Cluster(guest, is_lossy, _LOSSY_SETTINGS if is_lossy else {})


def _check_programs(lab: Lab, cluster: Cluster, wire: str) -> None:
    # Programs of two ranks are given a PF and a VF. Those of four find all the functions.
    first, last = cluster.guest.nics[:2], cluster.guest.nics[2:]
    with lab.check(f"fi_pingpong passes its data check{wire}"), cluster.carried_by(last):
        benchmarks.pingpong(cluster, last)
    with lab.check(f"NetPIPE passes its integrity check{wire}"), cluster.carried_by(first):
        benchmarks.netpipe(cluster, first)
    with lab.check(f"messages, probes and collectives are right{wire}"), cluster.carried_by():
        own_tests.run_groups(cluster, "messages", "probes", "collectives")
    with lab.check(f"threads share an endpoint{wire}"), cluster.carried_by():
        own_tests.run_groups(cluster, "threads")
    with lab.check(f"windows are right, by the cards' writes, reads and atomics{wire}"):
        own_tests.windows(cluster)
    with lab.check(f"hpcc succeeds{wire}"), cluster.carried_by(first):
        benchmarks.hpcc(cluster, first)
    with lab.check(f"none of that gave a warning, a refused command or a failed WQE{wire}"):
        expect_quiet_kernel(cluster.guest, _is_hpccs_own_fault)
        for nic in cluster.guest.nics:
            expect_no_trouble(nic)


def _is_hpccs_own_fault(message: str) -> bool:
    """Its PTRANS asks for far too much memory, and the kernel logs some such sizes."""
    return "__vm_enough_memory" in message and "comm: hpcc," in message
