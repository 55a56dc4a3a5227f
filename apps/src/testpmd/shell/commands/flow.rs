//! The `flow` commands.

use cxpmd::{FlowId, Rss};

use super::super::grammar::{Arguments, Command};
use super::super::{Outcome, Shell};
use super::flow_rule;
use crate::Failure;
use crate::testpmd::ports::on_port;

pub const COMMANDS: &[Command] = &[
    Command::new(
        "flow create|validate PORT RULE...",
        "RULE is [priority N] ingress pattern ITEM / ... / end actions ACTION / ... / end, with \
         the items eth, vlan, ipv4, ipv6, ipv6_frag_ext, udp, tcp, icmp and icmp6, and the actions \
         queue, rss, drop, mark and count",
        create,
    )
    .completed_by(|arguments| {
        let _ = (arguments.optional(), arguments.optional());
        let _ = flow_rule::read(arguments, &Rss::default());
    }),
    Command::new("flow list PORT", "List the rules, by priority", list),
    Command::new("flow list PORT group 0", "The same", list),
    Command::new("flow query PORT RULE count", "Show what a rule has counted", query),
    Command::new("flow destroy PORT rule RULES...", "Destroy rules: N [rule N]", destroy),
    Command::new("flow flush PORT", "Destroy all rules", |shell, arguments| {
        let port = shell.port(arguments)?;
        port.port.flush_flows().map_err(on_port(port.number))
    }),
];

fn create(shell: &mut Shell, arguments: &mut Arguments) -> Outcome {
    let (only_validates, open) = (arguments.is("validate"), shell.port(arguments)?);
    let (number, port) = (open.number, &mut open.port);
    let (rule, outline) =
        flow_rule::read(arguments, &port.config().rss.clone().unwrap_or_default())?;
    if only_validates {
        port.validate_flow(&rule).map_err(on_port(number))?;
        writeln!(shell.out, "Flow rule validated");
    } else {
        let FlowId(id) = port.create_flow(&rule).map_err(on_port(number))?;
        shell.state.flow_outlines.insert((number, id), outline);
        writeln!(shell.out, "Flow rule #{id} created");
    }
    Ok(())
}

fn list(shell: &mut Shell, arguments: &mut Arguments) -> Outcome {
    let open = shell.port(arguments)?;
    let number = open.number;
    let mut rules: Vec<_> = open.port.flows().map(|(id, rule)| (rule.priority, id.0)).collect();
    rules.sort_unstable();
    if !rules.is_empty() {
        writeln!(shell.out, "ID\tGroup\tPrio\tAttr\tRule");
    }
    for (priority, id) in rules {
        let outline = shell.state.flow_outlines.get(&(number, id)).map_or("", String::as_str);
        writeln!(shell.out, "{id}\t0\t{priority}\ti--\t{outline}");
    }
    Ok(())
}

fn query(shell: &mut Shell, arguments: &mut Arguments) -> Outcome {
    let open = shell.port(arguments)?;
    let count = open.port.query_flow(FlowId(arguments.number()?)).map_err(on_port(open.number))?;
    let (hits, bytes) = (count.packets, count.bytes);
    writeln!(shell.out, "COUNT:\n hits_set: 1\n bytes_set: 1\n hits: {hits}\n bytes: {bytes}");
    Ok(())
}

fn destroy(shell: &mut Shell, arguments: &mut Arguments) -> Outcome {
    let (port, mut ids) = (shell.port(arguments)?.number, vec![arguments.number()?]);
    while arguments.keyword_or_end(&["rule"])?.is_some() {
        ids.push(arguments.number()?);
    }
    shell.each_port(vec![port], |open, out| {
        Failure::first_of(ids.iter().map(|&id| {
            open.port.destroy_flow(FlowId(id)).map_err(on_port(port))?;
            writeln!(out, "Flow rule #{id} destroyed");
            Ok(())
        }))
    })
}
