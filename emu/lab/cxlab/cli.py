"""The command line of emu/lab/run."""

import argparse
import importlib
import os
import pkgutil
import shlex
import signal
import sys
import time
from collections.abc import Sequence
from pathlib import Path
from typing import BinaryIO

from . import parallel, suites
from .host import LabError, notice, reference_data
from .jobs import Job
from .lab import open_lab
from .model import Nic
from .qemu import Machine
from .report import Report

_FAILURE = 1
_BAD_USAGE = 2


def main() -> int:
    """Does what the arguments ask, and returns the exit status."""
    # As exceptions, these unwind through everything that stops a guest.
    for signum in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(signum, signal.default_int_handler)
    arguments = sys.argv[1:]
    try:
        reference_data()
    except LabError as error:
        notice(str(error))
        return _BAD_USAGE
    try:
        return _exec(arguments[1:]) if arguments[:1] == ["exec"] else _run_suites(arguments)
    except (LabError, OSError) as error:
        notice(str(error))
    except KeyboardInterrupt:
        notice("interrupted")
    return _FAILURE


def _run_suites(arguments: Sequence[str]) -> int:
    modules = (module.name for module in pkgutil.iter_modules(suites.__path__))
    known = {name.replace("_", "-"): name for name in modules if not name.startswith("_")}
    parser = argparse.ArgumentParser(
        prog="emu/lab/run",
        description="Runs suites in a guest with model NICs.",
        epilog="`%(prog)s exec SCRIPT` runs a shell script in the guest instead.",
    )
    parser.add_argument("suite", nargs="*", help=f"{', '.join(known)}; all by default")
    parser.add_argument(
        "-j",
        "--jobs",
        type=int,
        default=len(os.sched_getaffinity(0)),
        metavar="N",
        help="how many suites run at once; by default one for each CPU",
    )
    options = parser.parse_args(arguments)
    chosen = list(dict.fromkeys(options.suite or known))
    if unknown := [name for name in chosen if name not in known]:
        parser.error(f"there is no suite {', '.join(unknown)}; there are {', '.join(known)}")

    report = Report()
    if min(options.jobs, len(chosen)) > 1:
        parallel.run(chosen, options.jobs, report)
    else:
        for name in chosen:
            _run_suite(name, known[name], report)
    print(report.summary())
    return _FAILURE if report.failed else 0


def _run_suite(name: str, module: str, report: Report) -> None:
    total, failed, started = report.total, report.failed, time.monotonic()
    with open_lab(name, report) as lab:
        with report.check(f"{name}: the suite runs to its end", lab.folder, count_pass=False):
            importlib.import_module(f"{suites.__name__}.{module}").run(lab)
            if report.total == total:
                raise LabError("it made no check")
        notice(f"{name} took {time.monotonic() - started:.0f} s")
        if report.failed > failed:
            notice(f"the logs of {name} are in {lab.folder}")


def _exec_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="emu/lab/run exec",
        description="Runs a shell script in the guest, as root, and exits with its status. "
        "$NIC0, $NIC1 and so on hold the PCI addresses of the NICs.",
    )
    add = parser.add_argument
    add("script", type=argparse.FileType("rb"), help="a file, or - for standard input")
    add("arguments", nargs=argparse.REMAINDER, help="passed to the script")
    add("--nic", action="append", metavar="DEVICE", help="once a NIC; by default two on one cable")
    add("--trace", action="store_true", help="record each NIC's commands")
    add("--no-iommu", action="store_true", help="leave out the IOMMU")
    add("--shared-group", action="store_true", help="put the NICs in one IOMMU group")
    add("--icount", action="store_true", help="one CPU, whose rdtsc counts instructions")
    add("--newest-kernel", action="store_true", help="boot the newest kernel in Debian's backports")
    add("--old-kernel", action="store_true", help="boot an older one, which offloads tc rules")
    add("--hugepages", type=int, default=Machine.hugepages, metavar="N", help="2 MiB pages")
    add("--kernel-arg", action="append", default=[], metavar="ARG", help="such as iommu=pt")
    add("--timeout", type=float, default=Machine.timeout, metavar="SECONDS", help="for the guest")
    return parser


def _exec(arguments: Sequence[str]) -> int:
    options = _exec_parser().parse_args(arguments)
    machine = Machine(
        iommu=not options.no_iommu,
        shared_group=options.shared_group,
        icount=options.icount,
        newest_kernel=options.newest_kernel,
        old_kernel=options.old_kernel,
        hugepages=options.hugepages,
        kernel_args=options.kernel_arg,
        timeout=options.timeout,
    )
    with open_lab("exec", Report()) as lab:
        notice(f"the logs, and the guest's /lab, are in {lab.folder}")
        script = lab.shared / "script"
        script.write_bytes(options.script.read())
        script.chmod(0o755)
        lab.install_libraries()
        devices = options.nic or [f"emu,link={lab.link()}"] * 2
        nics = [Nic(device, trace=options.trace) for device in devices]
        with lab.guest(*nics, machine=machine) as guest:
            # env hands a script that has no #! line to sh.
            job = guest.start(shlex.join(["env", "/lab/script", *options.arguments]))
            _relay_output(job)
            return job.wait(check=False).status


def _relay_output(job: Job) -> None:
    """Copies a job's outputs to ours until it ends."""
    copied = {job.stdout_file: 0, job.stderr_file: 0}

    def relay(source: Path, sink: BinaryIO) -> None:
        if source.exists():
            with source.open("rb") as file:
                file.seek(copied[source])
                copied[source] += sink.write(file.read())
            sink.flush()

    running = True
    while running:
        try:
            running = job.running
        finally:
            relay(job.stdout_file, sys.stdout.buffer)
            relay(job.stderr_file, sys.stderr.buffer)
