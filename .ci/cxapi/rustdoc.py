"""What a crate's documentation shows, from rustdoc's JSON.

Each crate has its own file, in which a re-export is only a reference. This follows them.
"""

import json
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

FORMAT_VERSION = 57
FLAGS = ["-Zunstable-options", "--output-format=json", "--document-hidden-items"]
RUSTDOC = Path(__file__).with_name("unstable-rustdoc")

Json = Any
# An item's kind and the path of its definition, which are the same in every crate's file.
Definition = tuple[str, ...]


def variant(value: Json) -> tuple[str, Json]:
    """The name and the contents of a serialised enum."""
    return (value, None) if isinstance(value, str) else next(iter(value.items()))


class Crate:
    def __init__(self, file: Path) -> None:
        self.json = json.loads(file.read_text())
        if (found := self.json["format_version"]) != FORMAT_VERSION:
            raise SystemExit(f"rustdoc wrote format {found}; Rust 1.95 writes {FORMAT_VERSION}")

    def items(self, ids: Iterable[int | None]) -> list["Item"]:
        index = self.json["index"]
        return [Item(self, index[str(each)]) for each in ids if str(each) in index]

    def definition(self, item_id: int) -> Definition:
        summary = self.json["paths"].get(str(item_id))
        return (summary["kind"], *summary["path"]) if summary else ()


class Item:
    def __init__(self, crate: Crate, fields: Json) -> None:
        self.crate = crate
        self.name: str = fields["name"]
        self.definition = crate.definition(fields["id"])
        self.kind, self.inner = variant(fields["inner"])
        self.is_hidden = {"other": "#[doc(hidden)]"} in fields["attrs"]
        self.is_exhaustive = "non_exhaustive" not in fields["attrs"]

    def children(self, key: str) -> list["Item"]:
        return self.crate.items(self.inner.get(key, []))


class Export(NamedTuple):
    """A public path. It has no item if it leads to somebody else's crate."""

    path: str
    definition: Definition
    item: Item | None
    is_hidden: bool


class Documentation:
    def __init__(self, files: Iterable[Path], roots: Iterable[str]) -> None:
        """Each root is the path of a module, which counts as public even in a hidden crate."""
        crates = [Crate(file) for file in files]
        self.crates = {crate.definition(crate.json["root"])[1] for crate in crates}
        items = (item for crate in crates for item in crate.items(crate.json["index"]))
        self._items = {item.definition: item for item in items if item.definition}
        self.exports: list[Export] = []
        for root in roots:
            crate, *names = root.split("::")
            top = self._walk(self._items["module", crate], crate, is_hidden=False)
            self.exports += (
                each for each in top if not names or f"{each.path}::".startswith(f"{root}::")
            )
        self.exports.sort(key=lambda export: export.path)
        shown = sorted((e for e in self.exports if not e.is_hidden), key=lambda e: -len(e.path))
        # The shortest path to each definition.
        self.paths = {export.definition: export.path for export in shown}

    def _walk(self, module: Item, prefix: str, is_hidden: bool) -> Iterator[Export]:
        for child in module.children("items"):
            is_use = child.kind == "use"
            definition = child.crate.definition(child.inner["id"]) if is_use else child.definition
            item = self._items.get(definition)
            hidden = is_hidden or child.is_hidden or bool(item and item.is_hidden)
            path = prefix
            if not (is_use and child.inner["is_glob"]):
                path += "::" + (child.inner["name"] if is_use else child.name)
                yield Export(path, definition, item, hidden)
            if item and item.kind == "module":
                yield from self._walk(item, path, hidden)
