"""perftest between two NICs, held against the server's hw_counters."""

import itertools
import re
from collections.abc import Sequence

from ... import Lab, expect, expect_equal
from ..linux.port import PATIENCE
from .device import Device

_ITERATIONS = 200
# Several packets, the last of them short.
_SIZE = 3000
_FIRST_PORT = 18515
_CONNECTS = "rx_dct_connect"
_COUNTER_OF = {
    "write": "rx_write_requests",
    "read": "rx_read_requests",
    "atomic": "rx_atomic_requests",
}
_OPERATIONS = ("send", *_COUNTER_OF)


def check(
    lab: Lab,
    client: Device,
    server: Device,
    transports: Sequence[str] = ("RC", "DC"),
    kinds: Sequence[str] = ("bw", "lat"),
) -> None:
    """Runs each operation's tests of bandwidth and latency, on each transport."""
    runs = itertools.product(transports, _OPERATIONS, kinds)
    for port, (transport, operation, kind) in enumerate(runs, _FIRST_PORT):
        program = f"ib_{operation}_{kind}"
        with lab.check(f"{program} with {transport}"):
            before = server.hw_counters(_CONNECTS, *_COUNTER_OF.values())
            size = "" if operation == "atomic" else f"--size {_SIZE}"
            _run(client, server, f"{program} --connection {transport} {size}", port)
            rises = server.hw_counters(*before) - before
            expect_equal(rises.pop(_CONNECTS, 0) > 0, transport == "DC", f"a rise of {_CONNECTS}")
            requests = {_COUNTER_OF[operation]: _ITERATIONS} if operation in _COUNTER_OF else {}
            expect_equal(dict(rises), requests, "what the server counted")


def _run(client: Device, server: Device, command: str, port: int) -> None:
    def on(device: Device) -> str:
        return (
            f"exec {command} --iters {_ITERATIONS} --port {port} --CPU-freq "
            f"--ib-dev {device.name} --gid-index {device.gid_index}"
        )

    serving = server.start(on(server))
    try:
        server.run(f"until ss -Hltn sport {port} | grep -q .; do sleep 0.1; done")
        shown = client.run(f"{on(client)} {server.ip}")
        serving.wait(PATIENCE)
    finally:
        serving.signal("KILL")
    results = re.search(rf"^ *\d+ +{_ITERATIONS} +[\d.]+ ", shown, re.MULTILINE)
    expect(results, f"the client reported no result:\n{shown}")
