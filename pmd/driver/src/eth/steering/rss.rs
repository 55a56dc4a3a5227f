//! Receive interfaces (TIRs). Each hashes one set of header fields, so every kind of traffic
//! needs its own, and rules that lead there.

use std::sync::Arc;

use cxpmd_prm::{
    Dispatch, HashField, HashFunction, HashL3, HashL4, Opcode, create_rqt_in, create_rqt_out,
    create_tir_in, create_tir_out, destroy_rqt_in, destroy_tir_in,
    fte_match_set_lyr_2_4 as headers, rq_num, rqtc, rx_hash_field_select as select, tirc,
};

use super::table::Match;
use crate::control::{Object, Recipe};
use crate::firmware::Command;
use crate::resources::Function;
use crate::{Result, Rss};

/// Enough entries that any number of queues gets nearly equal shares.
const TABLE_ENTRIES: usize = 512;
const NETWORKS: [(HashL3, u16); 2] = [(HashL3::IPV4, 0x0800), (HashL3::IPV6, 0x86dd)];
const TCP: (HashL4, u8) = (HashL4::TCP, 6);
const UDP: (HashL4, u8) = (HashL4::UDP, 17);

/// One kind of traffic, and the interface that spreads it.
pub(super) struct Class {
    pub frames: Match,
    pub interface: Arc<Object>,
}

/// The classes that together take all traffic, the most specific first.
pub(super) fn create_classes(
    function: &Function,
    domain: &Arc<Object>,
    queues: &[Arc<Object>],
    rss: Option<&Rss>,
) -> Result<Vec<Class>> {
    let mut classes = Vec::new();
    if let Some(rss) = rss {
        let table = create_table(function, queues)?;
        let transports = [rss.tcp.then_some(TCP), rss.udp.then_some(UDP)];
        for transport in transports.into_iter().flatten().map(Some).chain([None]) {
            for (network, ethertype) in NETWORKS {
                let mut frames = Match::ANY.exactly(headers::ETHERTYPE, ethertype);
                if let Some((_, protocol)) = transport {
                    frames = frames.exactly(headers::IP_PROTOCOL, protocol);
                }
                let interface = create_interface(domain, &table, |context| {
                    hash_over(context, &table, rss, network, transport.map(|(kind, _)| kind));
                })?;
                classes.push(Class { frames, interface });
            }
        }
    }
    let interface = create_interface(domain, &queues[0], |context| {
        tirc::DISP_TYPE.set(context, Dispatch::DIRECT);
        tirc::INLINE_RQN.set(context, queues[0].number());
    })?;
    classes.push(Class { frames: Match::ANY, interface });
    Ok(classes)
}

fn hash_over(
    context: &mut [u8],
    table: &Object,
    rss: &Rss,
    network: HashL3,
    transport: Option<HashL4>,
) {
    tirc::DISP_TYPE.set(context, Dispatch::INDIRECT);
    tirc::INDIRECT_TABLE.set(context, table.number());
    tirc::RX_HASH_FN.set(context, HashFunction::TOEPLITZ);
    tirc::RX_HASH_TOEPLITZ_KEY.bytes().set(context, &rss.key);
    let bit = |field: HashField| 1u32 << field.0;
    let addresses = bit(HashField::SRC_IP) | bit(HashField::DST_IP);
    let ports = transport.map_or(0, |_| bit(HashField::L4_SPORT) | bit(HashField::L4_DPORT));
    let selector = tirc::RX_HASH_FIELD_SELECTOR_OUTER.of_mut(context);
    select::L3_PROT_TYPE.set(selector, network);
    select::L4_PROT_TYPE.set(selector, transport.unwrap_or_default());
    select::SELECTED_FIELDS.set(selector, addresses | ports);
}

fn create_interface(
    domain: &Arc<Object>,
    target: &Arc<Object>,
    fill: impl FnOnce(&mut [u8]),
) -> Result<Arc<Object>> {
    let mut create = Command::new(Opcode::CREATE_TIR, create_tir_in::BYTES)
        .with(create_tir_in::CTX.field(tirc::TRANSPORT_DOMAIN), domain.number());
    fill(create_tir_in::CTX.of_mut(&mut create.input));
    Recipe::new(create, Command::new(Opcode::DESTROY_TIR, destroy_tir_in::BYTES))
        .numbered(create_tir_out::TIRN, destroy_tir_in::TIRN)
        .needs(domain)
        .needs(target)
        .create(domain.control())
}

/// The indirection table, with the queues in turn.
fn create_table(function: &Function, queues: &[Arc<Object>]) -> Result<Arc<Object>> {
    let most = function.capabilities().limits().max_rx_queues;
    let entries = TABLE_ENTRIES.max(queues.len().next_power_of_two()).min(most);
    let mut create =
        Command::new(Opcode::CREATE_RQT, create_rqt_in::BYTES + entries * rq_num::BYTES);
    let context = create_rqt_in::RQT_CONTEXT.of_mut(&mut create.input);
    rqtc::RQT_MAX_SIZE.set(context, entries as u64);
    rqtc::RQT_ACTUAL_SIZE.set(context, entries as u64);
    for (index, queue) in queues.iter().cycle().take(entries).enumerate() {
        rqtc::RQ_NUM.at(index).field(rq_num::RQ_NUM).set(context, queue.number());
    }
    let recipe = Recipe::new(create, Command::new(Opcode::DESTROY_RQT, destroy_rqt_in::BYTES))
        .numbered(create_rqt_out::RQTN, destroy_rqt_in::RQTN);
    queues.iter().fold(recipe, Recipe::needs).create(&function.control)
}
