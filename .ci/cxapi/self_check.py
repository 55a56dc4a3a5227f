"""Proves that the guard can fail, and that it lets compatible changes pass."""

import subprocess
from collections.abc import Iterable, Iterator
from pathlib import Path

from . import library, programs, rustdoc
from .workspace import CHECK_ONLY, rustc

# As with cxpmd, the crate that users see only re-exports.
SOURCES = {
    "inner": Path(__file__).with_name("specimen.rs").read_text(),
    "outer": "pub use inner::{Config, Kind, Open as Renamed, Queue, Wire}; pub use inner::extra;",
}
# Each change replaces some text of those sources.
BREAKS = {
    "a removed method": ("pub fn poll", "fn poll"),
    "a hidden method": ("pub fn poll", "#[doc(hidden)] pub fn poll"),
    "a method made unsafe": ("pub fn poll", "pub unsafe fn poll"),
    "a removed re-export": ("pub use inner::extra;", ""),
    "a hidden re-export": ("pub use inner::extra;", "#[doc(hidden)] pub use inner::extra;"),
    "another type of argument": ("depth: u32", "depth: u64"),
    "another type of field": ("burst: usize", "burst: u32"),
    "another type of constant": ("DEPTH: usize", "DEPTH: u8"),
    "a longer borrow": (
        "peek(&self, _key: &str) -> &u8",
        "peek<'a>(&'a self, _: &'a str) -> &'a u8",
    ),
    "a lost const": ("pub const fn new", "pub fn new"),
    "a lost Clone": ("#[derive(Clone)]", ""),
    "a lost Send": ("pub burst: usize", "pub burst: usize, _pointer: *const u8"),
    "a field in a struct that users build": ("pub mtu: u16", "pub mtu: u16, pub vlan: u16"),
    "a variant in an exhaustive enum": ("Rc,", "Rc, Ud,"),
    "a required method": ("fn send(&self);", "fn send(&self); fn close(&self);"),
    "a supertrait": ("pub trait Wire", "pub trait Wire: Send"),
}
COMPATIBLE = {
    "a renamed private module": ("place", "elsewhere"),
    "a renamed internal type": ("Unshown", "Internal"),
    "a new method": ("pub fn poll", "pub fn other() {} pub fn poll"),
    "a deprecation": ("pub fn poll", "#[deprecated] pub fn poll"),
    "a weaker borrow": ("poll(&mut self)", "poll(&self)"),
    "a field in a non-exhaustive struct": ("pub burst: usize", "pub burst: usize, pub more: u8"),
    "a provided method": ("fn send(&self);", "fn send(&self); fn close(&self) {}"),
}
# The programs must refuse these. If they ignored unknown input, no case could notice a removal.
UNKNOWN_TO_PROGRAMS = {
    "an unknown flag": "cx-tool info -d emu --no-such-flag",
    "an unknown shell command": "cx-testpmd -a emu -- -i <<<'no-such-command'",
    "an unknown configuration key": "cx-testpmd -a emu --config <(echo no-such-key = 1) -- -i",
    "an unknown device option": "cx-tool info -d emu,no_such_option=1",
}


def faults(scratch: Path, binaries: Path) -> Iterator[str]:
    yield from _library_faults(scratch)
    yield from _program_faults(scratch, binaries)


def _library_faults(scratch: Path) -> Iterator[str]:
    released = scratch / "released.rs"
    _build(scratch, [])
    released.write_text(library.program(_document(scratch)))

    def complaint(changes: Iterable[tuple[str, str]]) -> str:
        outer = {"outer": _build(scratch, changes)}
        errors = rustc(released, scratch / "released.rmeta", outer, scratch, *CHECK_ONLY)
        return errors or " ".join(library.newly_hidden(_document(scratch), released.read_text()))

    yield from (f"the guard misses {name}" for name, it in BREAKS.items() if not complaint([it]))
    if refusal := complaint(COMPATIBLE.values()):
        yield f"the guard refuses a compatible change:\n{refusal}"


def _program_faults(scratch: Path, binaries: Path) -> Iterator[str]:
    def run(script: str) -> programs.Outcome:
        (scratch / "case.sh").write_text(script)
        return programs.run(scratch / "case.sh", binaries)

    for name, script in UNKNOWN_TO_PROGRAMS.items():
        if run(f"{script}\ntrue").has_passed:
            yield f"the guard misses {name}"
    keys = sorted(run("""echo '{"a": [{"b": 1}], "c": null}' >out.json""").keys)
    for later, is_break in {
        '{"a": [{"b": 2.5, "new": 1}], "c": {"d": 1}}': False,
        '{"a": [{"bb": 1}], "c": null}': True,
        '{"a": [{"b": "1"}], "c": null}': True,
        '{"a": [{"b": 1}]}': True,
    }.items():
        if bool(programs.missing(keys, run(f"echo '{later}' >out.json").keys)) != is_break:
            yield f"the guard misjudges the JSON {later}"


def _build(scratch: Path, changes: Iterable[tuple[str, str]]) -> Path:
    sources, built = SOURCES, dict[str, Path]()
    for old, new in changes:
        assert any(old in text for text in sources.values()), f"the specimen has no `{old}`"
        sources = {name: text.replace(old, new) for name, text in sources.items()}
    for name, text in sources.items():
        source, output = scratch / f"{name}.rs", scratch / f"lib{name}.rmeta"
        source.write_text(text)
        if errors := rustc(source, output, built, scratch, *CHECK_ONLY):
            raise SystemExit(f"the specimen does not compile:\n{errors}")
        built[name] = output
    return built["outer"]


def _document(scratch: Path) -> rustdoc.Documentation:
    flags = [*rustdoc.FLAGS, "--edition=2024", "--cap-lints=allow", f"-o{scratch}"]
    flags.append(f"--extern=inner={scratch}/libinner.rmeta")
    for name in SOURCES:
        subprocess.run([rustdoc.RUSTDOC, *flags, scratch / f"{name}.rs"], check=True)
    return rustdoc.Documentation((scratch / f"{name}.json" for name in SOURCES), ["outer"])
