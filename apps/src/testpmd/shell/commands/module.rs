//! Showing a port's module.

use super::super::grammar::{Arguments, Command};
use super::super::{Outcome, Shell};
use crate::testpmd::ports::on_port;
use crate::{Failure, module_info};

pub const COMMANDS: &[Command] = &[Command::new(
    "show port PORT module_eeprom [decode]",
    "The bytes of the transceiver or cable, or its vendor, temperature and optical power",
    show_module,
)];

fn show_module(shell: &mut Shell, arguments: &mut Arguments) -> Outcome {
    let port = shell.port(arguments)?;
    let (number, eeprom) = (port.number, port.device.module_eeprom());
    let eeprom = eeprom.map_err(on_port(number))?;
    let eeprom = eeprom.ok_or(Failure::Run(format!("port {number}: no module is plugged in")))?;
    let (out, len) = (&mut shell.out, eeprom.as_bytes().len());
    if arguments.optional().is_some() {
        write!(out, "{}", module_info::describe(&eeprom.decode()));
    } else {
        writeln!(out, "hexdump, len={len}");
        module_info::dump(out, 0, eeprom.as_bytes());
    }
    writeln!(out, "Finish -- Port: {number} MODULE EEPROM length: {len} bytes");
    Ok(())
}
