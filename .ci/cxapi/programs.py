"""Runs the released command lines, and lists the keys of what they write.

A case is a bash script that stops at its first failure. It runs in an empty folder, and the keys
of each `*.json` and `*.prom` file that it leaves there are part of the release.
"""

import json
import os
import re
import signal
import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from .rustdoc import Json

DEADLINE_SECONDS = 600
# Objects whose keys are not recorded, since they depend on the card and on which fields are set.
OPEN_OBJECTS = re.compile(r"\.capabilities\..+|\.commands\[\]\.(in|out)put")
# Metric labels whose values are recorded too, since users' queries name them.
NAMING_LABELS = {"cause", "counter", "direction"}
JSON_TYPES = {bool: "boolean", int: "number", float: "number", str: "string"}


class Outcome(NamedTuple):
    has_passed: bool
    output: str
    # Standard error, where bash also writes each command.
    log: str
    keys: set[str]


def run(case: Path, programs: Path) -> Outcome:
    environment = os.environ | {
        "PATH": f"{programs}:{os.environ['PATH']}",
        "RELEASED": str(case.parent.parent),
        "CPU": str(min(os.sched_getaffinity(0))),
    }
    with (
        tempfile.TemporaryDirectory() as folder,
        tempfile.TemporaryFile("w+", errors="replace") as log,
        tempfile.TemporaryFile("w+", errors="replace") as output,
    ):
        command = ["bash", "-euxo", "pipefail", str(case)]
        shell = subprocess.Popen(
            command,
            cwd=folder,
            env=environment,
            start_new_session=True,
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=log,
        )
        try:
            with suppress(subprocess.TimeoutExpired):
                shell.wait(DEADLINE_SECONDS)
        finally:
            # A case that fails may leave a server behind.
            with suppress(ProcessLookupError):
                os.killpg(shell.pid, signal.SIGKILL)
        has_passed = shell.wait() == 0
        output.seek(0)
        log.seek(0)
        files = Path(folder).iterdir() if has_passed else ()
        keys = {f"{case.stem} {file.stem} {key}" for file in files for key in _keys(file)}
        return Outcome(has_passed, output.read(), log.read(), keys)


def _keys(file: Path) -> Iterator[str]:
    if file.suffix == ".json":
        text, decoder = file.read_text().strip(), json.JSONDecoder()
        while text:
            value, end = decoder.raw_decode(text)
            yield from _json_keys("", value)
            text = text[end:].lstrip()
    elif file.suffix == ".prom":
        for name, labels in re.findall(r"^(\w+)\{(.*)\}", file.read_text(), re.MULTILINE):
            for label, value in re.findall(r'(\w+)="([^"]*)"', labels):
                yield f"{name} {label} {value}" if label in NAMING_LABELS else f"{name} {label}"


def _json_keys(path: str, value: Json) -> Iterator[str]:
    """The path to each innermost value, as jq spells it, and its type unless it is null."""
    if value and isinstance(value, list):
        for element in value:
            yield from _json_keys(f"{path}[]", element)
    elif value and isinstance(value, dict) and not OPEN_OBJECTS.fullmatch(path):
        for key, member in value.items():
            yield from _json_keys(f"{path}.{key}", member)
    elif value is None or isinstance(value, list | dict):
        yield path
    else:
        yield f"{path} {JSON_TYPES[type(value)]}"


def missing(released: list[str], found: set[str]) -> list[str]:
    """The released keys that are no prefix of a found one, so a null may become any value."""
    starts = {key[: end.start()] for key in found for end in re.finditer(r"[ .[]|$", key)}
    return [key for key in released if key not in starts]
