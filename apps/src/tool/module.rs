//! `cx-tool module`

use std::io::Read;
use std::path::{Path, PathBuf};

use cxpmd::{Device, Module, ModuleEeprom, ModulePage};
use serde_json::{Value, json};

use crate::files::InputFile;
use crate::{Failure, Interrupt, Output, module_info};

const EMPTY: &str = "no module is plugged in";
const PAGE_LEN: usize = 256;

#[derive(clap::Args)]
pub struct Arguments {
    /// A PCI address or `emu`, with any options [default: the function that is bound to vfio-pci]
    #[arg(short, long)]
    device: Option<String>,
    /// Read no device, but a file that `ethtool -m INTERFACE raw on` wrote
    #[arg(long, value_name = "FILE", conflicts_with_all = ["device", "page"])]
    file: Option<PathBuf>,
    /// Print the bytes that would be decoded
    #[arg(long)]
    hex: bool,
    /// Print the 256 bytes that are seen with this page selected, such as 3 or 0x11
    #[arg(long, value_parser = byte)]
    page: Option<u8>,
    /// The I2C address for --page: 0x51 has an SFP module's diagnostics
    #[arg(long, value_parser = byte, default_value = "0x50", requires = "page")]
    i2c: u8,
    /// Print one JSON object
    #[arg(long)]
    json: bool,
}

fn byte(text: &str) -> Result<u8, &'static str> {
    let hex = text.strip_prefix("0x").map(|digits| u8::from_str_radix(digits, 16));
    hex.unwrap_or_else(|| text.parse()).map_err(|_| "expected 0 to 255, or 0x0 to 0xff")
}

pub fn run(arguments: &Arguments, out: &mut Output) -> Result<(), Failure> {
    if let Some(path) = &arguments.file {
        show(arguments, &load(path)?, out);
        return Ok(());
    }
    let mut spec = super::info::choose(arguments.device.as_deref())?;
    spec.options.enable_link = false;
    let device = Device::open(&spec)?;
    let shown = read(arguments, &device, out);
    Failure::first_of([shown, device.close().map_err(Failure::from)])
}

fn read(arguments: &Arguments, device: &Device, out: &mut Output) -> Result<(), Failure> {
    if let Some(page) = arguments.page {
        let place = ModulePage::new(arguments.i2c, page, 0);
        let bytes = device.read_module(place, PAGE_LEN)?;
        show_pages(arguments, [(place, &bytes[..])].into_iter(), out);
    } else if let Some(eeprom) = device.module_eeprom()? {
        show(arguments, &eeprom, out);
    } else if arguments.json {
        writeln!(out, "{}", json!({ "present": false }));
    } else {
        writeln!(out, "{EMPTY}");
    }
    Ok(())
}

fn load(path: &Path) -> Result<ModuleEeprom, Failure> {
    let refuse = |why: String| Failure::Usage(format!("{}: {why}", path.display()));
    let (mut bytes, most) = (Vec::new(), ModuleEeprom::MAX_LEN);
    let read =
        InputFile::open(path).and_then(|file| file.take(most as u64 + 1).read_to_end(&mut bytes));
    Interrupt::check()?;
    read.map_err(|error| refuse(error.to_string()))?;
    if bytes.len() > most {
        return Err(refuse(format!("a module's EEPROM has at most {most} bytes")));
    }
    ModuleEeprom::from_bytes(&bytes).map_err(|error| refuse(error.to_string()))
}

fn show(arguments: &Arguments, eeprom: &ModuleEeprom, out: &mut Output) {
    if arguments.hex {
        show_pages(arguments, eeprom.pages(), out);
    } else {
        write!(out, "{}", render(&eeprom.decode(), arguments.json));
    }
}

/// What is printed for a module.
pub fn render(module: &Module, as_json: bool) -> String {
    if as_json {
        format!("{}\n", module_info::to_json(module))
    } else {
        module_info::describe(module)
    }
}

fn show_pages<'a>(
    arguments: &Arguments,
    pages: impl Iterator<Item = (ModulePage, &'a [u8])>,
    out: &mut Output,
) {
    if arguments.json {
        let pages = pages.map(|(ModulePage { i2c_address, page, offset, .. }, bytes)| {
            let hex: String = bytes.iter().map(|byte| format!("{byte:02x}")).collect();
            json!({ "i2c_address": i2c_address, "page": page, "offset": offset, "hex": hex })
        });
        return writeln!(out, "{}", json!({ "present": true, "pages": pages.collect::<Value>() }));
    }
    for (place, bytes) in pages {
        writeln!(out, "{place}");
        module_info::dump(out, place.offset.into(), bytes);
    }
}
