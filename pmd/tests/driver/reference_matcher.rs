//! What a list of rules does to a frame, found by searching the list. It works on a frame's fields,
//! and knows nothing of masks, tables or entries.

use std::net::IpAddr;

use cxpmd::{FlowDirection, FlowEdit, FlowPattern, FlowRule, FlowTarget, IpVersion, Masked, Rss};
use cxpmd::{TagKind, Tunnel};
use cxpmd_testkit::driver::sketch::{Above, CUSTOMER, SERVICE, Sketch, octets};

#[derive(Debug, Default, PartialEq)]
pub struct Outcome {
    pub queue: usize,
    pub mark: Option<u32>,
    pub is_flagged: bool,
    /// `None` for a fragment, whose hash is the card's affair.
    pub hash: Option<u32>,
    pub bytes: Vec<u8>,
}

pub struct Walk {
    /// `None` if the frame is dropped.
    pub outcome: Option<Outcome>,
    /// The indices of the rules that acted.
    pub hits: Vec<usize>,
}

/// `None` if two rules of one priority match, of which either may act. An ingress frame that no rule
/// of group 0 takes goes to queue 0, unless the port is `isolated`.
pub fn walk(
    rules: &[&FlowRule],
    direction: FlowDirection,
    isolated: bool,
    frame: &Sketch,
) -> Option<Walk> {
    let (mut frame, mut hits, mut outcome) = (frame.clone(), Vec::new(), Outcome::default());
    let (mut group, mut after) = (0, None);
    outcome.hash = Some(0);
    let arrives = loop {
        let is_next = |rule: &FlowRule| (rule.direction, rule.group) == (direction, group);
        let mut found: Vec<_> = (0..rules.len())
            .filter(|&at| is_next(rules[at]) && matches(&rules[at].pattern, &frame))
            .collect();
        // The rule that passed the frame on is among them, unless it has edited it.
        found.retain(|&at| hits.last() != Some(&at) && Some(rules[at].priority) >= after);
        found.sort_by_key(|&at| rules[at].priority);
        let Some(&first) = found.first() else {
            break direction == FlowDirection::Egress || (group == 0 && !isolated);
        };
        let rule = rules[first];
        let is_tied = found.get(1).is_some_and(|&second| rules[second].priority == rule.priority);
        (!is_tied && Some(rule.priority) != after).then_some(())?;
        hits.push(first);
        rule.edits.iter().for_each(|edit| apply(edit, &mut frame));
        if rule.flag || rule.mark.is_some() {
            (outcome.mark, outcome.is_flagged) = (rule.mark, true);
        }
        match &rule.target {
            FlowTarget::Pass => after = Some(rule.priority),
            FlowTarget::Jump(to) => (group, after) = (*to, None),
            target => {
                if let FlowTarget::Rss(rss) = target {
                    (outcome.queue, outcome.hash) = (rss.table[0], hash(rss, &frame));
                } else if let FlowTarget::Queue(queue) = target {
                    outcome.queue = *queue;
                }
                break *target != FlowTarget::Drop;
            }
        }
    };
    Some(Walk { outcome: arrives.then(|| Outcome { bytes: frame.bytes(), ..outcome }), hits })
}

/// A field that the frame lacks matches only a pattern that does not ask.
fn agrees<T: Into<u32> + Copy>(wanted: Option<Masked<T>>, found: Option<T>) -> bool {
    wanted.is_none_or(|it| {
        found.is_some_and(|found| (found.into() ^ it.value.into()) & it.mask.into() == 0)
    })
}

fn bytes_agree(value: &[u8], mask: &[u8], found: &[u8]) -> bool {
    value.len() == found.len() && (0..found.len()).all(|at| (value[at] ^ found[at]) & mask[at] == 0)
}

fn tag_agrees(
    is_there: Option<bool>,
    kind: Option<TagKind>,
    tci: Option<Masked<u16>>,
    found: Option<&[u16; 2]>,
) -> bool {
    let is_kind = |&[own, _]: &[u16; 2]| match kind.unwrap_or(TagKind::Customer) {
        TagKind::Customer => own == CUSTOMER,
        TagKind::Service => own == SERVICE,
        _ => true,
    };
    match is_there.or((kind.is_some() || tci.is_some()).then_some(true)) {
        Some(true) => found.is_some_and(is_kind) && agrees(tci, found.map(|tag| tag[1])),
        wanted => wanted.is_none() || found.is_none(),
    }
}

