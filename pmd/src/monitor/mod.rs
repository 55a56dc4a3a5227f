//! A Prometheus endpoint with health probes, and a control socket for `cx-tool attach`.

mod application;
mod control;
mod http;
mod instruments;
mod metrics;
mod probes;
pub mod protocol;
mod server;
mod snapshot;
mod tables;

use std::net::{Ipv4Addr, SocketAddr, TcpListener, ToSocketAddrs};
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use cxpmd_vfio::PrivateListener;

use self::application::{Application, Kind};
pub use self::instruments::{Counter, Gauge, WorkerLoad};
use self::probes::Probes;
use self::server::Server;
use self::snapshot::Sources;
use crate::error::ErrorKind;
use crate::{Error, Nic, Result};

/// Where a [`Monitor`] listens. By default, nowhere.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct MonitorOptions {
    /// The address at which to serve `/metrics`, `/livez` and `/readyz`, such as `0.0.0.0:9100`. A
    /// port alone, with or without its colon, means the loopback address. Port 0 picks a free one.
    pub metrics: Option<String>,
    /// The path of the socket for `cx-tool attach`. Only its owner can use it.
    pub control: Option<PathBuf>,
    /// Has the probes watch the workers that hold a [`WorkerLoad`]. Both fail if one counts no round
    /// for this long, so a worker must sleep for less. `/readyz` also fails while there is none.
    pub worker_timeout: Option<Duration>,
}

impl MonitorOptions {
    /// Takes the options from the variables `CXPMD_METRICS` and `CXPMD_CONTROL`, so that whoever
    /// runs the program chooses them.
    pub fn from_env() -> Self {
        let variable = |name| std::env::var_os(name).filter(|value| !value.is_empty());
        Self {
            metrics: variable("CXPMD_METRICS").map(|address| address.to_string_lossy().into()),
            control: variable("CXPMD_CONTROL").map(PathBuf::from),
            worker_timeout: None,
        }
    }
}

/// Shows devices to Prometheus and to `cx-tool attach`, until it is dropped.
///
/// It follows each device's port through stops, restarts and reopening, and keeps nothing open.
/// Its threads inherit the caller's CPU affinity, so start it before pinning the calling thread.
///
/// ```
/// use cxpmd::{Monitor, MonitorOptions};
///
/// let device = cxpmd::open("emu")?;
/// let mut options = MonitorOptions::default();
/// options.metrics = Some("127.0.0.1:0".into());
/// let monitor = Monitor::start(&options, [&device])?;
/// println!("http://{}/metrics", monitor.metrics_address().unwrap());
/// # Ok::<(), cxpmd::Error>(())
/// ```
#[derive(Debug)]
#[must_use = "dropping it closes its sockets"]
pub struct Monitor {
    metrics_address: Option<SocketAddr>,
    application: Arc<Application>,
    probes: Arc<Probes>,
    _server: Option<Server>,
}

impl Monitor {
    /// Starts to serve `devices`, which it calls port 0, 1 and so on.
    ///
    /// # Errors
    ///
    /// [`Error::Config`] if an address or path is bad or taken. A socket that a dead process left
    /// behind is replaced.
    pub fn start(
        options: &MonitorOptions,
        devices: impl IntoIterator<Item = impl AsRef<Nic>>,
    ) -> Result<Self> {
        let application = Arc::default();
        let probes = Arc::new(Probes::new(options.worker_timeout));
        let sources = Sources {
            probes: Arc::clone(&probes),
            application: Arc::clone(&application),
            observers: devices
                .into_iter()
                .map(|nic| cxpmd_driver::Observer::new(nic.as_ref()))
                .collect(),
        };
        let metrics = options.metrics.as_deref().map(listen_for_scrapes).transpose()?;
        let control = options.control.as_deref().map(PrivateListener::bind).transpose();
        let control =
            control.map_err(|error| Error::config(kind_of(error.cause()), error.to_string()))?;
        let metrics_address = metrics.as_ref().and_then(|listener| listener.local_addr().ok());
        let listens = metrics.is_some() || control.is_some();
        let server = listens.then(|| Server::start(metrics, control, sources)).transpose()?;
        Ok(Self { metrics_address, application, probes, _server: server })
    }

