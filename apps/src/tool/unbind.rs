//! `cx-tool unbind`

use cxpmd_vfio::{Host, PciAddress};

use super::bind::print_driver;
use crate::{Failure, Output};

#[derive(clap::Args)]
pub struct Arguments {
    /// The function, such as 0000:3b:00.0
    address: PciAddress,
}

pub fn run(host: &Host, arguments: &Arguments, out: &mut Output) -> Result<(), Failure> {
    print_driver(&host.unbind(arguments.address)?, out);
    Ok(())
}
