"""rdma-core's own tests, as Debian ships them. Both of their ends are on one NIC."""

import json
import re

from ... import Lab, Skip, expect
from .device import Device

_SECONDS = 900
# Modules and classes, of which every test is run.
_SELECTED = [
    "test_mlx5_dc",
    "test_srq",
    "test_atomic",
    "test_qpex",
    "test_cqex.CqExTestCase",
    "test_cq_events",
    "test_mlx5_cq",
    "test_mr.MRTest",
    "test_mr.MWTest",
]
# mlx5_ib and libmlx5 offer these on no card.
_NOT_FOR_MLX5 = [
    "test_resize_srq",
    "test_qp_ex_rc_flush",
    "test_qp_ex_rc_flush_type_violate",
    "test_qp_ex_rc_atomic_write",
]
# The model must claim XRC, or mlx5_ib does not probe, so these tests would not skip themselves.
_XRC = "_xrc_"
# On-demand paging and the AH-to-QP mapping. Any other skip is a failure.
_MAY_SKIP = re.compile(r"_odp_|_ah_to_qp_mapping$")


def check(lab: Lab, device: Device) -> None:
    """Makes a check of each test."""
    job = device.start(
        "mkdir /tmp/rdma-core; cd /tmp/rdma-core\n"
        "cp -r /usr/share/doc/rdma-core/tests .\n"
        "find . -name '*.gz' -exec gunzip {} +\n"
        "PYTHONPATH=.:tests exec python3 -P /repository/emu/lab/cxlab/suites/verbs/in_guest.py "
        f"{','.join(_SELECTED)} '{'|'.join([_XRC, *_NOT_FOR_MLX5])}' "
        f"--dev {device.name} --gid {device.gid_index}"
    )
    for name in json.loads(job.wait_for(r"^found (.*)\n", _SECONDS)[1]):
        if name.partition(".")[2] in _NOT_FOR_MLX5:
            continue
        with lab.check(f"rdma-core's {name}"):
            if _XRC in name:
                raise Skip("the model has no XRC")
            ending = job.wait_for(rf"^ended {re.escape(name)} (.*)\n", _SECONDS)
            problems, skips = json.loads(ending[1])
            expect(not problems, "\n".join(problems))
            for reason in skips:
                expect(_MAY_SKIP.search(name), f"it may not be skipped, but was: {reason}")
                raise Skip(reason)
    job.wait()
