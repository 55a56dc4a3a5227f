//! The model beside what was recorded on real cards.

use cxpmd_mem::Region;
use cxpmd_prm::*;
use cxpmd_testkit::bytes::unhex;
use cxpmd_testkit::model::host::Host;
use cxpmd_testkit::reference;
use serde_json::Value;

use crate::receive::{KEY, hash};

/// What the traced card offered and the model may offer less of.
const WITHHELD: &str = "CC_QUERY_ALLOWED CC_MODIFY_ALLOWED ETS CMDIF_CHECKSUM \
    WQ_SIGNATURE CQ_RESIZE CQ_EQ_REMAP CD UC APM ATOMIC_OPERATIONS ATOMIC_SIZE_QP ATOMIC_SIZE_DC \
    NIC_VPORT_CHANGE_EVENT MAX_LSO_CAP";

fn bytes(hex: &Value) -> Vec<u8> {
    unhex(hex.as_str().unwrap())
}

fn compare_capabilities(op_mod: u64, ours: &[u8], real: &[u8]) {
    let (offset, layout) = match CapabilityType(op_mod as u16 >> 1) {
        CapabilityType::GENERAL => (0, &cmd_hca_cap::LAYOUT),
        CapabilityType::ETHERNET_OFFLOADS => (0, &per_protocol_networking_offload_caps::LAYOUT),
        CapabilityType::ATOMIC => (0, &atomic_caps::LAYOUT),
        CapabilityType::ROCE => (0, &roce_cap::LAYOUT),
        _ => {
            let tables = flow_table_nic_cap::FLOW_TABLE_PROPERTIES_NIC_RECEIVE;
            (tables.offset, tables.layout)
        }
    };
    let page = Nested::new(query_hca_cap_out::CAPABILITY.offset + offset, layout);
    for &(name, member) in layout.members {
        let Member::Bits(field) = member else { continue };
        let [ours, real] = [ours, real].map(|reply| page.field(field).get(reply));
        let withheld = ours & !real == 0 && WITHHELD.split(' ').any(|known| known == name);
        assert!(ours == real || withheld, "{name} is {ours}, and was {real}");
    }
}

/// The dump is in the order of the bits, and `relaxed_ordering_read` has named two of them.
#[test]
#[ignore = "needs CXPMD_REFERENCE_DATA"]
fn a_real_cx6dx_offers_relaxed_reads_by_the_older_bit_and_so_does_the_model() {
    use cmd_hca_cap::*;
    let dump: String =
        reference::text("silicon/capabilities-cx6dx.json").split_whitespace().collect();
    let neighbours = r#""relaxed_ordering_write":1,"relaxed_ordering_read":1,"log_max_mkey""#;
    assert!(dump.contains(neighbours) && dump.contains(r#"_domain":16,"log_max_pd""#));
    let (older, newer) = (RELAXED_ORDERING_READ_PCI_ENABLED, RELAXED_ORDERING_READ);
    assert!([RELAXED_ORDERING_WRITE, older, LOG_MAX_MKEY].is_sorted_by_key(|it| it.offset));
    assert!([LOG_MAX_TRANSPORT_DOMAIN, newer, LOG_MAX_PD].is_sorted_by_key(|it| it.offset));

    let output = Host::booted("profile=cx6dx").ok(Opcode::QUERY_HCA_CAP, &[(mbox_in::OP_MOD, 1)]);
    let page = query_hca_cap_out::CAPABILITY.of(&output);
    assert_eq!([RELAXED_ORDERING_WRITE, older, newer].map(|bit| bit.get(page)), [1, 1, 0]);
}

#[test]
#[ignore = "needs CXPMD_REFERENCE_DATA"]
fn linux_boots_the_model_as_it_booted_a_real_cx4lx() {
    let trace = reference::json("silicon/boot-trace-cx4lx.json");
    let commands = trace["commands"].as_array().unwrap();
    assert_eq!(commands.len(), 42);
    let mut host = Host::new("profile=cx4lx");
    for command in commands {
        let (mut input, real) = (bytes(&command["in_hex"]), bytes(&command["out_hex"]));
        let [input_len, output_len] =
            ["inlen", "outlen"].map(|key| command[key].as_u64().unwrap() as usize);
        input.resize(input_len, 0);
        let opcode = Opcode::read(mbox_in::OPCODE, &input);
        if opcode == Opcode::MANAGE_PAGES {
            // The trace has lost most of the addresses.
            for index in 0..manage_pages_in::INPUT_NUM_ENTRIES.get(&input) as usize {
                manage_pages_in::PAS.at(index).set(&mut input, host.allocate(4096));
            }
        } else if opcode == Opcode::CREATE_EQ {
            let ring = Region::sparse(4096).unwrap().into();
            host.maps.insert(create_eq_in::PAS.at(0).get(&input), ring, true);
        }
        let ours = host.accept(&input, output_len);
        // The board's id is the model's own.
        let compared = if opcode == Opcode::QUERY_ADAPTER { real.len() - 16 } else { real.len() };
        if opcode == Opcode::QUERY_HCA_CAP {
            compare_capabilities(mbox_in::OP_MOD.get(&input), &ours, &real);
        } else {
            assert_eq!(ours[..compared], real[..compared], "{opcode}");
        }
    }
    assert_eq!(host.nic.stats().dma_faults, 0);
}

#[test]
#[ignore = "needs CXPMD_REFERENCE_DATA"]
fn every_toeplitz_vector_hashes_right() {
    let file = reference::json("silicon/toeplitz.json");
    let vectors = file["vectors"].as_array().unwrap();
    assert_eq!((bytes(&file["key_hex"]), vectors.len()), (KEY.to_vec(), 8));
    for vector in vectors {
        let input = bytes(&vector["input_hex"]);
        let ports = ["src_port", "dst_port"].map(|key| vector[key].as_u64().unwrap() as u16);
        for (fields, key) in [(0b0011, "hash_l3"), (0b1111, "hash_l3l4")] {
            let found = hash(&input[..input.len() - 4], ports, fields, false);
            assert_eq!(format!("{found:#010x}"), vector[key].as_str().unwrap());
        }
    }
}
