//! Creating an output without destroying a file that the run needs.

use std::fs::{self, File};
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use cxpmd::emu::Options;

use crate::Failure;

/// The files that a model's wire reads and writes.
pub fn of_model(model: &Options) -> impl Iterator<Item = &Path> {
    model.wire().paths().map(|(_, path)| path)
}

/// Creates or empties a file, unless it is one of those `in_use`.
pub fn create_file<'a>(
    path: &Path,
    mut in_use: impl Iterator<Item = &'a Path>,
) -> Result<File, Failure> {
    let refusal = |why: &dyn std::fmt::Display| {
        Failure::Usage(format!("cannot create {}: {why}", path.display()))
    };
    let file = File::options().write(true).create(true).truncate(false).open(path);
    let file = file.map_err(|error| refusal(&error))?;
    let own = file.metadata().map_err(|error| refusal(&error))?;
    if own.is_file() {
        let is_same = |other: fs::Metadata| (other.dev(), other.ino()) == (own.dev(), own.ino());
        if in_use.any(|other| fs::metadata(other).is_ok_and(is_same)) {
            return Err(refusal(&"this run already reads or writes that file"));
        }
        file.set_len(0).map_err(|error| refusal(&error))?;
    }
    Ok(file)
}
