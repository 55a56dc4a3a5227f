//! Looking at traffic and at the firmware: live rates, captures and the command trace.

use std::io::{self, IsTerminal};
use std::time::Duration;

use cxpmd::CommandTrace;
use rustix::event::{PollFd, PollFlags, Timespec};

use super::super::grammar::{Arguments, Command};
use super::super::{Outcome, Shell};
use crate::testpmd::rates::Sample;
use crate::testpmd::values;

const SHORTEST_PERIOD: Duration = Duration::from_millis(10);
const CLEAR_SCREEN: &str = "\x1b[H\x1b[2J";

pub const COMMANDS: &[Command] = &[
    Command::new(
        "watch [SECONDS] [TIMES]",
        "Rates by port, core and queue: on a terminal until Enter or Ctrl-C, and else once",
        watch,
    ),
    Command::new("trace on [FILE]", "Print every firmware command, in Linux's format", start_trace),
    Command::new("trace off", "Stop doing so", |shell, _| stop_trace(shell)),
];

fn watch(shell: &mut Shell, arguments: &mut Arguments) -> Outcome {
    let period = arguments.value_or(Duration::from_secs(1), values::seconds)?.max(SHORTEST_PERIOD);
    let is_live = shell.is_attended && shell.out.is_stdout() && io::stdout().is_terminal();
    let times = arguments.value_or(if is_live { u64::MAX } else { 1 }, values::number)?;
    let mut earlier = Sample::take(&shell.session)?;
    for _ in 0..times {
        if shell.wait_until(period, |shell| is_live && has_typed() || shell.out.is_closed())? {
            break;
        }
        let now = Sample::take(&shell.session)?;
        let table = now.rates_since(&earlier, &shell.session);
        match is_live {
            true => writeln!(shell.out, "{CLEAR_SCREEN}{table}\nPress Enter to return"),
            false => writeln!(shell.out, "{table}"),
        }
        earlier = now;
    }
    Ok(())
}

/// Whether a line waits on standard input. It is left there for the prompt.
fn has_typed() -> bool {
    let input = io::stdin();
    let mut watched = [PollFd::new(&input, PollFlags::IN)];
    rustix::event::poll(&mut watched, Some(&Timespec::default())).is_ok_and(|ready| ready > 0)
}

fn start_trace(shell: &mut Shell, arguments: &mut Arguments) -> Outcome {
    stop_trace(shell)?;
    let trace = match arguments.optional() {
        Some(path) => CommandTrace::new(shell.session.create_file(path.as_ref(), [].into_iter())?),
        None if shell.out.is_stdout() => CommandTrace::new(io::stdout()),
        None => CommandTrace::new(io::stderr()),
    }?;
    shell.session.devices().iter().for_each(|device| device.trace_commands(&trace));
    shell.session.trace = Some(trace);
    Ok(())
}

fn stop_trace(shell: &mut Shell) -> Outcome {
    shell.session.trace.take().map_or(Ok(()), |trace| Ok(trace.stop()?))
}
