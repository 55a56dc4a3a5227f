"""The CPU time of each thread of a program that has little or nothing to do.

The times are the scheduler's own, from /proc/PID/task/TID/schedstat, so they leave out the time
for which a thread waited for a core.
"""

import argparse
import os
import struct
import subprocess
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

_REPOSITORY = Path(__file__).resolve().parents[2]
_SETTLING_SECONDS = 2
_ETHERNET = 1
_EMPTY_CAPTURE = struct.pack("<IHHiIII", 0xA1B2C3D4, 2, 4, 0, 0, 65535, _ETHERNET)

_SHELL = "cx-testpmd -a emu{} -- -i"
_SLEEPING = "cx-testpmd -a emu{} -- --rx-interrupts"
_RDMA = "dct create 0\n"

# The command line of each case, and what is typed at its prompt.
_CASES = {
    "unplugged": (_SHELL.format(""), ""),
    "link": (_SHELL.format(",link=cable"), ""),
    "tap": (f"unshare --map-root-user --net {_SHELL.format(',tap=idle')}", ""),
    "pcap": (_SHELL.format(",rx_pcap=empty.pcap,tx_pcap=out.pcap"), ""),
    "rdma": (_SHELL.format(",link=cable,ip=198.18.0.1/24"), _RDMA),
    "monitor": (_SHELL.format("") + " --control monitor", ""),
    "16-cards": (_SHELL.format(" -a emu" * 15), ""),
    "sleeping": (_SLEEPING.format(",link=cable"), ""),
    "1-fps": (_SLEEPING.format(",gen=64,rate=1"), ""),
    "100-fps": (_SLEEPING.format(",gen=64,rate=100"), ""),
    "100-fps-counted": (_SLEEPING.format(",gen=64,rate=100,count=100000"), ""),
    "cx-emu": ("cx-emu --vfio-user nic --control control emu,link=cable", ""),
}


def _scheduled(pid: int) -> tuple[Counter[str], Counter[str]]:
    """By thread name: the nanoseconds on a core, and how many times it was given one."""
    nanoseconds, runs = Counter[str](), Counter[str]()
    for task in Path(f"/proc/{pid}/task").iterdir():
        name = (task / "comm").read_text().strip()
        on_core, _waiting, times = map(int, (task / "schedstat").read_text().split())
        nanoseconds[name] += on_core
        runs[name] += times
    return nanoseconds, runs


def _report(case: str, pid: int, seconds: float) -> None:
    (used_before, runs_before), start = _scheduled(pid), time.monotonic()
    time.sleep(seconds)
    (used, runs), elapsed = _scheduled(pid), time.monotonic() - start
    used, runs = used - used_before, runs - runs_before
    threads = (
        f"{name} {nanoseconds / elapsed / 1e9:.2%} ({runs[name] / elapsed:.0f}/s)"
        for name, nanoseconds in used.most_common()
    )
    print(f"{case:16}{used.total() / elapsed / 1e9:7.2%}  {', '.join(threads)}", flush=True)


@contextmanager
def _running(case: str, programs: Path) -> Iterator[int]:
    command, typed = _CASES[case]
    environment = os.environ | {"PATH": f"{programs.resolve()}:{os.environ['PATH']}"}
    with tempfile.TemporaryDirectory() as folder:
        (Path(folder) / "empty.pcap").write_bytes(_EMPTY_CAPTURE)
        with subprocess.Popen(
            command.split(),
            cwd=folder,
            env=environment,
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.PIPE,
            text=True,
        ) as program:
            assert program.stdin and program.stderr
            try:
                print(typed, end="", file=program.stdin, flush=True)
                time.sleep(_SETTLING_SECONDS)
                if program.poll() is None:
                    yield program.pid
            finally:
                program.terminate()
            if program.wait() != 0:
                sys.exit(f"{case}: `{command}` failed:\n{program.stderr.read()}")


def main() -> int:
    parser = argparse.ArgumentParser(
        description="Prints the share of a core that a program takes in all, then each thread's "
        "share and how often it runs."
    )
    parser.add_argument("cases", nargs="*", metavar="CASE", help=f"of {', '.join(_CASES)}")
    parser.add_argument("--seconds", type=float, default=10, help="for each case (default: 10)")
    parser.add_argument("--programs", type=Path, help="their folder (default: build them)")
    parser.add_argument("--pid", type=int, help="measure this running process instead")
    arguments = parser.parse_args()
    if unknown := [case for case in arguments.cases if case not in _CASES]:
        parser.error(f"there is no case {unknown[0]}; they are {', '.join(_CASES)}")
    if not 0 < arguments.seconds <= 600:
        parser.error("--seconds must be above 0, and at most 600")
    if arguments.pid is not None:
        if not Path(f"/proc/{arguments.pid}").exists():
            parser.error(f"there is no process {arguments.pid}")
        _report(str(arguments.pid), arguments.pid, arguments.seconds)
        return 0
    if arguments.programs is None:
        build = ["cargo", "build", "--release", "--package", "cxpmd-apps", "--bins"]
        subprocess.run(build, cwd=_REPOSITORY, check=True)
    target = Path(os.environ.get("CARGO_TARGET_DIR", _REPOSITORY / "target"))
    for case in arguments.cases or _CASES:
        with _running(case, arguments.programs or target / "release") as pid:
            _report(case, pid, arguments.seconds)
    return 0
