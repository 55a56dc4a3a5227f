"""Finds each item's counterpart in C, by rule or by the table, and compares the two."""

import enum
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass

from .headers import Reference
from .ours import Field, Item, Layout, Value
from .table import Entry

_NO_ENTRY = Entry(None, "", None)


class Outcome(enum.Enum):
    """What became of an item."""

    MATCHED = enum.auto()
    LISTED = enum.auto()
    """The headers confirm none or only part of it, and the table names its source."""
    DIFFERS = enum.auto()
    UNKNOWN = enum.auto()
    STALE = enum.auto()
    """Its line in the table is not needed."""


@dataclass(frozen=True)
class Verdict:
    """An outcome, and for a bad one what is wrong."""

    outcome: Outcome
    detail: str = ""


@dataclass(frozen=True)
class _Candidate:
    """A possible counterpart. It exists if its first `required` expressions have values."""

    label: str
    expressions: Sequence[str]
    required: int
    difference: Callable[[Sequence[int], Sequence[int | None]], str | None]
    """Given the required values and the others, says what differs."""


class Comparison:
    """Our items beside the references, under a table of exceptions."""

    def __init__(self, references: Sequence[Reference], table: Mapping[str, Entry]) -> None:
        self._references = references
        self._table = table

    def verdicts(self, items: Sequence[Item]) -> dict[str, Verdict]:
        """One for each item, and one for each other line of the table that is not needed."""
        verdicts = self._judge(items)
        singles = {name: entry for name, entry in self._table.items() if not name.endswith(".*")}
        ungrouped = Comparison(self._references, singles)._judge(items)
        needed = {_group(name) for name in verdicts if verdicts[name] != ungrouped[name]}
        for name in self._table.keys() - verdicts.keys() - needed:
            verdicts[name] = Verdict(Outcome.STALE, "no item of cxpmd-prm needs it")
        return verdicts

    def _judge(self, items: Sequence[Item]) -> dict[str, Verdict]:
        expressions = [
            expression
            for item in items
            for entry in (self._entry(item), _NO_ENTRY)
            for candidate in self._candidates(item, entry)
            for expression in candidate.expressions
        ]
        for reference in self._references:
            reference.evaluate(expressions)
        return {item.name: self._verdict(item) for item in items}

    def _entry(self, item: Item) -> Entry:
        return self._table.get(item.name, _NO_ENTRY)

    def _group_entry(self, item: Item) -> Entry:
        return self._table.get(_group(item.name), _NO_ENTRY)

    def _verdict(self, item: Item) -> Verdict:
        entry = self._entry(item)
        by_rule = self._search(item, _NO_ENTRY)
        if entry is _NO_ENTRY:
            unlisted = by_rule.outcome is Outcome.UNKNOWN
            listed_with_group = unlisted and self._group_entry(item).counterpart == "none"
            return Verdict(Outcome.LISTED) if listed_with_group else by_rule
        if by_rule.outcome is Outcome.MATCHED:
            return Verdict(Outcome.STALE, "it matches without its line")
        if entry.counterpart == "none":
            # A size may be ours to choose, but a name that C also has must mean the same.
            disputed = by_rule.outcome is Outcome.DIFFERS and not isinstance(item, Layout)
            return by_rule if disputed else Verdict(Outcome.LISTED)
        verdict = self._search(item, entry)
        in_part = entry.source and verdict.outcome is Outcome.MATCHED
        return Verdict(Outcome.LISTED) if in_part else verdict

    def _search(self, item: Item, entry: Entry) -> Verdict:
        """Judges by the first counterpart that exists."""
        candidates = list(self._candidates(item, entry))
        only = entry.reference or (None if entry.counterpart else self._group_entry(item).reference)
        for reference in self._references:
            for candidate in candidates if only in (None, reference.name) else []:
                values = [reference.value(expression) for expression in candidate.expressions]
                found = [value for value in values[: candidate.required] if value is not None]
                if len(found) == candidate.required:
                    if difference := candidate.difference(found, values[candidate.required :]):
                        where = f"{reference.name}'s {candidate.label}"
                        return Verdict(Outcome.DIFFERS, f"{difference} in {where}")
                    return Verdict(Outcome.MATCHED)
        tried = ", ".join(candidate.label for candidate in candidates)
        return Verdict(Outcome.UNKNOWN, f"no header has {tried or 'it'}")

    def _candidates(self, item: Item, entry: Entry) -> Iterator[_Candidate]:
        if entry.counterpart == "none":
            return
        group, _, member = item.name.partition(".")
        patterns = self._group_entry(item).counterpart
        given = [] if patterns in ("", "none") else [p.strip() for p in patterns.split(",")]
        if isinstance(item, Value):
            names = [f"MLX5_{item.name}", item.name]
            if member:
                rules = given or [f"MLX5_{re.sub(r'(?<=.)(?=[A-Z])', '_', group).upper()}_*"]
                names = [rule.replace("*", member) for rule in rules]
            for name in [entry.counterpart] if entry.counterpart else names:
                yield _value_candidate(item, name)
            return
        for c_type in given or [f"struct mlx5_ifc_{group}_bits", f"struct mlx5_{group}"]:
            if isinstance(item, Layout):
                yield _size_candidate(item, entry.counterpart or c_type)
            else:
                yield _field_candidate(item, c_type, entry.counterpart or member.lower())


