//! The model as a PCI function of a virtual machine, served over the vfio-user protocol.
//!
//! No part of BAR 0 is mapped into the guest, so every doorbell arrives as a message, exactly.
//!
//! The server is our own. The `vfio_user` crate's blocks in `accept` and `recvmsg` on a socket
//! that it keeps to itself, so the NIC could not step between messages nor stop on a signal. It
//! also answers failed posted writes, sends errors as errno 0, and misreads unmap-all.

mod config;
mod function;
mod interrupts;
mod memory;
mod message;
mod request;
mod server;
#[cfg(test)]
mod tests;

use std::io;

pub use cxpmd_vfio::{ListenError, PrivateListener};
pub use server::Server;

/// Why a server could not start, or go on.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The socket could not be made.
    #[error(transparent)]
    Listen(#[from] ListenError),
    /// The client sent something after which no message can be found, or the socket failed.
    #[error("the vfio-user connection failed: {0}")]
    Connection(#[from] io::Error),
}
