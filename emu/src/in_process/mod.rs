//! The front for a driver in the same process.

#[allow(unsafe_code)]
mod device;
mod machine;
mod model;
mod pinning;
mod schedule;
mod thread;

use std::sync::Arc;

use cxpmd_vfio::Device;

use self::device::Function;
pub use self::machine::Pace;
use self::machine::{Shared, WireOwner};
pub use self::model::Model;
use crate::error::Error;
use crate::nic::Nic;
use crate::options::Options;
use crate::wire::Wire;

/// Makes a card on the wire that the options name, served by the model thread.
pub fn open(options: &Options) -> Result<(Box<dyn Device>, Model), Error> {
    plug_in(Nic::new(options)?, Pace::Threaded)
}

/// Makes a card on the given wire, whatever wire the options name.
pub fn open_with(
    options: &Options,
    wire: Box<dyn Wire>,
    pace: Pace,
) -> Result<(Box<dyn Device>, Model), Error> {
    plug_in(Nic::with_wire(options, wire), pace)
}

fn plug_in(nic: Nic, pace: Pace) -> Result<(Box<dyn Device>, Model), Error> {
    let pci = nic.pci();
    let shared = Arc::new(Shared::new(nic, pace)?);
    if pace == Pace::Threaded {
        thread::serve(&shared).map_err(Error::Thread)?;
    }
    let wire = Arc::new(WireOwner(shared));
    Ok((Box::new(Function::new(Arc::clone(&wire), pci)), Model::new(wire)))
}
