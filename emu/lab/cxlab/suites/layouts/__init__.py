"""Every layout, code and constant of cxpmd-prm, against the headers of Linux and rdma-core.

The libfabric provider's are checked too. It needs the guest's files, and boots nothing.
"""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace

from ... import Lab, expect, expect_equal, image
from . import headers, libfabric, ours, sources, table
from .compare import Comparison, Outcome, Verdict
from .headers import Reference
from .ours import Field, Item, Layout, Value
from .table import Entry

_KINDS = {Layout: "layouts' sizes", Field: "fields", Value: "codes and constants"}


def run(lab: Lab) -> None:
    guest = image.ensure()
    references = headers.references(guest, sources.ensure(guest), lab.folder)
    items = ours.load(lab.folder)
    entries = table.load()
    verdicts = Comparison(references, entries).verdicts(items)

    for kind, plural in _KINDS.items():
        of_kind = {item.name: verdicts[item.name] for item in items if isinstance(item, kind)}
        counts = Counter(verdict.outcome for verdict in of_kind.values())
        tally = f"{counts[Outcome.MATCHED]} match, {counts[Outcome.LISTED]} listed with a source"
        with lab.check(f"none of {len(of_kind)} {plural} differs from the headers: {tally}"):
            expect(counts[Outcome.MATCHED], "nothing matched")
            _expect_none(of_kind, Outcome.DIFFERS, "Mend cxpmd-prm, or name the right counterpart")
    with lab.check("every item is matched or listed"):
        _expect_none(verdicts, Outcome.UNKNOWN, f"Add a line for each to a table in {table.FOLDER}")
    with lab.check("no exception is stale"):
        _expect_none(verdicts, Outcome.STALE, f"Remove these from {table.FOLDER}")
    _check_that_mistakes_show(lab, references, entries, items)
    libfabric.check(lab, guest)


def _expect_none(verdicts: Mapping[str, Verdict], outcome: Outcome, cure: str) -> None:
    found = [f"  {name}: {v.detail}" for name, v in verdicts.items() if v.outcome is outcome]
    expect(not found, "\n".join([f"{cure}:", *found]))


def _check_that_mistakes_show(
    lab: Lab, references: Sequence[Reference], entries: Mapping[str, Entry], items: Sequence[Item]
) -> None:
    comparison = Comparison(references, entries)
    verdicts = comparison.verdicts(items)
    matched = [item for item in items if verdicts[item.name].outcome is Outcome.MATCHED]
    fields = [item for item in matched if isinstance(item, Field)]
    mistakes: dict[str, Sequence[Item]] = {
        "offset": [replace(field, offset=field.offset + 1) for field in fields],
        "width": [replace(field, count=field.count + 1) for field in fields],
        "size": [replace(i, bits=i.bits + 32) for i in matched if isinstance(i, Layout)],
        "value": [replace(i, value=(i.value or 0) + 1) for i in matched if isinstance(i, Value)],
    }
    for what, wrong in mistakes.items():
        with lab.check(f"a deliberately wrong {what} is caught in each of {len(wrong)} items"):
            verdicts = comparison.verdicts(wrong)
            missed = [i.name for i in wrong if verdicts[i.name].outcome is Outcome.MATCHED]
            expect(wrong and not missed, f"these were not caught: {missed}")

    with lab.check("an unlisted item, and stale exceptions, are caught"):
        invented = Field("cqc.INVENTED", 0, 1, 1, opaque=False)
        real = next(field for field in fields if field.name == "cqc.LOG_CQ_SIZE")
        stale = table.parse("cqc.LOG_CQ_SIZE none: nowhere\ncqc.GONE none: nowhere")
        verdicts = Comparison(references, stale).verdicts([invented, real])
        outcomes = [verdicts[name].outcome for name in (invented.name, *stale)]
        expect_equal(outcomes, [Outcome.UNKNOWN, Outcome.STALE, Outcome.STALE], "the outcomes")
