//! Turning a rule's edits into the card's actions, and refusing those that it would get wrong.

use std::fmt::Display;
use std::net::IpAddr;

use cxpmd_mem::raw;
use cxpmd_prm::{
    ActionInField as Field, ActionType, Bits, ReformatType, flow_table_nic_cap,
    flow_table_prop_layout as table, fte_match_set_lyr_2_4 as headers, set_action_in,
};

use super::compile::{Compiled, second_tag};
use super::contexts::{Context, HeaderAction};
use super::support::Support;
use super::{FlowEdit, FlowPattern, TagKind};
use crate::error::{Error, Result};
use crate::eth::config::check_vlan;
use crate::port::steering::matching::{Level, Match, TCP, UDP};
use crate::port::{IpVersion, MacAddress};

const VLAN_ID: u32 = 0xfff;
const MAX_DSCP: u8 = 63;
/// The lengths of an Ethernet header without a tag and with one.
const ETHERNET_LENS: [usize; 2] = [14, 18];

/// What the entries of a rule do to their frames.
#[derive(Default)]
pub(super) struct EditPlan {
    pub decapsulates: bool,
    pub pops_tag: bool,
    pub modify_header: Option<Context>,
    pub pushed_tag: Option<u32>,
    pub reformat: Option<Context>,
    /// Whether its frames leave their tunnel, in either way.
    pub leaves_tunnel: bool,
    pub encapsulates: bool,
}

struct Planner<'a> {
    plan: EditPlan,
    actions: Vec<HeaderAction>,
    pattern: &'a Compiled,
    support: Support<'a>,
    /// Which headers of the pattern are now the frame's outer ones.
    level: Level,
    /// After `DecapsulateIp`, whether its new header has a tag.
    has_new_tag: Option<bool>,
    has_set_vlan: bool,
}

fn ensure(holds: bool, otherwise: impl Display) -> Result<()> {
    if holds { Ok(()) } else { Err(Error::Config(format!("the flow rule {otherwise}"))) }
}

fn in_order(holds: bool, what: &str) -> Result<()> {
    let advice = "which the card cannot do in one rule; jump to a group that does the rest";
    ensure(holds, format_args!("{what}, {advice}"))
}

impl EditPlan {
    pub fn new(
        edits: &[FlowEdit],
        (given, pattern): (&FlowPattern, &Compiled),
        support: Support,
    ) -> Result<Self> {
        let mut planner = Planner {
            plan: Self::default(),
            actions: Vec::new(),
            pattern,
            support,
            level: Level::Outer,
            has_new_tag: None,
            has_set_vlan: false,
        };
        for (index, edit) in edits.iter().enumerate() {
            in_order(!planner.plan.encapsulates, "edits a frame that it has encapsulated")?;
            if matches!(edit, FlowEdit::Decapsulate | FlowEdit::DecapsulateIp(_)) {
                in_order(index == 0, "decapsulates after another edit")?;
                ensure(given.tunnel.is_some(), "decapsulates, and its pattern has no tunnel")?;
                (planner.plan.leaves_tunnel, planner.level) = (true, Level::Inner);
            }
            planner.add(edit)?;
        }
        planner.finish()
    }

    pub fn reformats(&self) -> bool {
        self.decapsulates || self.reformat.is_some()
    }

    pub fn contexts(&self) -> impl Iterator<Item = &Context> {
        self.modify_header.iter().chain(&self.reformat)
    }
}

