//! A listening Unix socket that only its owner can connect to.

use std::fs::{self, File, Permissions, TryLockError};
use std::io::{self, ErrorKind};
use std::os::fd::{AsFd, BorrowedFd};
use std::os::unix::fs::{FileTypeExt, PermissionsExt};
use std::os::unix::net::{UnixListener, UnixStream};
use std::path::{Path, PathBuf};
use std::time::Duration;

use rustix::net::{self, AddressFamily, SocketAddrUnix, SocketFlags, SocketType};

use crate::wait;

const OWNER_ONLY: u32 = 0o600;
const BACKLOG: i32 = 16;
const LOCK_TIMEOUT: Duration = Duration::from_secs(1);

/// Why a socket could not be made.
#[derive(Debug, thiserror::Error)]
#[error("cannot listen on {}: {cause}", path.display())]
pub struct ListenError {
    path: PathBuf,
    cause: io::Error,
}

impl ListenError {
    /// Its kind is `AddrInUse` if a live process listens there.
    pub fn cause(&self) -> &io::Error {
        &self.cause
    }
}

/// A non-blocking listener whose file has mode 0600, and is removed when it is dropped.
#[derive(Debug)]
pub struct PrivateListener {
    listener: UnixListener,
    path: PathBuf,
}

impl PrivateListener {
    /// Listens at `path`. It replaces a stale socket there, and fails on any other file.
    pub fn bind(path: &Path) -> Result<Self, ListenError> {
        Self::try_bind(path).map_err(|cause| ListenError { path: path.into(), cause })
    }

    /// Accepts a waiting client, if there is one. The returned stream is in blocking mode.
    pub fn accept(&self) -> io::Result<Option<UnixStream>> {
        match self.listener.accept() {
            Ok((stream, _)) => Ok(Some(stream)),
            Err(error) if error.kind() == ErrorKind::WouldBlock => Ok(None),
            Err(error) => Err(error),
        }
    }

    fn try_bind(path: &Path) -> io::Result<Self> {
        // Absolute, in case the working directory changes before it is removed.
        let (address, absolute) = (SocketAddrUnix::new(path)?, std::path::absolute(path)?);
        // Between its `bind` and its `listen`, another process's socket refuses connections and so
        // looks stale. The lock keeps this process from removing it.
        let _one_at_a_time = absolute.parent().and_then(lock_directory);
        if let Ok(existing) = fs::symlink_metadata(path) {
            if !existing.file_type().is_socket() {
                return Err(io::Error::other("it exists and is not a socket"));
            }
            if net::connect(new_socket()?, &address) != Err(rustix::io::Errno::CONNREFUSED) {
                return Err(io::Error::new(ErrorKind::AddrInUse, "another process is using it"));
            }
            fs::remove_file(path)?;
        }
        let socket = new_socket()?;
        net::bind(&socket, &address)?;
        let bound = Self { listener: socket, path: absolute };
        // Nobody can connect before `listen`, so no client gets in before the mode is set.
        fs::set_permissions(path, Permissions::from_mode(OWNER_ONLY))?;
        net::listen(&bound.listener, BACKLOG)?;
        Ok(bound)
    }
}

/// `None` if the directory cannot be locked in time. The caller then goes on without the lock.
fn lock_directory(path: &Path) -> Option<File> {
    let directory = File::open(path).ok()?;
    let attempt = || match directory.try_lock() {
        Err(TryLockError::WouldBlock) => Ok(None),
        locked => Ok(Some(locked?)),
    };
    wait::poll(LOCK_TIMEOUT, "it is locked", attempt).ok().map(|()| directory)
}

fn new_socket() -> io::Result<UnixListener> {
    let flags = SocketFlags::CLOEXEC | SocketFlags::NONBLOCK;
    Ok(net::socket_with(AddressFamily::UNIX, SocketType::STREAM, flags, None)?.into())
}

impl AsFd for PrivateListener {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.listener.as_fd()
    }
}

impl Drop for PrivateListener {
    fn drop(&mut self) {
        // The file may already have been removed with its directory.
        let _ = fs::remove_file(&self.path);
    }
}
