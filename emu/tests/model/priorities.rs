//! Pause, priority flow control and trust, and the counters that follow them.

use cxpmd_prm::{eth_per_prio_grp_data_layout as per_priority, *};
use cxpmd_testkit::model::host::{Fields, Host};
use cxpmd_testkit::model::port::{nested, udp};

const READ: RegisterAccess = RegisterAccess::READ;
const WRITE: RegisterAccess = RegisterAccess::WRITE;
/// Every port register names its port in the same place.
const DATA: Nested = Nested::new(access_register_in::REGISTER_DATA.offset, &ppcnt_reg::LAYOUT);

fn request(mode: RegisterAccess, register: RegisterId, fields: Fields) -> Vec<(Bits, u64)> {
    let mut all = nested(DATA, &[&[(ppcnt_reg::LOCAL_PORT, 1)], fields].concat());
    all.extend([
        (mbox_in::OP_MOD, mode.into()),
        (access_register_in::REGISTER_ID, register.into()),
    ]);
    all
}

fn set_register(host: &mut Host, register: RegisterId, fields: Fields) -> Status {
    host.status(Opcode::ACCESS_REG, &request(WRITE, register, fields))
}

fn get_register(host: &mut Host, register: RegisterId, fields: Fields) -> Vec<u8> {
    DATA.of(&host.ok(Opcode::ACCESS_REG, &request(READ, register, fields))).to_vec()
}

fn flow_control(host: &mut Host) -> [u64; 4] {
    let data = get_register(host, RegisterId::PFCC, &[]);
    [pfcc_reg::PPTX, pfcc_reg::PPRX, pfcc_reg::PFCTX, pfcc_reg::PFCRX].map(|at| at.get(&data))
}

fn by_priority(host: &mut Host, counter: Bits) -> [u64; 8] {
    std::array::from_fn(|priority| {
        let group = (ppcnt_reg::GRP, CounterGroup::PER_PRIORITY_COUNTERS.into());
        let which = [group, (ppcnt_reg::PRIO_TC, priority as u64)];
        counter.get(ppcnt_reg::COUNTER_SET.of(&get_register(host, RegisterId::PPCNT, &which)))
    })
}

fn arrive(host: &mut Host, frames: &[Vec<u8>]) {
    frames.iter().for_each(|frame| host.wire.inject(frame));
    host.run();
}

fn mac_control(words: &[u16]) -> Vec<u8> {
    let mut frame = [&[0x01, 0x80, 0xc2, 0, 0, 1][..], &[2; 6], &[0x88, 0x08]].concat();
    frame.extend(words.iter().flat_map(|word| word.to_be_bytes()));
    frame.resize(60, 0);
    frame
}

fn marked(pcp: Option<u8>, dscp: u8) -> Vec<u8> {
    let mut frame = udp(9, 58);
    frame[15] = dscp << 2;
    frame.splice(12..12, pcp.into_iter().flat_map(|pcp| [0x81, 0, pcp << 5, 5]));
    frame
}

#[test]
fn pfc_changes_by_its_masks_and_excludes_global_pause() {
    use pfcc_reg::*;
    let mut host = Host::booted("");
    assert_eq!(flow_control(&mut host), [1, 1, 0, 0]);
    for (fields, status, then) in [
        (&[(PPRX, 1), (PFCTX, 0xff)][..], Status::OK, [0, 1, 0, 0]),
        (
            &[(PFCTX, 0x18), (PRIO_MASK_TX, 0x0f), (PFCRX, 3), (PRIO_MASK_RX, 3)],
            Status::OK,
            [0, 0, 8, 3],
        ),
        (&[(PRIO_MASK_RX, 1)], Status::OK, [0, 0, 8, 2]),
        (&[(PRIO_MASK_TX, 0xff), (PPRX, 1)], Status::BAD_PARAM_ERR, [0, 0, 8, 2]),
        (&[(PPTX_MASK_N, 1)], Status::BAD_PARAM_ERR, [0, 0, 8, 2]),
        (&[(PRIO_MASK_TX, 0xff), (PPTX, 1)], Status::OK, [1, 0, 0, 2]),
    ] {
        assert_eq!(
            (set_register(&mut host, RegisterId::PFCC, fields), flow_control(&mut host)),
            (status, then)
        );
    }
}

