"""Outside the guest: cycles and packet rates beside testpmd on `net_null`, which has no rings."""

import os
import re
import subprocess
from collections.abc import Iterator
from pathlib import Path

from cxlab import Lab, LabError, image, wait_until
from cxlab.host import Process, notice, read_text, tail

from .rows import Row

_TRIES = 5
_SECONDS = 120
_RUN_NANOSECONDS = 0.5e9
_NO_RINGS = "it sets our loop beside net_null, a driver that has no rings"


def rows(lab: Lab) -> Iterator[Row]:
    """The two sides take turns, and each one's best try counts."""
    notice(f"the load average is {os.getloadavg()[0]:.1f}; times need an idle machine")
    replayed, end_to_end, peer_cycles, peer_time = [], [], [], []
    for _ in range(_TRIES):
        replayed.append(float(_output(lab.programs / "replay", "--cycles", "io").split()[0]))
        cycles, nanoseconds = _net_null(lab)
        peer_cycles.append(cycles)
        peer_time.append(nanoseconds)
        end_to_end.append(_number(r"([\d.]+) ns a packet", _output(lab.programs / "end-to-end")))
    net_null = {"net_null": min(peer_cycles)}
    yield Row("native-cycles", "TSC cycles/packet", min(replayed), net_null, _NO_RINGS)
    yield Row("model-end-to-end", "ns/packet", min(end_to_end), {"net_null": min(peer_time)})


def _net_null(lab: Lab) -> tuple[float, float]:
    """Runs the guest's dpdk-testpmd on the host, and returns cycles and nanoseconds a packet.

    The time for which its worker had to wait for a core is left out.
    """
    guest, core = image.ensure(), max(os.sched_getaffinity(0))
    drivers = next((guest.libraries / "dpdk").glob("pmds-*"))
    argv = ["stdbuf", "-oL", *guest.program("/usr/bin/dpdk-testpmd"), f"--lcores=0@{core},1@{core}"]
    argv += ["--no-pci", "--no-huge", "-m", "256", "--no-shconf", "--no-telemetry"]
    for driver in ("net_null", "mempool_ring"):
        argv += ["-d", next((drivers.parent.parent).glob(f"librte_{driver}.so.*"))]
    argv += ["--vdev=net_null0", "--", "--total-num-mbufs=16384", "--mbcache=512", "--no-mlockall"]
    # With --stats-period, testpmd runs until a signal and does not read its input.
    argv += ["--stats-period=1000", "--record-core-cycles"]
    log = lab.folder / "net_null.log"
    log.unlink(missing_ok=True)
    with Process(argv, log, {"RUNTIME_DIRECTORY": str(lab.folder)}) as testpmd:

        def has_run() -> bool:
            if testpmd.status is not None:
                raise LabError(f"testpmd did not run on net_null:\n{tail(read_text(log))}")
            return _worker_times(testpmd.pid)[0] >= _RUN_NANOSECONDS

        wait_until(has_run, _SECONDS, "testpmd to forward")
        running, waiting = _worker_times(testpmd.pid)
    text = read_text(log)
    cycles = _number(r"CPU cycles/packet=([\d.]+)", text) * running / (running + waiting)
    return cycles, cycles / _number(r"at (\d+) MHz", text) * 1e3


def _worker_times(pid: int) -> tuple[int, int]:
    """The nanoseconds for which testpmd's worker has run, and has waited for its core."""
    for thread in Path(f"/proc/{pid}/task").glob("*"):
        if read_text(thread / "comm").startswith("dpdk-worker"):
            running, waiting, _ = map(int, (thread / "schedstat").read_text().split())
            return running, waiting
    return 0, 0


def _output(*argv: str | Path) -> str:
    done = subprocess.run(argv, capture_output=True, text=True, timeout=_SECONDS, check=False)
    if done.returncode != 0:
        raise LabError(f"{argv[0]} failed:\n{done.stderr}")
    return done.stdout


def _number(pattern: str, text: str) -> float:
    if found := re.findall(pattern, text):
        return float(found[-1])
    raise LabError(f"nothing matches {pattern!r} in:\n{tail(text)}")
