"""Other people's programs, each with its own check of the data."""

import re
from collections.abc import Sequence

from ... import Model, expect, expect_equal
from .cluster import SECONDS, Cluster

# Iterations for a length of each of the provider's protocols: eager, copied, and read by the card.
_PINGPONGS = {64: 100, 20_000: 20, 300_000: 3}
_PINGPONG_PORT = 47592
_NETPIPE_LONGEST = 400_000
# Its rings pass 744 messages of 2 MB from each rank, whatever its input. To register one takes
# QEMU's IOMMU ten times as long as to copy it.
_HPCC = "-x FI_CXPMD_ZERO_COPY_MIN=4194304 hpcc"
_HPCC_RESULTS = {"Success": "1", "MPIRandomAccess_Errors": "0", "MPIRandomAccess_LCG_Errors": "0"}
_FFT_TOLERANCE = 1e-12


def pingpong(cluster: Cluster, nics: Sequence[Model]) -> None:
    """libfabric's own, with no MPI, between two functions."""
    guest = cluster.guest
    for length, iterations in _PINGPONGS.items():
        command = f"{cluster.environment(nics)} fi_pingpong -p cxpmd -e rdm -m msg -c"
        command += f" -S {length} -I {iterations}"
        server = guest.start(f"exec {command}")
        try:
            listens = f"ss -Hltn sport = {_PINGPONG_PORT} | grep -q ."
            client = guest.run(f"until {listens}; do sleep 0.1; done; {command} 127.0.0.1", SECONDS)
            for end in (client, server.wait(SECONDS)):
                expect(re.search(rf"\s{iterations}\s+={iterations}\s", end.stdout), str(end))
        finally:
            server.signal("KILL")


def netpipe(cluster: Cluster, nics: Sequence[Model]) -> None:
    command = f"NPopenmpi -i -n 2 -p 0 -u {_NETPIPE_LONGEST} -o /tmp/netpipe.out"
    result = cluster.mpirun(command, nics).wait(SECONDS)
    said = result.stdout + result.stderr
    tried = re.findall(r"(\d+) bytes +\d+ times", said)
    expect(tried and int(tried[-1]) > _NETPIPE_LONGEST * 0.9, f"{result}\nand stopped early")
    expect_equal(said.count("Integrity check passed"), len(tried), "how many lengths passed")


def hpcc(cluster: Cluster, nics: Sequence[Model]) -> None:
    """`Success` says little by itself, so the verdicts of its parts are read too."""
    guest = cluster.guest
    guest.run("rm -f hpccoutf.txt; cp /repository/emu/lab/cxlab/suites/mpi/hpccinf.txt .")
    cluster.mpirun(_HPCC, nics).wait(3 * SECONDS)
    report = guest.output("cat hpccoutf.txt")
    summary = dict(re.findall(r"^(\w+)=(.*)$", report, re.MULTILINE))
    expect_equal({name: summary.get(name) for name in _HPCC_RESULTS}, _HPCC_RESULTS, "its summary")
    expect(0 <= float(summary["MPIFFT_maxErr"]) < _FFT_TOLERANCE, "its FFT is wrong")
    expect(re.search(r"^\|\|Ax-b\|\|.* PASSED$", report, re.MULTILINE), "HPL did not pass")
    expect_equal(re.findall(r".*FAILED.*", report), [], "what failed")
