"""All that cxpmd-prm defines, as the Rust compiler sees it."""

import re
from dataclasses import dataclass
from pathlib import Path

from ... import cargo, host
from ...host import REPOSITORY, LabError

_SOURCES = REPOSITORY / "pmd/prm/src"
# These hold the macros and types that the tables are written in, and nothing of the hardware's.
_MACHINERY = {"code.rs", "field.rs"}
_SECONDS = 300


@dataclass(frozen=True)
class Layout:
    """A structure, for its size."""

    name: str
    bits: int


@dataclass(frozen=True)
class Field:
    """`count` elements of `element` bits; a count of 0 runs to the end of the buffer."""

    name: str
    offset: int
    element: int
    count: int
    opaque: bool
    """Whether it is a run of bytes, which claims nothing about the size of its elements."""
    layout: str | None = None
    """The structure that each element is, if it is one."""


@dataclass(frozen=True)
class Value:
    """A code or a constant. One that is not a plain number has no value here."""

    name: str
    value: int | None


Item = Layout | Field | Value


def load(folder: Path) -> list[Item]:
    """Builds dump.rs in `folder` and reads what it prints."""
    numbers, others = _constants()
    listing = folder / "constants.rs"
    listing.write_text(f"[{''.join(f'({_quoted(n)}, cxpmd_prm::{n} as u64),' for n in numbers)}]")
    log, program, output = folder / "dump.log", folder / "dump", folder / "dump.txt"
    manifest = REPOSITORY / "Cargo.toml"
    host.run(["cargo", "build", "--manifest-path", manifest, "-p", "cxpmd-prm"], log, _SECONDS)
    built = cargo.target_folder() / "debug"
    rustc: list[str | Path] = ["rustc", "--edition=2024", Path(__file__).with_name("dump.rs")]
    rustc += ["--extern", f"cxpmd_prm={built}/libcxpmd_prm.rlib", "-L", built / "deps"]
    host.run([*rustc, "-o", program], log, _SECONDS, {"CONSTANTS_FILE": str(listing)})
    host.run([program], output, _SECONDS)
    items = [_parse(line) for line in output.read_text().splitlines()]
    return items + [Value(name, None) for name in others]


def _quoted(name: str) -> str:
    return f'"{name}"'


def _constants() -> tuple[list[str], list[str]]:
    """The free-standing constants, which no table lists: top-level numbers, and all others."""
    numbers: list[str] = []
    others: list[str] = []
    for source in sorted(_SOURCES.rglob("*.rs")):
        if source.name not in _MACHINERY:
            pattern = r"^( *)pub (?:const|static) (\w+): ([^=]+) ="
            for indent, name, kind in re.findall(pattern, source.read_text(), re.MULTILINE):
                is_number = not indent and re.fullmatch(r"[iu](\d+|size)", kind)
                if kind != "&str":  # Our own words, which explain an error.
                    (numbers if is_number else others).append(name)
    return numbers, others


def _parse(line: str) -> Item:
    match line.split():
        case ["layout", name, bits]:
            return Layout(name, int(bits))
        case ["field", name, offset, element, count, holds]:
            layout = None if holds in ("numbers", "bytes") else holds
            return Field(name, int(offset), int(element), int(count), holds == "bytes", layout)
        case ["value", name, value]:
            return Value(name, int(value))
    raise LabError(f"dump.rs printed {line!r}")
