//! A device's whole life, from bring-up to teardown.

use std::time::Duration;

use cxpmd::emu::{self, Model, Pace, wire};
use cxpmd::rdma::{Access, DciConfig};
use cxpmd::{DeviceSpec, FlowPattern, FlowRule, FlowTarget, Nic, PoolConfig, PortConfig, Result};

/// A stepped model answers within the doorbell's write, so no sound command can run into this.
pub const TIMEOUT: Duration = Duration::from_millis(10);

pub fn spec() -> DeviceSpec {
    let mut spec: DeviceSpec = "emu,ip=10.0.0.1/24,max_qp=1".parse().unwrap();
    spec.options.command_timeout = Some(TIMEOUT);
    spec.options.health_timeout = Duration::MAX;
    spec
}

/// Sets up Ethernet, RC and DC, uses the commands of each, and drops it all.
fn use_everything(nic: &Nic) -> Result<()> {
    let (mut buffers, mut config) = (PoolConfig::default(), PortConfig::default());
    (buffers.buffers, config.rx_queues, config.rx_descriptors, config.tx_descriptors) =
        (256, 2, 64, 64);
    let mut ethernet = nic.open_port(&config, &nic.create_pool(&buffers)?)?;
    let mut rule = FlowRule::new(FlowPattern::default(), FlowTarget::Queue(1));
    rule.count = true;
    let rule = ethernet.port.create_flow(&rule)?;
    ethernet.port.query_flow(rule)?;
    ethernet.port.set_promiscuous(true)?;

    let rdma = nic.rdma()?;
    let mut inbox = rdma.create_receive_queue(&Default::default())?;
    inbox.post(rdma.create_buffers(1, 64)?.remove(0))?;
    let _region = rdma.create_region(64, Access::ALL)?;
    let target = rdma.create_dct(&Default::default(), &inbox)?;
    target.report_next_key_violation()?;
    rdma.create_dci(&DciConfig::default())?.reset()?;
    let mut pair = rdma.create_rc(&Default::default(), Some(&inbox))?;
    pair.connect(&pair.endpoint(), &Default::default())?;
    pair.set_min_rnr_timer(1)?;
    rdma.counters()?;
    nic.query_vport(1).map(drop)
}

/// The first error of a life from bring-up to teardown.
pub fn live(function: Box<dyn cxpmd_vfio::Device>) -> Result<()> {
    let nic = Nic::start(function, &spec().options)?;
    use_everything(&nic).and(nic.close())
}

pub fn new_card() -> (Box<dyn cxpmd_vfio::Device>, Model) {
    let opened = emu::open_with(spec().model_options().unwrap(), wire::memory().0, Pace::Stepped);
    let (function, model) = opened.unwrap();
    model.record_commands(true);
    (function, model)
}
