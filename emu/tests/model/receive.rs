//! Steering, hashing, receive completions, and where each drop is counted.

use cxpmd_prm::{fte_match_set_lyr_2_4 as outer, modify_nic_vport_context_in as vport_in, *};
use cxpmd_testkit::model::host::Fields;
use cxpmd_testkit::model::port::{MAC, Port, nested, syndromes, udp};
use etherparse::PacketBuilder;

pub const KEY: [u8; 40] = [
    0x6d, 0x5a, 0x56, 0xda, 0x25, 0x5b, 0x0e, 0xc2, 0x41, 0x67, 0x25, 0x3d, 0x43, 0xa3, 0x8f, 0xb0,
    0xd0, 0xca, 0x2b, 0xcb, 0xae, 0x7b, 0x30, 0xb4, 0x77, 0xcb, 0x2d, 0xa3, 0x80, 0x30, 0xf2, 0x0c,
    0x6a, 0x42, 0xb7, 0x3b, 0xbe, 0xac, 0x01, 0xfa,
];

fn change_vport(port: &mut Port, selected: Bits, context: Fields) {
    let mut fields = nested(vport_in::NIC_VPORT_CONTEXT, context);
    fields.push((vport_in::FIELD_SELECT.field(selected), 1));
    port.ok(Opcode::MODIFY_NIC_VPORT_CONTEXT, &fields);
}

/// The Toeplitz hash that the card gives a TCP segment. `fields` selects what is hashed.
pub fn hash(addresses: &[u8], ports: [u16; 2], fields: u64, symmetric: bool) -> u64 {
    let (source, destination) = addresses.split_at(addresses.len() / 2);
    let is_v6 = source.len() == 16;
    let builder = PacketBuilder::ethernet2([2; 6], MAC);
    let builder = if is_v6 {
        builder.ipv6(source.try_into().unwrap(), destination.try_into().unwrap(), 9)
    } else {
        builder.ipv4(source.try_into().unwrap(), destination.try_into().unwrap(), 9)
    };
    let mut frame = Vec::new();
    builder.tcp(ports[0], ports[1], 0, 0).write(&mut frame, &[0; 9]).unwrap();

    let select = [
        (rx_hash_field_select::L3_PROT_TYPE, is_v6.into()),
        (rx_hash_field_select::SELECTED_FIELDS, fields),
    ];
    let mut tir = nested(tirc::RX_HASH_FIELD_SELECTOR_OUTER, &select);
    tir.extend([
        (tirc::RX_HASH_FN, HashFunction::TOEPLITZ.into()),
        (tirc::RX_HASH_SYMMETRIC, symmetric.into()),
    ]);
    let words = KEY.as_chunks().0.iter().map(|&word| u32::from_be_bytes(word).into());
    tir.extend(words.enumerate().map(|(index, word)| (tirc::RX_HASH_TOEPLITZ_KEY.at(index), word)));
    let mut port = Port::new("");
    port.steer_to_rq(&tir, &[]);
    port.post_buffer([64, 64]);
    let completion = port.receive(&frame).unwrap();
    assert!(cqe64::L4_OK.is_set(&completion));
    cqe64::RSS_HASH_RESULT.get(&completion)
}

#[test]
fn toeplitz_gives_the_published_hashes_and_can_be_symmetric() {
    let (there, back) =
        ([66, 9, 149, 187, 161, 142, 100, 80], [161, 142, 100, 80, 66, 9, 149, 187]);
    assert_eq!(hash(&there, [2794, 1766], 0b0011, false), 0x323e_8fc2);
    assert_eq!(hash(&there, [2794, 1766], 0b1111, false), 0x51cc_c178);
    assert_ne!(hash(&back, [1766, 2794], 0b1111, false), 0x51cc_c178);
    let symmetric = hash(&there, [2794, 1766], 0b1111, true);
    assert_eq!(hash(&back, [1766, 2794], 0b1111, true), symmetric);
    assert_ne!(hash(&back, [1767, 2794], 0b1111, true), symmetric);
}

#[test]
fn a_frame_is_scattered_stripped_and_described() {
    let mut port = Port::new("");
    port.steer_to_rq(&[], &[(outer::UDP_DPORT, 9), (outer::FIRST_VID, 5)]);
    let frame = udp(9, 101);
    let mut tagged = [&frame[..12], &[0x81, 0, 0x20, 5], &frame[12..]].concat();
    let address = port.post_buffer([50, 200]);
    let completion = port.receive(&tagged).unwrap();
    assert_eq!(port.read(address, frame.len()), frame);
    for (field, expected) in [
        (cqe64::BYTE_CNT, frame.len() as u64),
        (cqe64::QPN, 7),
        (cqe64::VLAN_INFO, 0x2005),
        (cqe64::L3_HDR_TYPE, L3HeaderType::IPV4.into()),
        (cqe64::L4_HDR_TYPE, L4HeaderType::UDP.into()),
        (cqe64::L3_OK, 1),
        (cqe64::L4_OK, 1),
    ] {
        assert_eq!(field.get(&completion), expected, "{field:?}");
    }

    tagged[99] ^= 1;
    port.post_buffer([50, 200]);
    let spoiled = port.receive(&tagged).unwrap();
    assert_eq!([cqe64::L3_OK, cqe64::L4_OK].map(|field| field.get(&spoiled)), [1, 0]);
    assert!(cqe64::TIMESTAMP.get(&spoiled) > cqe64::TIMESTAMP.get(&completion));
}

