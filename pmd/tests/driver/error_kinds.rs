//! `Error::kind` tells apart the errors of one variant, and none has moved to another variant.

use std::fmt::Debug;
use std::io;
use std::net::{IpAddr, Ipv6Addr};

use cxpmd::emu::Which;
use cxpmd::error::{DeviceError, ErrorKind, Fault, MemoryError};
use cxpmd::rdma::{IpPrefix, RcConfig, Refusal};
use cxpmd::{
    CaptureOptions, Error, FlowId, FlowPattern, FlowRule, FlowTarget, MacAddress, PoolConfig,
    PortConfig,
};
use cxpmd_prm::Status;
use cxpmd_testkit::driver::rig::{self, Rig};

/// The kind of what must be an `Error::Config`.
#[track_caller]
fn config_kind<T: Debug>(outcome: cxpmd::Result<T>) -> ErrorKind {
    let error = outcome.unwrap_err();
    let printed = error.to_string();
    assert!(matches!(&error, Error::Config(text) if text.ends_with(&printed)), "{printed}");
    assert!(!printed.starts_with('['), "{printed}");
    error.kind()
}

#[test]
fn a_ports_refusals_have_their_own_kinds() {
    let Rig { mut port, pool, device, rx, tx, .. } = Rig::new("", |config| config.rx_queues = 2);
    let again = device.open_port(&PortConfig::default(), &pool);
    assert_eq!(config_kind(again), ErrorKind::AlreadyStarted);
    assert_eq!(config_kind(port.start(&pool)), ErrorKind::AlreadyStarted);
    assert_eq!(config_kind(port.configure(|config| config.mtu = 1)), ErrorKind::InvalidInput);
    assert_eq!(config_kind(port.configure(|config| config.mtu = 1000)), ErrorKind::Busy);

    assert_eq!(config_kind(port.destroy_flow(FlowId(7))), ErrorKind::NotFound);
    assert_eq!(config_kind(port.replace_rx_queue(2)), ErrorKind::NotFound);
    assert_eq!(config_kind(port.monitor().tx_queue_info(1)), ErrorKind::NotFound);
    let rule = FlowRule::new(FlowPattern::default(), FlowTarget::Queue(1));
    port.create_flow(&rule).unwrap();
    assert_eq!(config_kind(port.create_flow(&rule)), ErrorKind::AlreadyExists);
    let address = |at: u16| MacAddress([2, 1, 0, 0, (at >> 8) as u8, at as u8]);
    let flooded = port.configure(|config| config.addresses.extend((0..5000).map(address)));
    assert_eq!(config_kind(flooded), ErrorKind::NoSpace);

    let held = port.replace_tx_queue(0).unwrap_err();
    assert!(matches!(held, Error::State(_)) && held.kind() == ErrorKind::Busy, "{held}");
    port.stop().unwrap();
    assert_eq!(port.replace_tx_queue(0).unwrap_err().kind(), ErrorKind::InvalidState);
    assert_eq!(config_kind(port.start(&pool)), ErrorKind::Busy);
    assert_eq!(config_kind(port.configure(|config| config.rx_queues = 1)), ErrorKind::Busy);

    let monitor = port.monitor();
    drop((rx, tx, port));
    assert_eq!(config_kind(monitor.stats()), ErrorKind::InvalidState);
}

