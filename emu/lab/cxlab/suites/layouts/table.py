"""The tables of exceptions. The first lines of base.txt give their grammar."""

import re
from dataclasses import dataclass
from pathlib import Path

from ...host import LabError

FOLDER = Path(__file__).with_name("exceptions")

_LINE = re.compile(
    r"(?P<name>\S+)\s+(?:@(?P<reference>linux|rdma-core)\b\s*)?"
    r"(?P<counterpart>[^:]*?)(?:\s*:\s*(?P<source>\S.*))?"
)


@dataclass(frozen=True)
class Entry:
    """One line of the table."""

    reference: str | None
    """The only headers to ask, if it names any."""
    counterpart: str
    source: str | None
    """What vouches for all that the compiler cannot."""


def load() -> dict[str, Entry]:
    """The entries of every table in the folder."""
    entries: dict[str, Entry] = {}
    for path in sorted(FOLDER.glob("*.txt")):
        more = parse(path.read_text(), path.name)
        if twice := sorted(entries.keys() & more.keys()):
            raise LabError(f"{path.name}: another table lists {', '.join(twice)} too")
        entries |= more
    return entries


def parse(text: str, file: str = "a table") -> dict[str, Entry]:
    """The entries, by the name of our item."""
    entries = {}
    for number, line in enumerate(text.splitlines(), 1):
        if not line.strip() or line.startswith("#"):
            continue
        match = _LINE.fullmatch(line.strip())
        if not match:
            raise LabError(f"{file}:{number}: this is not `NAME COUNTERPART`")
        if match["name"] in entries:
            raise LabError(f"{file}:{number}: {match['name']} is listed twice")
        entry = Entry(match["reference"], match["counterpart"], match["source"])
        if bool(re.match(r"(none$|within )", entry.counterpart)) != bool(entry.source):
            raise LabError(f"{file}:{number}: `none` and `within`, only, take `: SOURCE`")
        if entry.counterpart and not re.search(r"\b[A-Za-z_]", entry.counterpart.split("&")[-1]):
            raise LabError(f"{file}:{number}: a bare number proves nothing; use a C name")
        entries[match["name"]] = entry
    return entries
