"""Traced commands as named fields, by the layouts of cxpmd-prm. No bit of an input is left out."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from ..layouts.ours import Field, Item, Layout, Value

# The inputs whose layout is not the command's name and `_in`.
_INPUTS = {
    "ACCESS_REG": "access_register_in",
    "SET_FLOW_TABLE_ENTRY": "set_fte_in",
    "DELETE_FLOW_TABLE_ENTRY": "delete_fte_in",
    "TO_ERR_QP": "qp_2err_in",
    "TO_RST_QP": "qp_2rst_in",
}
# Fields that share their place with others, and so have a layout of their own.
_OVERLAYS = {"CREATE_CQ": "create_cq_umem", "CREATE_MKEY": "create_mkey_umem"}
_CAPABILITY_PAGES = {
    "GENERAL": "cmd_hca_cap",
    "GENERAL_2": "cmd_hca_cap_2",
    "ATOMIC": "atomic_caps",
    "ROCE": "roce_cap",
}
# Commands that do different things, with the field that says which and the codes that name it.
_VARIANTS = {
    "QUERY_PAGES": ("op_mod", "PageStage"),
    "MANAGE_PAGES": ("op_mod", "PageAction"),
    "CREATE_QP": ("qpc.st", "QpService"),
    "CREATE_RQ": ("ctx.wq.wq_type", "WqType"),
    "CREATE_TIR": ("ctx.disp_type", "Dispatch"),
}
_WORD = 32


@dataclass(frozen=True)
class Command:
    """A command that a driver sent."""

    kind: str
    """Its name, then whatever sets it apart, as in `ACCESS_REG/PMTU/WRITE` or `RTR2RTS_QP/RC`."""
    sender: str
    fields: Mapping[str, int]
    """Those that are not zero, with `input_len` and `output_len`. Bits that no layout names are
    given by their word's offset, as `word_0x40`."""


def _is_indexed(member: Field) -> bool:
    """Each action of a header rewrite counts, unlike the addresses of other open arrays."""
    return member.count > 1 or member.layout == "set_action_in"


class Decoder:
    """Knows every layout and code."""

    def __init__(self, items: Sequence[Item]) -> None:
        self._sizes = {item.name: item.bits for item in items if isinstance(item, Layout)}
        self._members: dict[str, list[Field]] = defaultdict(list)
        self._codes: dict[tuple[str, int | None], str] = {}
        for item in items:
            owner, _, name = item.name.partition(".")
            if isinstance(item, Field):
                self._members[owner].append(item)
            elif isinstance(item, Value):
                self._codes[owner, item.value] = name

    def commands(self, records: Iterable[Mapping[str, Any]], sender: str) -> list[Command]:
        """Decodes what `Model.commands` gives."""
        commands = []
        services: dict[int, str] = {}
        for record in records:
            name = record["name"] or f"{record['opcode']:#x}"
            data, reply = bytes.fromhex(record["input"]), bytes.fromhex(record["output"])
            layout = _INPUTS.get(name, f"{name.lower()}_in")
            layouts = [layout if layout in self._sizes else "mbox_in", _OVERLAYS.get(name, "")]
            fields = self._fields(data, layouts)
            variant, contents = self._variant(name, fields)
            if contents in self._sizes:
                fields = self._fields(data, layouts, contents)
            if name == "CREATE_EQ":
                fields |= self._events(fields.pop("event_bitmask", 0))
            elif name == "CREATE_QP":
                services[self._fields(reply, ["create_qp_out"]).get("qpn", 0)] = variant
            elif name.endswith("_QP"):
                variant = services.get(fields.get("qpn", 0), "")
            fields |= {"input_len": len(data), "output_len": len(reply)}
            commands.append(Command(f"{name}/{variant}" if variant else name, sender, fields))
        return commands

    def _events(self, bitmask: int) -> dict[str, int]:
        """A field for each event. The mask is four numbers of 64 bits, the lowest events first."""
        chosen = (
            event for event in range(256) if bitmask >> 192 - event // 64 * 64 + event % 64 & 1
        )
        return {f"event.{self._code('EventType', event).lower()}": 1 for event in chosen}

    def _code(self, codes: str, value: int) -> str:
        return self._codes.get((codes, value), f"{value:#x}")

    def _variant(self, name: str, fields: Mapping[str, int]) -> tuple[str, str]:
        """What sets a command apart, and the layout of the bytes that end it."""
        code, op_mod = self._code, fields.get("op_mod", 0)
        if name == "ACCESS_REG":
            register = code("RegisterId", fields.get("register_id", 0))
            return f"{register}/{code('RegisterAccess', op_mod)}", f"{register.lower()}_reg"
        if name in ("QUERY_HCA_CAP", "SET_HCA_CAP"):
            page = code("CapabilityType", op_mod >> 1)
            if name == "SET_HCA_CAP":
                return page, _CAPABILITY_PAGES.get(page, "")
            return f"{page}/{'CURRENT' if op_mod & 1 else 'MAXIMUM'}", ""
        if name == "MODIFY_NIC_VPORT_CONTEXT":
            chosen = (field for field in fields if field.startswith("field_select."))
            return "+".join(field.partition(".")[2].upper() for field in chosen), ""
        if name in _VARIANTS:
            field, codes = _VARIANTS[name]
            return code(codes, fields.get(field, 0)), ""
        return "", ""

    def _fields(self, data: bytes, layouts: Sequence[str], contents: str = "") -> dict[str, int]:
        """`contents` is the layout of the first layout's last member."""
        size, whole = len(data) * 8, int.from_bytes(data)
        places = [place for layout in layouts for place in self._places(layout, "", 0, size)]
        if contents:
            last = self._members[layouts[0]][-1]
            places = [place for place in places if place[1] < last.offset]
            places += self._places(contents, "", last.offset, size)
        fields: dict[str, int] = {}
        unnamed = whole
        for name, offset, width in places:
            width = min(width, size - offset)
            if width > 0:
                mask = (1 << width) - 1 << size - offset - width
                # The elements of an open array share a name: the first that is set stands for all.
                if value := (whole & mask) >> size - offset - width:
                    fields.setdefault(name, value)
                unnamed &= ~mask
        rest = unnamed.to_bytes(len(data))
        for start in range(0, len(data) if unnamed else 0, _WORD // 8):
            if word := int.from_bytes(rest[start : start + _WORD // 8]):
                fields[f"word_{start:#x}"] = word
        return fields

    def _places(
        self, layout: str, prefix: str, base: int, size: int
    ) -> Iterator[tuple[str, int, int]]:
        """The name, offset and width of each number in a structure that starts at bit `base`."""
        for member in self._members.get(layout, []):
            name = prefix + member.name.partition(".")[2].lower()
            start = base + member.offset
            end = start + member.element * member.count if member.count else size
            if member.layout:
                for index, offset in enumerate(range(start, end, member.element)):
                    inner = f"{name}[{index}]." if _is_indexed(member) else f"{name}."
                    yield from self._places(member.layout, inner, offset, size)
            elif member.count:
                yield name, start, end - start
            else:
                step = max(member.element, 2 * _WORD)
                yield from ((name, offset, step) for offset in range(start, end, step))