#[test]
fn each_drop_is_counted_where_a_card_counts_it() {
    let mut port = Port::new("");
    port.steer_to_rq(&[], &[(outer::UDP_DPORT, 9)]);
    // The first just fits an MTU of 1,522.
    for frame in [udp(9, 1476), udp(8, 30), udp(8, 30), udp(9, 1477), udp(9, 1477), udp(9, 9000)] {
        assert_eq!(port.receive(&frame), None);
    }
    let set = [(query_q_counter_in::COUNTER_SET_ID, port.counters)];
    assert_eq!(query_q_counter_out::OUT_OF_BUFFER.get(&port.ok(Opcode::QUERY_Q_COUNTER, &set)), 1);
    let discards = query_vnic_env_out::VPORT_ENV
        .field(vnic_diagnostic_statistics::NIC_RECEIVE_STEERING_DISCARD);
    assert_eq!(discards.get(&port.ok(Opcode::QUERY_VNIC_ENV, &[])), 2);
    let register = Nested::new(access_register_in::REGISTER_DATA.offset, &ppcnt_reg::LAYOUT);
    let fields = [
        (mbox_in::OP_MOD, RegisterAccess::READ.into()),
        (access_register_in::REGISTER_ID, RegisterId::PPCNT.into()),
        (register.field(ppcnt_reg::LOCAL_PORT), 1),
    ];
    let output = port.ok(Opcode::ACCESS_REG, &fields);
    let counters = ppcnt_reg::COUNTER_SET.of(register.of(&output));
    assert_eq!(eth_802_3_cntrs_grp_data_layout::A_FRAME_TOO_LONG_ERRORS_LOW.get(counters), 3);
    let stats = port.nic.stats();
    assert_eq!((stats.frames_in, stats.dropped()), (6, 6));
}

#[test]
fn a_short_buffer_spares_the_queue_and_a_bad_key_flushes_it() {
    let mut port = Port::new("");
    port.steer_to_rq(&[], &[]);
    port.post_buffer([16, 16]);
    port.post_buffer([64, 64]);
    port.key += 1;
    port.post_buffer([64, 64]);
    port.post_buffer([64, 64]);
    (0..3).for_each(|_| port.wire.inject(&udp(9, 30)));
    assert_eq!(syndromes(&port.completions()), [[0x01, 0x68], [0, 0], [0x04, 0x52], [0x05, 0xf9]]);
}

#[test]
fn a_patient_frame_waits_for_rules_release_and_a_buffer() {
    let mut port = Port::new("timing=irregular");
    port.wire.inject_patient(&udp(9, 30));
    port.steer_to_rq(&[], &[]);
    port.nic.hold_input(true);
    port.post_buffer([64, 64]);
    assert!(port.completions().is_empty());
    port.nic.hold_input(false);
    assert_eq!(port.completions().len(), 1);
    assert_eq!(port.nic.stats().frames_in, 1);
}

#[test]
fn only_a_pf_is_granted_promiscuous_mode() {
    use modify_nic_vport_field_select as select;
    use nic_vport_context as context;
    for (profile, expected) in [("cx6dx", [true; 5]), ("vf", [true, true, true, false, false])] {
        let mut port = Port::new(&format!("profile={profile}"));
        port.steer_to_rq(&[], &[]);
        let passes = |port: &mut Port, to: [u8; 6]| {
            port.post_buffer([64, 64]);
            port.receive(&[&to, &udp(9, 30)[6..]].concat()).is_some()
        };
        assert!(!passes(&mut port, [4; 6]));
        change_vport(
            &mut port,
            select::PROMISC,
            &[(context::PROMISC_ALL, 1), (context::PROMISC_MC, 1)],
        );
        let list = [
            (context::ALLOWED_LIST_TYPE, AddressListType::MC.into()),
            (context::ALLOWED_LIST_SIZE, 1),
            (context::CURRENT_UC_MAC_ADDRESS.at(0), 0x0101_0101_0101),
        ];
        change_vport(&mut port, select::ADDRESSES_LIST, &list);
        assert_eq!(
            [MAC, [0xff; 6], [1; 6], [3; 6], [4; 6]].map(|to| passes(&mut port, to)),
            expected
        );
    }
}

#[test]
fn frames_with_random_headers_are_all_received() {
    let (mut port, mut rng) = (Port::new(""), fastrand::Rng::with_seed(3));
    port.steer_to_rq(&[], &[]);
    for _ in 0..3000 {
        let mut frame = udp(9, rng.usize(18..60));
        if rng.bool() {
            frame[12..15].copy_from_slice(&[0x86, 0xdd, 0x60]);
        }
        for _ in 0..4 {
            frame[rng.usize(12..60)] = rng.u8(..) >> rng.u8(..8);
        }
        port.post_buffer([64, 64]);
        assert_eq!(syndromes(port.receive(&frame).as_slice()), [[0, 0]]);
    }
}
