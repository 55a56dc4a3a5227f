"""Finding what differs between our commands and those of real drivers."""

from collections import defaultdict
from collections.abc import Sequence
from functools import cache

from .decode import Command
from .reasons import ONLY_OURS, ONLY_THEIRS, Difference, Reason


class Comparison:
    """Holds each of our commands to the most alike of its kind that a real driver sent."""

    def __init__(self, reasons: Sequence[Reason]) -> None:
        self._reasons = reasons
        self._used: set[Reason] = set()
        self._explanations = cache(lambda found: [r for r in reasons if r.explains(found)])

    @property
    def unused(self) -> list[Reason]:
        """The reasons that no difference has needed so far."""
        return [reason for reason in self._reasons if reason not in self._used]

    def unexplained(
        self, ours: Sequence[Command], theirs: Sequence[Command]
    ) -> dict[Difference, str]:
        """Each difference that has no reason, with the driver that we differ from."""
        candidates: dict[str, list[Command]] = defaultdict(list)
        for command in _distinct(theirs):
            candidates[command.kind].append(command)
        sent = {command.kind for command in ours}
        found = {
            Difference(kind, ONLY_THEIRS): commands[0].sender
            for kind, commands in candidates.items()
            if kind not in sent
        }
        for command in _distinct(ours):
            if command.kind in candidates:
                found |= self._from_nearest(command, candidates[command.kind])
            else:
                found[Difference(command.kind, ONLY_OURS)] = "all"
        for difference in found:
            self._used.update(self._explanations(difference))
        return {each: peer for each, peer in found.items() if not self._explanations(each)}

    def _from_nearest(self, ours: Command, candidates: Sequence[Command]) -> dict[Difference, str]:
        def distance(theirs: Command) -> tuple[int, int]:
            # Addresses and object numbers can be equal by chance, so they must not choose the pair.
            found = _differences(ours, theirs)
            unexplained = sum(not self._explanations(each) for each in found)
            return unexplained, sum(not (each.ours and each.theirs) for each in found)

        nearest = min(candidates, key=distance)
        return dict.fromkeys(_differences(ours, nearest), nearest.sender)


def out_of_order(ours: Sequence[Command], theirs: Sequence[Command]) -> list[str]:
    """The kinds of our commands that are left once as many as can be are found in their order."""
    known = {command.kind for command in theirs}
    remaining = iter(command.kind for command in theirs)
    return [each.kind for each in ours if each.kind in known and each.kind not in remaining]


def _differences(ours: Command, theirs: Command) -> list[Difference]:
    names = dict.fromkeys([*ours.fields, *theirs.fields])
    pairs = ((name, ours.fields.get(name, 0), theirs.fields.get(name, 0)) for name in names)
    return [Difference(ours.kind, name, one, other) for name, one, other in pairs if one != other]


def _distinct(commands: Sequence[Command]) -> list[Command]:
    return list({(each.kind, *each.fields.items()): each for each in commands}.values())
