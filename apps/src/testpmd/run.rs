//! A run from start to end: the script, then the prompt or else forwarding until it is over.

use std::time::{Duration, Instant};

use super::ports::on_port;
use super::shell::Shell;
use super::{Session, Settings, report};
use crate::{Failure, Interrupt, systemd};

/// Opens the devices and runs the script. With [`Settings::interactive`] it then reads commands.
/// Without, it forwards until the inputs are drained, the duration is up, a signal comes or
/// something fails. At the end it prints the statistics and closes the devices.
pub fn run(settings: Settings) -> Result<(), Failure> {
    let interrupt = Interrupt::catch()?;
    let session = Session::prepare(settings)?;
    session.devices().iter().try_for_each(|device| interrupt.watch(device))?;
    let mut shell = Shell::new(session, interrupt);
    let ran = print_ports(&mut shell).and_then(|()| run_script_and_forward(&mut shell));
    Failure::first_of([ran, shell.close()])
}

fn print_ports(Shell { session, out, .. }: &mut Shell) -> Result<(), Failure> {
    for (number, device) in session.devices().iter().enumerate() {
        report::port(out, number, device, device.link().map_err(on_port(number))?);
    }
    if session.models().next().is_some() {
        writeln!(
            out,
            "This run is on the software model: its rates are the model's, not a card's."
        );
    }
    Ok(())
}

fn run_script_and_forward(shell: &mut Shell) -> Result<(), Failure> {
    let Settings { interactive, auto_start, tx_first, .. } = *shell.session.settings();
    let script = shell.session.settings.take_script();
    shell.session.outputs.wait_for_readers()?;
    // Without a script, the run can be refused until forwarding has started.
    if !script.is_empty() {
        shell.session.outputs.begin()?;
    }
    shell.run_script(&script);
    if shell.is_over() {
        return Ok(shell.session.outputs.begin()?);
    }
    let mut inputs = shell.session.models().filter_map(|model| model.input_drained()).peekable();
    let inputs_are_used_up =
        shell.has_forwarded && inputs.peek().is_some() && inputs.all(|drained| drained);
    drop(inputs);
    if !shell.session.is_forwarding() && (auto_start || !interactive && !inputs_are_used_up) {
        shell.start(tx_first.into())?;
    }
    shell.session.outputs.begin()?;
    systemd::notify_ready();
    if interactive {
        shell.interact()
    } else if shell.session.is_forwarding() {
        forward_until_done(shell)
    } else {
        Ok(())
    }
}

fn forward_until_done(shell: &mut Shell) -> Result<(), Failure> {
    let Settings { duration, stats_period, mode, .. } = *shell.session.settings();
    let is_endless = duration.is_none() && !shell.session.input_ends();
    if !mode.receives() && shell.session.models().any(|model| model.input_drained().is_some()) {
        tracing::warn!("{mode} mode receives nothing, so no input will end the run");
    }
    if is_endless {
        writeln!(shell.out, "Press Ctrl-C to stop");
    }
    let (start, period) = (Instant::now(), stats_period.unwrap_or(Duration::MAX));
    let mut next_show = period;
    let ends_by_input = duration.is_none() && !is_endless;
    let can_end = |it: &Shell| if ends_by_input { it.session.check_drainable() } else { Ok(()) };
    loop {
        // An endless run stops when its output is closed, as in `cx-testpmd ... | head`.
        let is_done = |it: &mut Shell| {
            it.session.is_drained() || is_endless && it.out.is_closed() || can_end(it).is_err()
        };
        if shell.wait_until(next_show.saturating_sub(start.elapsed()), is_done)? {
            return can_end(shell);
        }
        writeln!(shell.out, "\nPort statistics ====================================");
        for port in shell.session.ports.iter_mut() {
            report::nic_statistics(&mut shell.out, port)?;
        }
        next_show = next_show.saturating_add(period).max(start.elapsed());
    }
}
