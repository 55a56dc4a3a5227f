//! `cx-tool bind`

use cxpmd_vfio::{BindOptions, Function, Host, PciAddress};

use crate::{Failure, Output};

#[derive(clap::Args)]
pub struct Arguments {
    /// The function, such as 0000:3b:00.0
    address: PciAddress,
    /// Take it even if its interface is up or carries a route
    #[arg(long)]
    force: bool,
    /// Let this user, given by name or id, open it and the rest of its IOMMU group
    #[arg(long, value_parser = cxpmd_vfio::user_id)]
    user: Option<u32>,
}

pub fn run(host: &Host, arguments: &Arguments, out: &mut Output) -> Result<(), Failure> {
    let mut options = BindOptions::default();
    options.force = arguments.force;
    options.owner = arguments.user;
    print_driver(&host.bind(arguments.address, options)?, out);
    Ok(())
}

pub fn print_driver(function: &Function, out: &mut Output) {
    let driver = function.driver().unwrap_or("no driver");
    writeln!(out, "{} is bound to {driver}", function.address());
}