def _group(name: str) -> str:
    """How the table names the whole layout, or set of codes, that an item belongs to."""
    return f"{name.partition('.')[0]}.*"


def _unit(c_type: str) -> int:
    """The bits that one byte of a C type stands for: the mlx5_ifc types spend a byte on a bit."""
    return 1 if c_type.endswith("_bits") else 8


def _differs(what: str, ours: int | None, theirs: int) -> str | None:
    shown = "no number" if ours is None else f"{ours:#x}"
    return None if ours == theirs else f"{what} is {shown} here and {theirs:#x}"


def _value_candidate(item: Value, expression: str) -> _Candidate:
    return _Candidate(expression, [expression], 1, lambda c, _: _differs("it", item.value, c[0]))


def _size_candidate(item: Layout, c_type: str) -> _Candidate:
    is_type = re.match(r"(struct|union) ", c_type)
    bits = f"sizeof({c_type}) * {_unit(c_type)}" if is_type else f"({c_type}) * 8"
    return _Candidate(c_type, [bits], 1, lambda c, _: _differs("the size", item.bits, c[0]))


def _field_candidate(item: Field, c_type: str, counterpart: str) -> _Candidate:
    """`counterpart` is `MEMBER`, `FIRST .. LAST`, `MEMBER & MASK`, or `within` one of those."""
    within = counterpart.startswith("within ")
    members, _, mask = (part.strip() for part in counterpart.removeprefix("within ").partition("&"))
    first, _, last = (part.strip() for part in members.partition(".."))
    last = last or first
    unit = _unit(c_type)
    required = [f"__builtin_offsetof({c_type}, {member}) * {unit}" for member in (first, last)]
    required += [mask] if mask else []
    optional = [f"sizeof((({c_type} *)0)->{last}{index}) * {unit}" for index in ("", "[0]")]

    def difference(values: Sequence[int], sizes: Sequence[int | None]) -> str | None:
        # A flexible array has no size.
        start, end, element = values[0], values[1] + (sizes[0] or 0), sizes[1]
        if mask:
            start, end = _masked(end, values[2])
        if within:
            inside = start <= item.offset and item.offset + item.element * item.count <= end
            return None if inside else f"bit {item.offset:#x} is not in {start:#x}..{end:#x}"
        # Where either side has only a run of bits, there are no elements to compare.
        if item.count == 1 or item.opaque or element is None or element == 1:
            element = item.element
        return (
            _differs("the offset", item.offset, start)
            or _differs("the width", item.element * item.count, end - start)
            or _differs("an element's width", item.element, element)
        )

    return _Candidate(f"{c_type} {counterpart}", required + optional, len(required), difference)


def _masked(end: int, mask: int) -> tuple[int, int]:
    """The bits that `mask` spans of a big-endian number that ends at bit `end`."""
    return end - mask.bit_length(), end - (mask & -mask).bit_length() + 1
