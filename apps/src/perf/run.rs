//! A whole run: opening the devices, and starting the end or ends that this process runs.

use std::net::{Ipv4Addr, SocketAddr};
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::sync::Arc;
use std::thread;

use core_affinity::CoreId;
use crossbeam_utils::CachePadded;
use cxpmd::Device;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

use super::arguments::{Arguments, Test};
use super::channel::{Channel, Heartbeat, Peer};
use super::devices::{self, DeviceChoice, DeviceContext};
use super::plan::{Plan, Role};
use super::rdma::TestFile;
use super::report::Report;
use super::session::Reporter;
use super::teardown::Teardown;
use super::watchdog::{Idle, WaitPolicy, Watchdog};
use super::{rendezvous, session};
use crate::{Failure, Interrupt, Output};

pub fn run(arguments: &Arguments) -> Result<(), Failure> {
    // A server uses its own plan only to report bad flags early. The client's flags decide what
    // runs.
    let plan = Plan::new(arguments.test, &arguments.settings, 0)?;
    let roles: &[Role] = match arguments.server {
        _ if arguments.local => &[Role::Requester, Role::Responder],
        Some(_) => &[Role::Requester],
        None => &[Role::Responder],
    };
    check_cores(&arguments.cores, roles.len())?;
    if arguments.events {
        prepare_for_events(arguments.test)?;
    }
    let file = open_file(arguments, &plan)?;
    let mut choice = DeviceChoice::new(arguments)?;
    let model = choice.spec.model_options();
    let is_stdout_taken = model.is_some_and(|model| model.wire().writes_to_stdout());
    let out = if is_stdout_taken { Output::stderr() } else { Output::stdout() };
    let heartbeat = Arc::default();
    let mut report = Report::new(arguments, out, &heartbeat)?;
    report.file = file.as_ref().map(|file| file.name.clone());
    let policy = WaitPolicy {
        timeout: arguments.timeout,
        idle: match model {
            _ if arguments.events => Idle::Sleep,
            Some(_) if must_share_cores(arguments) => Idle::Yield,
            _ => Idle::Spin,
        },
        interrupt: Interrupt::catch()?,
        teardown: Teardown::default(),
    };

    choice.spec.defer_outputs(&report.outputs);
    let devices = match roles {
        [_] => vec![choice.open()?],
        _ => choice.open_local(arguments.loopback)?,
    };
    devices.iter().try_for_each(|device| policy.interrupt.watch(device))?;
    devices.iter().try_for_each(|device| super::devices::wait_for_link(device, &policy))?;
    report.device = devices[0].name().into();
    let ends = Ends { arguments, policy: &policy };
    let result = report.outputs.wait_for_readers().map_err(Failure::from).and_then(|()| {
        let result = policy.teardown.abort_if_slow(&devices, &policy.interrupt, || {
            ends.run(devices::contexts(&devices, roles, &plan, file)?, heartbeat, &mut report)
        });
        // After a signal, a failure may be only the effect of aborting the device.
        result.or_else(|failure| policy.check_interrupt().and(Err(failure)))
    });
    let closed = devices.into_iter().map(|device| Ok(Device::close(device)?));
    report.finish(Failure::first_of([result].into_iter().chain(closed)))
}

/// The ends that this process runs.
struct Ends<'a> {
    arguments: &'a Arguments,
    policy: &'a WaitPolicy,
}

impl Ends<'_> {
    /// Runs the end that reports on this thread, and with `--local` the responder on another.
    fn run(
        &self,
        mut contexts: Vec<DeviceContext>,
        heartbeat: Arc<CachePadded<Heartbeat>>,
        report: &mut Report,
    ) -> Result<(), Failure> {
        let Arguments { server, port, bind, .. } = self.arguments;
        let own = contexts.remove(0);
        let Some(other) = contexts.pop() else {
            let (role, peer, socket) = match server {
                Some(server) => (
                    Role::Requester,
                    Peer::Server,
                    rendezvous::connect(server, *port, self.policy)?,
                ),
                None => {
                    let address =
                        SocketAddr::new(bind.unwrap_or(Ipv4Addr::LOCALHOST.into()), *port);
                    (Role::Responder, Peer::Client, rendezvous::accept(address, self.policy)?)
                }
            };
            return self.run_one(role, own, (socket, peer), heartbeat, report);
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
            let result =
                self.run_one(Role::Requester, own, (near.into(), Peer::Local), heartbeat, report);
            // The requester's result includes any failure of the responder that affects the run.
            let panicked = |_| Failure::Run("the responder panicked".into());
            responder.join().map_err(panicked).and(result)
        })
    }

    fn run_one(
        &self,
        role: Role,
        mut context: DeviceContext,
        (socket, peer): (OwnedFd, Peer),
        heartbeat: Arc<CachePadded<Heartbeat>>,
        reporter: &mut dyn Reporter,
    ) -> Result<(), Failure> {
        let reported = (role == Role::Requester).then(|| Arc::clone(&heartbeat));
        let channel = Channel::open(socket, peer, reported)?;
        let mut watchdog = Watchdog::new(channel, heartbeat, &context.device, self.policy);
        // Pin only after the channel's thread has started, or it would inherit the affinity.
        let cores = &self.arguments.cores;
        let core = if role == Role::Requester { cores.first() } else { cores.last() };
        if let Some(&id) = core
            && !core_affinity::set_for_current(CoreId { id })
        {
            let closed =
                Failure::Usage(format!("core {id} does not exist or is closed to this process"));
            watchdog.abort(&closed);
            return Err(closed);
        }
        session::run(role, self.arguments, &mut context, &mut watchdog, reporter)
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

/// The file of `--mmap`, which with `--local` is the responder's.
fn open_file(arguments: &Arguments, plan: &Plan) -> Result<Option<TestFile>, Failure> {
    let Some(path) = &arguments.mmap else { return Ok(None) };
    let role = if arguments.server.is_some() { Role::Requester } else { Role::Responder };
    let file = TestFile::open(path, arguments.test, role)?;
    // A server learns the sizes from its client.
    if arguments.server.is_some() || arguments.local {
        file.iter().try_for_each(|file| file.check_len(plan))?;
    }
    Ok(file)
}

fn prepare_for_events(test: Test) -> Result<(), Failure> {
    if test == Test::WriteLat {
        return Err(Failure::Usage(
            "-e does not apply to write-lat, since a write gives its target no completion to sleep \
             on; use send-lat"
                .into(),
        ));
    }
    // Each queue that sleeps takes a file descriptor. If too few are left, its wait says so.
    let limit = getrlimit(Resource::Nofile);
    let _ = setrlimit(Resource::Nofile, Rlimit { current: limit.maximum, ..limit });
    Ok(())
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