    /// Where the metrics are served.
    pub fn metrics_address(&self) -> Option<SocketAddr> {
        self.metrics_address
    }

    /// With `false`, `/readyz` fails however well the devices are, as while the application loads
    /// its tables or drains. It starts as `true`.
    pub fn set_ready(&self, is_ready: bool) {
        self.probes.is_withheld.store(!is_ready, Relaxed);
    }
}

/// The application's own metrics. Ask for each handle before polling starts, and move it to the
/// worker that updates it. They work the same if the monitor listens nowhere.
///
/// A series has one handle at a time. When that is dropped, the series keeps its value, and a new
/// handle goes on from there.
impl Monitor {
    /// A counter that starts at 0. `name` gets the suffix `_total`, unless it has it.
    ///
    /// ```
    /// use cxpmd::{Monitor, MonitorOptions};
    ///
    /// let monitor = Monitor::start(&MonitorOptions::default(), [cxpmd::open("emu")?])?;
    /// let mut misses = monitor.counter("nat_misses", "Packets with no mapping.", &[("core", "1")])?;
    /// misses.add(1);
    /// # Ok::<(), cxpmd::Error>(())
    /// ```
    ///
    /// The names of metrics and labels are an ASCII letter, then letters, digits and `_`. The help
    /// and the labels' values may be any text. Each is at most 1,024 bytes long.
    ///
    /// # Errors
    ///
    /// | Kind | Cause |
    /// |---|---|
    /// | [`InvalidInput`](ErrorKind::InvalidInput) | A bad name, the prefix `cxpmd_`, a label given twice, or too long a text |
    /// | [`AlreadyExists`](ErrorKind::AlreadyExists) | The series has a handle, or the metric exists with another type, help or set of label names |
    /// | [`NoSpace`](ErrorKind::NoSpace) | The monitor has 10,000 series |
    pub fn counter(&self, name: &str, help: &str, labels: &[(&str, &str)]) -> Result<Counter> {
        self.application.series(Kind::Counter, name, help, labels).map(Counter)
    }

    /// A gauge that starts at 0.
    ///
    /// # Errors
    ///
    /// As for [`Monitor::counter`], or if `name` ends in `_total`.
    pub fn gauge(&self, name: &str, help: &str, labels: &[(&str, &str)]) -> Result<Gauge> {
        self.application.series(Kind::Gauge, name, help, labels).map(Gauge)
    }

    /// The handle by which a polling loop reports its load. `worker` is any number that tells it
    /// from the others, such as its core.
    ///
    /// # Errors
    ///
    /// [`AlreadyExists`](ErrorKind::AlreadyExists) if that worker has a handle.
    pub fn worker_load(&self, worker: usize) -> Result<WorkerLoad> {
        self.application.worker(worker).map(WorkerLoad::new)
    }
}

fn listen_for_scrapes(address: &str) -> Result<TcpListener> {
    let refuse =
        |kind, why| Error::config(kind, format!("cannot serve metrics at {address:?}: {why}"));
    let candidates: Vec<_> = match address.strip_prefix(':').unwrap_or(address).parse::<u16>() {
        Ok(port) => vec![(Ipv4Addr::LOCALHOST, port).into()],
        Err(_) => (address.to_socket_addrs())
            .map_err(|cause| {
                refuse(ErrorKind::InvalidInput, format!("{cause}; expected ADDRESS:PORT or PORT"))
            })?
            .collect(),
    };
    let listener = TcpListener::bind(&*candidates);
    let listener = listener.and_then(|listener| listener.set_nonblocking(true).map(|()| listener));
    listener.map_err(|cause| refuse(kind_of(&cause), cause.to_string()))
}

fn kind_of(bind_error: &std::io::Error) -> ErrorKind {
    let is_taken = bind_error.kind() == std::io::ErrorKind::AddrInUse;
    if is_taken { ErrorKind::Busy } else { ErrorKind::InvalidInput }
}