impl Planner<'_> {
    fn add(&mut self, edit: &FlowEdit) -> Result<()> {
        match *edit {
            FlowEdit::Decapsulate => {
                let why = "leaves a tunnel's Ethernet frame, and its pattern allows other payloads";
                ensure(self.pattern.carries_ethernet, why)?;
                self.plan.decapsulates = true;
                self.support.require(table::DECAP, "decapsulate")?;
            }
            FlowEdit::DecapsulateIp(ref header) => self.decapsulate_ip(header)?,
            FlowEdit::PopVlan => {
                let is_first = !self.plan.pops_tag && self.plan.pushed_tag.is_none();
                in_order(is_first && !self.has_set_vlan, "pops a tag after another edit of tags")?;
                ensure(self.has_tag(), "pops a tag, and its pattern does not want one")?;
                self.plan.pops_tag = true;
                self.support.require(table::POP_VLAN, "pop a VLAN tag")?;
            }
            FlowEdit::PushVlan(kind, tci) => {
                in_order(self.plan.pushed_tag.is_none(), "pushes two tags")?;
                ensure(kind != TagKind::Either, "pushes a tag, and does not say of which kind")?;
                let ether_type = if kind == TagKind::Service { 0x88a8 } else { 0x8100 };
                self.plan.pushed_tag = Some(ether_type << 16 | u32::from(tci));
                self.support.require(table::PUSH_VLAN, "push a VLAN tag")?;
            }
            FlowEdit::SetVlanId(id) => self.set_vlan(id)?,
            FlowEdit::SetSrcMac(mac) => {
                self.set_mac([Field::OUT_SMAC_47_16, Field::OUT_SMAC_15_0], mac)
            }
            FlowEdit::SetDstMac(mac) => {
                self.set_mac([Field::OUT_DMAC_47_16, Field::OUT_DMAC_15_0], mac)
            }
            FlowEdit::SetSrcIp(ip) => {
                self.set_ip([Field::OUT_SIPV4, Field::OUT_SIPV6_127_96], ip)?
            }
            FlowEdit::SetDstIp(ip) => {
                self.set_ip([Field::OUT_DIPV4, Field::OUT_DIPV6_127_96], ip)?
            }
            FlowEdit::SetDscp(dscp) => {
                ensure(
                    dscp <= MAX_DSCP,
                    format_args!("sets DSCP {dscp}, above the highest, {MAX_DSCP}"),
                )?;
                let is_ip = self.pattern.variants.iter().all(|it| it.version(self.level).is_some());
                ensure(is_ip, "sets the DSCP, and its pattern is not for IP")?;
                self.set(Field::OUT_IP_DSCP, headers::IP_DSCP.width, dscp.into())
            }
            FlowEdit::SetHopLimit(limit) => self.set(self.hop_limit()?, 8, limit.into()),
            FlowEdit::DecrementHopLimit => {
                self.actions.push(action(ActionType::ADD, self.hop_limit()?, 0, u8::MAX.into()));
            }
            FlowEdit::SetSrcPort(port) => {
                self.set_port([Field::OUT_TCP_SPORT, Field::OUT_UDP_SPORT], port)?
            }
            FlowEdit::SetDstPort(port) => {
                self.set_port([Field::OUT_TCP_DPORT, Field::OUT_UDP_DPORT], port)?
            }
            FlowEdit::Encapsulate(ref outer) => {
                self.support.require(table::REFORMAT, "encapsulate")?;
                self.encapsulate(ReformatType::L2_TO_L2_TUNNEL, outer)?;
            }
            FlowEdit::EncapsulateIp(ref outer) => {
                self.support.require(table::REFORMAT_L2_TO_L3_TUNNEL, "encapsulate IP")?;
                self.encapsulate(ReformatType::L2_TO_L3_TUNNEL, outer)?;
            }
        }
        Ok(())
    }

    /// The value that a field has in all the rule's frames.
    fn known(&self, field: Bits) -> Option<u64> {
        let mut values = self.pattern.variants.iter().map(|it| it.get(self.level.at(field)));
        let first = values.next()?;
        first.filter(|_| values.all(|value| value == first))
    }

    fn version(&self) -> Option<IpVersion> {
        self.known(headers::ETHERTYPE).and_then(|_| self.pattern.variants[0].version(self.level))
    }

    /// Whether the frames have a tag, after any that is popped.
    fn has_tag(&self) -> bool {
        let first = [headers::CVLAN_TAG, headers::SVLAN_TAG].map(|field| self.level.at(field));
        let [_, second @ ..] = second_tag(self.level);
        let kinds = if self.plan.pops_tag { second } else { first };
        let is_tagged = |frames: &Match| kinds.iter().any(|kind| kind.is_set(&frames.value));
        let by_pattern = || self.pattern.variants.iter().all(is_tagged);
        self.has_new_tag.map_or_else(by_pattern, |has_one| has_one && !self.plan.pops_tag)
    }

    fn set(&mut self, field: Field, width: usize, value: u32) {
        self.actions.push(action(ActionType::SET, field, width, value));
    }

    fn set_vlan(&mut self, id: u16) -> Result<()> {
        check_vlan(id)?;
        if let Some(tag) = &mut self.plan.pushed_tag {
            *tag = *tag & !VLAN_ID | u32::from(id);
            return Ok(());
        }
        ensure(self.has_tag(), "sets a VLAN id, and its pattern does not want a tag")?;
        self.has_set_vlan = true;
        self.set(Field::OUT_FIRST_VID, headers::FIRST_VID.width, id.into());
        Ok(())
    }

    fn set_mac(&mut self, [high, low]: [Field; 2], address: MacAddress) {
        self.set(high, 32, (address.to_bits() >> 16) as u32);
        self.set(low, 16, (address.to_bits() as u16).into());
    }

    fn set_ip(&mut self, [v4, first_of_v6]: [Field; 2], address: IpAddr) -> Result<()> {
        let why = format_args!(
            "sets the address {address}, and its pattern is not for that version of IP"
        );
        ensure(self.version() == Some(IpVersion::of(address)), why)?;
        match address {
            IpAddr::V4(address) => self.set(v4, 32, address.to_bits()),
            IpAddr::V6(address) => (0..4).for_each(|word| {
                let value = address.to_bits() >> (96 - 32 * word);
                self.set(Field(first_of_v6.0 + word), 32, value as u32)
            }),
        }
        Ok(())
    }

    fn hop_limit(&self) -> Result<Field> {
        let version = self.version();
        ensure(version.is_some(), "changes the hop limit, and its pattern has no version of IP")?;
        Ok(if version == Some(IpVersion::V4) {
            Field::OUT_IP_TTL
        } else {
            Field::OUT_IPV6_HOPLIMIT
        })
    }

    fn set_port(&mut self, [tcp, udp]: [Field; 2], port: u16) -> Result<()> {
        let is = |protocol: u8| self.known(headers::IP_PROTOCOL) == Some(protocol.into());
        ensure(is(TCP) || is(UDP), "sets a port, and its pattern is for neither TCP nor UDP")?;
        self.set(if is(TCP) { tcp } else { udp }, 16, port.into());
        Ok(())
    }

    fn decapsulate_ip(&mut self, header: &[u8]) -> Result<()> {
        self.support.require(table::REFORMAT_L3_TUNNEL_TO_L2, "decapsulate IP")?;
        let why = "decapsulates IP, and its pattern has no version of the inner IP";
        ensure(self.version().is_some(), why)?;
        let wanted = self.version().map(|version| (version.ether_type(), header.len()));
        let is_sound =
            ETHERNET_LENS.contains(&header.len()) && raw::network_header(header) == wanted;
        let why = "gives an IP packet an Ethernet header that is not of its type, or has two tags";
        ensure(is_sound, why)?;
        self.has_new_tag = Some(header.len() > ETHERNET_LENS[0]);
        self.reformat(ReformatType::L3_TUNNEL_TO_L2, header.to_vec())
    }

    fn encapsulate(&mut self, kind: ReformatType, outer: &[u8]) -> Result<()> {
        in_order(self.plan.reformat.is_none(), "decapsulates IP and encapsulates")?;
        if !self.support.caps.flow_table.has(flow_table_nic_cap::ENCAP_GENERAL_HEADER) {
            let why = "this card cannot encapsulate: it lacks encap_general_header";
            return Err(Error::Unsupported(why.into()));
        }
        let mut outer = outer.to_vec();
        raw::prepare_encapsulation(&mut outer)
            .or_else(|why| ensure(false, format_args!("encapsulates in headers that {why}")))?;
        self.plan.encapsulates = true;
        self.reformat(kind, outer)
    }

    fn reformat(&mut self, kind: ReformatType, headers: Vec<u8>) -> Result<()> {
        let most = self.support.caps.flow_table.get(flow_table_nic_cap::MAX_ENCAP_HEADER_SIZE);
        if headers.len() > most as usize {
            return Err(Error::Unsupported(format!(
                "this card cannot add {} bytes of headers: its max_encap_header_size is {most}",
                headers.len()
            )));
        }
        self.plan.reformat = Some(Context::Reformat(kind, headers));
        Ok(())
    }

    fn finish(self) -> Result<EditPlan> {
        let Self { mut plan, actions, support, .. } = self;
        let (modifies, retags) = (!actions.is_empty(), plan.pops_tag || plan.pushed_tag.is_some());
        for (is_needed, property, action) in [
            (modifies, table::MAX_MODIFY_HEADER_ACTIONS, "rewrite headers"),
            (modifies && retags, table::MODIFY_AND_VLAN_ACTION, "both rewrite and retag"),
            (plan.reformats() && retags, table::REFORMAT_AND_VLAN_ACTION, "both tunnel and retag"),
            (
                plan.reformats() && modifies,
                table::REFORMAT_AND_MODIFY_ACTION,
                "both tunnel and rewrite",
            ),
        ] {
            is_needed.then(|| support.require(property, action)).transpose()?;
        }
        let most = support.offers(table::MAX_MODIFY_HEADER_ACTIONS) as usize;
        if actions.len() > most {
            return Err(Error::Unsupported(format!(
                "this card cannot rewrite {} words in one rule: its max_modify_header_actions is \
                 {most}",
                actions.len()
            )));
        }
        plan.modify_header = modifies.then_some(Context::ModifyHeader(support.direction, actions));
        Ok(plan)
    }
}

fn action(kind: ActionType, field: Field, width: usize, value: u32) -> HeaderAction {
    let mut action = [0; set_action_in::BYTES];
    set_action_in::ACTION_TYPE.set(&mut action, kind);
    set_action_in::FIELD.set(&mut action, field);
    set_action_in::LENGTH.set(&mut action, width as u64 % u64::from(u32::BITS));
    set_action_in::DATA.set(&mut action, value);
    action
}
