"""Several suites at once, each in a process of its own."""

import sys
import tempfile
from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path

from .host import LAB, NOTICE, Process, read_text, wait_until
from .report import Report

# Every step of a suite has a deadline of its own, so this is only a last resort.
_SUITE_SECONDS = 3600


def run(suites: Sequence[str], jobs: int, report: Report) -> None:
    """Runs `jobs` suites at a time, and reports each one whole when it ends."""
    waiting = list(suites)
    running: dict[str, Process] = {}
    with ExitStack() as cleanup:
        logs = Path(cleanup.enter_context(tempfile.TemporaryDirectory(prefix="cxlab-")))

        def ended() -> list[str]:
            return [name for name, process in running.items() if process.status is not None]

        while waiting or running:
            while waiting and len(running) < jobs:
                name = waiting.pop(0)
                process = Process([sys.executable, LAB / "run", name], logs / name)
                running[name] = cleanup.enter_context(process)
            wait_until(ended, _SUITE_SECONDS, f"the end of {' or '.join(running)}")
            for name in ended():
                _relay(name, running.pop(name), report)


def _relay(name: str, process: Process, report: Report) -> None:
    failed = report.failed
    lines = read_text(process.log).splitlines()
    # The last line is the suite's own count, if it got that far.
    for line in lines[:-1] if lines and lines[-1][:1].isdigit() else lines:
        if line.startswith(NOTICE):
            print(line, file=sys.stderr, flush=True)
        else:
            report.repeat(line)
    if process.status != 0 and report.failed == failed:
        report.record("FAIL", f"{name}: the suite runs to its end", f"it gave {process.status}")
