//! Keeps an output from destroying an input or another output, however their paths are spelt.

use std::ffi::OsString;
use std::fs::{self, Metadata};
use std::os::unix::fs::{FileTypeExt, MetadataExt};
use std::path::Path;

use super::{WireError, WireOptions, directory_of};

/// The kernel's own limit on a chain of symbolic links.
const MAX_SYMLINKS: usize = 40;

/// What a path leads to: a file, or a name in a directory if there is no such file yet.
#[derive(PartialEq)]
struct Identity {
    device: u64,
    inode: u64,
    new_name: Option<OsString>,
}

impl Identity {
    fn new(file: &Metadata, new_name: Option<OsString>) -> Self {
        Self { device: file.dev(), inode: file.ino(), new_name }
    }

    /// `None` for what may be shared, such as `/dev/null`, and for what cannot be opened anyway.
    fn of(path: &Path) -> Option<Self> {
        if let Ok(file) = fs::metadata(path) {
            return (!file.file_type().is_char_device()).then(|| Self::new(&file, None));
        }
        // Creating a file through a dangling link creates the link's target.
        let mut path = path.to_owned();
        for _ in 0..MAX_SYMLINKS {
            let Ok(target) = fs::read_link(&path) else { break };
            path = directory_of(&path).join(target);
        }
        let directory = fs::metadata(directory_of(&path)).ok()?;
        Some(Self::new(&directory, Some(path.file_name()?.to_owned())))
    }
}

/// Refuses an output that is also an input or another output, across all ports of a program.
/// It also refuses an input that is no Ethernet capture, so that one port's bad input does not
/// cost another port's existing output. Call it before any of them is connected.
pub fn check_paths(ports: &[&WireOptions]) -> Result<(), WireError> {
    check_overwrites(ports)?;
    ports.iter().try_for_each(|port| port.check_input())
}

pub(super) fn check_overwrites(ports: &[&WireOptions]) -> Result<(), WireError> {
    let files: Vec<_> = ports
        .iter()
        .flat_map(|port| port.paths())
        .filter_map(|(key, path)| Some((key, path, Identity::of(path)?)))
        .collect();
    for (index, (key, path, identity)) in files.iter().enumerate() {
        if *key != "tx_pcap" {
            continue;
        }
        let clash = files.iter().enumerate().find(|(i, other)| *i != index && other.2 == *identity);
        if let Some((_, (other_key, other_path, _))) = clash {
            return Err(WireError::Config(format!(
                "{key}={} is the same file as {other_key}={} and would overwrite it; \
                 give each output a file of its own",
                path.display(),
                other_path.display()
            )));
        }
    }
    Ok(())
}
