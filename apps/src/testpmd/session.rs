//! Open devices, whose ports open and close, and forward and stop, as often as asked.

use std::thread;
use std::time::{Duration, Instant};

use cxpmd::emu::{Model, wire};
use cxpmd::{Device, DeviceSpec, PagePolicy};
use cxpmd_vfio::Host;

use super::engine::{Assignment, Engine, WhenIdle};
use super::ports::{Ports, on_port};
use super::settings::usable_cores;
use super::{Counters, Route, Settings, memory, routes};
use crate::Failure;

/// How long a stop waits for packets under way to be forwarded, and again for them to leave.
const STOP_PATIENCE: Duration = Duration::from_secs(2);
const SETTLE_POLL: Duration = Duration::from_micros(200);
/// One thread serves all the models of a process.
const MODEL_THREADS: usize = 1;

/// The devices of a run. The model's input is held whenever forwarding is stopped.
pub struct Session {
    // In the order in which they must be dropped.
    engine: Option<Engine>,
    ports: Option<Ports>,
    devices: Vec<Device>,
    settings: Settings,
    routes: Vec<Route>,
    at_start: Vec<Counters>,
    /// The workers' mark from when the models had delivered the last frame of a held input.
    delivered: Option<Vec<u64>>,
}

impl Session {
    /// Checks all that can be checked beforehand, then starts the devices.
    pub fn open(settings: Settings) -> Result<Self, Failure> {
        settings.check()?;
        let specs = device_specs(&settings)?;
        settings.check_peers(specs.len())?;
        let models = specs.iter().filter_map(DeviceSpec::model_options);
        wire::check_paths(&models.map(|model| model.wire()).collect::<Vec<_>>())?;
        memory::check_host(&Host::system(), &settings, &specs)?;
        let open = |(number, spec)| {
            let device = Device::open(spec).map_err(on_port(number))?;
            device.model().inspect(|model| model.hold_input(true));
            Ok(device)
        };
        Ok(Self {
            engine: None,
            ports: None,
            devices: specs.iter().enumerate().map(open).collect::<Result<_, Failure>>()?,
            settings,
            routes: Vec::new(),
            at_start: Vec::new(),
            delivered: None,
        })
    }

    /// The settings in force.
    pub fn settings(&self) -> &Settings {
        &self.settings
    }

    /// The devices, by port number.
    pub fn devices(&self) -> &[Device] {
        &self.devices
    }

    /// Changes the settings while forwarding is stopped. The ports are closed if the change
    /// concerns them or their pools. The devices stay those that were opened.
    pub fn configure(&mut self, settings: Settings) -> Result<(), Failure> {
        self.require_stopped()?;
        settings.check()?;
        settings.check_peers(self.devices.len())?;
        let shape =
            |settings: &Settings| (settings.port_config(), memory::pool_config(settings, 1, 1));
        if shape(&settings) != shape(&self.settings) {
            self.close_ports()?;
        }
        self.settings = settings;
        Ok(())
    }

    /// Closes the ports, with their queues, pools and counters.
    pub fn close_ports(&mut self) -> Result<(), Failure> {
        self.require_stopped()?;
        self.ports = None;
        self.at_start.clear();
        self.routes.clear();
        Ok(())
    }

    /// Starts forwarding, after opening the ports if they are closed.
    pub fn start(&mut self) -> Result<(), Failure> {
        self.require_stopped()?;
        let cores = self.settings.worker_cores()?;
        // Out of `self` until the workers run, so that ports that lose their queues are closed.
        let mut ports = match self.ports.take() {
            Some(ports) => ports,
            None => Ports::open(&self.settings, &self.devices)?,
        };
        self.at_start = ports.counters(&self.devices)?;
        self.routes = routes::plan(&self.settings, self.devices.len());
        let assign = |(core, routes): (usize, &[Route])| Assignment {
            core,
            streams: routes.iter().map(|route| ports.lend(route, &self.settings)).collect(),
        };
        let assignments: Vec<_> = routes::spread(&self.routes, &cores).map(assign).collect();
        let idle = self.choose_idling(assignments.len());
        self.engine = Some(Engine::start(&self.settings, assignments, idle)?);
        self.ports = Some(ports);
        self.hold_input(false);
        Ok(())
    }

    /// The streams of the latest start.
    pub fn routes(&self) -> &[Route] {
        &self.routes
    }

    /// Whether there is an input with an end, which the mode will reach.
    pub fn input_ends(&self) -> bool {
        self.settings.mode.receives() && self.models().any(|model| model.input_drained().is_some())
    }

    /// Whether every input that has an end has reached it, and all its frames have been dealt
    /// with. From the first of these on, endless inputs are held, so that the rest can come about.
    pub fn is_drained(&mut self) -> bool {
        self.input_ends()
            && self.models().all(|model| model.input_drained() != Some(false))
            && self.settle()
    }

    /// Whether a worker has ended by itself. [`Session::stop`] says why.
    pub fn worker_failed(&self) -> bool {
        self.engine.as_ref().is_some_and(Engine::has_failed)
    }

