//! Bad input, absurd sizes and outputs that fail, for every program.

mod limits;
mod outputs;
mod properties;
mod support;
mod tape;
mod targets;

// The programs keep these parsers to themselves.
#[path = "../../src/bin/cx-emu/control.rs"]
mod control;
#[path = "../../src/bin/cx-tool/decode/mod.rs"]
#[allow(dead_code)]
mod decode;
#[path = "../../src/bin/cx-emu/trace.rs"]
#[allow(dead_code)]
mod trace;
