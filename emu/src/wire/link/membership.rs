//! How the members of a link find each other.
//!
//! Each listens on the first free name of `PATH`, `PATH@1`, `PATH@2` and so on, and on joining
//! connects to all the others. A lock on the directory lets one join at a time, so every two
//! members have exactly one connection, and a socket that refuses one is surely stale.

use std::fs::{self, File, Permissions, TryLockError};
use std::io::{self, ErrorKind};
use std::os::fd::OwnedFd;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{FileTypeExt, MetadataExt, PermissionsExt};
use std::path::{self, Path, PathBuf};
use std::thread;
use std::time::{Duration, Instant};

use rustix::io::Errno;
use rustix::net::{self, AddressFamily, SocketAddrUnix, SocketFlags, SocketType};

use crate::wire::directory_of;

const MAX_MEMBERS: u16 = 1000;
/// A socket address holds 107 bytes, and a member's number takes up to four.
const MAX_PATH_LEN: usize = 103;
const OWNER_ONLY: u32 = 0o600;
const SOCKET_FLAGS: SocketFlags = SocketFlags::CLOEXEC.union(SocketFlags::NONBLOCK);
const LOCK_TIMEOUT: Duration = Duration::from_secs(10);
const LOCK_RETRY: Duration = Duration::from_millis(1);

/// This member's listening socket, whose file goes when it does.
pub(super) struct Membership {
    pub(super) listener: OwnedFd,
    /// Absolute, in case the working directory changes.
    file: PathBuf,
}

impl Membership {
    /// Joins, and returns a connection to each member that was there first.
    pub(super) fn join(path: &Path) -> io::Result<(Self, Vec<OwnedFd>)> {
        if path.as_os_str().len() > MAX_PATH_LEN {
            return Err(io::Error::other(format!(
                "a socket's path is {MAX_PATH_LEN} bytes at most"
            )));
        }
        if path.is_dir() || path.as_os_str().as_bytes().ends_with(b"/") {
            return Err(io::Error::other("expected the path of a socket, not of a directory"));
        }
        let _one_at_a_time = lock(directory_of(path))?;
        let mut connections = Vec::new();
        let mut first_free = None;
        for number in 0..MAX_MEMBERS {
            let mut name = path.as_os_str().to_owned();
            if number > 0 {
                name.push(format!("@{number}"));
            }
            match connect(name.as_ref())? {
                Some(connection) => connections.push(connection),
                None => first_free = first_free.or(Some(name)),
            }
        }
        let full = || io::Error::other(format!("the link has {MAX_MEMBERS} members already"));
        Ok((Self::listen(first_free.ok_or_else(full)?.as_ref())?, connections))
    }

    fn listen(name: &Path) -> io::Result<Self> {
        let (listener, file) = (socket()?, path::absolute(name)?);
        net::bind(&listener, &SocketAddrUnix::new(name)?)?;
        let membership = Self { listener, file };
        // Nobody can connect before `listen`, so the socket is never open to others.
        fs::set_permissions(name, Permissions::from_mode(OWNER_ONLY))?;
        net::listen(&membership.listener, MAX_MEMBERS.into())?;
        Ok(membership)
    }

    /// The connection of a member that has joined since, if there is one.
    pub(super) fn accept(&self) -> io::Result<Option<OwnedFd>> {
        match net::accept_with(&self.listener, SOCKET_FLAGS) {
            Ok(connection) => Ok(Some(connection)),
            Err(Errno::AGAIN | Errno::CONNABORTED) => Ok(None),
            Err(error) => Err(error.into()),
        }
    }
}

impl Drop for Membership {
    fn drop(&mut self) {
        // The listener is still open, so nobody has taken the name over. A file that cannot be
        // removed is only stale.
        let _ = fs::remove_file(&self.file);
    }
}

/// Sequenced packets keep batches whole, and a stream socket of another program refuses them.
fn socket() -> io::Result<OwnedFd> {
    Ok(net::socket_with(AddressFamily::UNIX, SocketType::SEQPACKET, SOCKET_FLAGS, None)?)
}

fn lock(directory: &Path) -> io::Result<File> {
    let problem = |why: String| io::Error::other(format!("{}: {why}", directory.display()));
    let file = File::open(directory).map_err(|error| problem(error.to_string()))?;
    let deadline = Instant::now() + LOCK_TIMEOUT;
    loop {
        match file.try_lock() {
            Ok(()) => return Ok(file),
            Err(TryLockError::WouldBlock) if Instant::now() < deadline => thread::sleep(LOCK_RETRY),
            Err(TryLockError::WouldBlock) => {
                return Err(problem(format!("locked by another program for {LOCK_TIMEOUT:?}")));
            }
            Err(TryLockError::Error(error)) => {
                return Err(problem(format!("cannot lock: {error}")));
            }
        }
    }
}

/// Connects to the member at `name`. `None` if the name is free, if need be by removing a stale
/// socket.
fn connect(name: &Path) -> io::Result<Option<OwnedFd>> {
    let taken =
        |by: &str| io::Error::other(format!("{} is {by}; choose another path", name.display()));
    let file = match fs::symlink_metadata(name) {
        Err(error) if error.kind() == ErrorKind::NotFound => return Ok(None),
        file => file?,
    };
    if !file.file_type().is_socket() {
        return Err(taken("there already and is not a socket"));
    }
    if file.uid() != rustix::process::geteuid().as_raw() {
        return Err(taken("another user's socket"));
    }
    let connection = socket()?;
    match net::connect(&connection, &SocketAddrUnix::new(name)?) {
        Ok(()) => Ok(Some(connection)),
        Err(Errno::NOENT) => Ok(None),
        Err(Errno::CONNREFUSED) => match fs::remove_file(name) {
            Err(error) if error.kind() != ErrorKind::NotFound => Err(error),
            _ => Ok(None),
        },
        Err(Errno::PROTOTYPE) => Err(taken("another program's socket")),
        Err(Errno::AGAIN) => Err(taken("a member that has long stopped answering")),
        Err(error) => Err(error.into()),
    }
}
