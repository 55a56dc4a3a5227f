//! A listening Unix socket that only its owner can reach, for whatever serves a device.

use std::fs::{self, Permissions};
use std::io::{self, ErrorKind};
use std::os::fd::{AsFd, BorrowedFd};
use std::os::unix::fs::{FileTypeExt, PermissionsExt};
use std::os::unix::net::{UnixListener, UnixStream};
use std::path::{Path, PathBuf};

use rustix::net::{self, AddressFamily, SocketAddrUnix, SocketFlags, SocketType};

const OWNER_ONLY: u32 = 0o600;
const BACKLOG: i32 = 16;

/// Why a socket could not be made.
#[derive(Debug, thiserror::Error)]
#[error("cannot listen on {}: {cause}", path.display())]
pub struct ListenError {
    path: PathBuf,
    cause: io::Error,
}

/// A non-blocking listener whose file has mode 0600, and is removed when it is dropped.
#[derive(Debug)]
pub struct PrivateListener {
    listener: UnixListener,
    path: PathBuf,
}

impl PrivateListener {
    /// Listens at `path`. A socket that a dead process left there is replaced; nothing else is.
    pub fn bind(path: &Path) -> Result<Self, ListenError> {
        Self::try_bind(path).map_err(|cause| ListenError { path: path.into(), cause })
    }

    /// A waiting client, if there is one. Its stream blocks.
    pub fn accept(&self) -> io::Result<Option<UnixStream>> {
        match self.listener.accept() {
            Ok((stream, _)) => Ok(Some(stream)),
            Err(error) if error.kind() == ErrorKind::WouldBlock => Ok(None),
            Err(error) => Err(error),
        }
    }

    fn try_bind(path: &Path) -> io::Result<Self> {
        let address = SocketAddrUnix::new(path)?;
        if let Ok(existing) = fs::symlink_metadata(path) {
            if !existing.file_type().is_socket() {
                return Err(io::Error::other("it exists and is not a socket"));
            }
            if net::connect(new_socket()?, &address) != Err(rustix::io::Errno::CONNREFUSED) {
                return Err(io::Error::other("another process is using it"));
            }
            fs::remove_file(path)?;
        }
        // Absolute, in case the working directory changes before it is removed.
        let (socket, absolute) = (new_socket()?, std::path::absolute(path)?);
        net::bind(&socket, &address)?;
        let bound = Self { listener: socket, path: absolute };
        // Nobody can connect before `listen`, so the mode is never seen open.
        fs::set_permissions(path, Permissions::from_mode(OWNER_ONLY))?;
        net::listen(&bound.listener, BACKLOG)?;
        Ok(bound)
    }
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
        // It may have gone with its folder.
        let _ = fs::remove_file(&self.path);
    }
}
