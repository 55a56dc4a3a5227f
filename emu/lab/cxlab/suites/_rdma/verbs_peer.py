"""`verbs_peer.py DEVICE IP`, in the guest: the peer that peer.py describes, on libibverbs."""

import ipaddress
import json
import os
import socket
import sys
import time
from pathlib import Path
from typing import Any

import pyverbs.enums as verbs
import pyverbs.providers.mlx5.mlx5_enums as mlx5
from pyverbs.addr import AH, GID, AHAttr, GlobalRoute
from pyverbs.cq import CQ
from pyverbs.device import Context
from pyverbs.mr import MR, MW, MWBind, MWBindInfo
from pyverbs.pd import PD
from pyverbs.providers.mlx5 import mlx5dv
from pyverbs.qp import QPAttr, QPCap, QPEx, QPInitAttrEx
from pyverbs.srq import SRQ, SrqAttr, SrqInitAttr
from pyverbs.wr import SGE, RecvWR

_PATIENCE = 60
_PORT = 1
_PSN = 0xFFFFF0
"""So near the end that the sequence numbers wrap."""
_DEPTH = 128
_RECEIVE_DEPTH = 511
_ACCESS = (
    verbs.IBV_ACCESS_LOCAL_WRITE
    | verbs.IBV_ACCESS_REMOTE_READ
    | verbs.IBV_ACCESS_REMOTE_WRITE
    | verbs.IBV_ACCESS_REMOTE_ATOMIC
)
_OPERATIONS = sum(
    getattr(verbs, f"IBV_QP_EX_WITH_{name}")
    for name in "SEND SEND_WITH_IMM RDMA_WRITE RDMA_WRITE_WITH_IMM RDMA_READ".split()
)
_WINDOW_ACCESS = verbs.IBV_ACCESS_REMOTE_READ | verbs.IBV_ACCESS_REMOTE_WRITE
_ATOMICS = verbs.IBV_QP_EX_WITH_ATOMIC_CMP_AND_SWP | verbs.IBV_QP_EX_WITH_ATOMIC_FETCH_AND_ADD
_FLAGS = {
    "inline": verbs.IBV_SEND_INLINE,
    "fence": verbs.IBV_SEND_FENCE,
    "signalled": verbs.IBV_SEND_SIGNALED,
}


def _gid(ip: str) -> str:
    packed = ipaddress.IPv6Address(ip if ":" in ip else f"::ffff:{ip}").packed
    return packed.hex(":", 2)


def _wait_for(what: str, find: Any) -> Any:
    deadline = time.monotonic() + _PATIENCE
    while not (found := find()):
        if time.monotonic() > deadline:
            sys.exit(f"no {what} came")
        time.sleep(0.001)
    return found[0]


def _poll(queue: Any, expected: int = verbs.IBV_WC_SUCCESS) -> Any:
    completion = _wait_for("completion", lambda: queue.poll()[1])
    if completion.status != expected:
        sys.exit(f"an unexpected completion:\n{completion}")
    return completion


