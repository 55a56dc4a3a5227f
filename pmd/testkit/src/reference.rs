//! The reference data: public captures, and bytes from real cards.
//!
//! It is not in the repository. A test that reads it is `#[ignore]`d and has `reference` in its
//! path or name, so that `cargo test -- --ignored --skip reference` runs the other ignored tests.

use std::path::{Path, PathBuf};
use std::{env, fs};

/// The path of `name` in the folder that `CXPMD_REFERENCE_DATA` names.
pub fn path(name: &str) -> PathBuf {
    let folder = env::var_os("CXPMD_REFERENCE_DATA").expect("CXPMD_REFERENCE_DATA is not set");
    Path::new(&folder).join(name)
}

/// The contents of a text file there.
pub fn text(name: &str) -> String {
    let path = path(name);
    fs::read_to_string(&path).unwrap_or_else(|error| panic!("{}: {error}", path.display()))
}

/// The contents of a JSON file there.
pub fn json(name: &str) -> serde_json::Value {
    serde_json::from_str(&text(name)).unwrap()
}
