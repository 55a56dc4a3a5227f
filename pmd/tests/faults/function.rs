//! A function that starts slowly, is not ours to drive, is taken away, or stops answering.

use std::time::Duration;

use cxpmd::emu::{self, Model, Pace, wire};
use cxpmd::{DeviceSpec, Event, Nic, PoolConfig, PortConfig, Result};
use cxpmd_prm::{Opcode, Status};
use cxpmd_testkit::wait::eventually;

const PATIENCE: Duration = Duration::from_secs(20);

fn spec() -> DeviceSpec {
    "emu,max_qp=4096".parse().unwrap()
}

/// Starts the driver on a model that `prepare` has had first.
fn start(command_timeout: Duration, prepare: impl FnOnce(&Model)) -> (Result<Nic>, Model) {
    let mut spec = spec();
    spec.options.command_timeout = Some(command_timeout);
    let opened = emu::open_with(spec.model_options().unwrap(), wire::memory().0, Pace::Threaded);
    let (function, model) = opened.unwrap();
    prepare(&model);
    (Nic::start(function, &spec.options), model)
}

fn started(command_timeout: Duration) -> (Nic, Model) {
    let (nic, model) = start(command_timeout, |_| {});
    (nic.unwrap(), model)
}

#[test]
fn firmware_whose_registers_read_as_ones_at_first_is_waited_for() {
    let delay = Duration::from_millis(100);
    let nic = start(PATIENCE, |model| model.delay_start(delay, delay)).0.unwrap();
    assert_eq!(nic.firmware_version().major, 22);
    nic.close().unwrap();
}

#[test]
fn the_arm_side_of_a_bluefield_is_refused_before_any_command_or_reset() {
    // The second is still silent before the reset, so it shows what it is only afterwards.
    for silence in [Duration::ZERO, Duration::from_millis(100)] {
        let (nic, model) = start(PATIENCE, |model| {
            model.claim_embedded_cpu();
            // Past the start of its firmware, as a card is when it is opened.
            model.step(Duration::from_millis(10));
            model.delay_start(silence, Duration::ZERO);
        });
        let message = nic.unwrap_err().to_string();
        assert!(message.contains("Arm side of a BlueField"), "{message}");
        assert_eq!(model.stats().commands, 0);
        assert!(!silence.is_zero() || model.stats().resets == 0);
    }
}

#[test]
fn a_firmware_reset_by_another_function_is_noticed_while_it_lasts_and_afterwards() {
    for duration in [Duration::ZERO, Duration::MAX] {
        let (nic, model) = started(PATIENCE);
        let events = nic.events();
        model.reset_firmware();
        model.delay_start(Duration::ZERO, duration);
        let failure = std::iter::repeat_with(|| events.recv_timeout(PATIENCE).unwrap())
            .find_map(|event| if let Event::Failed(it) = event { Some(it) } else { None });
        assert!(failure.unwrap().to_string().contains("has been disabled"));
        assert!(nic.link().unwrap_err().to_string().contains("has been disabled"));
        nic.close().unwrap_err();

        model.delay_start(Duration::ZERO, Duration::ZERO);
        let again = Nic::start(model.reopen().unwrap().unwrap(), &spec().options);
        again.unwrap().close().unwrap();
    }
}

#[test]
fn after_one_timeout_in_closing_no_more_commands_are_sent_and_the_function_is_reset() {
    for ignored in [Opcode::MODIFY_RQ, Opcode::DELETE_FLOW_TABLE_ENTRY, Opcode::DESTROY_QP] {
        let (nic, model) = started(Duration::from_millis(400));
        let pool = nic.create_pool(&PoolConfig::default()).unwrap();
        let (ethernet, rdma) = (nic.open_port(&PortConfig::default(), &pool), nic.rdma().unwrap());
        let inbox = rdma.create_receive_queue(&Default::default()).unwrap();
        let count = if ignored == Opcode::DESTROY_QP { 2000 } else { 10 };
        let create = |_| rdma.create_rc(&Default::default(), Some(&inbox)).unwrap();
        let pairs: Vec<_> = (0..count).map(create).collect();

        model.ignore_command(ignored);
        model.record_commands(true);
        drop((ethernet.unwrap(), pairs, inbox, rdma));
        let message = nic.close().unwrap_err().to_string();
        assert!(message.starts_with(ignored.name().unwrap()), "{message}");
        let commands = model.take_commands();
        let count = |opcode| commands.iter().filter(|it| Opcode(it.opcode()) == opcode).count();
        // The rest of its batch was in flight already.
        let beside = if ignored == Opcode::DELETE_FLOW_TABLE_ENTRY { 15 } else { 0 };
        assert!(count(ignored) <= beside, "{ignored}");
        assert_eq!([Opcode::DESTROY_QP, Opcode::DEALLOC_PD].map(count), [0, 0], "{ignored}");
        let (leaks, stats) = (model.leaks(), model.stats());
        assert_eq!((leaks.objects.len(), leaks.dma_maps, stats.dma_faults), (0, 0, 0));
        assert_eq!((stats.resets, pool.available()), (2, PoolConfig::default().buffers));
    }
}

#[test]
fn firmware_may_refuse_to_take_or_return_the_pages_that_it_named() {
    let (nic, model) = started(PATIENCE);
    model.record_commands(true);
    for count in [50, -100] {
        model.fail_command(Opcode::MANAGE_PAGES, Status::RES_BUSY);
        model.request_pages(count);
        eventually("the refusal", || model.take_commands().iter().any(|it| it.status() != 0));
    }
    nic.close().unwrap();
    assert_eq!(model.leaks(), Default::default());
}

#[test]
fn the_pages_of_a_vf_that_has_gone_come_back() {
    let (nic, model) = started(PATIENCE);
    let own = model.leaks().pages;
    model.request_vf_pages(40);
    eventually("the VF's pages", || model.leaks().pages == own + 40);
    model.release_vf_pages();
    eventually("their return", || model.leaks().pages == own);
    nic.close().unwrap();
    assert_eq!(model.leaks(), Default::default());
}
