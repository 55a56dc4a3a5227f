//! `flock` on the files of a run: exclusive on what it writes, and shared on what it reads.

use std::fs::{File, Metadata, TryLockError};
use std::io;
use std::os::unix::fs::MetadataExt;
use std::sync::{Mutex, MutexGuard, PoisonError};

const USED_BY_THIS_RUN: &str = "this run already reads or writes that file";

/// A file's device and inode, which no link or spelling of its path changes.
pub(super) type FileId = (u64, u64);

pub(super) fn file_id(file: &Metadata) -> FileId {
    (file.dev(), file.ino())
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Role {
    /// An input, or a standard stream, to which other runs may add their own output.
    Shared,
    /// An output that is still to be emptied.
    Reserved,
    Writer,
}

/// The locks of this process. The kernel does not say who holds the one that is in the way.
static HELD: Mutex<Vec<(FileId, Role)>> = Mutex::new(Vec::new());

fn held() -> MutexGuard<'static, Vec<(FileId, Role)>> {
    HELD.lock().unwrap_or_else(PoisonError::into_inner)
}

/// A lock, which lasts until it is released or dropped, or the process dies.
pub(crate) struct Lock {
    file: File,
    id: FileId,
    role: Role,
    is_held: bool,
}

impl Lock {
    pub(super) fn take(file: &File, role: Role) -> io::Result<Self> {
        let mut lock = Self::new(file, role)?;
        lock.set_held(true).map(|()| lock)
    }

    /// Keeps writers from a regular file that is being read. A file that another run is writing
    /// already may be read as far as it goes, with a notice.
    pub(crate) fn for_input(file: &File, name: &str) -> io::Result<Option<Self>> {
        if !file.metadata()?.is_file() {
            return Ok(None);
        }
        let mut lock = Self::new(file, Role::Shared)?;
        if held().contains(&(lock.id, Role::Reserved)) {
            return Err(io::Error::other(USED_BY_THIS_RUN));
        }
        if lock.set_held(true).is_err() {
            tracing::warn!("{name} is still being written, so it may be incomplete");
        }
        Ok(Some(lock))
    }

    fn new(file: &File, role: Role) -> io::Result<Self> {
        Ok(Self { file: file.try_clone()?, id: file_id(&file.metadata()?), role, is_held: false })
    }

    /// Releases it, or takes it again. Only taking it can fail.
    pub(crate) fn set_held(&mut self, is_wanted: bool) -> io::Result<()> {
        let mut held = held();
        if is_wanted && !self.is_held {
            self.acquire(&held)?;
            held.push((self.id, self.role));
        } else if !is_wanted && let Some(index) = self.position(&held) {
            held.swap_remove(index);
            // Closing would not do: a child that is being started holds a copy of the descriptor.
            let _ = self.file.unlock();
        }
        self.is_held = is_wanted;
        Ok(())
    }

    /// Notes that a reserved file has been emptied.
    pub(super) fn start_writing(&mut self) {
        let mut held = held();
        if self.role == Role::Reserved {
            self.position(&held).into_iter().for_each(|index| held[index].1 = Role::Writer);
            self.role = Role::Writer;
        }
    }

    fn position(&self, held: &[(FileId, Role)]) -> Option<usize> {
        held.iter().position(|&entry| self.is_held && entry == (self.id, self.role))
    }

    fn acquire(&self, held: &[(FileId, Role)]) -> io::Result<()> {
        let is_shared = self.role == Role::Shared;
        if held.iter().any(|&(id, role)| id == self.id && !(is_shared && role == Role::Shared)) {
            return Err(io::Error::other(USED_BY_THIS_RUN));
        }
        match if is_shared { self.file.try_lock_shared() } else { self.file.try_lock() } {
            // A file system without locks is no reason to refuse a run.
            Ok(()) | Err(TryLockError::Error(_)) => Ok(()),
            Err(TryLockError::WouldBlock) if self.file.try_lock_shared().is_ok() => {
                self.file.unlock()?;
                Err(io::Error::other("another run is using that file"))
            }
            Err(TryLockError::WouldBlock) => {
                Err(io::Error::other("another run is writing that file"))
            }
        }
    }
}

impl Drop for Lock {
    fn drop(&mut self) {
        let _ = self.set_held(false);
    }
}
