//! The front for a driver in the same process.

#[allow(unsafe_code)]
mod device;
mod machine;
mod model;
mod schedule;
mod thread;

use std::sync::Arc;

use cxpmd_vfio::Device;

use self::device::Function;
use self::machine::{Shared, WireOwner};
pub use self::model::Model;
use crate::wire::Wire;
use crate::{Error, Nic, Options};

/// What makes a model's time pass.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Pace {
    /// The clock, with the process's one model thread doing the work.
    Threaded,
    /// [`Model::step`] alone, so that a run repeats exactly. Commands are still answered, within
    /// the driver's register accesses, so that it can boot.
    Stepped,
}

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
