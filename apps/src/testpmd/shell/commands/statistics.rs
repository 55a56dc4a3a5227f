//! Showing and clearing counters.

use super::super::grammar::{Arguments, Command};
use super::super::{Outcome, Shell};
use crate::Output;
use crate::testpmd::ports::{OpenPort, on_port};
use crate::testpmd::report;

pub const COMMANDS: &[Command] = &[
    Command::new(
        "show port stats PORT|all",
        "Totals, and rates since the last look",
        |shell, arguments| {
            shell.each_port(shell.port_numbers(arguments)?, |port, out| {
                report::nic_statistics(out, port)
            })
        },
    ),
    Command::new(
        "show port xstats PORT|all",
        "Every counter, under ethtool's names",
        |shell, arguments| {
            let hide_zero = shell.state.hide_zero_xstats;
            shell.each_port(shell.port_numbers(arguments)?, |port, out| {
                show_xstats(out, port, hide_zero)
            })
        },
    ),
    Command::new(
        "set xstats-hide-zero on|off",
        "Leave out those that are 0",
        |shell, arguments| {
            shell.state.hide_zero_xstats = arguments.is("on");
            Ok(())
        },
    ),
    Command::new(
        "show port drops [PORT|all]",
        "Lost frames, each under its one cause",
        |shell, arguments| {
            let all = shell.session.ports.numbers();
            let ports = if arguments.is_empty() { all } else { shell.port_numbers(arguments)? };
            shell.each_port(ports, show_drops)
        },
    ),
    Command::new(
        "clear port stats|xstats PORT|all",
        "Count totals and drops from zero; xstats clears those too",
        clear,
    ),
    Command::new("show fwd stats all", "What was forwarded since `start`", |shell, _| {
        report::forward_statistics(&mut shell.out, &mut shell.session)
    }),
    Command::new("clear fwd stats all", "Count that from zero", |shell, _| {
        shell.session.clear_forwarded()
    }),
];

fn show_xstats(out: &mut Output, port: &OpenPort, hide_zero: bool) -> Outcome {
    let statistics = port.port.monitor().xstats().map_err(on_port(port.number))?;
    writeln!(out, "###### NIC extended statistics for port {:<2}", port.number);
    for statistic in statistics {
        let cleared = port.baselines.xstats.get(&statistic.name).copied().unwrap_or(0);
        let value = statistic.value.map(|value| value.saturating_sub(cleared));
        if !(hide_zero && value == Some(0)) {
            writeln!(out, "{}: {}", statistic.name, report::count(value));
        }
    }
    Ok(())
}

fn show_drops(port: &mut OpenPort, out: &mut Output) -> Outcome {
    let counters = port.counters()?.since(&port.baselines.cleared);
    writeln!(out, "###### Dropped frames for port {:<2}", port.number);
    for (side, flow) in [("RX", counters.rx()), ("TX", counters.tx())] {
        writeln!(out, "{side}-dropped: {}", flow.drops.total());
        for (cause, count) in flow.drops.causes() {
            writeln!(out, "  {cause}: {}", report::count(*count));
        }
    }
    Ok(())
}

fn clear(shell: &mut Shell, arguments: &mut Arguments) -> Outcome {
    let is_extended = arguments.is("xstats");
    shell.each_port(shell.port_numbers(arguments)?, |port, out| {
        if is_extended {
            let statistics = port.port.monitor().xstats().map_err(on_port(port.number))?;
            let values = statistics.into_iter().filter_map(|it| Some((it.name, it.value?)));
            port.baselines.xstats = values.collect();
        } else {
            writeln!(out, "\n  NIC statistics for port {} cleared", port.number);
        }
        port.baselines.cleared = port.counters()?;
        port.baselines.forwarding = port.baselines.cleared.clone();
        Ok(())
    })
}
