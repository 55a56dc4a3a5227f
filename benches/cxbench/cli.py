"""The command line of benches/compare."""

import argparse
import json
import os
import signal
from pathlib import Path

from cxlab import LabError
from cxlab.host import notice
from cxlab.lab import open_lab
from cxlab.report import Report

from . import ethernet, native, plot, rdma
from .rows import table

_PARTS = {"ethernet": ethernet.rows, "rdma": rdma.rows, "native": native.rows}
_FAILURE = 1


def main() -> int:
    """Does what the arguments ask, and returns the exit status."""
    parser = argparse.ArgumentParser(
        prog="benches/compare",
        description="Measures cxpmd beside DPDK and libmlx5, on the model. Less is better.",
    )
    parser.add_argument("part", nargs="*", help=f"{', '.join(_PARTS)}; all by default")
    parser.add_argument("--json", action="store_true", help="print a JSON list, not a table")
    parser.add_argument("--plot", type=Path, metavar="FILE.svg", help="draw the ratios too")
    options = parser.parse_args()
    if unknown := [name for name in options.part if name not in _PARTS]:
        parser.error(f"there is no part {', '.join(unknown)}; there are {', '.join(_PARTS)}")
    # As exceptions, these unwind through everything that stops a guest.
    for signum in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(signum, signal.default_int_handler)
    os.environ["CXPMD_LAB_PROFILE"] = "release"

    rows, status = [], 0
    try:
        with open_lab("compare", Report()) as lab:
            # As the lab builds the applications, so that nothing is compiled twice.
            lab.build("-p", "cxpmd-apps", "-p", "cxpmd-benches", "--bins", "--examples")
            for name in options.part or _PARTS:
                try:
                    for row in _PARTS[name](lab):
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
