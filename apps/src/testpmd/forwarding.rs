//! Starting and stopping a session's workers, and knowing when its inputs have gone through.

use std::collections::BTreeSet;
use std::sync::atomic::Ordering::Relaxed;
use std::thread;
use std::time::{Duration, Instant};

use cxpmd::emu::Model;
use cxpmd::{Device, DeviceSpec};

use super::cores::usable_cpus;
use super::engine::{Engine, Order, WhenIdle};
use super::modes::{Forward, Mode, TxOnly};
use super::stream::Fittings;
use super::verbose::{Direction, Verbose};
use super::{Lcore, Progress, Route, Session, Settings, Stream, routes};
use crate::{Failure, Interrupt};

/// How long a stop waits for packets under way to be forwarded, and again for them to leave.
const STOP_PATIENCE: Duration = Duration::from_secs(2);
const SETTLE_POLL: Duration = Duration::from_micros(200);
/// One thread serves all the models of a process.
const MODEL_THREADS: usize = 1;

/// What a session has while it forwards.
pub(super) struct Forwarding {
    pub engine: Engine,
    verbose: Option<Verbose>,
    routes: Vec<Route>,
    /// The workers' mark from when the models had delivered the last frame of a held input.
    delivered: Option<Vec<u64>>,
}

impl Session {
    /// Starts forwarding, and counts from zero.
    pub fn start(&mut self) -> Result<(), Failure> {
        self.start_after_bursts(0)
    }

    /// Sends so many of `txonly`'s bursts on the send queue of each stream, then starts.
    pub(super) fn start_after_bursts(&mut self, bursts: usize) -> Result<(), Failure> {
        if self.is_forwarding() {
            return Err(Failure::Usage("Packet forwarding already started".into()));
        }
        self.check_startable()?;
        self.clear_forwarded()?;
        if bursts > 0 {
            self.send_first(bursts)?;
        }
        self.launch()
    }

    /// Whether forwarding has been started and not stopped.
    pub fn is_forwarding(&self) -> bool {
        self.forwarding.is_some()
    }

    /// Counts what is forwarded from zero.
    pub(super) fn clear_forwarded(&mut self) -> Result<(), Failure> {
        self.busy_cycles();
        self.busy_cycles = 0;
        self.ports.iter_mut().try_for_each(|port| {
            port.baselines.forwarding = port.counters()?;
            Ok(())
        })
    }

    /// The cycles that workers have spent on packets since the start, if they record them.
    pub(super) fn busy_cycles(&mut self) -> u64 {
        self.busy_cycles += self.forwarding.as_ref().map_or(0, |it| it.engine.take_busy_cycles());
        self.busy_cycles
    }

    /// Each core that has streams, with those.
    pub(super) fn shares(&self) -> Vec<(Lcore, Vec<Route>)> {
        let routes = self.routes();
        let shares = routes::spread(&routes, self.settings.worker_cores());
        shares.map(|(core, routes)| (core, routes.to_vec())).collect()
    }

    fn check_startable(&self) -> Result<(), Failure> {
        self.settings.check_queues()?;
        let routes = self.routes();
        if routes.is_empty() {
            return Err(Failure::Usage("every port that is to forward is closed".into()));
        }
        routes.iter().try_for_each(|route| self.ports.egress(route, &self.settings).map(drop))
    }

    fn send_first(&mut self, bursts: usize) -> Result<(), Failure> {
        let Settings { rx_queues, tx_queues, .. } = self.settings;
        let mut settings = self.settings.clone();
        settings.mode = Mode::TxOnly;
        if self.settings.mode.receives() {
            settings.tx_queues = tx_queues.min(rx_queues);
        }
        settings.check_queues()?;
        for route in routes::plan(&settings, &self.ports.numbers()) {
            let egress = self.ports.egress(&route, &settings)?;
            let mut fittings = Fittings::new(settings.burst);
            fittings.vlan = egress.offloads.vlan;
            let mut stream = self.ports.lend(&route, settings.burst)?;
            stream.refit(&mut fittings);
            let sent = send_bursts(&mut TxOnly::new(&settings, &egress), &mut stream, bursts);
            let returned = self.ports.take_back(&route, stream, Instant::now() + STOP_PATIENCE);
            sent.and(returned)?;
        }
        Ok(())
    }

    /// Starts the workers.
    pub(super) fn launch(&mut self) -> Result<(), Failure> {
        let routes = self.routes();
        routes.iter().try_for_each(|route| self.ports.prepare(route))?;
        let (orders, verbose) = self.draft_orders()?;
        let mut workers = Vec::new();
        for ((core, routes), order) in self.shares().into_iter().zip(orders) {
            let streams = routes.iter().map(|route| self.ports.lend(route, self.settings.burst));
            workers.push((core.cpu, streams.collect::<Result<_, _>>()?, order));
        }
        let engine = Engine::start(workers).inspect_err(|_| self.abandon(&routes))?;
        self.forwarding = Some(Forwarding { engine, verbose, routes, delivered: None });
        self.resume_inputs();
        Ok(())
    }

