"""A guest whose functions are on vfio-pci, and which Open MPI takes for a host for each rank."""

import shlex
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager

from ... import Guest, Job, Model, expect, expect_equal

SECONDS = 300
"""How long a job may take on a busy host."""
RANKS = 4

_FLAGS = (
    # The manual's. They leave Open MPI no way to another rank but libfabric: of the two PMLs
    # that remain, ob1 could only send by a BTL, and btl ofi has no sends.
    "--mca pml ^ucx --mca mtl ofi --mca btl self,ofi --mca osc sm,rdma "
    # Otherwise an owner's compare-and-swap is the CPU's, and races with those of the card.
    "--mca osc_rdma_acc_single_intrinsic 1 "
    # Within one host, its windows would use shared memory and the CPU's atomics.
    "--prtemca plm_ssh_agent /repository/emu/lab/cxlab/suites/mpi/launch "
    # There are more ranks than CPUs.
    "--bind-to none --mca mpi_yield_when_idle 1"
)
# mpirun crashes if it is to start daemons and has no address but loopback's.
_LAUNCH_NETWORK = """
    modprobe dummy
    ip link add launch up type dummy
    ip address add 192.0.2.1/24 dev launch
"""


class Cluster:
    """`settings` are the provider's variables for every job."""

    def __init__(self, guest: Guest, is_lossy: bool, settings: Mapping[str, str]) -> None:
        self.guest = guest
        self._is_lossy = is_lossy
        self._settings = {"FI_PROVIDER": "cxpmd", **settings}
        binds = "".join(f"cx-tool bind {nic.address}\n" for nic in guest.nics)
        guest.run(binds + _LAUNCH_NETWORK, SECONDS)

    def environment(self, nics: Sequence[Model] | None) -> str:
        """What goes before a command that is to use these functions, or find its own."""
        return shlex.join(["env", *(f"{k}={v}" for k, v in self._variables(nics).items())])

    def mpirun(self, program: str, nics: Sequence[Model] | None = None) -> Job:
        """Starts a rank for each of `nics`, or else for each function that the provider finds."""
        hosts = ",".join(f"node{rank}" for rank in range(len(nics or self.guest.nics)))
        exports = " ".join(f"-x {name}" for name in ["FI_PROVIDER_PATH", *self._variables(nics)])
        mpirun = f"mpirun --host {hosts} {exports} {_FLAGS}"
        return self.guest.start(f"exec {self.environment(nics)} {mpirun} {program}")

    @contextmanager
    def carried_by(self, nics: Sequence[Model] | None = None) -> Iterator[list[Counter[str]]]:
        """Checks that the block's traffic went by DC to these functions, or all, and no others.

        After the block, the list that it gives holds how much each function's counts rose.
        """
        everyone = self.guest.nics
        before = [Counter(nic.stats()) for nic in everyone]
        rises: list[Counter[str]] = []
        yield rises
        rises += [Counter(nic.stats()) - old for nic, old in zip(everyone, before, strict=True)]
        reached = [n.address for n, r in zip(everyone, rises, strict=True) if r["rx_dct_connect"]]
        expect_equal(reached, [nic.address for nic in nics or everyone], "where DCTs were reached")
        total = sum(rises, Counter[str]())
        expect_equal(total["frames_lost"] > 0, self._is_lossy, "whether frames were lost")
        if self._is_lossy:
            expect(total["rdma_retransmissions"], "no packet was sent again")

    def _variables(self, nics: Sequence[Model] | None) -> dict[str, str]:
        devices = {"FI_CXPMD_DEVICES": ";".join(nic.address for nic in nics)} if nics else {}
        return self._settings | devices
