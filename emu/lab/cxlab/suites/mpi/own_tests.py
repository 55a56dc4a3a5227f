"""The MPI programs in pmd/fabric: its tests, and the manual's example."""

import re

from ... import AS_USER, Guest, Job, expect, expect_equal
from .cluster import RANKS, SECONDS, Cluster

_FABRIC = "/repository/pmd/fabric"
# For each of three windows, two types and three kinds of epoch, every rank is the target of a put,
# a get and a swap. Open MPI adds requests of its own.
_EPOCHS = 3 * 2 * 3
_ONE_SIDED = ["rx_write_requests", "rx_read_requests", "rx_atomic_requests"]
_WAITS = ["receive", "synchronous send", "long send"]
_KILLED = 128 + 9
_SURVIVED = 3


def build(guest: Guest) -> None:
    """Leaves the programs in /lab, for every guest."""
    mpicc = f"cd {_FABRIC}/tests/mpi; mpicc -std=c11 -O1 -Wall -Wextra -Werror -pthread"
    tests = guest.start(f"{mpicc} *.c -o /lab/mpi-test")
    guest.run(f"{mpicc} dead_peer/main.c support.c -o /lab/dead-peer", SECONDS)
    tests.wait(SECONDS)


def run_groups(cluster: Cluster, *groups: str) -> None:
    result = cluster.mpirun(f"/lab/mpi-test {' '.join(groups)}").wait(SECONDS)
    expect_equal(re.findall(r"passed (\w+)", result.stdout), list(groups), "the groups that passed")
    expect("cxpmd" not in result.stderr, f"{result}\nand the provider complained")


def windows(cluster: Cluster) -> None:
    """No message of this group is long enough to be read, so the requests are the windows'."""
    with cluster.carried_by() as rises:
        run_groups(cluster, "windows")
    for rise in rises:
        served = {name: rise[name] for name in _ONE_SIDED}
        expect(min(served.values()) >= _EPOCHS, f"a card served only {served}")


def killed_rank(cluster: Cluster) -> None:
    job, victim, _ = _start_waiting(cluster)
    cluster.guest.run(f"kill -KILL {victim}")
    result = job.wait(SECONDS, check=False)
    expect(result.status == _KILLED, f"{result}\nand not with {_KILLED}")
    _expect_no_rank_left(cluster.guest)


def killed_rank_unseen(cluster: Cluster) -> None:
    """The victim's daemon is stopped, so only the provider can tell the others."""
    guest = cluster.guest
    job, victim, daemon = _start_waiting(cluster)
    try:
        guest.run(f"kill -STOP {daemon}; kill -KILL {victim}")
        job.wait_for("the survivors reach each other", SECONDS)
        for wait in _WAITS:
            job.wait_for(f"the {wait} failed")
    finally:
        guest.run(f"kill -CONT {daemon}")
        result = job.wait(SECONDS, check=False)
    expect(result.status in (_SURVIVED, _KILLED), f"{result}\nand not with a rank's status")
    _expect_no_rank_left(guest)


def too_few_functions(cluster: Cluster) -> None:
    only = cluster.guest.nics[0]
    result = cluster.mpirun("/lab/mpi-test probes", [only, only]).wait(SECONDS, check=False)
    is_refused = result.status != 0 and "functions are in use" in result.stderr
    expect(is_refused, f"{result}\nwithout the provider's refusal")


def example(guest: Guest) -> None:
    command = f"{_FABRIC}/mpirun-emu --provider $FI_PROVIDER_PATH {_FABRIC}/examples/heat.c"
    said = guest.output(f"HOME=/tmp {AS_USER} {command}", SECONDS)
    expect(re.fullmatch(rf"{RANKS} ranks, .*: correct", said), f"it said {said!r}")


def _start_waiting(cluster: Cluster) -> tuple[Job, str, str]:
    """A job whose ranks wait for one of them, and the ids of that one and its daemon."""
    job = cluster.mpirun("/lab/dead-peer")
    victim, daemon = job.wait_for(r"victim (\d+), child of (\d+)", SECONDS).groups()
    for wait in _WAITS:
        job.wait_for(f"the {wait} waits")
    # Long enough for the provider to probe the victim, and find it alive.
    cluster.guest.run("sleep 2")
    expect(job.running and "failed" not in job.stdout, f"before the kill, it said {job.stdout!r}")
    return job, victim, daemon


def _expect_no_rank_left(guest: Guest) -> None:
    guest.run("while pgrep -x dead-peer; do sleep 0.2; done")
