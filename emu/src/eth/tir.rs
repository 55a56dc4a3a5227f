//! TIRs (transport interface receive): a flow entry forwards to one, which picks the RQ, directly
//! or by RSS.

use cxpmd_prm::{
    Dispatch, HashFunction, HashL3, HashL4, Nested, Opcode, cmd_hca_cap, create_tir_in,
    create_tir_out, destroy_tir_in, modify_tir_bitmask, modify_tir_in,
    per_protocol_networking_offload_caps as offloads, rx_hash_field_select as select, tirc,
};

use super::loopback::Loopback;
use super::lro::Lro;
use super::rqt::Rqt;
use super::rss::{Function, Rss};
use super::steering::{Exit, Frame};
use crate::hca::Hca;
use crate::hca::command::{Command, Outcome, Refusal, require};
use crate::hca::dispatch::{Handler, Needs};
use crate::hca::objects::{Kind, Object, Table};
use crate::port::headers::Transport;

/// Addresses, ports and the IPsec SPI. The parser knows no IPsec, so the last adds nothing.
const HASH_FIELDS: u32 = 0b1_1111;

type Run = fn(&mut Table<Tir>, &mut Loopback, &mut Hca, &mut Command) -> Outcome;

pub(super) const COMMANDS: &[Handler<Run>] = &[
    (Opcode::CREATE_TIR, Needs::Ethernet, create),
    (Opcode::MODIFY_TIR, Needs::Ethernet, modify),
    (Opcode::DESTROY_TIR, Needs::Ethernet, |tirs, loopback, hca, command| {
        hca.objects.destroy(tirs, command.only(destroy_tir_in::TIRN)?)?;
        update_loopback(tirs, loopback);
        Ok(())
    }),
];

pub(super) struct Tir {
    target: Target,
    rss: Option<Rss>,
    /// Whether its CQEs describe the packet inside a tunnel.
    sees_tunnels: bool,
    lro: Option<Lro>,
    /// Which looped-back frames it takes: unicast, multicast or both.
    pub self_lb_block: u8,
}

impl Object for Tir {
    const KIND: Kind = Kind::Tir;
}

#[derive(Clone, Copy)]
enum Target {
    Queue(u32),
    Table(u32),
}

/// The RQ that a frame goes to, with the hash and the flow tag for its CQE, and its TIR's settings.
#[derive(Clone, Copy)]
pub(super) struct RxTarget {
    pub rq: u32,
    pub hash: u32,
    pub hash_type: u8,
    pub exit: Exit,
    pub self_lb_block: u8,
    pub sees_tunnels: bool,
    pub lro: Option<Lro>,
}

impl Tir {
    #[inline(always)]
    pub fn choose(&self, rqts: &Table<Rqt>, frame: Frame, exit: Exit) -> Option<RxTarget> {
        let (hash, hash_type) = if let Some(rss) = &self.rss { rss.hash(frame) } else { (0, 0) };
        let rq = match self.target {
            Target::Queue(number) => number,
            Target::Table(number) => rqts.get(number)?.choose(hash),
        };
        let Self { self_lb_block, sees_tunnels, lro, .. } = *self;
        Some(RxTarget { rq, hash, hash_type, exit, self_lb_block, sees_tunnels, lro })
    }
}

/// To be called when a TIR has been created, changed or destroyed.
fn update_loopback(tirs: &Table<Tir>, loopback: &mut Loopback) {
    loopback.wanted = tirs.iter().fold(0, |wanted, (_, tir)| wanted | tir.self_lb_block);
}

fn read_rss(command: &mut Command, context: Nested) -> Outcome<Option<Rss>> {
    let selectors = [tirc::RX_HASH_FIELD_SELECTOR_OUTER, tirc::RX_HASH_FIELD_SELECTOR_INNER];
    let [outer, inner] = selectors.map(|it| it.inside(context));
    // The model hashes one level only, as every driver asks. It leaves the other selector unread.
    let is_inner = inner.field(select::SELECTED_FIELDS).is_set(command.input());
    let at = |field| if is_inner { inner } else { outer }.field(field);
    let key = command.bytes(tirc::RX_HASH_TOEPLITZ_KEY.inside(context).bytes());
    let is_symmetric = command.flag(context.field(tirc::RX_HASH_SYMMETRIC));
    let is_v6 = HashL3(command.get8(at(select::L3_PROT_TYPE))) == HashL3::IPV6;
    let is_udp = HashL4(command.get8(at(select::L4_PROT_TYPE))) == HashL4::UDP;
    let transport = if is_udp { Transport::Udp } else { Transport::Tcp };
    let fields = command.get32(at(select::SELECTED_FIELDS));
    require(fields & !HASH_FIELDS == 0, "no such field to hash")?;
    let function = match HashFunction(command.get8(context.field(tirc::RX_HASH_FN))) {
        HashFunction::NONE => return Ok(None),
        HashFunction::INVERTED_XOR8 => Function::InvertedXor8,
        HashFunction::TOEPLITZ => Function::toeplitz(&key),
        _ => return Err(Refusal::bad_parameter("no such hash function")),
    };
    Ok(Some(Rss { function, is_symmetric, is_inner, is_v6, transport, fields }))
}