class _Peer:
    """Each public method is an order."""

    def __init__(self, device: str, ip: str, settings: Any) -> None:
        self._ip, self._settings = ip, settings
        if settings["dc"]:
            # Resetting a stream needs DevX.
            flags = mlx5dv.Mlx5DVContextAttr(mlx5.MLX5DV_CONTEXT_FLAGS_DEVX)
            self._context = mlx5dv.Mlx5Context(flags, name=device)
        else:
            self._context = Context(name=device)
        self._gid_index = _wait_for("GID", self._own_gid_indexes)
        self._pd = PD(self._context)
        self._region = MR(self._pd, settings["region_len"], _ACCESS | verbs.IBV_ACCESS_MW_BIND)
        size = settings["buffers"] * settings["buffer_len"]
        self._buffers = MR(self._pd, size, verbs.IBV_ACCESS_LOCAL_WRITE)
        self._sent = CQ(self._context, _DEPTH)
        # As in cxpmd, so that messages of up to 64 bytes come inside their completions.
        os.environ["MLX5_CQE_SIZE"] = "128"
        self._received = CQ(self._context, _RECEIVE_DEPTH)
        self._srq = SRQ(self._pd, SrqInitAttr(SrqAttr(max_wr=_RECEIVE_DEPTH)))
        for index in range(settings["buffers"]):
            self._post_buffer(index)
        self._rc = QPEx(self._context, self._shape(verbs.IBV_QPT_RC, self._srq))
        self._rc.to_init(self._attributes(ip))
        self._dct: Any = None
        self._handle: Any = None
        if settings["dc"]:
            self._start_dc()

    def _own_gid_indexes(self) -> list[int]:
        table = self._context.query_gid_table(self._context.query_port(_PORT).gid_tbl_len)
        indexes = (each.gid_index for each in table if each.gid_type == verbs.IBV_GID_TYPE_ROCE_V2)
        return [at for at in indexes if str(self._context.query_gid(_PORT, at)) == _gid(self._ip)]

    def _shape(self, kind: int, srq: Any, sends: bool = True) -> Any:
        # Linux offers none on a card that cannot answer them in the host's byte order.
        has_atomics = self._context.query_device().atomic_caps != verbs.IBV_ATOMIC_NONE
        return QPInitAttrEx(
            qp_type=kind,
            pd=self._pd,
            scq=self._sent,
            rcq=self._received if srq else self._sent,
            srq=srq,
            cap=QPCap(_DEPTH, 0, 4, 0, 64),
            sq_sig_all=0,
            comp_mask=verbs.IBV_QP_INIT_ATTR_PD | sends * verbs.IBV_QP_INIT_ATTR_SEND_OPS_FLAGS,
            send_ops_flags=sends * (_OPERATIONS | has_atomics * _ATOMICS),
        )

    def _path(self, ip: str) -> Any:
        settings = self._settings
        route = GlobalRoute(
            GID(_gid(ip)), settings["flow_label"], self._gid_index, 64, settings["traffic_class"]
        )
        return AHAttr(sl=settings["priority"], is_global=1, port_num=_PORT, gr=route)

    def _attributes(self, ip: str) -> Any:
        attributes = QPAttr(port_num=_PORT)
        attributes.qp_access_flags, attributes.ah_attr = _ACCESS, self._path(ip)
        attributes.timeout = self._settings["timeout"]
        attributes.retry_cnt = attributes.rnr_retry = 7
        attributes.min_rnr_timer, attributes.sq_psn = 12, _PSN
        attributes.max_rd_atomic = attributes.max_dest_rd_atomic = self._settings["max_reads"]
        return attributes

    def _start_dc(self) -> None:
        def create(shape: Any, mask: int, **dc: Any) -> Any:
            mask |= mlx5.MLX5DV_QP_INIT_ATTR_MASK_DC
            own = mlx5dv.Mlx5DVQPInitAttr(
                comp_mask=mask, dc_init_attr=mlx5dv.Mlx5DVDCInitAttr(**dc)
            )
            return mlx5dv.Mlx5QP(self._context, shape, own)

        settings, kind = self._settings, verbs.IBV_QPT_DRIVER
        shape = self._shape(kind, self._srq, sends=False)
        self._dct = create(shape, 0, dc_type=mlx5.MLX5DV_DCTYPE_DCT, dct_access_key=settings["key"])
        self._dct.to_rtr(self._attributes(self._ip))
        logs = (settings[name].bit_length() - 1 for name in ("streams", "errored_streams"))
        streams = mlx5dv.Mlx5DCIStreamInitAttr(*logs)
        mask = mlx5.MLX5DV_QP_INIT_ATTR_MASK_DCI_STREAMS
        self._dci = create(self._shape(kind, None), mask, dci_streams=streams)
        self._dci.to_rts(self._attributes(self._ip))

    def _post_buffer(self, index: int) -> None:
        size = self._settings["buffer_len"]
        buffer = SGE(self._buffers.buf + index * size, size, self._buffers.lkey)
        self._srq.post_recv(RecvWR(index, 1, [buffer]))

    def describe(self) -> Any:
        return {
            "ip": self._ip,
            "qpn": self._rc.qp_num,
            "psn": _PSN,
            "dctn": self._dct and self._dct.qp_num,
            "address": self._region.buf,
            "rkey": self._region.rkey,
        }

    def connect(self, other: Any) -> None:
        self._other = other
        attributes = self._attributes(other["ip"])
        attributes.dest_qp_num, attributes.rq_psn = other["qpn"], other["psn"]
        self._rc.to_rts(attributes)
        if self._dct:
            self._handle = AH(self._pd, attr=self._path(other["ip"]))

    def load(self, name: str) -> None:
        data = Path(name).read_bytes()
        self._region.write(data, len(data))

    def save(self, name: str) -> None:
        Path(name).write_bytes(self._region.read(self._region.length, 0))

    def rc(self, requests: Any) -> None:
        self._post(self._rc, requests)

    def dc(self, requests: Any) -> None:
        self._post(self._dci, requests)

    def _post(self, queue: Any, requests: Any) -> None:
        queue.wr_start()
        for tag, request in enumerate(requests):
            queue.wr_id = tag
            queue.wr_flags = sum(flag for name, flag in _FLAGS.items() if request[name])
            self._begin(queue, request)
            if queue is not self._rc:
                self._address(request["stream"])
            own = self._region
            segments = [SGE(own.buf + at, size, own.lkey) for at, size in request["segments"]]
            if request["inline"]:
                queue.wr_set_inline_data(segments[0].addr, segments[0].length)
            else:
                queue.wr_set_sge_list(len(segments), segments)
        queue.wr_complete()
        while _poll(self._sent).wr_id + 1 != len(requests):
            pass

    def _begin(self, queue: Any, request: Any) -> None:
        remote = self._other["rkey"], self._other["address"] + request["remote"]
        match request["operation"], request["immediate"]:
            case "send", None:
                queue.wr_send()
            case "send", immediate:
                queue.wr_send_imm(immediate)
            case "write", None:
                queue.wr_rdma_write(*remote)
            case "write", immediate:
                queue.wr_rdma_write_imm(*remote, immediate)
            case "read", _:
                queue.wr_rdma_read(*remote)
            case "swap", _:
                queue.wr_atomic_cmp_swp(*remote, request["compare"], request["operand"])
            case "add", _:
                queue.wr_atomic_fetch_add(*remote, request["operand"])

    def _address(self, stream: int) -> None:
        target = self._other["dctn"], self._settings["key"]
        self._dci.wr_set_dc_addr_stream(self._handle, *target, stream)

    def receive(self, count: int) -> Any:
        return [self._arrival(_poll(self._received)) for _ in range(count)]

    def _arrival(self, completion: Any) -> Any:
        is_send = completion.opcode == verbs.IBV_WC_RECV
        offset = completion.wr_id * self._settings["buffer_len"]
        data = self._buffers.read(completion.byte_len, offset) if is_send else b""
        self._post_buffer(completion.wr_id)
        has_immediate = completion.wc_flags & verbs.IBV_WC_WITH_IMM
        return {
            "operation": "send" if is_send else "write",
            "len": completion.byte_len,
            "immediate": socket.ntohl(completion.imm_data) if has_immediate else None,
            "data": data.hex(),
        }

    def set_min_rnr_timer(self, code: int) -> None:
        attributes = QPAttr()
        attributes.min_rnr_timer = code
        self._rc.modify(attributes, verbs.IBV_QP_MIN_RNR_TIMER)

    def fail_stream(self, stream: int) -> None:
        send = {"operation": "send", "remote": 0, "immediate": None}
        self._fail(stream, send, self._region.lkey ^ 1, verbs.IBV_WC_LOC_PROT_ERR)

    def write_in_vain(self, offset: int) -> None:
        write = {"operation": "write", "remote": offset, "immediate": None}
        self._fail(0, write, self._region.lkey, verbs.IBV_WC_REM_ACCESS_ERR)

    def _fail(self, stream: int, request: Any, lkey: int, status: int) -> None:
        """Posts a request of one byte that must fail, and resets its stream."""
        self._dci.wr_start()
        self._dci.wr_flags = verbs.IBV_SEND_SIGNALED
        self._begin(self._dci, request)
        self._address(stream)
        self._dci.wr_set_sge(SGE(self._region.buf, 1, lkey))
        self._dci.wr_complete()
        _poll(self._sent, status)
        mlx5dv.Mlx5QP.modify_dci_stream_channel_id(self._dci, stream)

    def bind(self, extent: list[int]) -> Any:
        self._window = MW(self._pd, verbs.IBV_MW_TYPE_1)
        address = self._region.buf + extent[0]
        self._bind(MWBindInfo(self._region, address, extent[1], _WINDOW_ACCESS))
        return {"address": address, "rkey": self._window.rkey}

    def invalidate(self, _: None) -> None:
        self._bind(MWBindInfo(self._region, self._region.buf, 0, 0))

    def _bind(self, info: Any) -> None:
        self._rc.bind_mw(self._window, MWBind(info, verbs.IBV_SEND_SIGNALED))
        _poll(self._sent)

    def aim(self, memory: Any) -> None:
        self._other |= memory

    def quit(self, _: None) -> None:
        self._context.close()
        sys.exit()


def main() -> None:
    _, device, ip = sys.argv
    orders = map(json.loads, sys.stdin)
    peer = _Peer(device, ip, next(orders)[1])
    print(0, json.dumps(peer.describe()), flush=True)
    for number, (order, argument) in enumerate(orders, 1):
        print(number, json.dumps(getattr(peer, order)(argument)), flush=True)


if __name__ == "__main__":
    main()
