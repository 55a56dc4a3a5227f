//! The words of testpmd's flow grammar that cxpmd does not take, each with its reason.

use super::Outcome;
use super::grammar::{Arguments, bad_arguments};

/// Words, and why they are refused.
type Refusals = &'static [(&'static [&'static str], &'static str)];

const METERS: &str = "cxpmd has no meters";
const TRANSFER: &str = "cxpmd has no transfer rules, which steer between functions in the e-switch";
const TEMPLATES: &str = "cxpmd has no templates; `flow queue` and `flow push` take whole rules";
const INDIRECT: &str = "cxpmd has no indirect actions; rules share what they can by themselves";
const METADATA: &str = "cxpmd has no metadata registers; use `mark`";
const OFFLOADS: &str = "cxpmd has no such offload";

pub const ATTRIBUTES: Refusals = &[
    (&["transfer"], TRANSFER),
    (&["template_table", "pattern_template", "actions_template"], TEMPLATES),
    (&["tunnel_set", "tunnel_match"], "cxpmd has no tunnel helpers; match the tunnel's items"),
];

#[rustfmt::skip]
pub const ITEMS: Refusals = &[
    (&["represented_port", "port_representor", "port_id", "phy_port", "pf", "vf"], TRANSFER),
    (&["meter"], METERS),
    (&["meta", "tag", "mark"], "cxpmd matches only headers"),
    (&["conntrack", "integrity"], OFFLOADS),
    (
        &[
            "mpls", "vxlan-gpe", "geneve-opt", "gre_option", "gtp", "gtpc", "gtpu", "gtp_psc", "esp",
            "ah", "pfcp", "l2tpv2", "l2tpv3oip", "ppp", "pppoes", "pppoed", "ecpri", "arp_eth_ipv4",
            "ipv6_ext", "ipv6_routing_ext", "ib_bth", "raw", "flex", "any",
        ],
        "cxpmd does not match that header; `eth type` and `ipv4 proto` match what announces one",
    ),
];

#[rustfmt::skip]
pub const ACTIONS: Refusals = &[
    (&["represented_port", "port_representor", "port_id", "phy_port", "pf", "vf"], TRANSFER),
    (&["meter", "meter_mark", "color"], METERS),
    (&["indirect", "indirect_list"], INDIRECT),
    (&["set_meta", "set_tag"], METADATA),
    (&["sample", "conntrack", "security", "nat64", "mac_swap", "send_to_kernel"], OFFLOADS),
    (&["inc_tcp_seq", "dec_tcp_seq", "inc_tcp_ack", "dec_tcp_ack"], "cxpmd does not change TCP's numbers"),
    (
        &["mplsogre_encap", "mplsogre_decap", "mplsoudp_encap", "mplsoudp_decap", "of_pop_mpls", "of_push_mpls"],
        "cxpmd has no MPLS",
    ),
];

/// Whole commands, by a word among their first three.
const COMMANDS: Refusals = &[
    (&["meter"], METERS),
    (&["configure", "pattern_template", "actions_template", "template_table", "pull"], TEMPLATES),
    (&["indirect_action"], INDIRECT),
    (&["hairpin"], "cxpmd has no hairpin queues"),
];

fn reason(word: &str, refusals: Refusals) -> Option<String> {
    let (_, why) =
        refusals.iter().find(|(words, _)| words.iter().any(|it| it.eq_ignore_ascii_case(word)))?;
    Some(format!("`{word}` is not supported: {why}"))
}

/// An error if the next word, which is left to be read, is among `refusals`.
pub fn check(words: &mut Arguments, refusals: Refusals) -> Outcome {
    words
        .peek()
        .and_then(|word| reason(word, refusals))
        .map_or(Ok(()), |why| Err(bad_arguments(why)))
}

/// Why a line that spells no command is refused, if that is known.
pub fn of_command(words: &[&str]) -> Option<String> {
    let queued = words.iter().filter(|_| words.starts_with(&["flow", "queue"])).take(8);
    words.iter().take(3).chain(queued).find_map(|word| reason(word, COMMANDS))
}