#[test]
fn pause_frames_are_counted_where_flow_control_is_on() {
    let mut host = Host::booted("");
    // 50,000 quanta last 256 us at 100 Gb/s.
    let global = mac_control(&[0x0001, 50_000]);
    let of_3_and_4 = mac_control(&[0x0101, 0x18, 0, 0, 0, 25_000, 25_000]);
    arrive(&mut host, &[global.clone(), of_3_and_4.clone(), mac_control(&[0x0002])]);
    let pfc = [(pfcc_reg::PFCRX, 0x08), (pfcc_reg::PRIO_MASK_RX, 0xff)];
    assert_eq!(set_register(&mut host, RegisterId::PFCC, &pfc), Status::OK);
    // The second replaces the first, and a time of zero ends a pause at once.
    arrive(&mut host, &[global, of_3_and_4.clone(), of_3_and_4.clone()]);
    arrive(&mut host, &[of_3_and_4, mac_control(&[0x0101, 0x08])]);
    assert_eq!(by_priority(&mut host, per_priority::RX_PAUSE_LOW), [1, 0, 0, 4, 0, 0, 0, 0]);
    assert_eq!(
        by_priority(&mut host, per_priority::RX_PAUSE_DURATION_LOW),
        [256, 0, 0, 128, 0, 0, 0, 0]
    );
    assert_eq!(
        by_priority(&mut host, per_priority::RX_PAUSE_TRANSITION_LOW),
        [1, 0, 0, 2, 0, 0, 0, 0]
    );
    assert_eq!(by_priority(&mut host, per_priority::RX_FRAMES_LOW), [0; 8]);
    let stats = host.nic.stats();
    assert_eq!((stats.dropped_mac_control, stats.dropped()), (8, 8));
}

#[test]
fn trust_decides_which_field_gives_the_priority() {
    let mut host = Host::booted("");
    let frames = [marked(None, 26), marked(Some(5), 26), marked(Some(5), 48)];
    arrive(&mut host, &frames);
    assert_eq!(by_priority(&mut host, per_priority::RX_FRAMES_LOW), [1, 0, 0, 0, 0, 2, 0, 0]);
    assert_eq!(by_priority(&mut host, per_priority::RX_OCTETS_LOW), [104, 0, 0, 0, 0, 216, 0, 0]);

    let entry = |field| qpdpm_reg::DSCP.at(48).field(field);
    let map_to =
        |priority| [(entry(qpdpm_dscp_reg::E), 1), (entry(qpdpm_dscp_reg::PRIO), priority)];
    assert_eq!(set_register(&mut host, RegisterId::QPDPM, &map_to(7)), Status::OK);
    assert_eq!(set_register(&mut host, RegisterId::QPDPM, &map_to(8)), Status::BAD_PARAM_ERR);
    let trust = |state: TrustState| [(qpts_reg::TRUST_STATE, state.into())];
    assert_eq!(set_register(&mut host, RegisterId::QPTS, &trust(TrustState::DSCP)), Status::OK);
    assert_eq!(
        set_register(&mut host, RegisterId::QPTS, &trust(TrustState(3))),
        Status::BAD_PARAM_ERR
    );
    arrive(&mut host, &frames);
    assert_eq!(by_priority(&mut host, per_priority::RX_FRAMES_LOW), [1, 0, 0, 2, 0, 2, 0, 1]);
}

#[test]
fn a_vf_only_reads_flow_control_and_old_firmware_has_no_trust() {
    for (profile, sets_pause) in [("vf", Status::BAD_PARAM_ERR), ("cx4lx", Status::OK)] {
        let mut host = Host::booted(&format!("profile={profile}"));
        assert_eq!(flow_control(&mut host), [1, 1, 0, 0]);
        assert_eq!(set_register(&mut host, RegisterId::PFCC, &[]), sets_pause);
        for register in [RegisterId::QCAM, RegisterId::QPTS, RegisterId::QPDPM] {
            let status = host.status(Opcode::ACCESS_REG, &request(READ, register, &[]));
            assert_eq!(status, Status::BAD_PARAM_ERR, "{register} on {profile}");
        }
    }
}
