//! A whole run: opening the devices, and starting the end or ends that this process runs.

use std::net::{Ipv4Addr, SocketAddr};
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::sync::Arc;
use std::thread;

use core_affinity::CoreId;
use crossbeam_utils::CachePadded;
use cxpmd::Device;

use super::arguments::Arguments;
use super::channel::{Channel, Peer, Pulse};
use super::devices::{self, Choice, Station};
use super::ending::Ending;
use super::plan::{Plan, Role};
use super::report::Report;
use super::session::Audience;
use super::watch::{Patience, Watch};
use super::{rendezvous, session};
use crate::{Failure, Interrupt, Output};

pub fn run(arguments: &Arguments) -> Result<(), Failure> {
    // A server's own plan serves only to find faults early: the client's settings decide.
    let plan = Plan::new(arguments.test, &arguments.settings, 0)?;
    let roles: &[Role] = match arguments.server {
        _ if arguments.local => &[Role::Requester, Role::Responder],
        Some(_) => &[Role::Requester],
        None => &[Role::Responder],
    };
    check_cores(&arguments.cores, roles.len())?;
    let mut choice = Choice::new(arguments)?;
    let model = choice.spec.model_options();
    let is_stdout_taken = model.is_some_and(|model| model.wire().writes_to_stdout());
    let out = if is_stdout_taken { Output::stderr() } else { Output::stdout() };
    let pulse = Arc::default();
    let mut report = Report::new(arguments, out, &pulse)?;
    let patience = Patience {
        timeout: arguments.timeout,
        yields: model.is_some() && must_share_cores(arguments),
        interrupt: Interrupt::catch()?,
        ending: Ending::default(),
    };

    choice.spec.defer_outputs(&report.outputs);
    let devices = match roles {
        [_] => vec![choice.open(&patience)?],
        _ => choice.open_local(arguments.loopback)?,
    };
    report.device = devices[0].name().into();
    let ends = Ends { arguments, patience: &patience };
    let ending = report.outputs.wait_for_readers().map_err(Failure::from).and_then(|()| {
        let ending = patience.ending.bound(&devices, &patience.interrupt, || {
            ends.run(devices::stations(&devices, roles, &plan)?, pulse, &mut report)
        });
        // What fails after a signal may do so only because its device was aborted.
        ending.or_else(|failure| patience.check_interrupt().and(Err(failure)))
    });
    let closed = devices.into_iter().map(|device| Ok(Device::close(device)?));
    report.finish(Failure::first_of([ending].into_iter().chain(closed)))
}

/// The ends that this process runs.
struct Ends<'a> {
    arguments: &'a Arguments,
    patience: &'a Patience,
}

impl Ends<'_> {
    /// Runs the end that reports on this thread, and with `--local` the responder on another.
    fn run(
        &self,
        mut stations: Vec<Station>,
        pulse: Arc<CachePadded<Pulse>>,
        report: &mut Report,
    ) -> Result<(), Failure> {
        let Arguments { server, port, bind, .. } = self.arguments;
        let own = stations.remove(0);
        let Some(other) = stations.pop() else {
            let (role, peer, socket) = match server {
                Some(server) => (
                    Role::Requester,
                    Peer::Server,
                    rendezvous::connect(server, *port, self.patience)?,
                ),
                None => {
                    let address =
                        SocketAddr::new(bind.unwrap_or(Ipv4Addr::LOCALHOST.into()), *port);
                    (Role::Responder, Peer::Client, rendezvous::accept(address, self.patience)?)
                }
            };
            return self.run_one(role, own, (socket, peer), pulse, report);
        };
        let cannot = |error| Failure::Run(format!("cannot start the responder: {error}"));
        let (near, far) = UnixStream::pair().map_err(cannot)?;
        thread::scope(|scope| {
            let respond = || {
                self.run_one(
                    Role::Responder,
                    other,
                    (far.into(), Peer::Local),
                    Arc::default(),
                    &mut (),
                )
            };
            let responder = thread::Builder::new().name("cx-responder".into());
            let responder = responder.spawn_scoped(scope, respond).map_err(cannot)?;
            let ending =
                self.run_one(Role::Requester, own, (near.into(), Peer::Local), pulse, report);
            // The responder tells the requester of any failure while that still has work to do.
            let panicked = |_| Failure::Run("the responder panicked".into());
            responder.join().map_err(panicked).and(ending)
        })
    }

    fn run_one(
        &self,
        role: Role,
        mut station: Station,
        (socket, peer): (OwnedFd, Peer),
        pulse: Arc<CachePadded<Pulse>>,
        audience: &mut dyn Audience,
    ) -> Result<(), Failure> {
        let told = (role == Role::Requester).then(|| Arc::clone(&pulse));
        let channel = Channel::open(socket, peer, told)?;
        let mut watch = Watch::new(channel, pulse, &station.device, self.patience);
        // Only now, since a thread inherits the cores of the one that starts it.
        let cores = &self.arguments.cores;
        let core = if role == Role::Requester { cores.first() } else { cores.last() };
        if let Some(&id) = core
            && !core_affinity::set_for_current(CoreId { id })
        {
            let closed =
                Failure::Usage(format!("core {id} does not exist or is closed to this process"));
            watch.abort(&closed);
            return Err(closed);
        }
        session::run(role, self.arguments, &mut station, &mut watch, audience)
    }
}

fn check_cores(cores: &[usize], ends: usize) -> Result<(), Failure> {
    let fault = if cores.iter().any(|&core| core >= libc::CPU_SETSIZE as usize) {
        format!("takes numbers below {}", libc::CPU_SETSIZE)
    } else if !cores.is_empty()
        && (cores.len() != ends || cores.first_chunk().is_some_and(|[a, b]| a == b))
    {
        "takes one core, or with --local two that differ".into()
    } else {
        return Ok(());
    };
    Err(Failure::Usage(format!("--cores {fault}")))
}

/// Whether a run on the model has more busy threads than cores. A model's peer is on this host.
fn must_share_cores(arguments: &Arguments) -> bool {
    let model_threads = if arguments.local { 1 } else { 2 };
    let busy = model_threads + 1 + usize::from(arguments.test.responder_polls());
    let cores = thread::available_parallelism().map_or(1, usize::from);
    if busy > cores {
        tracing::warn!(
            "the model and the two ends are {busy} busy threads on {cores} core(s), so the ends \
             yield when idle; on a card they never do"
        );
    }
    busy > cores
}