#[test]
fn a_functions_refusals_have_their_own_kinds() {
    let Rig { mut port, device, .. } = Rig::new("", |_| {});
    let _capture = device.capture(&CaptureOptions::default(), io::sink()).unwrap();
    let second = device.capture(&CaptureOptions::default(), io::sink());
    assert_eq!(config_kind(second), ErrorKind::Busy);
    assert_eq!(config_kind(device.query_vport(900)), ErrorKind::NotFound);
    assert_eq!(device.clone().close().unwrap_err().kind(), ErrorKind::Busy);

    let rdma = device.rdma().unwrap();
    assert_eq!(config_kind(port.set_mac(MacAddress([2, 0, 0, 0, 0, 9]))), ErrorKind::Busy);
    let own: IpPrefix = "10.0.0.1/24".parse().unwrap();
    assert_eq!(config_kind(rdma.remove_address(own.ip())), ErrorKind::NotFound);
    rdma.add_address(own).unwrap();
    assert_eq!(config_kind(rdma.add_address(own)), ErrorKind::AlreadyExists);
    let _queue = rdma.create_rc(&RcConfig::default(), None).unwrap();
    assert_eq!(rdma.remove_address(own.ip()).unwrap_err().kind(), ErrorKind::Busy);

    device.abort();
    assert_eq!(device.link().unwrap_err().kind(), ErrorKind::Cancelled);
}

#[test]
fn a_full_gid_table_has_no_space() {
    let mut spec = rig::spec("");
    spec.options.network.neighbour_discovery = false;
    let rdma = rig::open(&spec).0.rdma().unwrap();
    let address = |at| IpPrefix::new(IpAddr::V6(Ipv6Addr::new(0xfd00, 0, 0, 0, 0, 0, 0, at)), 64);
    let filled = (1..=256).try_for_each(|at| rdma.add_address(address(at)?));
    assert_eq!(config_kind(filled), ErrorKind::NoSpace);
}

#[cfg(feature = "monitor")]
#[test]
fn a_monitors_address_that_is_taken_is_busy() {
    use cxpmd::{Monitor, MonitorOptions};
    let (device, folder) = (rig::open(&rig::spec("")).0, tempfile::tempdir().unwrap());
    let start = |metrics: Option<String>, control: Option<&str>| {
        let mut options = MonitorOptions::default();
        (options.metrics, options.control) = (metrics, control.map(|it| folder.path().join(it)));
        Monitor::start(&options, [&device])
    };
    let first = start(Some("0".into()), Some("socket")).unwrap();
    let taken = first.metrics_address().map(|address| address.to_string());
    assert_eq!(config_kind(start(taken, None)), ErrorKind::Busy);
    assert_eq!(config_kind(start(None, Some("socket"))), ErrorKind::Busy);
    assert_eq!(config_kind(start(None, Some("missing/socket"))), ErrorKind::InvalidInput);
}

#[test]
fn a_file_name_cannot_pass_for_a_kind() {
    let error = cxpmd::open("emu,rx_pcap=[busy] in.pcap").unwrap_err();
    assert!(error.to_string().starts_with("[busy] in.pcap: cannot open"), "{error}");
    assert_eq!(error.kind(), ErrorKind::InvalidInput);
}

#[test]
fn a_firmware_status_gives_the_kind() {
    let (device, model, _) = rig::open(&rig::spec(""));
    for (status, kind, errno) in [
        (Status::INT_ERR, ErrorKind::Other, libc::EIO),
        (Status::BAD_PARAM_ERR, ErrorKind::InvalidInput, libc::EINVAL),
        (Status::RES_BUSY, ErrorKind::Busy, libc::EBUSY),
        (Status::NO_RES_ERR, ErrorKind::NoSpace, libc::ENOSPC),
    ] {
        model.fail_command(Which::Nth(0), status);
        let found = device.link().unwrap_err().kind();
        assert_eq!((found, found.errno()), (kind, errno));
    }
}

#[test]
fn what_an_error_carries_can_be_named() {
    let mut config = PoolConfig::default();
    config.buffers = 0;
    let error = rig::open(&rig::spec("")).0.create_pool(&config).unwrap_err();
    assert!(matches!(error, Error::Memory(MemoryError::Pool(_))), "{error}");
    assert_eq!(error.kind(), ErrorKind::InvalidInput);

    let denied = Error::Device(DeviceError::Fault(Fault::NoContainerPermission));
    assert_eq!(denied.kind().errno(), libc::EACCES);
    assert_eq!(Error::from(Refusal::Full).kind().errno(), libc::EAGAIN);
}
