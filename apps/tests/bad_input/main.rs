//! Bad input, absurd sizes and outputs that fail, for every program.

mod limits;
mod outputs;
mod properties;
mod support;
