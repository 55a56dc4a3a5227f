"""The lab: real drivers, in a QEMU guest, on model NICs. See docs/lab.md."""

from .guest import AS_USER, Guest, KernelMessage
from .host import LabError, wait_until
from .jobs import Job, Result
from .lab import Lab
from .model import Model, Nic
from .qemu import Machine
from .report import Skip, expect, expect_equal

__all__ = [
    "AS_USER",
    "Guest",
    "Job",
    "KernelMessage",
    "Lab",
    "LabError",
    "Machine",
    "Model",
    "Nic",
    "Result",
    "Skip",
    "expect",
    "expect_equal",
    "wait_until",
]
