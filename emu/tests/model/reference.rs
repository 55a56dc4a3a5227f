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
    NIC_VPORT_CHANGE_EVENT LRO_CAP MAX_LSO_CAP TUNNEL_STATELESS_GRE TUNNEL_STATELESS_VXLAN";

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
