"""Runs some of rdma-core's tests in the guest, and prints a line as each ends.

Its arguments are the modules and classes to run, a pattern for the tests to leave out,
and the tests' options.
"""

import importlib
import json
import re
import sys
import unittest
from collections.abc import Iterator


def _cases(suite: unittest.TestSuite) -> Iterator[unittest.TestCase]:
    for test in suite:
        if isinstance(test, unittest.TestSuite):
            yield from _cases(test)
        else:
            yield test


def _name(case: unittest.TestCase) -> str:
    *_, module, _, method = case.id().split(".")
    return f"{module}.{method}"


def main() -> None:
    selected, left_out = sys.argv.pop(1).split(","), sys.argv.pop(1)
    importlib.import_module("args_parser").parser.parse_args()
    suite = unittest.defaultTestLoader.loadTestsFromNames([f"tests.{name}" for name in selected])
    print("found", json.dumps([_name(case) for case in _cases(suite)]), flush=True)
    cases = [case for case in _cases(suite) if not re.search(left_out, _name(case))]
    del suite
    while cases:
        # A test holds its queues until it is dropped.
        case, result = cases.pop(0), unittest.TestResult()
        case.run(result)
        problems = [trace for _, trace in result.errors + result.failures]
        skips = [reason for _, reason in result.skipped]
        print("ended", _name(case), json.dumps([problems, skips]), flush=True)


if __name__ == "__main__":
    main()
