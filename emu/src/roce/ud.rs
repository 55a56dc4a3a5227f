//! UD, which Linux's connection manager also uses, on the GSI QP (number 1).

use cxpmd_prm::{CqeRoceL3HeaderType, cqe64, cqe64_rdma, query_q_counter_out as counter};

use super::egress::Egress;
use super::env::Env;
use super::frame::GRH_LEN;
use super::packet::{
    Arrival, DEFAULT_PKEY, Extra, Operation, Packet, Part, Peer, Psn, Service, Tags,
};
use super::path::Network;
use super::receives::Receives;
use super::responder::{ResponderAttrs, complete_receive};
use super::wqe::{Request, Target};
use crate::hca::cqe::Failure;

/// A WQE whose Q_Key has this bit is sent with the QP's own Q_Key instead.
const CONTROLLED_QKEY: u64 = 1 << 31;

pub(super) struct UdSender {
    /// The number that its datagrams say they are from.
    pub source_qp: u32,
    pub next_psn: Psn,
}

impl UdSender {
    pub fn send(
        &mut self,
        env: &mut Env,
        egress: &mut Egress,
        request: &Request,
        target: &Target,
        own_qkey: u64,
    ) -> Result<(), Failure> {
        let &Target { path, qp, access_key } = target;
        let peer = Peer { path, service: Service::Ud, qp, tags: Tags::default() };
        let packet = Packet {
            solicited: request.solicited,
            access_key: if access_key & CONTROLLED_QKEY == 0 { access_key } else { own_qkey },
            source_qp: self.source_qp,
            extra: request.extra,
            ..peer.packet(request.verb.operation(Part::Only), self.next_psn)
        };
        self.next_psn += 1;
        let sg_list = &request.sg_list;
        egress.send_with(env, &path, packet, sg_list.len(), |env, out| {
            sg_list.read(env.hca, env.host, 0, out)
        })
    }
}

/// Writes a datagram to the next receive WQE. The buffer's first 40 bytes are for the GRH, and an
/// IPv4 header goes at their end. False if the QP must go into error.
pub(super) fn receive(
    env: &mut Env,
    attrs: &ResponderAttrs,
    receives: &mut Receives,
    arrival: &Arrival,
) -> bool {
    let Arrival { path, network_header, packet, payload } = arrival;
    let buffer = match receives.take(env) {
        Ok(Some(buffer)) => buffer,
        Ok(None) => {
            env.hca.count(attrs.cqe_writer.counter_set, counter::OUT_OF_BUFFER);
            return true;
        }
        Err(_) => return false,
    };
    let bytes = [&[0; GRH_LEN][network_header.len()..], network_header, payload].concat();
    let sg_list = buffer.sg_list.as_ref().map_err(|&failure| failure);
    if let Err(failure) = sg_list.and_then(|sg_list| sg_list.write(env.hca, env.host, 0, &bytes)) {
        buffer.fail(env.hca, env.host, &attrs.cqe_writer, failure);
        return false;
    }
    let mut cqe = buffer.completion(&attrs.cqe_writer);
    complete_receive(&mut cqe, packet, packet.source_qp, bytes.len());
    if packet.operation == Operation::Send(Part::Only, Extra::None) {
        // Without immediate data, the field holds the partition key.
        cqe64::IMMEDIATE.set(&mut cqe, DEFAULT_PKEY);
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
    attrs.cqe_writer.succeed(env.hca, env.host, &mut cqe, &[]);
    true
}
