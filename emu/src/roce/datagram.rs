//! Unreliable datagrams, which Linux's connection manager also speaks through queue pair 1.

use cxpmd_prm::{CqeRoceL3HeaderType, cqe64, cqe64_rdma, query_q_counter_out as counter};

use super::env::Env;
use super::frame::GRH_LEN;
use super::outlet::Outlet;
use super::packet::{
    Arrival, DEFAULT_PARTITION, Extra, Operation, Packet, Part, Peer, Psn, Service, Tags,
};
use super::path::Network;
use super::receives::Receives;
use super::responder::{Terms, complete_receive};
use super::wqe::{Request, Target};
use crate::hca::cqe::Failure;

/// A Q_Key with this bit stands for the queue pair's own.
const CONTROLLED_KEY: u64 = 1 << 31;

pub(super) struct DatagramSender {
    /// The number that its datagrams say they are from.
    pub source_qp: u32,
    pub next_psn: Psn,
}

impl DatagramSender {
    pub fn send(
        &mut self,
        env: &mut Env,
        outlet: &mut Outlet,
        request: &Request,
        target: &Target,
        own_key: u64,
    ) -> Result<(), Failure> {
        let &Target { path, qp, access_key } = target;
        let peer = Peer { path, service: Service::Datagram, qp, tags: Tags::default() };
        let packet = Packet {
            solicited: request.solicited,
            access_key: if access_key & CONTROLLED_KEY == 0 { access_key } else { own_key },
            source_qp: self.source_qp,
            extra: request.extra,
            ..peer.packet(request.verb.operation(Part::Only), self.next_psn)
        };
        self.next_psn += 1;
        let message = &request.message;
        outlet.send_with(env, &path, packet, message.len(), |env, out| {
            message.read(env.hca, env.host, 0, out)
        })
    }
}

/// Places a datagram behind its network header, which ends the buffer's first 40 bytes. False if
/// that has failed the queue pair.
pub(super) fn receive(
    env: &mut Env,
    terms: &Terms,
    receives: &mut Receives,
    arrival: &Arrival,
) -> bool {
    let Arrival { path, network_header, packet, payload } = arrival;
    let buffer = match receives.take(env) {
        Ok(Some(buffer)) => buffer,
        Ok(None) => {
            env.hca.count(terms.reporter.counter_set, counter::OUT_OF_BUFFER);
            return true;
        }
        Err(_) => return false,
    };
    let bytes = [&[0; GRH_LEN][network_header.len()..], network_header, payload].concat();
    let message = buffer.message.as_ref().map_err(|&failure| failure);
    if let Err(failure) = message.and_then(|message| message.write(env.hca, env.host, 0, &bytes)) {
        buffer.fail(env.hca, env.host, &terms.reporter, failure);
        return false;
    }
    let mut cqe = buffer.completion(&terms.reporter);
    complete_receive(&mut cqe, packet, packet.source_qp, bytes.len());
    if packet.operation == Operation::Send(Part::Only, Extra::None) {
        // Without immediate data, the field holds the partition key.
        cqe64::IMMEDIATE.set(&mut cqe, DEFAULT_PARTITION);
    }
    let network = match path.network {
        Network::Grh => CqeRoceL3HeaderType::GRH,
        Network::Ipv4 => CqeRoceL3HeaderType::IPV4,
        Network::Ipv6 => CqeRoceL3HeaderType::IPV6,
    };
    cqe64_rdma::GRH.set(&mut cqe, true);
    cqe64_rdma::ROCE_L3_HEADER_TYPE.set(&mut cqe, network);
    cqe64::VLAN_STRIPPED.set(&mut cqe, path.tag.is_some());
    cqe64::VLAN_INFO.set(&mut cqe, path.tag.unwrap_or(0));
    terms.reporter.succeed(env.hca, env.host, &mut cqe, &[]);
    true
}
