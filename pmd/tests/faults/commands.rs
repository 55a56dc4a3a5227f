//! Every firmware command of a whole life fails in turn.

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::thread;
use std::time::Duration;

use cxpmd::emu::{self, Model, Pace, Which, wire};
use cxpmd::rdma::{Access, DciConfig};
use cxpmd::{DeviceSpec, FlowPattern, FlowRule, FlowTarget, Nic, PoolConfig, PortConfig, Result};
use cxpmd_prm::{Opcode, Status};

/// A stepped model answers within the doorbell's write, so no sound command can run into this.
const TIMEOUT: Duration = Duration::from_millis(10);

fn spec() -> DeviceSpec {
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
fn live(function: Box<dyn cxpmd_vfio::Device>) -> Result<()> {
    let nic = Nic::start(function, &spec().options)?;
    use_everything(&nic).and(nic.close())
}

fn new_card() -> (Box<dyn cxpmd_vfio::Device>, Model) {
    let opened = emu::open_with(spec().model_options().unwrap(), wire::memory().0, Pace::Stepped);
    let (function, model) = opened.unwrap();
    model.record_commands(true);
    (function, model)
}

/// Spoils each command in a life of its own. `judge` gets the life's error and what the firmware
/// answered in it.
fn sweep(spoil: impl Fn(&Model, Which), mut judge: impl FnMut(Option<String>, &Model)) -> u64 {
    let (function, model) = new_card();
    live(function).unwrap();
    // Counters are sampled by the clock, so a life may have fewer of those commands.
    let is_certain =
        |record: &&emu::CommandRecord| Opcode(record.opcode()) != Opcode::QUERY_Q_COUNTER;
    let commands = model.take_commands().iter().filter(is_certain).count() as u64;
    assert!(commands > 150, "{commands}");
    for nth in 0..commands {
        let (function, model) = new_card();
        spoil(&model, Which::Nth(nth));
        let is_over = AtomicBool::new(false);
        let outcome = thread::scope(|scope| {
            scope.spawn(|| {
                while !is_over.load(Relaxed) {
                    model.step(Duration::from_millis(1));
                    thread::sleep(Duration::from_millis(1));
                }
            });
            let outcome = std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| live(function)));
            is_over.store(true, Relaxed);
            outcome.unwrap()
        });
        println!("command {nth}: {outcome:?}");
        let (leaks, stats) = (model.leaks(), model.stats());
        assert_eq!(
            (leaks.objects.len(), leaks.pages, leaks.dma_maps, stats.dma_faults),
            (0, 0, 0, 0)
        );
        judge(outcome.err().map(|error| error.to_string()), &model);
        let nic = Nic::start(model.reopen().unwrap().unwrap(), &spec().options).unwrap();
        assert!(nic.link().unwrap().up && model.reopen().unwrap().is_none());
        nic.close().unwrap();
    }
    commands
}

#[test]
fn a_bad_status_at_any_command_is_reported_by_its_name_and_leaves_nothing_behind() {
    let spoil = |model: &Model, which| model.fail_command(which, Status::INT_ERR);
    sweep(spoil, |error, model| {
        let commands = model.take_commands();
        let failed = commands.iter().find(|record| record.status() == Status::INT_ERR.0).unwrap();
        let (name, op_mod) = (Opcode(failed.opcode()), failed.op_mod());
        // Linux spells two of the names with a digit in front.
        let expected = format!("{name} op_mod({op_mod:#x}) failed, status internal error(0x1)");
        let expected = expected.replace("TO_", "2");
        match error {
            Some(error) => assert!(error.contains(&expected), "{error}, and not {expected}"),
            None => assert_eq!(name, Opcode::QUERY_Q_COUNTER, "only a sample may be lost"),
        }
    });
}

/// Nearly every life must end with the timeout. A few may escape it: a counter's sample is simply
/// taken again, and a busy host may not look until a late answer is there.
fn sweep_timeouts(spoil: impl Fn(&Model, Which)) {
    let mut reported = 0;
    let commands = sweep(spoil, |error, _| {
        if let Some(error) = error {
            assert!(error.contains(") op_mod(") && error.contains("no answer in 10ms"), "{error}");
            reported += 1;
        }
    });
    assert!(reported > commands * 9 / 10, "{reported} of {commands}");
}

#[test]
fn no_answer_to_any_command_is_a_timeout_and_leaves_nothing_behind() {
    sweep_timeouts(|model, which| model.ignore_command(which));
}

#[test]
fn a_late_answer_to_any_command_is_a_timeout_and_harms_no_later_one() {
    sweep_timeouts(|model, which| model.delay_command(which, TIMEOUT * 2));
}
