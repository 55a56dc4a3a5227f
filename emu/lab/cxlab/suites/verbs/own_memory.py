"""An unprivileged cxpmd process on vfio-pci, whose own memory libmlx5 reads and writes."""

import random
from dataclasses import asdict
from typing import Any

from ... import AS_USER, Guest, Lab, Model, expect, expect_equal
from .._health import expect_quiet_kernel
from .._rdma import exchange, peer
from .._rdma.peer import Peer, Request, Settings
from .device import Device

_SETTINGS = Settings(heap=True)
_MEMLOCK = 256 << 20
_MAP_LIMIT = 100
_MAP_LIMIT_FILE = "/sys/module/vfio_iommu_type1/parameters/dma_entry_limit"
# The guest's root is ext4.
_ON_DISK = "/var/tmp/served"
_IN_MEMORY = {"shared memory": "/dev/shm/served", "hugepages": "/dev/hugepages/served"}
_FILE_LEN = 100_001
_WINDOW_AT, _WINDOW_LEN = 1003, 5000
_MARGIN = bytes(24)
_UMR = 0x25
# The bytes of a UMR WQE that are each driver's own: the WQE's index and QPN; its fence, which
# libmlx5 sets only after a UMR; the key and its next low byte; the window's start address; and the
# inner key and address.
_OWN_BYTES = {1, 2, 4, 5, 6, 11, *range(12, 16), 71, *range(80, 88), *range(132, 144)}
# libmlx5 writes only these bytes of the mkey context, and leaves the rest as the ring had them.
_CONTEXT = range(64, 128)
_BIND_CONTEXT = {64, 66, *range(68, 72), *range(80, 96)}
_INVALIDATE_CONTEXT = {64, *range(68, 72)}


def check(lab: Lab, card: Model, device: Device) -> None:
    """`card` is on vfio-pci, and cabled to `device`."""
    guest = device.guest
    usual_limit = guest.output(f"cat {_MAP_LIMIT_FILE}")
    guest.run(f"cx-tool bind {card.address} --user lab; echo {_MAP_LIMIT} > {_MAP_LIMIT_FILE}")
    commands = [
        f"exec prlimit --memlock={_MEMLOCK} {AS_USER} {peer.CXPMD} {card.address},ip=10.0.0.9/24",
        device.in_namespace(f"{peer.VERBS} {device.name} {device.ip}"),
    ]
    with lab.check("own memory: a user's process registers its heap, connects and closes"):
        jobs = [guest.start(command, interactive=True) for command in commands]
        with peer.running(jobs[0], _SETTINGS) as ours, peer.running(jobs[1], Settings()) as theirs:
            exchange.connect(ours, theirs)
            expect_equal(guest.output(f"ps -o user= -C {peer.CXPMD}"), "lab", "its user")
            _check_heap(lab, ours, theirs)
            _check_windows(lab, {card: ours, device.model: theirs})
            _check_files(lab, guest, ours, theirs)
            _check_limits(lab, guest, ours)
            with lab.check(
                "own memory: the vector comes back with what libmlx5 wrote, and no more"
            ):
                written = _contents(lab, ours)
                ours.ask("deregister", "heap")
                expect(
                    (lab.shared / "heap").read_bytes() == _MARGIN + written + _MARGIN, "it differs"
                )
    guest.run(f"echo {usual_limit} > {_MAP_LIMIT_FILE}")


def _contents(lab: Lab, of: Peer) -> bytes:
    (lab.shared / "region").unlink(missing_ok=True)
    of.ask("save", "region")
    return (lab.shared / "region").read_bytes()


def _post(near: Peer, memory: Any, operation: str, length: int) -> None:
    """A DC request between the start of `near`'s region and the start of `memory`."""
    near.ask("aim", memory)
    near.ask("dc", [asdict(Request(operation, ((0, length),), 0))])


def _check_heap(lab: Lab, ours: Peer, theirs: Peer) -> None:
    for transport in ("dc", "rc"):
        with lab.check(f"own memory: every {transport.upper()} request works to and from the heap"):
            for near, far in ((ours, theirs), (theirs, ours)):
                # The last run's files may be another user's.
                for path in lab.shared.glob("*.after"):
                    path.unlink()
                exchange.verify(lab, transport, near, far)


