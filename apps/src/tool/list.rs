//! `cx-tool list`

use std::iter;

use cxpmd_vfio::{Fault, Function, Host};

use super::table;
use crate::{Failure, Output};

const COLUMNS: usize = 7;
const HEADINGS: [&str; COLUMNS] =
    ["ADDRESS", "ID", "MODEL", "DRIVER", "INTERFACE", "GROUP", "NUMA"];

pub fn run(host: &Host, out: &mut Output) -> Result<(), Failure> {
    let functions = host.functions();
    if functions.is_empty() {
        tracing::warn!("{}", Fault::NoCard);
        return Ok(());
    }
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
