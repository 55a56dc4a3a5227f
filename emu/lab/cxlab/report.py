"""Named checks, and their count."""

import textwrap
import time
import traceback
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from .host import LabError, tail


class Skip(Exception):
    """Raised inside a check that cannot be made; the message says why."""


def expect(condition: object, complaint: str) -> None:
    """Fails the check unless `condition` holds."""
    if not condition:
        raise LabError(complaint)


def expect_equal(actual: object, expected: object, what: str) -> None:
    """Fails the check unless the two are equal."""
    expect(actual == expected, f"{what} is {actual!r:.2000}, not {expected!r:.2000}")


class Report:
    """Prints each outcome as it comes, and counts them."""

    def __init__(self) -> None:
        self._counts: Counter[str] = Counter()

    @property
    def total(self) -> int:
        """How many outcomes there have been."""
        return self._counts.total()

    @property
    def failed(self) -> int:
        """How many were failures."""
        return self._counts["FAIL"]

    def summary(self) -> str:
        """The run's last line."""
        line = f"{self._counts['pass']} passed, {self.failed} failed"
        return f"{line}, {self._counts['skip']} skipped" if self._counts["skip"] else line

    def record(self, outcome: str, name: str, detail: str = "") -> None:
        """Counts one `pass`, `FAIL` or `skip`."""
        self._counts[outcome] += 1
        print(f"{outcome}  {name}", flush=True)
        if detail:
            print(textwrap.indent(detail, "      "), flush=True)

    def repeat(self, line: str) -> None:
        """Prints a line of another process's report, and counts it if it is an outcome."""
        if (outcome := line.partition("  ")[0]) in ("pass", "FAIL", "skip"):
            self._counts[outcome] += 1
        print(line, flush=True)

    @contextmanager
    def check(self, name: str, logs: Path, count_pass: bool = True) -> Iterator[None]:
        """Counts how its body ends. A failure shows what the guests under `logs` wrote since."""
        started = time.monotonic()
        sizes = {log: log.stat().st_size for log in _guest_logs(logs)}
        try:
            yield
        except Skip as reason:
            self.record("skip", f"{name} ({reason})")
        except Exception as error:
            detail = str(error) if isinstance(error, LabError) else traceback.format_exc()
            for log in _guest_logs(logs):
                news = tail(log.read_bytes()[sizes.get(log, 0) :].decode(errors="replace"))
                if news.strip() and news not in detail:
                    detail += f"\n--- {log}\n{news}"
            self.record("FAIL", name, detail)
        else:
            if count_pass:
                self.record("pass", f"{name} ({time.monotonic() - started:.1f} s)")


def _guest_logs(folder: Path) -> list[Path]:
    return sorted(folder.glob("guest*/*.log"))
