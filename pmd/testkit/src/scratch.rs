//! A temporary folder for a program under test to run in.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use tempfile::TempDir;

/// An empty folder, which is removed when dropped. Files are named relative to it.
pub struct ScratchDir(TempDir);

impl Default for ScratchDir {
    fn default() -> Self {
        Self(TempDir::new().unwrap())
    }
}

impl ScratchDir {
    /// The folder itself.
    pub fn root(&self) -> &Path {
        self.0.path()
    }

    /// The full path of `name`.
    pub fn path(&self, name: &str) -> PathBuf {
        self.root().join(name)
    }

    /// Creates or replaces a file.
    pub fn write(&self, name: &str, bytes: impl AsRef<[u8]>) {
        fs::write(self.path(name), bytes).unwrap();
    }

    /// The bytes of a file, which must exist.
    #[track_caller]
    pub fn read(&self, name: &str) -> Vec<u8> {
        fs::read(self.path(name)).unwrap()
    }

    /// The text of a file, which must exist. Invalid UTF-8 is replaced.
    #[track_caller]
    pub fn text(&self, name: &str) -> String {
        String::from_utf8_lossy(&self.read(name)).into_owned()
    }

    /// Creates a FIFO, and returns its path.
    pub fn make_fifo(&self, name: &str) -> PathBuf {
        assert!(Command::new("mkfifo").arg(self.path(name)).status().unwrap().success());
        self.path(name)
    }
}
