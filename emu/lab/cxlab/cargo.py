"""Building our own programs."""

import json
import os
import shutil
from collections.abc import Callable, Sequence
from pathlib import Path

from .host import REPOSITORY, LabError, Process, notice, read_text, tail

_BUILD_SECONDS = 1800


def target_folder() -> Path:
    """Where cargo, and the lab with it, puts what it makes."""
    return Path(os.environ.get("CARGO_TARGET_DIR") or REPOSITORY / "target").resolve()


def build(
    arguments: Sequence[str], into: Path, log: Path, meanwhile: Callable[[], object] = lambda: None
) -> Path:
    """Runs `cargo build` and copies the programs, so that a later build cannot change them.

    Gives the folder in which cargo left its profile's files.
    """
    profile = os.environ.get("CXPMD_LAB_PROFILE", "release")
    notice(f"cargo build --profile {profile} {' '.join(arguments)}")
    argv = ["cargo", "build", "--manifest-path", str(REPOSITORY / "Cargo.toml"), *arguments]
    argv += ["--profile", profile, "--message-format=json-render-diagnostics"]
    log.unlink(missing_ok=True)
    with Process(argv, log) as cargo:
        meanwhile()
        status = cargo.wait(_BUILD_SECONDS)
    lines = read_text(log).splitlines()
    if status != 0:
        diagnostics = "\n".join(line for line in lines if not line.startswith("{"))
        outcome = "failed" if status else f"ran over {_BUILD_SECONDS} s"
        raise LabError(f"cargo build {outcome}:\n{tail(diagnostics, 60)}")
    for line in lines:
        if line.startswith("{") and (program := json.loads(line).get("executable")):
            copy = into / Path(program).name
            copy.unlink(missing_ok=True)
            shutil.copy(program, copy)
    return target_folder() / ("debug" if profile == "dev" else profile)
