//! A run without the shell: start, watch, stop and report.

use std::thread;
use std::time::{Duration, Instant};

use cxpmd::DeviceSpec;

use super::ports::on_port;
use super::{Drops, Session, Settings, report, routes};
use crate::{Failure, Interrupt, Output};

/// How often the main thread looks at a run: often only if it waits for an input to end.
const WATCH_PERIOD: Duration = Duration::from_millis(50);
const DRAIN_WATCH_PERIOD: Duration = Duration::from_millis(2);

/// Forwards until the inputs are drained, the duration is up, a signal comes or something fails.
/// Then it prints the statistics and closes the devices.
pub fn run(settings: Settings) -> Result<(), Failure> {
    let interrupt = Interrupt::catch()?;
    let mut models = settings.devices.iter().filter_map(DeviceSpec::model_options);
    let stdout_is_taken = models.any(|model| model.wire().writes_to_stdout());
    let mut out = if stdout_is_taken { Output::stderr() } else { Output::stdout() };

    let mut session = Session::open(settings)?;
    session.start()?;
    let watched =
        introduce(&session, &mut out).and_then(|()| watch(&mut session, &interrupt, &mut out));
    let stopped = session.stop();
    let summed_up = sum_up(&session, &mut out);
    Failure::first_of([watched, stopped, summed_up, session.close(), out.finish()])
}

fn introduce(session: &Session, out: &mut Output) -> Result<(), Failure> {
    let (settings, devices) = (session.settings(), session.devices());
    for (number, device) in devices.iter().enumerate() {
        report::port(out, number, device, device.link().map_err(on_port(number))?);
    }
    let mut models = devices.iter().filter_map(|device| device.model()).peekable();
    if models.peek().is_some() {
        writeln!(
            out,
            "This run is on the software model: its rates are the model's, not a card's."
        );
    }
    if !settings.mode.receives() && models.any(|model| model.input_drained().is_some()) {
        tracing::warn!("{} mode receives nothing, so no input will end the run", settings.mode);
    }
    let cores: Vec<_> = routes::spread(session.routes(), &settings.worker_cores()?).collect();
    if cores.len() < settings.forwarding_cores {
        tracing::warn!(
            "only {} of {} cores have a stream to forward; raise --rxq and --txq",
            cores.len(),
            settings.forwarding_cores
        );
    }
    report::forwarding(out, settings, devices.len(), &cores);
    if settings.duration.is_none() && !session.input_ends() {
        writeln!(out, "Press Ctrl-C to stop");
    }
    Ok(())
}

fn watch(session: &mut Session, interrupt: &Interrupt, out: &mut Output) -> Result<(), Failure> {
    let start = Instant::now();
    let Settings { duration, stats_period, .. } = *session.settings();
    let is_endless = duration.is_none() && !session.input_ends();
    let nap = if session.input_ends() { DRAIN_WATCH_PERIOD } else { WATCH_PERIOD };
    let (end, period) = (duration.unwrap_or(Duration::MAX), stats_period.unwrap_or(Duration::MAX));
    let (mut shown, mut next_show) = (session.counters()?, period);
    loop {
        session.health()?;
        let elapsed = start.elapsed();
        if elapsed >= next_show {
            let now = session.counters()?;
            writeln!(out, "\nPort statistics ====================================");
            for (port, (now, earlier)) in now.iter().zip(&shown).enumerate() {
                report::nic_statistics(out, port, now, earlier);
            }
            shown = now;
            next_show = next_show.saturating_add(period).max(elapsed);
        }
        // Like any other command, `cx-testpmd ... | head` comes to an end.
        let is_abandoned = is_endless && out.is_closed();
        let is_over = elapsed >= end || interrupt.requested() || is_abandoned;
        if is_over || session.worker_failed() || session.is_drained() {
            return Ok(());
        }
        thread::sleep(end.min(next_show).saturating_sub(start.elapsed()).min(nap));
    }
}

fn sum_up(session: &Session, out: &mut Output) -> Result<(), Failure> {
    let ports = session.forwarded()?;
    report::forward_statistics(out, session.routes(), &ports);
    let longest = session.settings().max_packet_len;
    for (number, port) in ports.iter().enumerate() {
        let count = port.rx().drops.of(Drops::TOO_LONG);
        // The model has said so already.
        if count > 0 && session.devices()[number].model().is_none() {
            tracing::warn!(
                "port {number} dropped {count} frame(s) as too long for --max-pkt-len={longest}; \
                 raise it, as far as the port allows, to forward them"
            );
        }
    }
    Ok(())
}
