//! The files that a program reads and writes.
//!
//! No output is touched until the run is sure to start, and none that another run is using:
//!
//! 1. Make a [`PendingOutputs`], and give it to [`cxpmd::DeviceSpec::defer_outputs`] for each
//!    device, which covers `tx_pcap=`.
//! 2. [`OutputFile::claim`] each other output early. That refuses a bad or busy path.
//! 3. When nothing can refuse the run any more, call `begin` on each. An output that is written in
//!    one piece at the end, such as a plot, begins only then.
//!
//! Whatever is dropped without `begin` is left as it was. Read through an [`InputFile`]. A signal
//! ends every wait of these types; see [`Interrupt`](crate::Interrupt).

use std::io::Write;
use std::path::Path;

pub use cxpmd_emu::files::{InputFile, InputLock, OutputFile, PendingOutputs};

use crate::Failure;

/// Replaces what a claimed file holds with `bytes`.
pub fn write_whole(mut file: OutputFile, path: &Path, bytes: &[u8]) -> Result<(), Failure> {
    // The run has already happened, so an error here is not bad usage.
    file.begin().map_err(|error| Failure::Run(error.to_string()))?;
    let written = file.write_all(bytes);
    written.map_err(|error| Failure::Run(format!("cannot write {}: {error}", path.display())))
}
