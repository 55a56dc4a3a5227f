//! `cx-tool unbind`

use std::io::Write;

use cxpmd_vfio::{Host, PciAddress};

use crate::bind::print_driver;
use crate::failure::Failure;

#[derive(clap::Args)]
pub struct Arguments {
    /// The function, such as 0000:3b:00.0
    address: PciAddress,
}

pub fn run(host: &Host, arguments: &Arguments, out: &mut impl Write) -> Result<(), Failure> {
    print_driver(&host.unbind(arguments.address)?, out)
}
