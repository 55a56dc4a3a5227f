//! Stopping, starting and sizing single queues.

use super::super::grammar::{Arguments, Command};
use super::super::{Outcome, Shell};
use crate::Failure;
use crate::testpmd::queues::Queue;

pub const COMMANDS: &[Command] = &[
    Command::new(
        "port PORT rxq|txq QUEUE start|stop|setup",
        "Start or stop one queue, or make it again with its new ring size",
        |shell, arguments| {
            let ((port, queue), verb) = (existing(shell, arguments)?, arguments.word()?);
            shell.session.with_queues(port, |ports, settings| match verb {
                "setup" => ports.set_up_queue(port, queue, settings),
                _ => ports.get_mut(port)?.set_queue_running(queue, verb == "start"),
            })
        },
    ),
    Command::new(
        "port PORT rxq|txq QUEUE deferred_start on|off",
        "Whether the queue is left stopped by `port start` and `setup`",
        |shell, arguments| {
            let ((port, queue), is_on) = (named(arguments)?, arguments.is("on"));
            shell.session.ports.get_mut(port)?.configure(|config| match queue {
                Queue::Rx(index) => config.rx_queue(index).deferred_start = is_on,
                Queue::Tx(index) => config.tx_queue(index).deferred_start = is_on,
            })
        },
    ),
    Command::new(
        "port config PORT rxq|txq QUEUE ring_size N",
        "The size of one queue, from the next `port start` or `setup`",
        |shell, arguments| {
            let ((port, queue), size) = (named(arguments)?, Some(arguments.number()?));
            shell.session.ports.get_mut(port)?.configure(|config| match queue {
                Queue::Rx(index) => config.rx_queue(index).descriptors = size,
                Queue::Tx(index) => config.tx_queue(index).descriptors = size,
            })
        },
    ),
    Command::new(
        "show port PORT rxq|txq QUEUE desc used count",
        "The frames that wait in a receive ring, or the packets not yet reported as sent",
        show_backlog,
    ),
];

/// The port and the queue that the next arguments name.
fn named(arguments: &mut Arguments) -> Result<(usize, Queue), Failure> {
    let (port, is_rx, index) = (arguments.number()?, arguments.is("rxq"), arguments.number()?);
    Ok((port, if is_rx { Queue::Rx(index) } else { Queue::Tx(index) }))
}

/// The same, checked before any worker pauses for it.
fn existing(shell: &mut Shell, arguments: &mut Arguments) -> Result<(usize, Queue), Failure> {
    let (port, queue) = named(arguments)?;
    shell.session.ports.get_mut(port)?.check_queue(queue)?;
    Ok((port, queue))
}

fn show_backlog(shell: &mut Shell, arguments: &mut Arguments) -> Outcome {
    let (port, queue) = existing(shell, arguments)?;
    let count = shell.session.with_queues(port, |ports, _| ports.get_mut(port)?.backlog(queue))?;
    match queue {
        Queue::Rx(index) => writeln!(shell.out, "RxQ {index} used desc count = {count}"),
        Queue::Tx(index) => writeln!(shell.out, "TxQ {index} used desc count = {count}"),
    }
    Ok(())
}