    /// Has the workers, if they run, follow the settings and the ports as they are now.
    pub(super) fn refresh(&mut self) -> Result<(), Failure> {
        let Some(forwarding) = &self.forwarding else { return Ok(()) };
        self.check_startable()?;
        if forwarding.routes != self.routes() {
            self.stop()?;
            return self.launch();
        }
        let (orders, verbose) = self.draft_orders()?;
        let Some(forwarding) = &mut self.forwarding else { return Ok(()) };
        let commanded = forwarding.engine.command(orders);
        forwarding.verbose = verbose;
        commanded
    }

    fn draft_orders(&mut self) -> Result<(Vec<Order>, Option<Verbose>), Failure> {
        let shares = self.shares();
        let idle = self.choose_idling(&shares);
        let (settings, streams) = (&self.settings, shares.iter().map(|(_, it)| it.len()).sum());
        let verbose = (settings.verbose > 0).then(|| Verbose::start(streams, settings.output()));
        let verbose = verbose.transpose()?;
        let witness = |direction: Direction, port, queues: &[usize]| {
            let is_wanted = direction.is_shown_at(settings.verbose) && !queues.is_empty();
            Some(verbose.as_ref().filter(|_| is_wanted)?.witness(direction, port, queues))
        };
        let order = |(core, routes): &(Lcore, Vec<Route>)| {
            let equip = |route: &Route| {
                let mut egress = self.ports.egress(route, settings)?;
                egress.core = core.id;
                let mut fittings = Fittings::new(settings.burst);
                fittings.vlan = egress.offloads.vlan;
                fittings.rx_witness = witness(Direction::Received, route.rx_port, &route.rx_queues);
                fittings.tx_witness =
                    witness(Direction::Sent, route.tx_port, route.tx_queue.as_slice());
                Ok((egress, fittings))
            };
            Ok(Order::new(
                settings,
                idle,
                routes.iter().map(equip).collect::<Result<_, Failure>>()?,
            ))
        };
        let orders = shares.iter().map(order).collect::<Result<_, Failure>>()?;
        Ok((orders, verbose))
    }

    fn choose_idling(&mut self, shares: &[(Lcore, Vec<Route>)]) -> WhenIdle {
        let (workers, lcores) = (shares.len(), self.settings.lcores());
        if workers < self.settings.forwarding_cores {
            let asked = self.settings.forwarding_cores;
            self.notice_once(format!(
                "only {workers} of {asked} cores have a stream to forward; raise rxq and txq"
            ));
        }
        if let [_, .., main] = &lcores[..]
            && shares.iter().any(|(core, _)| core == main)
        {
            self.notice_once(format!("the main core, {}, forwards too", main.id));
        }
        let taken: BTreeSet<_> = shares.iter().map(|(core, _)| core.cpu).collect();
        let cpus =
            taken.len() + usable_cpus().iter().filter(|it| !taken.contains(it)).take(1).count();
        if self.models().next().is_none() || workers + MODEL_THREADS <= cpus {
            return WhenIdle::Spin;
        }
        self.notice_once(format!(
            "the model and the workers are {} busy threads on {cpus} core(s), so workers yield \
             when idle; on a card they never do",
            workers + MODEL_THREADS
        ));
        WhenIdle::Yield
    }

    /// Stops forwarding, if it runs. What the models have taken from their wires is forwarded
    /// first, and what is in the send rings leaves.
    pub fn stop(&mut self) -> Result<(), Failure> {
        // A card's input cannot be held, so its rings need never be empty.
        if self.polled_models().next().is_some() {
            let deadline = Instant::now() + STOP_PATIENCE;
            while !self.settle() && !self.worker_failed() && Instant::now() < deadline {
                thread::sleep(SETTLE_POLL);
            }
        }
        self.busy_cycles();
        let Some(Forwarding { engine, verbose, routes, .. }) = self.forwarding.take() else {
            return Ok(());
        };
        let (streams, outcome) = engine.stop();
        drop(verbose);
        self.resume_inputs();
        if streams.len() != routes.len() {
            self.abandon(&routes);
            return outcome;
        }
        let deadline = Instant::now() + STOP_PATIENCE;
        let streams = routes.iter().zip(streams);
        let returned: Vec<_> =
            streams.map(|(route, stream)| self.ports.take_back(route, stream, deadline)).collect();
        // A queue that has failed a worker fails again when it is flushed.
        let queues = outcome.and_then(|()| Failure::first_of(returned));
        Failure::first_of([queues, self.flush_outputs()])
    }

