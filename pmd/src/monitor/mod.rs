//! A Prometheus endpoint, and a control socket for `cx-tool attach`.

mod control;
mod http;
mod metrics;
pub mod protocol;
mod server;
mod snapshot;
mod tables;

use std::net::{Ipv4Addr, SocketAddr, TcpListener, ToSocketAddrs};
use std::path::PathBuf;

use cxpmd_vfio::PrivateListener;

use self::server::Server;
use self::snapshot::Devices;
use crate::error::ErrorKind;
use crate::{Error, Nic, Result};

/// Where a [`Monitor`] listens. By default, nowhere.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct MonitorOptions {
    /// The address at which to serve `/metrics`, such as `0.0.0.0:9100`. A port alone, with or
    /// without its colon, means the loopback address. Port 0 picks a free one.
    pub metrics: Option<String>,
    /// The path of the socket for `cx-tool attach`. Only its owner can use it.
    pub control: Option<PathBuf>,
}

impl MonitorOptions {
    /// Takes the options from the variables `CXPMD_METRICS` and `CXPMD_CONTROL`, so that whoever
    /// runs the program chooses them.
    pub fn from_env() -> Self {
        let variable = |name| std::env::var_os(name).filter(|value| !value.is_empty());
        Self {
            metrics: variable("CXPMD_METRICS").map(|address| address.to_string_lossy().into()),
            control: variable("CXPMD_CONTROL").map(PathBuf::from),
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
        let devices = Devices {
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
        let server = listens.then(|| Server::start(metrics, control, devices)).transpose()?;
        Ok(Self { metrics_address, _server: server })
    }

    /// Where the metrics are served.
    pub fn metrics_address(&self) -> Option<SocketAddr> {
        self.metrics_address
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
