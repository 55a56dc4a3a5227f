//! cx-emu: serves a model of a ConnectX NIC to QEMU, over vfio-user.

mod control;
mod trace;

use std::path::PathBuf;

use clap::Parser;
use cxpmd::DeviceSpec;
use cxpmd_emu::vfio_user::{Error, PrivateListener, Server};
use cxpmd_emu::{Nic, Options};

// These two are exported only for the tests of bad input and the fuzz targets.
pub use self::control::Control;
pub use self::trace::Trace;
use crate::files::PendingOutputs;
use crate::{Failure, Interrupt};

/// Serves a model of a ConnectX NIC to one QEMU (10.1 or later), until that exits.
///
/// Whatever the model refuses is told on standard error, with the reason.
#[derive(Parser)]
#[command(name = "cx-emu", version)]
pub struct Arguments {
    /// Listen here for QEMU's vfio-user-pci device
    #[arg(long, value_name = "SOCKET")]
    vfio_user: PathBuf,
    /// `emu`, then options such as `,profile=cx5` or `,link=PATH`
    #[arg(default_value = "emu", value_parser = parse_model)]
    device: Options,
    /// Record each firmware command here, as a line of JSON
    #[arg(long, value_name = "FILE")]
    trace: Option<PathBuf>,
    /// Record each send WQE of a queue pair in the trace too
    #[arg(long, requires = "trace")]
    trace_wqes: bool,
    /// Listen here for lines: stats, hold, release, drained, flush, link up|down|lock|unlock,
    /// fault NAME, mark LABEL, and those in the manual for the module, heat and slot power
    #[arg(long, value_name = "SOCKET")]
    control: Option<PathBuf>,
    /// Take no frame from the wire until `release` comes on the control socket
    #[arg(long, requires = "control")]
    hold: bool,
}

fn parse_model(text: &str) -> Result<Options, String> {
    let parse = |text: &str| text.parse::<DeviceSpec>().map_err(|error| error.to_string());
    let spec = parse(text)?;
    let model = spec.model_options().ok_or("only a model can be served; start with `emu`")?;
    // `mac=` also sets the model's own address. Any other driver option would be silently ignored.
    let mut expected = parse("emu")?.options;
    expected.mac = spec.options.mac;
    if spec.options != expected {
        return Err("it has an option for the driver, which belongs in the guest".into());
    }
    Ok(model.clone())
}

pub fn run(mut arguments: Arguments) -> Result<(), Failure> {
    let interrupt = Interrupt::catch()?;
    let listener = PrivateListener::bind(&arguments.vfio_user).map_err(Error::from)?;
    let mut control = arguments.control.as_deref().map(Control::bind).transpose()?;
    let outputs = PendingOutputs::new();
    arguments.device.defer_outputs(&outputs);
    let mut nic = Nic::new(&arguments.device)?;
    let create_trace = |path| Trace::create(path, &outputs);
    let mut trace = arguments.trace.as_deref().map(create_trace).transpose()?;
    outputs.begin()?;
    nic.hold_input(arguments.hold);
    nic.record_commands(trace.is_some());
    nic.record_wqes(arguments.trace_wqes);
    let mut server = Server::new(listener, nic);
    control.iter().flat_map(Control::sockets).try_for_each(|socket| server.watch(socket))?;

    let mut serve = || {
        while !interrupt.requested() && server.turn()?.is_continue() {
            if let Some(trace) = &mut trace {
                trace.record(server.nic())?;
            }
            if let Some(control) = &mut control
                && control.serve(server.nic(), trace.as_mut())
            {
                control.sockets().try_for_each(|socket| server.watch(socket))?;
            }
            if let Some(error) = server.nic().wire_error() {
                return Err(error.into());
            }
        }
        trace.as_mut().map_or(Ok(()), |trace| trace.record(server.nic()))
    };
    let served = serve();
    let flushed = server.nic().flush();
    Failure::first_of([served, flushed.map_err(Failure::from)])
}