def _check_windows(lab: Lab, peers: dict[Model, Peer]) -> None:
    ours, theirs = peers.values()
    for nic in peers:
        nic.mark("windows")
    for name, near, far in (("libmlx5", ours, theirs), ("cxpmd", theirs, ours)):
        with lab.check(f"own memory: a window of {name}'s takes a write"):
            expected = bytearray(_contents(lab, far))
            near.ask("load", _random_file(lab, name, _WINDOW_LEN))
            expected[_WINDOW_AT : _WINDOW_AT + _WINDOW_LEN] = _contents(lab, near)[:_WINDOW_LEN]
            _post(near, far.ask("bind", [_WINDOW_AT, _WINDOW_LEN]), "write", _WINDOW_LEN)
            expect(_contents(lab, far) == expected, "the memory behind it is wrong")
    with lab.check("own memory: a write one byte outside it, or after its end, changes nothing"):
        before = _contents(lab, ours)
        for offset in (-1, _WINDOW_LEN):
            theirs.ask("write_in_vain", offset)
        ours.ask("invalidate")
        theirs.ask("write_in_vain", 1)
        expect(_contents(lab, ours) == before, "the memory has changed")
    with lab.check("own memory: the UMR WQEs that bind and invalidate are libmlx5's"):
        theirs.ask("invalidate")
        wqes = [[w for w in nic.wqes("RC", "windows") if w[3] == _UMR] for nic in peers]
        shown = [
            list(map(_comparable, each, (_BIND_CONTEXT, _INVALIDATE_CONTEXT))) for each in wqes
        ]
        expect_equal([len(each) for each in wqes], [2, 2], "how many each card read")
        expect_equal(shown[0], shown[1], "cxpmd's")


def _comparable(wqe: bytes, written: set[int]) -> str:
    ignored = _OWN_BYTES | (set(_CONTEXT) - written)
    return bytes(byte * (at not in ignored) for at, byte in enumerate(wqe)).hex(" ", 4)


def _random_file(lab: Lab, name: str, length: int) -> str:
    (lab.shared / name).write_bytes(random.Random(name).randbytes(length))
    return name


def _check_files(lab: Lab, guest: Guest, ours: Peer, theirs: Peer) -> None:
    data = (lab.shared / _random_file(lab, "served", _FILE_LEN)).read_bytes()
    guest.run(f"install -o lab served {_ON_DISK}")
    with lab.check("own memory: libmlx5 reads a file that is mapped read-only from a disk"):
        _post(theirs, ours.ask("serve", [_ON_DISK, False]), "read", _FILE_LEN)
        expect(_contents(lab, theirs)[:_FILE_LEN] == data, "it read other bytes")
        theirs.ask("write_in_vain", 0)
    for kind, path in _IN_MEMORY.items():
        with lab.check(f"own memory: libmlx5 writes a file in {kind}"):
            guest.run(f"{AS_USER} truncate --size 2M {path}")
            _post(theirs, ours.ask("serve", [path, True]), "write", _FILE_LEN)
            guest.run(f"cmp --bytes {_FILE_LEN} served {path}; rm {path}")


def _check_limits(lab: Lab, guest: Guest, ours: Peer) -> None:
    def expect_refusal(answer: Any, kind: str, cure: str) -> None:
        expect(answer and answer.get("kind") == kind and cure in answer["error"], f"got {answer}")

    with lab.check(
        "own memory: a file on disk cannot be pinned for writing, and the cure is named"
    ):
        expect_refusal(ours.ask("serve", [_ON_DISK, True]), "InvalidInput", "tmpfs")
    with lab.check("own memory: the kernel's limit on maps is named"):
        expect_refusal(ours.ask("register", [_MAP_LIMIT, 1]), "OutOfMemory", _MAP_LIMIT_FILE)
        expect_equal(ours.ask("register", [_MAP_LIMIT // 2, 1]), None, "the error with fewer")
        expect_quiet_kernel(guest)
    with lab.check("own memory: the memlock limit is named"):
        expect_refusal(ours.ask("register", [1, _MEMLOCK]), "OutOfMemory", "prlimit --memlock")
        refusals = [m for m in guest.kernel_messages() if "RLIMIT_MEMLOCK" in m.text]
        expect_equal(len(refusals), 1, "how often the kernel itself refused")
        expect_equal(ours.ask("register", [1, _MEMLOCK // 16]), None, "the error with less")
