"""The table of exceptions, whose first lines give its grammar."""

import re
from dataclasses import dataclass
from pathlib import Path

from ...host import LabError

PATH = Path(__file__).with_name("exceptions.txt")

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


def parse(text: str) -> dict[str, Entry]:
    """The entries, by the name of our item."""
    entries = {}
    for number, line in enumerate(text.splitlines(), 1):
        if not line.strip() or line.startswith("#"):
            continue
        match = _LINE.fullmatch(line.strip())
        if not match:
            raise LabError(f"{PATH.name}:{number}: this is not `NAME COUNTERPART`")
        if match["name"] in entries:
            raise LabError(f"{PATH.name}:{number}: {match['name']} is listed twice")
        entry = Entry(match["reference"], match["counterpart"], match["source"])
        if bool(re.match(r"(none$|within )", entry.counterpart)) != bool(entry.source):
            raise LabError(f"{PATH.name}:{number}: `none` and `within`, only, take `: SOURCE`")
        if entry.counterpart and not re.search(r"\b[A-Za-z_]", entry.counterpart.split("&")[-1]):
            raise LabError(f"{PATH.name}:{number}: a bare number proves nothing; use a C name")
        entries[match["name"]] = entry
    return entries
