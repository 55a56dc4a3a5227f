"""The command line of benches/compare."""

import argparse
import json
import os
import signal
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path

from cxlab import Lab, LabError
from cxlab.host import notice
from cxlab.lab import open_lab
from cxlab.report import Report

from . import ethernet, native, plot, rdma, tagged
from .rows import Row, table
from .works import CASES

_Part = Callable[[Lab], Iterator[Row]]
_PARTS: dict[str, _Part] = {
    "ethernet": ethernet.rows,
    "rdma": rdma.rows,
    tagged.NAME: tagged.rows,
    "native": native.rows,
}
_FAILURE = 1


def main() -> int:
    """Does what the arguments ask, and returns the exit status."""
    parser = argparse.ArgumentParser(
        prog="benches/compare",
        description="Measures cxpmd beside DPDK, libmlx5 and UCX, on the model. Less is better.",
    )
    known = f"{', '.join(_PARTS)}, or of ethernet only {', '.join(CASES)}"
    parser.add_argument("part", nargs="*", help=f"{known}; all by default")
    parser.add_argument("--json", action="store_true", help="print a JSON list, not a table")
    parser.add_argument("--plot", type=Path, metavar="FILE.svg", help="draw the ratios too")
    options = parser.parse_args()
    if unknown := [name for name in options.part if name not in {*_PARTS, *CASES}]:
        parser.error(f"there is no part {', '.join(unknown)}; there are {known}")
    # As exceptions, these unwind through everything that stops a guest.
    for signum in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(signum, signal.default_int_handler)
    os.environ["CXPMD_LAB_PROFILE"] = "release"

    rows, status = [], 0
    try:
        with open_lab("compare", Report()) as lab:
            lab.install_libraries()
            for name, part in _chosen(options.part).items():
                try:
                    for row in part(lab):
                        rows.append(row)
                except LabError as error:
                    notice(f"{name} failed, and its logs are in {lab.folder}: {error}")
                    status = _FAILURE
    except (LabError, OSError, KeyboardInterrupt) as error:
        notice(str(error) or "interrupted")
        return _FAILURE
    print(json.dumps([row.as_json() for row in rows], indent=1) if options.json else table(rows))
    if options.plot:
        try:
            options.plot.write_text(plot.svg(rows))
        except OSError as error:
            notice(f"cannot write the plot: {error}")
            return _FAILURE
    return status


def _chosen(names: Sequence[str]) -> dict[str, _Part]:
    """The parts that are named. Single Ethernet rows run together, to share their guests."""
    parts = {name: _PARTS[name] for name in names or _PARTS if name in _PARTS}
    if cases := [name for name in CASES if name in names]:
        parts.setdefault("ethernet", partial(ethernet.rows, names=cases))
    return parts