/// Linux's RDMA driver refuses the same.
fn check_level(rss: Option<&Rss>, sees_tunnels: bool) -> Outcome {
    let is_inner = rss.is_some_and(|rss| rss.is_inner);
    require(sees_tunnels || !is_inner, "inner headers are hashed only with tunneled_offload_en")
}

fn create(
    tirs: &mut Table<Tir>,
    loopback: &mut Loopback,
    hca: &mut Hca,
    command: &mut Command,
) -> Outcome {
    let at = |field| create_tir_in::CTX.field(field);
    let (target, used) = match Dispatch(command.get8(at(tirc::DISP_TYPE))) {
        Dispatch::DIRECT => {
            let number = command.get32(at(tirc::INLINE_RQN));
            (Target::Queue(number), Kind::Rq.id(number))
        }
        Dispatch::INDIRECT => {
            let number = command.get32(at(tirc::INDIRECT_TABLE));
            (Target::Table(number), Kind::Rqt.id(number))
        }
        _ => return Err(Refusal::bad_parameter("no such dispatch type")),
    };
    let self_lb_block = command.get8(at(tirc::SELF_LB_BLOCK));
    let (rss, lro) =
        (read_rss(command, create_tir_in::CTX)?, Lro::read(hca, command, create_tir_in::CTX)?);
    let has_tunnels = [offloads::TUNNEL_STATELESS_VXLAN, offloads::TUNNEL_STATELESS_GRE]
        .iter()
        .any(|&kind| hca.capabilities.ethernet(kind) != 0);
    let sees_tunnels = has_tunnels && command.flag(at(tirc::TUNNELED_OFFLOAD_EN));
    check_level(rss.as_ref(), sees_tunnels)?;
    let tir = Tir { target, rss, sees_tunnels, lro, self_lb_block };
    // DPDK makes the TIR that drops frames before it has a domain, and so names none.
    let domain = command.only(at(tirc::TRANSPORT_DOMAIN))?;
    let mut uses = vec![used];
    uses.extend((domain != 0).then(|| Kind::TransportDomain.id(domain)));
    let limit = hca.capabilities.limit(cmd_hca_cap::LOG_MAX_TIR);
    let number = hca.objects.create(tirs, tir, limit, uses)?;
    update_loopback(tirs, loopback);
    command.reply(create_tir_out::TIRN, number)
}

fn modify(
    tirs: &mut Table<Tir>,
    loopback: &mut Loopback,
    hca: &mut Hca,
    command: &mut Command,
) -> Outcome {
    let selected = |field| modify_tir_in::BITMASK.field(field);
    let changes_lro = command.flag(selected(modify_tir_bitmask::PACKET_MERGE));
    let lro = changes_lro.then(|| Lro::read(hca, command, modify_tir_in::CTX)).transpose()?;
    let changes_hash = command.flag(selected(modify_tir_bitmask::HASH));
    let rss = changes_hash.then(|| read_rss(command, modify_tir_in::CTX)).transpose()?;
    let modifiable = hca.capabilities.ethernet(offloads::SELF_LB_EN_MODIFIABLE) != 0;
    let changes_loopback = modifiable && command.flag(selected(modify_tir_bitmask::SELF_LB_EN));
    let self_lb_block =
        changes_loopback.then(|| command.get8(modify_tir_in::CTX.field(tirc::SELF_LB_BLOCK)));
    // Fields that are not selected may hold anything.
    command.bytes(modify_tir_in::CTX.bytes());
    let tir = hca.objects.get_mut(tirs, command.only(modify_tir_in::TIRN)?)?;
    if let Some(rss) = rss {
        check_level(rss.as_ref(), tir.sees_tunnels)?;
        tir.rss = rss;
    }
    tir.lro = lro.unwrap_or(tir.lro);
    tir.self_lb_block = self_lb_block.unwrap_or(tir.self_lb_block);
    update_loopback(tirs, loopback);
    Ok(())
}