    /// Fails if a card or a wire has.
    pub fn health(&self) -> Result<(), Failure> {
        self.devices.iter().enumerate().try_for_each(|(number, device)| {
            device.health().map_err(on_port(number))?;
            let error = device.model().and_then(Model::wire_error);
            error.map_or(Ok(()), |error| Err(Failure::Run(error.to_string())))
        })
    }

    /// Stops forwarding, if it runs. What the models have taken from their wires is forwarded
    /// first, and what is in the send rings leaves.
    pub fn stop(&mut self) -> Result<(), Failure> {
        if self.engine.is_none() {
            return Ok(());
        }
        self.hold_input(true);
        // A card's input cannot be held, so its rings need never be empty.
        if self.settings.mode.receives() && self.models().next().is_some() {
            let deadline = Instant::now() + STOP_PATIENCE;
            while !self.settle() && !self.worker_failed() && Instant::now() < deadline {
                thread::sleep(SETTLE_POLL);
            }
        }
        let (Some(engine), Some(ports)) = (self.engine.take(), &mut self.ports) else {
            return Ok(());
        };
        let (streams, outcome) = engine.stop();
        if streams.len() != self.routes.len() {
            return Failure::first_of([outcome, self.close_ports()]);
        }
        let deadline = Instant::now() + STOP_PATIENCE;
        let streams = self.routes.iter().zip(streams);
        let returned: Vec<_> =
            streams.map(|(route, stream)| ports.take_back(route, stream, deadline)).collect();
        let flush = |model: &Model| model.flush().map_err(|error| Failure::Run(error.to_string()));
        // A queue that has failed a worker fails again when it is flushed.
        let queues = outcome.and_then(|()| Failure::first_of(returned));
        Failure::first_of([queues].into_iter().chain(self.models().map(flush)))
    }

    /// What each port has counted since it was opened. Nothing if the ports are closed.
    pub fn counters(&self) -> Result<Vec<Counters>, Failure> {
        self.ports.as_ref().map_or(Ok(Vec::new()), |ports| ports.counters(&self.devices))
    }

    /// What each port has counted since the latest start.
    pub fn forwarded(&self) -> Result<Vec<Counters>, Failure> {
        Ok(self.counters()?.iter().zip(&self.at_start).map(|(now, then)| now.since(then)).collect())
    }

    /// Stops and closes everything, and reports what dropping could only log.
    pub fn close(mut self) -> Result<(), Failure> {
        let stopped = self.stop();
        self.ports = None;
        let close = |(number, device): (usize, Device)| {
            // Closing a model reports its wire's fault again, in other words.
            let wire_error = device.model().and_then(Model::wire_error);
            let closed = device.close().map_err(on_port(number));
            wire_error.map_or(closed, |error| Err(Failure::Run(error.to_string())))
        };
        let closed = self.devices.into_iter().enumerate().map(close);
        Failure::first_of([stopped].into_iter().chain(closed))
    }

    fn models(&self) -> impl Iterator<Item = &Model> {
        self.devices.iter().filter_map(Device::model)
    }

    fn hold_input(&mut self, held: bool) {
        self.models().for_each(|model| model.hold_input(held));
        if !held {
            self.delivered = None;
        }
    }

    /// Holds the models' input, and says whether all that they took before has gone through.
    /// The order matters: the models write their last completions, then every worker finds its
    /// rings empty, then the models send what the workers gave them.
    fn settle(&mut self) -> bool {
        self.hold_input(true);
        let Some(engine) = &self.engine else { return true };
        if self.delivered.is_none() && self.models().all(Model::is_idle) {
            self.delivered = Some(engine.mark());
        }
        self.delivered.as_ref().is_some_and(|mark| engine.was_quiet_since(mark))
            && self.models().all(Model::is_idle)
    }

    fn choose_idling(&self, workers: usize) -> WhenIdle {
        let cores = usable_cores().len();
        if self.models().next().is_none() || workers + MODEL_THREADS <= cores {
            return WhenIdle::Spin;
        }
        tracing::warn!(
            "the model and the workers are {} busy threads on {cores} core(s), so workers yield \
             when idle; on a card they never do",
            workers + MODEL_THREADS
        );
        WhenIdle::Yield
    }

    fn require_stopped(&self) -> Result<(), Failure> {
        match self.engine {
            Some(_) => Err(Failure::Usage("forwarding is running; stop it first".into())),
            None => Ok(()),
        }
    }
}

fn device_specs(settings: &Settings) -> Result<Vec<DeviceSpec>, Failure> {
    let mut specs = settings.devices.clone();
    if specs.is_empty() {
        specs = DeviceSpec::discover()?;
    }
    let cards: Vec<_> = specs.iter().filter_map(DeviceSpec::address).collect();
    if let Some(index) = (0..cards.len()).find(|&index| cards[..index].contains(&cards[index])) {
        return Err(Failure::Usage(format!("{} is named twice", cards[index])));
    }
    if settings.no_huge {
        specs.iter_mut().for_each(|spec| spec.options.pages = PagePolicy::Ordinary);
    }
    Ok(specs)
}
