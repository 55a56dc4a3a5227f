//! Tells systemd when a service of `Type=notify` has started.

use std::ffi::OsStr;
use std::os::linux::net::SocketAddrExt;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::net::{SocketAddr, UnixDatagram};
use std::time::Duration;
use std::{env, io};

const SEND_TIMEOUT: Duration = Duration::from_secs(5);

/// It does nothing in a process that no service manager waits for.
pub(crate) fn notify_ready() {
    if let Some(socket) = env::var_os("NOTIFY_SOCKET").filter(|socket| !socket.is_empty())
        && let Err(cause) = send(&socket, b"READY=1\n")
    {
        tracing::warn!("cannot tell the service manager at {socket:?} of the start: {cause}");
    }
}

fn send(socket: &OsStr, message: &[u8]) -> io::Result<usize> {
    let address = match socket.as_bytes() {
        [b'@', name @ ..] => SocketAddr::from_abstract_name(name)?,
        _ => SocketAddr::from_pathname(socket)?,
    };
    let sender = UnixDatagram::unbound()?;
    sender.set_write_timeout(Some(SEND_TIMEOUT))?;
    sender.send_to_addr(message, &address)
}
