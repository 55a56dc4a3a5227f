"""`ucx_perftest` between two NICs, with many tests in one pair of processes."""

import itertools
import re
from collections.abc import Mapping

from ... import expect_equal
from ..linux.port import PATIENCE
from ..verbs.device import Device

ITERATIONS = 100
_SECONDS = 600
_PORTS = itertools.count(13337)


def run(
    client: Device,
    server: Device,
    transport: str,
    tests: Mapping[str, str],
    settings: str,
    server_pid: int = 256,
) -> None:
    """Runs `tests`, which are arguments by name. Each must finish, and neither end may complain.

    The low byte of `server_pid` is the number of words by which UCX shifts its atomic operations.
    """
    port = next(_PORTS)

    def on(device: Device) -> str:
        batch = device.lab.shared / f"batch-{port}-{device.name}"
        # Tag matching is in UCP, which goes by the environment and warns of these arguments.
        uct = f"-d {device.name}:1 -x {transport}"
        lines = (f"{name} {it} {'' if '-t tag' in it else uct}\n" for name, it in tests.items())
        batch.write_text("".join(lines))
        # RC needs datagrams to connect there. Unless its input is a terminal, the program starts
        # Open MPI, which takes long and probes for XRC.
        return (
            f"env UCX_IB_GID_INDEX={device.gid_index} UCX_NET_DEVICES={device.name}:1 "
            f"UCX_TLS={transport},ud_mlx5:aux UCX_HANDLE_ERRORS=none {settings} "
            f"ucx_perftest -p {port} -b {batch.name} -n {ITERATIONS} -w 0 -f -v </dev/ptmx"
        )

    numbered = f"echo {server_pid - 1} >/proc/sys/kernel/ns_last_pid; {on(server)}; exit $?"
    jobs = [server.start(f"exec unshare --pid --kill-child sh -ec '{numbered}'")]
    try:
        server.run(f"until ss -Hltn sport {port} | grep -q .; do sleep 0.1; done")
        jobs.append(client.start(f"exec {on(client)} {server.ip}"))
        shown = jobs[1].wait(_SECONDS).stdout
        jobs[0].wait(PATIENCE)
    finally:
        for job in jobs:
            job.signal("KILL")
    # A test that fails does not change the exit status.
    said = "\n".join(job.stdout + job.stderr for job in jobs)
    expect_equal(re.findall(r".*UCX +(?:WARN|ERROR|FATAL).*", said), [], "what UCX logged")
    finished = re.findall(rf"^(\w+), *{ITERATIONS},", shown, re.MULTILINE)
    expect_equal(finished, list(tests), "the tests that finished")
