"""A program in the guest that holds an RC queue pair, an SRQ and a region, and maybe a DCT and DCI.

There are two: apps/examples/rdma_peer on cxpmd, and verbs_peer.py on libibverbs. Each reads
lines of `[ORDER, ARGUMENT]` in JSON, and answers with the order's number, from 0, and a JSON value.

| Order | Argument | Answer |
|---|---|---|
| `start`, which comes first | `Settings` | What the other end needs for `connect` |
| `connect` | That | |
| `load`, `save` | A file, with the whole region | |
| `rc`, `dc` | Each `Request` of a batch | Once they have completed |
| `receive` | A count | Each arrival's `operation`, `len`, `immediate` and hexadecimal `data` |
| `set_min_rnr_timer` | The RC queue pair's new code | |
| `fail_stream` | A stream, to send on with a bad key and then reset | |
| `bind` | An offset and a length in the region | The `address` and `rkey` of a window on them |
| `invalidate` | | Once that window is taken back |
| `aim` | An `address` and `rkey`, for later requests | |
| `quit` | | |

Only libibverbs takes `write_in_vain`, with an offset for a DC write that must be denied. Only cxpmd
takes the following. A refused registration is answered with its `error` and `kind`.

| Order | Argument | Answer |
|---|---|---|
| `serve` | A file to map, and whether peers may write it | Its `address` and `rkey` |
| `register` | How many vectors to register at once, and their length | |
| `deregister` | A file, for the vector that holds the region | |
"""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass
from typing import Any

from ... import Job

_SECONDS = 180
CXPMD = "rdma_peer"
"""Takes a device string."""
VERBS = "python3 -B -P /repository/emu/lab/cxlab/suites/_rdma/verbs_peer.py"
"""Takes a device's name, and its IP address."""


@dataclass(frozen=True)
class Settings:
    """What both ends agree on. All else is as cxpmd has it by default."""

    dc: bool = True
    key: int = 0x0123_4567_89AB_CDEF
    streams: int = 4
    errored_streams: int = 2
    traffic_class: int = 26 << 2
    priority: int = 3
    flow_label: int = 0x5A5A5
    max_reads: int = 16
    timeout: int = 18
    """About a second, since a busy host can hold up either end."""
    region_len: int = 1 << 17
    heap: bool = False
    """Whether cxpmd's region is the middle of a vector that it has registered."""
    buffers: int = 16
    buffer_len: int = 4096


@dataclass(frozen=True)
class Request:
    """Offsets are in the two regions. An atomic operation fetches into its one segment."""

    operation: str
    """`send`, `write`, `read`, `swap` or `add`."""
    segments: tuple[tuple[int, int], ...]
    """The offset and length of each."""
    remote: int
    immediate: int | None = None
    operand: int = 0
    compare: int = 0
    inline: bool = False
    fence: bool = False
    signalled: bool = True
    stream: int = 0


class Peer:
    """A running peer."""

    def __init__(self, job: Job, settings: Settings) -> None:
        self.settings = settings
        self._job = job
        self._orders = 0
        self.tell("start", asdict(settings))

    @property
    def endpoint(self) -> Any:
        """What the other end needs for `connect`."""
        return self._answer(0)

    def tell(self, order: str, argument: object = None) -> None:
        """Gives an order, without waiting."""
        self._job.send(json.dumps([order, argument]))
        self._orders += 1

    def ask(self, order: str, argument: object = None) -> Any:
        """Gives an order, and waits for its answer."""
        self.tell(order, argument)
        return self._answer(self._orders - 1)

    def _answer(self, number: int) -> Any:
        return json.loads(self._job.wait_for(rf"^{number} (.*)\n", _SECONDS)[1])


@contextmanager
def running(job: Job, settings: Settings) -> Iterator[Peer]:
    """The peer that an interactive job runs. It must end well when the `with` block does."""
    try:
        peer = Peer(job, settings)
        yield peer
        peer.tell("quit")
        job.wait(_SECONDS)
    finally:
        job.signal("KILL")
        job.wait(_SECONDS, check=False)