pub fn matches(it: &FlowPattern, frame: &Sketch) -> bool {
    let macs = [it.dst_mac, it.src_mac].into_iter().enumerate();
    let wants_two = it.second_tagged == Some(true)
        || it.second_tag_kind.is_some()
        || it.second_vlan_tci.is_some();
    let first_kind = it.tag_kind.or(wants_two.then_some(TagKind::Either));
    let wants_ethernet = it.tagged.or(it.second_tagged).is_some();
    let link = macs.into_iter().all(|(at, wanted)| {
        wanted.is_none_or(|mac| {
            frame.macs.is_some_and(|own| bytes_agree(&mac.value.0, &mac.mask.0, &own[at]))
        })
    }) && (frame.macs.is_some() || !wants_ethernet)
        && agrees(it.ether_type, Some(frame.ether_type()))
        && tag_agrees(it.tagged, first_kind, it.vlan_tci, frame.tags.first())
        && tag_agrees(it.second_tagged, it.second_tag_kind, it.second_vlan_tci, frame.tags.get(1));

    let address = |wanted: Option<Masked<IpAddr>>, at: usize| {
        wanted.is_none_or(|ip| {
            bytes_agree(&octets(ip.value), &octets(ip.mask), &octets(frame.ends[at].ip()))
        })
    };
    let network =
        it.ip_version.is_none_or(|version| (version == IpVersion::V4) == frame.ends[0].is_ipv4())
            && address(it.src_ip, 0)
            && address(it.dst_ip, 1)
            && agrees(it.ip_protocol, Some(frame.protocol()))
            && agrees(it.traffic_class, Some(frame.class))
            && agrees(it.hop_limit, Some(frame.hop_limit))
            && it.fragment.is_none_or(|is| is == frame.is_fragment);

    let above = Some(&frame.above).filter(|_| !frame.is_fragment);
    let ports =
        [(it.src_port, &it.src_ports), (it.dst_port, &it.dst_ports)].into_iter().zip(frame.ends);
    let (flags, icmp) = match above {
        Some(&Above::Tcp { flags, .. }) => (Some(flags), None),
        Some(&Above::Icmp { kind, code }) => (None, Some((kind, code))),
        _ => (None, None),
    };
    let transport = ports.into_iter().all(|((port, range), end)| {
        let own = above.map(|_| end.port());
        agrees(port, own)
            && range.as_ref().is_none_or(|range| own.is_some_and(|own| range.contains(&own)))
    }) && agrees(it.tcp_flags, flags)
        && agrees(it.icmp_type, icmp.map(|it| it.0))
        && agrees(it.icmp_code, icmp.map(|it| it.1));

    link && network && transport && it.tunnel.is_none_or(|tunnel| tunnel_matches(it, tunnel, above))
}

fn tunnel_matches(it: &FlowPattern, tunnel: Tunnel, above: Option<&Above>) -> bool {
    let Some(Above::Tunnel { kind, id, has_checksum, inner }) = above else { return false };
    *kind == tunnel
        && agrees(it.tunnel_id, *id)
        && agrees(it.tunnel_protocol, Some(inner.carried_type()))
        && agrees(
            it.gre_flags,
            Some(u16::from(*has_checksum) << 15 | u16::from(id.is_some()) << 13),
        )
        && it.inner.as_ref().is_none_or(|pattern| matches(pattern, inner))
}

/// Tunnels that are added have the headers of [`Sketch::inside`].
pub fn apply(edit: &FlowEdit, frame: &mut Sketch) {
    match *edit {
        FlowEdit::Decapsulate => *frame = frame.inner().unwrap().clone(),
        FlowEdit::DecapsulateIp(ref header) => {
            let macs = [0, 6].map(|at| header[at..at + 6].try_into().unwrap());
            *frame =
                frame.inner().unwrap().with(|it| (it.macs, it.tags) = (Some(macs), Vec::new()));
        }
        FlowEdit::PopVlan => _ = frame.tags.remove(0),
        FlowEdit::PushVlan(kind, tci) => {
            frame.tags.insert(0, [if kind == TagKind::Service { SERVICE } else { CUSTOMER }, tci]);
        }
        FlowEdit::SetVlanId(id) => frame.tags[0][1] = frame.tags[0][1] & 0xf000 | id,
        FlowEdit::SetDstMac(mac) => frame.macs.as_mut().unwrap()[0] = mac.0,
        FlowEdit::SetSrcMac(mac) => frame.macs.as_mut().unwrap()[1] = mac.0,
        FlowEdit::SetSrcIp(ip) => frame.ends[0].set_ip(ip),
        FlowEdit::SetDstIp(ip) => frame.ends[1].set_ip(ip),
        FlowEdit::SetSrcPort(port) if !frame.is_fragment => frame.ends[0].set_port(port),
        FlowEdit::SetDstPort(port) if !frame.is_fragment => frame.ends[1].set_port(port),
        FlowEdit::SetDscp(dscp) => frame.class = dscp << 2 | frame.class & 3,
        FlowEdit::SetHopLimit(limit) => frame.hop_limit = limit,
        FlowEdit::DecrementHopLimit => frame.hop_limit = frame.hop_limit.wrapping_sub(1),
        FlowEdit::Encapsulate(_) => *frame = frame.clone().inside(Tunnel::Vxlan, false),
        FlowEdit::EncapsulateIp(_) => {
            *frame = frame.with(|it| it.macs = None).inside(Tunnel::Gre, true)
        }
        _ => {}
    }
}

/// Toeplitz's hash of addresses and any ports.
pub fn hash(rss: &Rss, frame: &Sketch) -> Option<u32> {
    (!frame.is_fragment).then_some(())?;
    let hashed = frame.inner().filter(|_| rss.inner).unwrap_or(frame);
    let ports = hashed.ends.iter().filter(|_| [6, 17].contains(&hashed.protocol()));
    let addresses = hashed.ends.iter().flat_map(|end| octets(end.ip()));
    let input: Vec<_> = addresses.chain(ports.flat_map(|end| end.port().to_be_bytes())).collect();
    let bit = |bytes: &[u8], at: usize| u32::from(bytes[at / 8] >> (7 - at % 8) & 1);
    let window =
        |start: usize| (start..start + 32).fold(0, |word, at| word << 1 | bit(&rss.key, at));
    let set = (0..input.len() * 8).filter(|&at| bit(&input, at) == 1);
    (!hashed.is_fragment).then(|| set.map(window).fold(0, |hash, word| hash ^ word))
}
