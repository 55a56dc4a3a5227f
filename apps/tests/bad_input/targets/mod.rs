//! The bodies of the property tests and of the fuzz targets in `apps/fuzz`. Each spoils a valid
//! input as its tape says, checks what must hold even so, and says whether it was accepted.

pub mod capture;
pub mod log;
pub mod packet;
pub mod perf;
pub mod requests;
pub mod settings;
pub mod shell;
pub mod vfio_user;
