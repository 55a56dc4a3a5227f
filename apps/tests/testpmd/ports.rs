//! Stopping, reconfiguring and showing ports.

use crate::support::*;

#[test]
fn a_restart_takes_new_queues_and_keeps_the_counters_and_a_reset_does_not() {
    let folder = Folder::new();
    let mut shell = folder.open_shell("-a emu,gen=64,count=1000 -a emu", "");
    shell.send("set promisc 0 off; start; wait; stop; port stop all; port config all rxq 3");
    shell.send("port config all txd 100; port config all max-pkt-len 9018; port start all");
    shell.ask("show port info 0").assert_shows(&[
        "Port state: started Link status: up Link speed: 100 Gbps",
        "MTU: 9000 Promiscuous mode: disabled",
        "Current number of RX queues: 3",
    ]);
    shell
        .ask("show rxq info 1 2")
        .assert_shows(&["RX buffer size: 9018", "Rx queue state: started"]);
    shell.ask("show txq info 0 0").assert_shows(&["Number of TXDs: 128"]);
    assert_eq!(shell.ask("show port stats 0").count("RX-packets"), 1000);
    shell.ask("show port xstats 1").assert_shows(&["tx_packets: 1000"]);
    shell.send("clear port xstats 1; set xstats-hide-zero on");
    assert!(!shell.ask("show port xstats 1").out.contains("tx_packets"));

    shell.send("port reset 0; start; port start 0; port close 1; start");
    shell.ask("show port info 0").assert_shows(&["MTU: 1500 Promiscuous mode: enabled"]);
    assert_eq!(shell.ask("show port stats all").numbers("RX-packets:"), [0]);
    shell.ask("show config fwd").assert_shows(&["ports=1", "-> TX P=0/Q=0"]);
    shell.send("port start 1");
    let report = shell.finish(1);
    for words in
        ["rounded up to 128", "run `port start 0` first", "1: it is closed", "2 command(s)"]
    {
        report.assert_says_once(words);
    }
}

#[test]
fn an_mtu_that_the_buffers_cannot_hold_leaves_the_port_as_it_was() {
    let commands = "start; port config mtu 0 9000; wait; show port info 0";
    let report = Folder::new().shell("-a emu,gen=64,count=9000", "--mbuf-size 2176", commands, 1);
    report.assert_says_once("leaves 2048 bytes");
    report.assert_shows(&["MTU: 1500", "TX-packets: 9000"]);
}

#[test]
fn each_lost_frame_has_one_cause_and_what_a_vf_cannot_read_is_unavailable() {
    let mut input = frames(4);
    input[0].resize(3000, 0);
    input[1][5] = 0x11;
    let rule = "flow create 0 ingress pattern eth / ipv4 / udp src is 2 / end actions drop / end";
    let report = Folder::with_input(&input).forward_after(
        "",
        &format!("set promisc all off; {rule}"),
        "show port drops 0",
    );
    report.assert_shows(&["RX-dropped: 3 ring full: 0 pool empty: 0 no matching rule: 1 dropped by rule: 1 too long: 1"]);
    assert_eq!(report.totals(), [1, 3, 1, 0]);
    let report =
        Folder::new().shell("-a emu,profile=vf", "", "show port drops; show port xstats 0", 0);
    report.assert_shows(&["bad CRC: unavailable", "rx_crc_errors_phy: unavailable"]);
}

#[test]
fn every_view_counts_each_long_frame_once() {
    // The last is too long for a VF's PF as well.
    for (profile, len) in [("cx6dx", 700), ("cx4lx", 700), ("vf", 700), ("vf", 9100)] {
        let port = format!("-a emu,profile={profile},gen={len},count=1000");
        let views = "show port stats 0; show port drops 0; stop";
        let commands = format!("set fwd rxonly; start; wait; {views}");
        let report = Folder::new().shell(&port, "--max-pkt-len 618", &commands, 0);
        assert_eq!(report.numbers("RX-errors:"), [1000], "{port}");
        assert_eq!(report.numbers("RX-dropped:"), [1000; 3], "{port}");
        assert_eq!(report.out.matches("too long: 1000").count(), 2, "{port}");
    }
}

#[test]
fn no_frame_goes_uncounted_while_rdma_raises_the_mtu() {
    for profile in ["cx6dx", "vf"] {
        let port = format!("-a emu,profile={profile},gen=700,count=300000");
        let commands = "set fwd rxonly; port config mtu 0 600; start; dct create 0; wait; stop";
        let report = Folder::new().shell(&port, "", commands, 0);
        assert_eq!(report.count("RX-total"), 300_000, "{profile}");
    }
}

#[test]
fn the_module_and_the_reason_for_a_link_that_is_down_are_shown() {
    let ports = "-a emu,module_fault=high_temperature -a emu,module=none -a emu,profile=vf";
    let commands = "show port info all; show port 0 module_eeprom; show port 0 module_eeprom decode; \
        show port 1 module_eeprom; show port 2 module_eeprom";
    let report = Folder::new().shell(ports, "--disable-link-check", commands, 1);
    report.assert_shows(&[
        "Link down reason: the module is overheated (status 1030); give the card more airflow",
        "Link down reason: no cable is plugged in (status 1024)",
        "00000090: 00 00 32 00 43 58 50 4D 44 20 20 20 20 20 20 20 | ..2.CXPMD",
        "Finish -- Port: 0 MODULE EEPROM length: 640 bytes",
        "Rx power (lane 2) : 0.7586 mW / -1.20 dBm",
    ]);
    assert_eq!(report.out.matches("Link down reason").count(), 2);
    for words in [
        "module 1: cable error: high temperature",
        "module 1: cable unplugged",
        "port 1: no module is plugged in",
        "port 2: the module belongs to the physical port",
    ] {
        report.assert_says_once(words);
    }
}
