//! The port and the neighbour responder, which share one flow table.

use cxpmd::{FlowTarget, MacAddress};
use cxpmd_testkit::bytes::padded;
use cxpmd_testkit::driver::frames::{SENDER, udp};
use cxpmd_testkit::driver::rig::{Rig, TICK, refusal};
use cxpmd_testkit::wait::eventually;

use crate::flows::rule;

const ARP: u16 = 0x0806;

/// Asks who has 10.0.0.`host`.
fn question(host: u8) -> Vec<u8> {
    let header = [&MacAddress::BROADCAST.0[..], &SENDER, &ARP.to_be_bytes()].concat();
    let asker = [&SENDER[..], &[10, 0, 0, 9]].concat();
    padded([&header[..], &[0, 1, 8, 0, 6, 4, 0, 1], &asker, &[0; 6], &[10, 0, 0, host]].concat())
}

/// Asks for another host and then for ours, waits for the one answer, and gives the queue and mark
/// with which the port got both.
fn ask(rig: &mut Rig) -> Option<(usize, Option<u32>)> {
    let [other, own] =
        [2, 1].map(|host| rig.receive_one(question(host)).map(|(queue, it)| (queue, it.mark())));
    assert_eq!(other, own);
    let mut answers = Vec::new();
    eventually("an answer", || {
        rig.model.step(TICK);
        answers.extend(rig.probe.take_sent());
        !answers.is_empty()
    });
    assert!(matches!(&answers[..], [only] if only[21] == 2 && only[28..32] == [10, 0, 0, 1]));
    own
}

#[test]
fn the_responder_hears_every_question_and_takes_none_from_the_port() {
    for profile in ["cx6dx", "vf"] {
        let options = format!("profile={profile},ip=10.0.0.1/24");
        let mut rig = Rig::new(&options, |config| (config.rx_queues, config.rss) = (2, None));
        let mut arp = rule(FlowTarget::Queue(1), |it| it.ether_type = Some(ARP.into()));
        (arp.mark, arp.count) = (Some(4), true);
        let id = rig.port.create_flow(&arp).unwrap();
        let rdma = rig.device.rdma().unwrap();
        assert_eq!(ask(&mut rig), Some((1, Some(4))));
        assert_eq!(rig.port.query_flow(id).unwrap().packets, 2);
        rig.port.destroy_flow(id).unwrap();
        assert_eq!(ask(&mut rig), Some((0, None)));
        let everything = rig.port.create_flow(&rule(FlowTarget::Drop, |_| {})).unwrap();
        assert_eq!(ask(&mut rig), None);
        rig.port.destroy_flow(everything).unwrap();

        rig.port.stop().unwrap();
        assert_eq!(ask(&mut rig), None);
        rig.restart(|port| port.set_promiscuous(true).unwrap());
        assert_eq!(ask(&mut rig), Some((0, None)));

        let other = MacAddress([2, 0, 0, 0, 0, 7]);
        assert!(refusal(rig.port.set_mac(other)).contains("RDMA is using"));
        drop(rdma);
        assert_eq!(rig.received_bytes(&[question(1), udp(64, 0)]), [question(1), udp(64, 0)]);
        rig.port.set_mac(other).unwrap();
        rig.close();
    }
}
