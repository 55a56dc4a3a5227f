//! Flow rules that edit frames, jump, age, change, and come in batches.

use cxpmd::Tunnel;
use cxpmd_testkit::driver::sketch::{Above, CUSTOMER, SERVICE, Sketch};

use crate::support::*;

fn plain() -> Sketch {
    Sketch::usual(false, Above::Udp)
}

/// What leaves the port for `frame`, after `setup` and a `flow create` of each of `rules`.
fn forwarded(frame: &Sketch, setup: &str, rules: &[&str]) -> Frames {
    let folder = Folder::with_input(&[frame.bytes()]);
    let rules: Vec<_> = rules.iter().map(|rule| format!("flow create 0 {rule}")).collect();
    folder.forward_after("", &format!("{setup}; {}", rules.join(";")), "");
    folder.frames("out.pcap")
}

#[test]
fn both_spellings_of_a_rewrite_give_the_same_frame_in_both_directions() {
    let expected = plain().with(|it| {
        (it.ends[1], it.hop_limit) = ("10.2.3.4:5353".parse().unwrap(), it.hop_limit - 1);
    });
    let field = |op, name, value| {
        format!("modify_field op {op} dst_type {name} src_type value src_value {value} / ")
    };
    let named = "set_ipv4_dst ipv4_addr 10.2.3.4 / set_tp_dst port 5353 / dec_ttl / ".to_owned();
    let by_field = field("set", "ipv4_dst", "0a020304")
        + &field("set", "udp_port_dst", "14e9")
        + &field("sub", "ipv4_ttl", "01");
    for actions in [named, by_field] {
        for direction in ["ingress", "egress"] {
            let rule = format!("{direction} pattern eth / ipv4 / udp / end actions {actions} end");
            assert_eq!(forwarded(&plain(), "", &[&rule]), [expected.bytes()], "{rule}");
        }
    }
}

#[test]
fn tags_are_popped_and_pushed() {
    let tagged = |tags: &[[u16; 2]]| plain().with(|it| it.tags = tags.to_vec());
    let rules = [
        "ingress pattern eth type is 0x88a8 / vlan vid is 7 / vlan vid is 8 / end actions of_pop_vlan / end",
        "egress pattern eth / end actions of_push_vlan ethertype 0x8100 / of_set_vlan_vid vlan_vid 9 \
         / of_set_vlan_pcp vlan_pcp 3 / end",
    ];
    let sent = forwarded(&tagged(&[[SERVICE, 7], [CUSTOMER, 8]]), "", &rules);
    assert_eq!(sent, [tagged(&[[CUSTOMER, 0x6009], [CUSTOMER, 8]]).bytes()]);
}

#[test]
fn a_frame_leaves_one_tunnel_and_enters_another() {
    let decap =
        "ingress pattern eth / ipv6 / udp / vxlan vni is 42 / end actions vxlan_decap / end";
    let encap = "egress pattern eth / end actions nvgre_encap / end";
    let setup = "set nvgre ip-version ipv4 tni 7 ip-src 10.0.0.1 ip-dst 10.0.0.2";
    let sent = forwarded(&plain().inside(Tunnel::Vxlan, true), setup, &[decap, encap]).remove(0);
    assert_eq!(sent[26..42], [10, 0, 0, 1, 10, 0, 0, 2, 0x20, 0, 0x65, 0x58, 0, 0, 7, 0]);
    assert_eq!(sent[42..], plain().bytes());
}

#[test]
fn a_batch_jumps_and_a_rule_is_updated_and_ages() {
    let folder = Folder::with_input(&[plain().bytes()]);
    let setup = "flow isolate 0 on;
        flow queue 0 create 3 postpone yes ingress pattern eth / end actions count / jump group 5 / end;
        flow queue 0 create 3 postpone yes group 5 ingress pattern ipv4 / end actions drop / end;
        flow queue 0 create 3 postpone yes group 5 ingress pattern ipv6 / end actions age timeout 1 / drop / end;
        flow push 0 queue 3; flow update 0 1 actions flag / queue index 1 / end; set verbose 1";
    let after = "flow query 0 0 count; sleep 1; flow query 0 2 age; flow aged 0 destroy; flow list 0 group 5";
    let report = folder.forward_after("--rxq 2", &setup.replace('\n', " "), after);
    assert_eq!(report.numbers("Receive queue="), [1]);
    report.assert_shows(&[
        "Flow rule #2 created",
        "RTE_MBUF_F_RX_FDIR",
        "hits: 1 ",
        "aged: 1 ",
        "total aged flows: 1 Type ID Group Prio Attr Flow 2 5 0 i-- 1 flows destroyed",
        "Rule 1 5 0 i-- IPV4 => FLAG QUEUE testpmd>",
    ]);
}

#[test]
fn an_isolated_port_receives_nothing_without_a_rule() {
    let commands = "flow create 0 ingress pattern ipv6 / end actions queue / end; start; wait";
    let report = Folder::new().shell("-a emu,gen=64,count=9", "--flow-isolate-all", commands, 0);
    assert_eq!(report.count("RX-packets"), 0);
}
