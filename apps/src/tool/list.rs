//! `cx-tool list`

use std::iter;

use cxpmd_vfio::{Fault, Function, Host};

use super::table;
use crate::{Failure, Output};

const COLUMNS: usize = 7;
const HEADINGS: [&str; COLUMNS] =
    ["ADDRESS", "ID", "MODEL", "DRIVER", "INTERFACE", "GROUP", "NUMA"];

#[derive(clap::Args)]
pub struct Arguments {
    /// Show only those that this process was given, which a program takes when none is named
    #[arg(long)]
    given: bool,
}

pub fn run(host: &Host, arguments: &Arguments, out: &mut Output) -> Result<(), Failure> {
    let (all, given) = (host.functions(), host.given_functions());
    if all.is_empty() {
        tracing::warn!("{}", Fault::NoCard);
        return Ok(());
    }
    let bound = all.iter().filter(|function| function.is_bound_to_vfio()).count();
    if !arguments.given && given.len() < bound {
        let given = given.len();
        tracing::info!("this process was given {given} of the {bound} on vfio-pci; see --given");
    }
    let functions = if arguments.given { given } else { all };
    let rows: Vec<_> =
        iter::once(HEADINGS.map(str::to_owned)).chain(functions.iter().map(row)).collect();
    table::print(out, &rows);
    Ok(())
}

fn row(function: &Function) -> [String; COLUMNS] {
    let number = |number: Option<u32>| number.map(|number| number.to_string()).unwrap_or_default();
    [
        function.address().to_string(),
        format!("{:04x}", function.device_id()),
        function.model().to_owned(),
        function.driver().unwrap_or_default().to_owned(),
        function.interfaces().join(","),
        number(function.iommu_group()),
        number(function.numa_node()),
    ]
    .map(|cell| if cell.is_empty() { "-".to_owned() } else { cell })
}
