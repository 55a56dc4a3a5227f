//! `cx-tool link`

use std::time::Duration;

use clap::ValueEnum;
use clap::builder::{PossibleValuesParser, TypedValueParser};
use cxpmd::{Device, Error, Fec, Link, LinkSpeed, Trust};

use super::info::choose;
use crate::link_info::{self, PRIORITIES};
use crate::{Failure, Output, device_info};

const LASTING: &str = "Settings belong to the card's port, so they outlast this program and affect \
    the port's VFs. A power cycle or a firmware reset forgets them. --down lasts until another \
    program opens the device.";

#[derive(clap::Args)]
#[command(after_help = LASTING)]
pub struct Arguments {
    /// A PCI address or `emu`, with any options [default: the function that is bound to vfio-pci]
    #[arg(short, long)]
    device: Option<String>,
    /// Print one JSON object
    #[arg(long)]
    json: bool,
    /// Do not wait up to 9 s for a link that is asked for and down
    #[arg(long)]
    no_wait: bool,
    /// Set the port up
    #[arg(long, conflicts_with = "down")]
    up: bool,
    /// Set the port down
    #[arg(long)]
    down: bool,
    /// Run at this speed without autonegotiation, or negotiate any
    #[arg(long, value_name = "MBPS|auto", value_parser = speed)]
    speed: Option<LinkSpeed>,
    /// Negotiate one of these speeds
    #[arg(long, value_name = "MBPS,...", value_delimiter = ',', conflicts_with = "speed")]
    advertise: Vec<u32>,
    /// Forward error correction
    #[arg(long, value_name = "KIND", value_parser = fec())]
    fec: Option<Fec>,
    /// Obey pause frames (rx), send them (tx), or both. Any of those turns PFC off
    #[arg(long, value_name = "DIRECTIONS")]
    pause: Option<Directions>,
    /// The priorities with PFC, such as 3,4. Any turns pause off
    #[arg(long, value_name = "PRIORITY,...|off", value_parser = priorities)]
    pfc: Option<u8>,
    /// Which field gives a frame's priority
    #[arg(long, value_name = "FIELD")]
    trust: Option<Field>,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Directions {
    Off,
    Rx,
    Tx,
    Both,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Field {
    Pcp,
    Dscp,
}

fn speed(text: &str) -> Result<LinkSpeed, &'static str> {
    match text {
        "auto" => Ok(LinkSpeed::Auto),
        _ => text.parse().map(LinkSpeed::Fixed).map_err(|_| "expected Mbit/s, or auto"),
    }
}

fn fec() -> impl TypedValueParser<Value = Fec> {
    PossibleValuesParser::new(Fec::NAMES.iter().map(|(name, _)| *name)).try_map(|text| {
        Fec::NAMES.iter().find(|(name, _)| *name == text).map(|(_, fec)| *fec).ok_or("unknown")
    })
}

fn priorities(text: &str) -> Result<u8, &'static str> {
    let add = |mask: u8, word: &str| {
        let priority = word.parse::<u8>().ok().filter(|&priority| priority < PRIORITIES);
        Ok(mask | 1 << priority.ok_or("expected priorities from 0 to 7, or off")?)
    };
    if text == "off" { Ok(0) } else { text.split(',').try_fold(0, add) }
}

pub fn run(arguments: &Arguments, out: &mut Output) -> Result<(), Failure> {
    if arguments.pause.is_some_and(|it| it != Directions::Off) && arguments.pfc > Some(0) {
        return Err(Failure::Usage("pause and PFC exclude each other".into()));
    }
    let mut spec = choose(arguments.device.as_deref())?;
    spec.options.enable_link = false;
    let device = Device::open(&spec)?;
    apply(arguments, &device)?;
    if matches!(device.is_link_enabled(), Ok(false)) {
        if !arguments.down {
            tracing::info!("the port is set down, as Linux leaves it; --up asks for the link");
        }
    } else {
        let limit = if arguments.no_wait { Duration::ZERO } else { Link::TRAINING_TIME };
        link_info::wait(&device, limit, "; --no-wait skips this")?;
    }
    let info = link_info::gather(&device)?;
    if arguments.json {
        writeln!(out, "{info}");
    } else {
        device_info::print(out, "", &info);
    }
    Ok(device.close()?)
}

/// The port goes down first and up last, so that it does not train between two settings.
fn apply(arguments: &Arguments, device: &Device) -> Result<(), Error> {
    if arguments.down {
        device.set_link_enabled(false)?;
    }
    if let Some(speed) = &arguments.speed {
        device.set_link_speed(speed)?;
    } else if !arguments.advertise.is_empty() {
        device.set_link_speed(&LinkSpeed::Advertise(arguments.advertise.clone()))?;
    }
    if let Some(fec) = arguments.fec {
        device.set_fec(fec)?;
    }
    if let Some(mask) = arguments.pfc {
        link_info::set_pfc(device, [mask; 2])?;
    }
    if let Some(pause) = arguments.pause {
        let both = [Directions::Rx, Directions::Tx];
        link_info::set_pause(device, both.map(|it| pause == it || pause == Directions::Both))?;
    }
    if let Some(field) = arguments.trust {
        device.set_trust(if field == Field::Dscp { Trust::Dscp } else { Trust::Pcp })?;
    }
    if arguments.up { device.set_link_enabled(true) } else { Ok(()) }
}
