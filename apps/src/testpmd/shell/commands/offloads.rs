//! What the card does to frames: checksums, segmentation, tags and timestamps.

use super::super::grammar::{Arguments, Command, bad_arguments};
use super::super::{Outcome, Shell};
use super::filters::vlan_id;
use crate::Failure;
use crate::testpmd::modes::Offloads;

pub const COMMANDS: &[Command] = &[
    Command::new(
        "csum set ip|tcp|udp|sctp|outer-ip|outer-udp hw|sw PORT",
        "Whether the card or software makes that checksum in csum mode",
        set_checksum,
    ),
    Command::new("csum show PORT", "Show those choices", |shell, arguments| {
        let port = shell.port(arguments)?.number;
        show_checksums(shell, port)
    }),
    Command::new(
        "csum mac-swap on|off PORT",
        "Whether csum mode addresses frames as mac mode does, which is the default",
        |shell, arguments| {
            let keep = arguments.is("off");
            change(shell, arguments.number()?, |it| it.keep_addresses = keep)
        },
    ),
    Command::new(
        "tso set BYTES PORT",
        "Have csum mode cut TCP packets into segments of that payload; 0 is off",
        set_tso,
    ),
    Command::new("tso show PORT", "Show that size", |shell, arguments| {
        let port = shell.port(arguments)?.number;
        show_tso(shell, port)
    }),
    Command::new("tx_vlan set PORT VLAN", "Tag every frame that is sent", |shell, arguments| {
        let (port, vlan) = (arguments.number()?, arguments.value(vlan_id)?);
        change(shell, port, |it| it.vlan = Some(vlan))
    }),
    Command::new("tx_vlan reset PORT", "Stop doing so", |shell, arguments| {
        change(shell, arguments.number()?, |it| it.vlan = None)
    }),
    Command::new(
        "port config PORT|all rx_offload vlan_strip|vlan_filter|scatter|timestamp|ipv4_cksum|tcp_cksum|udp_cksum|rss_hash on|off",
        "A receive offload; the last four are always on",
        set_rx_offload,
    ),
    Command::new(
        "port config PORT|all tx_offload ipv4_cksum|tcp_cksum|udp_cksum|vlan_insert|tcp_tso|multi_segs|mbuf_fast_free on|off",
        "A send offload; the last four need no turning on",
        set_tx_offload,
    ),
];

fn change(shell: &mut Shell, port: usize, change: impl FnOnce(&mut Offloads)) -> Outcome {
    change(&mut shell.session.ports.get_mut(port)?.offloads);
    shell.session.refresh()
}

fn set_checksum(shell: &mut Shell, arguments: &mut Arguments) -> Outcome {
    let (header, by_card, port) = (arguments.word()?, arguments.is("hw"), arguments.number()?);
    if by_card && !["ip", "tcp", "udp"].contains(&header) {
        return Err(bad_arguments(format_args!("cxpmd does not offload the {header} checksum")));
    }
    change(shell, port, |it| match header {
        "ip" => it.ip_checksum = by_card,
        "tcp" => it.tcp_checksum = by_card,
        "udp" => it.udp_checksum = by_card,
        _ => {}
    })?;
    show_checksums(shell, port)
}

fn show_checksums(shell: &mut Shell, port: usize) -> Outcome {
    let Offloads { ip_checksum, udp_checksum, tcp_checksum, .. } =
        shell.session.ports.get(port)?.offloads;
    writeln!(shell.out, "Parse tunnel is off");
    for (header, by_card) in [("IP", ip_checksum), ("UDP", udp_checksum), ("TCP", tcp_checksum)] {
        writeln!(shell.out, "{header} checksum offload is {}", if by_card { "hw" } else { "sw" });
    }
    Ok(())
}

fn set_tso(shell: &mut Shell, arguments: &mut Arguments) -> Outcome {
    let (size, port) = (arguments.number::<u16>()?, shell.port(arguments)?);
    let (number, mtu) = (port.number, port.port.config().mtu);
    if size > 0 && port.device.limits().max_tso_len == 0 {
        return Err(Failure::Usage(format!("port {number} does not support TSO")));
    }
    if usize::from(size) > mtu {
        return Err(bad_arguments(format_args!(
            "segments of {size} bytes exceed the MTU of {mtu}"
        )));
    }
    change(shell, number, |it| it.tso_size = size)?;
    show_tso(shell, number)
}

fn show_tso(shell: &mut Shell, port: usize) -> Outcome {
    match shell.session.ports.get(port)?.offloads.tso_size {
        0 => writeln!(shell.out, "TSO for non-tunneled packets is disabled"),
        size => writeln!(shell.out, "TSO segment size for non-tunneled packets is {size}"),
    }
    Ok(())
}

fn set_rx_offload(shell: &mut Shell, arguments: &mut Arguments) -> Outcome {
    let (ports, name, is_on) =
        (shell.port_numbers(arguments)?, arguments.word()?, arguments.is("on"));
    let session = &mut shell.session;
    Failure::first_of(ports.into_iter().map(|port| match name {
        "vlan_strip" => session.ports.get_mut(port)?.configure(|it| it.strip_vlan = is_on),
        "vlan_filter" => session.ports.get_mut(port)?.configure(|it| it.vlan_filter = is_on),
        "scatter" => session.rebuild_port(port, |it| it.scatter = is_on),
        "timestamp" => session.rebuild_port(port, |it| it.timestamps = is_on),
        _ => Ok(()),
    }))
}

fn set_tx_offload(shell: &mut Shell, arguments: &mut Arguments) -> Outcome {
    let (ports, name, is_on) =
        (shell.port_numbers(arguments)?, arguments.word()?, arguments.is("on"));
    let set = |offloads: &mut Offloads| match (name, is_on) {
        ("ipv4_cksum", _) => offloads.ip_checksum = is_on,
        ("tcp_cksum", _) => offloads.tcp_checksum = is_on,
        ("udp_cksum", _) => offloads.udp_checksum = is_on,
        ("vlan_insert", false) => offloads.vlan = None,
        ("tcp_tso", false) => offloads.tso_size = 0,
        _ => {}
    };
    ports.into_iter().try_for_each(|port| change(shell, port, set))
}
