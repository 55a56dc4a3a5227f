"""The checked-in reasons for differences. reasons/bring_up.txt starts with the grammar."""

import re
from dataclasses import dataclass
from fnmatch import fnmatchcase
from pathlib import Path

from ... import LabError

FOLDER = Path(__file__).with_name("reasons")
ONLY_OURS, ONLY_THEIRS = "only-ours", "only-theirs"

_VALUE = r"set|any|\d+|0x[0-9a-f]+"
_LINE = re.compile(rf"\s+(\S+)\s+(?:({ONLY_OURS}|{ONLY_THEIRS})|(\S+)\s+({_VALUE})\s+({_VALUE}))")


@dataclass(frozen=True)
class Difference:
    """A field that differs or, as `ONLY_OURS` or `ONLY_THEIRS`, a command that one side lacks."""

    kind: str
    field: str
    ours: int = 0
    theirs: int = 0

    def __str__(self) -> str:
        values = (
            "" if self.field in (ONLY_OURS, ONLY_THEIRS) else f" {self.ours:#x} {self.theirs:#x}"
        )
        return f"{self.kind} {self.field}{values}"


@dataclass(frozen=True)
class Reason:
    """One indented line of a table."""

    place: str
    kind: str
    field: str
    ours: str
    theirs: str

    def explains(self, difference: Difference) -> bool:
        of_a_command = (ONLY_OURS, ONLY_THEIRS)
        return (
            (self.field in of_a_command) == (difference.field in of_a_command)
            and _admits(self.ours, difference.ours)
            and _admits(self.theirs, difference.theirs)
            and fnmatchcase(difference.kind, self.kind)
            and fnmatchcase(difference.field, self.field)
        )


def _admits(pattern: str, value: int) -> bool:
    return pattern == "any" or (value != 0 if pattern == "set" else value == int(pattern, 0))


def load(folder: Path = FOLDER) -> list[Reason]:
    """The reasons of every table in a folder."""
    tables = sorted(folder.glob("*.txt"))
    return [reason for table in tables for reason in parse(table.read_text(), table.name)]


def parse(text: str, file: str = "a table") -> list[Reason]:
    """The reasons of one table."""
    reasons, has_words = [], False
    for number, line in enumerate(text.splitlines(), 1):
        place = f"{file}:{number}"
        if not line.strip() or line.startswith("#"):
            has_words = False
        elif not line[0].isspace():
            has_words = True
        elif not (match := _LINE.fullmatch(line.rstrip())):
            forms = f"`KIND FIELD OURS THEIRS`, `KIND {ONLY_OURS}` or `KIND {ONLY_THEIRS}`"
            raise LabError(f"{place}: this is not {forms}")
        elif not has_words:
            raise LabError(f"{place}: no words above this line say why")
        else:
            kind, side, field, ours, theirs = match.groups()
            reasons.append(Reason(place, kind, side or field, ours or "any", theirs or "any"))
    return reasons
