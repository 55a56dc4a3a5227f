"""Outside the guest: cycles and packet rates beside testpmd on `net_null`, which has no rings."""

import os
import re
import subprocess
import time
from collections.abc import Iterator
from pathlib import Path

from cxlab import Lab, LabError, image, wait_until
from cxlab.host import Process, notice, read_text, tail

from .rows import Row

_TRIES = 5
_SECONDS = 120
_NANOSECONDS = 1e9


def rows(lab: Lab) -> Iterator[Row]:
    """The two sides take turns, and each one's best try counts."""
    notice(f"the load average is {os.getloadavg()[0]:.1f}; times need an idle machine")
    ours, peer = [], []
    for _ in range(_TRIES):
        ours.append(float(_output(lab.programs / "replay", "--cycles", "io").split()[0]))
        text, share, _ = _net_null(lab, "--record-core-cycles")
        peer.append(_number(r"CPU cycles/packet=([\d.]+)", text) * share)
    yield Row("native-cycles", "TSC cycles/packet", min(ours), {"net_null": min(peer)})

    ours, peer = [], []
    for _ in range(_TRIES):
        rate = _number(r"([\d.]+) Mpps", _output(lab.programs / "end-to-end"))
        ours.append(_NANOSECONDS / (rate * 1e6))
        text, _, running = _net_null(lab)
        peer.append(running / _number(r"RX-packets: (\d+)", text))
    yield Row("model-end-to-end", "ns/packet", min(ours), {"net_null": min(peer)})


def _net_null(lab: Lab, *options: str) -> tuple[str, float, float]:
    """Forwards for a second with the guest's testpmd.

    Gives its output, the share of the time for which the worker had its core, and the nanoseconds
    that it ran.
    """
    guest, core = image.ensure(), max(os.sched_getaffinity(0))
    drivers = next((guest.root / "usr/lib/x86_64-linux-gnu/dpdk").glob("pmds-*"))
    argv = ["stdbuf", "-oL", *guest.program("/usr/bin/dpdk-testpmd"), f"--lcores=0@{core},1@{core}"]
    argv += ["--no-pci", "--no-huge", "-m", "256", "--no-shconf", "--no-telemetry"]
    for driver in ("net_null", "mempool_ring"):
        argv += ["-d", next((drivers.parent.parent).glob(f"librte_{driver}.so.*"))]
    argv += ["--vdev=net_null0", "--", "--total-num-mbufs=16384", "--mbcache=512", "--no-mlockall"]
    argv += ["--stats-period=1000", *options]
    log = lab.folder / "net_null.log"
    log.unlink(missing_ok=True)
    with Process(argv, log, {"RUNTIME_DIRECTORY": str(lab.folder)}) as testpmd:
        started = "NIC statistics for port"
        wait_until(
            lambda: started in read_text(log) or testpmd.status is not None, _SECONDS, "testpmd"
        )
        if testpmd.status is not None:
            raise LabError(f"testpmd did not start on net_null:\n{tail(read_text(log))}")
        time.sleep(1)
        threads = Path(f"/proc/{testpmd.pid}/task").glob("*/schedstat")
        running, waiting = max(tuple(map(int, stat.read_text().split()[:2])) for stat in threads)
    return read_text(log), running / (running + waiting), running


def _output(*argv: str | Path) -> str:
    done = subprocess.run(argv, capture_output=True, text=True, timeout=_SECONDS, check=False)
    if done.returncode != 0:
        raise LabError(f"{argv[0]} failed:\n{done.stderr}")
    return done.stdout


def _number(pattern: str, text: str) -> float:
    if found := re.findall(pattern, text):
        return float(found[-1])
    raise LabError(f"nothing matches {pattern!r} in:\n{tail(text)}")
