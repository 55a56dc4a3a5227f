"""Fails if the working tree breaks what .ci/released records."""

import argparse
import shutil
import subprocess
import tempfile
from collections.abc import Iterator
from pathlib import Path

from . import c_abi, coverage, library, programs, self_check
from .workspace import CHECK_ONLY, ROOT, Workspace, rustc

RELEASED = ROOT / ".ci/released"
LIBRARY = RELEASED / "library.rs"
KEYS = RELEASED / "keys.txt"
C_ABI = RELEASED / "c_abi.txt"
LOG_LINES = 25


class Guard:
    def __init__(self, scratch: Path) -> None:
        self.scratch, self.workspace = scratch, Workspace()
        self.header = c_abi.HEADER.read_text()
        self.c_library = c_abi.of_library(self.workspace.c_library)
        self.documentation = self.workspace.documentation()
        cases = sorted((RELEASED / "cases").glob("*.sh"))
        self.outcomes = {case: programs.run(case, self.workspace.programs) for case in cases}
        self.keys = set(self.workspace.features()).union(
            *(each.keys for each in self.outcomes.values())
        )

    def _rustc(self, source: Path, *flags: str) -> str | None:
        return rustc(
            source,
            self.scratch / source.stem,
            self.workspace.libraries,
            self.workspace.dependencies,
            *flags,
        )

    def breaks(self) -> Iterator[str]:
        if errors := self._rustc(LIBRARY, *CHECK_ONLY):
            yield f"a released program no longer compiles:\n{errors}"
        for path in library.newly_hidden(self.documentation, LIBRARY.read_text()):
            yield f"{path} is hidden from the documentation"
        behaviour = self.scratch / "behaviour"
        if errors := self._rustc(RELEASED / "behaviour.rs", "--test") or _test(behaviour):
            yield f"a released program no longer works:\n{errors}"
        for case, outcome in self.outcomes.items():
            if not outcome.has_passed:
                end = "\n".join(outcome.log.splitlines()[-LOG_LINES:])
                yield f"{case.relative_to(ROOT)} fails. Its log ends:\n{end}"
        # A case that failed has left no keys, and is reported already.
        failed = {case.stem for case, outcome in self.outcomes.items() if not outcome.has_passed}
        released = [
            line for line in KEYS.read_text().splitlines() if line.split()[0] not in {"#", *failed}
        ]
        for key in programs.missing(released, self.keys):
            yield f"this is gone: {key}"
        yield from self._c_breaks()

    def _c_breaks(self) -> list[str]:
        if errors := _test(self.workspace.header_test):
            return [f"cxpmd.h does not describe the library, so it cannot be checked:\n{errors}"]
        released = (line for line in C_ABI.read_text().splitlines() if not line.startswith("#"))
        faults = list(c_abi.breaks(released, self.header, self.c_library))
        # Its own tests change the real header, which must be sound first.
        return faults or list(c_abi.own_faults(self.header, self.c_library))

    def untried(self) -> Iterator[str]:
        log = "\n".join(each.output + "\n" + each.log for each in self.outcomes.values())
        for offer in coverage.untried(self.workspace.programs, log):
            yield f"no case in .ci/released/cases uses {offer}"

    def record(self, commit: str) -> None:
        origin = f"`.ci/api --record` wrote this from the release {commit}. Do not edit it.\n"
        LIBRARY.write_text(f"// {origin}{library.program(self.documentation)}")
        KEYS.write_text(f"# {origin}" + "".join(f"{key}\n" for key in sorted(self.keys)))
        lines = sorted(c_abi.of_header(self.header) | self.c_library)
        C_ABI.write_text(f"# {origin}" + "".join(f"{line}\n" for line in lines))


def _test(program: Path) -> str | None:
    done = subprocess.run([program], capture_output=True, text=True)
    return done.stdout + done.stderr if done.returncode != 0 else None


def _git(*arguments: str) -> str:
    return subprocess.check_output(["git", *arguments], cwd=ROOT, text=True).strip()


def _keep_configurations(commit: str) -> None:
    """Copies each example that no earlier release had in that form."""
    kept = {file.read_bytes() for file in RELEASED.glob("configs/*/*")}
    for file in [*ROOT.glob("configs/*.toml"), *ROOT.glob("configs/*.cmd")]:
        if file.read_bytes() not in kept:
            (RELEASED / "configs" / commit).mkdir(parents=True, exist_ok=True)
            shutil.copy(file, RELEASED / "configs" / commit)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--record", action="store_true", help="if it breaks nothing, record HEAD as the release"
    )
    commit = _git("rev-parse", "--short=7", "HEAD") if parser.parse_args().record else None
    if commit:
        if _git("status", "--porcelain", "--", ":!.ci"):
            parser.error("commit first: only .ci may differ from the release")
        _keep_configurations(commit)
    with tempfile.TemporaryDirectory() as folder:
        guard = Guard(Path(folder))
        faults = [*guard.breaks(), *self_check.faults(Path(folder), guard.workspace.programs)]
        if commit and not (faults := faults or list(guard.untried())):
            guard.record(commit)
            faults = list(guard.breaks())
    for fault in faults:
        print(f"api: {fault}\n")
    print(f"api: {len(faults)} fault(s)" if faults else "api: the release is whole")
    return 1 if faults else 0