    /// Stops the ports whose queues went down with a worker, so that starting them makes new ones.
    fn abandon(&mut self, routes: &[Route]) {
        let used =
            self.ports.iter_mut().filter(|it| routes.iter().any(|to| to.tx_port == it.number));
        used.filter_map(|port| port.stop().err()).for_each(|failure| tracing::warn!("{failure}"));
    }

    /// Brings the verbose lines, and the files that the models write, up to date.
    pub(super) fn flush_outputs(&self) -> Result<(), Failure> {
        self.forwarding.iter().flat_map(|it| &it.verbose).for_each(Verbose::flush);
        let flush = |model: &Model| model.flush().map_err(|error| Failure::Run(error.to_string()));
        Failure::first_of(self.models().map(flush))
    }

    /// Whether a worker has ended by itself. [`Session::stop`] says why.
    pub fn worker_failed(&self) -> bool {
        self.forwarding.as_ref().is_some_and(|forwarding| forwarding.engine.has_failed())
    }

    /// Whether the workers poll a port whose input has an end.
    pub fn input_ends(&self) -> bool {
        self.polled_models().any(|model| model.input_drained().is_some())
    }

    /// Whether every such input has reached its end, and all its frames have been dealt with. From
    /// the first of these on, endless inputs are held, so that the rest can come about.
    pub fn is_drained(&mut self) -> bool {
        self.input_ends()
            && self.polled_models().all(|model| model.input_drained() != Some(false))
            && self.settle()
    }

    /// Lets the inputs that [`Session::is_drained`] held flow again.
    pub fn resume_inputs(&mut self) {
        self.forwarding.iter_mut().for_each(|forwarding| forwarding.delivered = None);
        self.pace_inputs();
    }

    /// Holds each capture and generator that nothing would take frames from. A TAP or a link has
    /// others on it, who do not wait.
    pub(super) fn pace_inputs(&self) {
        self.ports.iter().for_each(|port| port.board.is_settling.store(false, Relaxed));
        for (number, (device, spec)) in
            self.devices().iter().zip(&self.settings.devices).enumerate()
        {
            let is_live = DeviceSpec::model_options(spec).is_some_and(|it| it.wire().is_live());
            device.model().inspect(|model| model.hold_input(!is_live && !self.polls(number)));
        }
    }

    pub(super) fn models(&self) -> impl Iterator<Item = &Model> {
        self.devices().iter().filter_map(Device::model)
    }

    fn polls(&self, port: usize) -> bool {
        let mut routes = self.forwarding.iter().flat_map(|forwarding| &forwarding.routes);
        routes.any(|route| route.rx_port == port && !route.rx_queues.is_empty())
    }

    fn polled_models(&self) -> impl Iterator<Item = &Model> {
        let devices = self.devices().iter().enumerate();
        devices.filter(|(number, _)| self.polls(*number)).filter_map(|(_, device)| device.model())
    }

    /// Holds the models' input, and says whether all that they took before has gone through.
    /// The order matters: the models write their last completions, then every worker finds its
    /// rings empty, then the models send what the workers gave them.
    fn settle(&mut self) -> bool {
        self.polled_models().for_each(|model| model.hold_input(true));
        self.ports.iter().for_each(|port| port.board.is_settling.store(true, Relaxed));
        let are_idle = self.models().all(Model::is_idle);
        let Some(Forwarding { engine, delivered, .. }) = &mut self.forwarding else { return true };
        if delivered.is_none() && are_idle {
            *delivered = Some(engine.quiet_rounds());
        }
        delivered.as_ref().is_some_and(|mark| engine.was_quiet_since(mark))
            && self.models().all(Model::is_idle)
    }
}

/// Gives up, with the rest unsent, once the ring has been full for as long as a stop would wait,
/// or on a signal.
fn send_bursts(mode: &mut TxOnly, stream: &mut Stream, mut bursts: usize) -> Result<(), Failure> {
    let mut last_moved = Instant::now();
    while bursts > 0 && Interrupt::check().is_ok() {
        if mode.step(stream).map_err(cxpmd::Error::from)? == Progress::Moved {
            bursts -= usize::from(stream.burst.is_empty());
            last_moved = Instant::now();
        } else if last_moved.elapsed() > STOP_PATIENCE {
            tracing::warn!("the send queue is stuck, with {bursts} of the first bursts unsent");
            break;
        } else {
            thread::sleep(SETTLE_POLL);
        }
    }
    Ok(())
}
