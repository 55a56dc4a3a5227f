//! Several workers, and commands that reach them while traffic flows.

use std::fs;

use crate::support::*;

/// Four logical cores, on as many CPUs as there are.
fn lcores() -> String {
    let cpus = core_affinity::get_core_ids().unwrap();
    let cpus: Vec<_> = cpus.iter().map(|cpu| cpu.id.to_string()).collect();
    format!("--lcores (0-3)@({})", cpus.join(","))
}

fn workers(shell: &Running) -> usize {
    let threads = fs::read_dir(format!("/proc/{}/task", shell.child.id())).unwrap();
    let names = threads.flat_map(|task| fs::read(task.unwrap().path().join("comm")));
    names.filter(|name| name.starts_with(b"cx-worker-")).count()
}

#[test]
fn three_workers_forward_every_frame_once_and_each_flow_in_order() {
    // The payload's length tells the frames of a flow apart.
    let frame = |index: usize| {
        built!(
            ethernet().ipv4([198, 18, 0, 1], [198, 18, 0, 2], 64).udp((index % 50) as u16, 9),
            18 + index / 50
        )
    };
    let mut input: Frames = (0..10_000).map(frame).collect();
    let folder = Folder::with_input(&input);
    let by_flow = |frames: &mut Frames| frames.sort_by_key(|frame| [frame[34], frame[35]]);
    by_flow(&mut input);
    let ports =
        "-a emu,rx_pcap=in.pcap,tx_pcap=out0 -a emu,rx_pcap=in.pcap,tx_pcap=out1,timing=irregular";
    let report =
        folder.run(&format!("{} {ports} -- --nb-cores 3 --rxq 4 --txq 4 --rxd 128", lcores()), 0);
    report.assert_shows(&["ports=2 - cores=3 - streams=8"]);
    assert_eq!(report.totals(), [20_000, 0, 20_000, 0]);
    for name in ["out0", "out1"] {
        let mut sent = folder.frames(name);
        by_flow(&mut sent);
        assert_frames(&sent, &input, name);
    }
}

#[test]
fn commands_during_traffic_lose_no_frame() {
    let folder = Folder::new();
    let eal = format!("{} -a emu,gen=64,timing=irregular", lcores());
    let mut shell = folder.open_shell(&eal, "--nb-cores 2 --rxq 3 --txq 3 --txd 64 --burst 512 -a");
    for command in [
        "set burst 1",
        "set fwd csum",
        "set burst 64",
        "tx_vlan set 0 5",
        "set promisc 0 off",
        "port config 0 rss reta (0,2),(1,2)",
        "flow create 0 ingress pattern eth / ipv4 / udp / end actions count / queue index 1 / end",
        "port config mtu 0 4000",
        "flow flush 0",
        "set fwd 5tswap",
    ] {
        shell.ask(command);
        shell.see_traffic(500);
    }
    eventually("two workers", || workers(&shell) == 2);
    let [received, dropped, sent, unsent] = shell.ask("stop").totals();
    assert_eq!((sent, dropped, unsent), (received, 0, 0));

    shell.send("set corelist 3,1,2; start");
    shell.ask("show config fwd").assert_shows(&["cores=3", "Logical Core 3"]);
    eventually("three workers", || workers(&shell) == 3);
    shell.ask("set nbcore 1");
    shell.ask("port stop all");
    let report = shell.finish(1);
    assert_eq!(report.notices.matches("Please stop forwarding first").count(), 2);
    report.assert_says_once("2 command(s) failed");
}

#[test]
fn a_new_mode_and_peer_apply_at_once() {
    let folder = Folder::new();
    let mut shell = folder.open_shell("-a emu,gen=64,tx_pcap=out.pcap", "-a");
    for command in
        ["set fwd mac", "set eth-peer 0 02:00:00:00:00:77", "set fwd txonly", "set txpkts 99"]
    {
        shell.ask(command);
        shell.see_traffic(100);
    }
    shell.finish(0);
    let mut kinds: Vec<_> = folder.frames("out.pcap").iter().map(|it| (it[5], it.len())).collect();
    kinds.dedup();
    assert!(kinds.ends_with(&[(0, 64), (0x77, 64), (0x77, 99)]), "{kinds:?}");
}
