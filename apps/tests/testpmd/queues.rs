//! Stopping, starting and sizing single queues.

use crate::support::*;

const TWO_QUEUES: &str = "--rxq 2 --txq 2";

/// Runs `commands` on a port that 3,000 frames come to. Gives the packets of each receive queue.
fn forward(options: &str, commands: &str, status: i32) -> (Report, [usize; 2]) {
    let commands = format!("{commands}; wait; show port xstats 0; stop");
    let (folder, options) = (Folder::with_input(&frames(3000)), format!("{TWO_QUEUES} {options}"));
    let report = folder.shell("-a emu,rx_pcap=in.pcap", &options, &commands, status);
    let received = ["rx0_packets", "rx1_packets"].map(|name| report.count(name));
    (report, received)
}

#[test]
fn a_stopped_receive_queue_drops_its_share_and_the_other_forwards_all_of_its_own() {
    let (_, shares) = forward("", "start", 0);
    assert!(shares[0] > 0 && shares[1] > 0);
    let deferred = "port stop 0; port 0 rxq 1 deferred_start on; port start 0";
    for setup in ["port 0 rxq 1 stop", deferred] {
        let (report, received) = forward("", &format!("{setup}; show rxq info 0 1; start"), 0);
        report.assert_shows(&["Rx queue state: stopped", &format!("queue stopped: {}", shares[1])]);
        assert_eq!(received, [shares[0], 0]);
        assert_eq!(report.totals(), [shares[0], shares[1], shares[0], 0]);
        assert_eq!(forward("", &format!("{setup}; port 0 rxq 1 start; start"), 0).1, shares);
    }
}

#[test]
fn a_stopped_send_queue_holds_its_stream_up_and_nothing_is_lost() {
    let folder = Folder::with_input(&frames(3000));
    let mut shell = folder.open_shell("-a emu,rx_pcap=in.pcap,tx_pcap=out.pcap", "--rxd 256");
    shell.send("port 0 txq 0 stop; start");
    // The stream keeps one burst, and the ring fills behind it.
    eventually("the ring is all but full", || {
        shell.ask("show port 0 rxq 0 desc used count").numbers("RxQ 0 used desc count =")[0]
            > 256 - 64
    });
    shell.ask("show port 0 txq 0 desc used count").assert_shows(&["TxQ 0 used desc count = 0"]);
    shell.ask("show txq info 0 0").assert_shows(&["Tx queue state: stopped"]);
    shell.send("port 0 txq 0 start; wait; stop");
    assert_eq!(shell.finish(0).totals(), [3000, 0, 3000, 0]);
    assert_frames(&folder.frames("out.pcap"), &frames(3000), "after the start");
}

#[test]
fn waiting_for_packets_that_a_stopped_send_queue_holds_up_fails_and_does_not_hang() {
    let held_up = "packets wait for a send queue that is stopped";
    let (report, _) = forward("", "port 0 txq 1 stop; start; wait; port 0 txq 1 start", 1);
    report.assert_says_once(held_up);
    assert_eq!(report.totals(), [3000, 0, 3000, 0]);
    // No packet comes to a send queue whose receive queue is stopped too.
    assert_eq!(forward("", "port 0 rxq 1 stop; port 0 txq 1 stop; start", 0).1[1], 0);

    let folder = Folder::with_input(&frames(3000));
    std::fs::write(folder.path("script"), "port 0 txq 0 stop\n").unwrap();
    folder.run("-a emu,rx_pcap=in.pcap -- --cmdline-file script", 2).assert_says_once(held_up);
}

#[test]
fn a_ring_that_shrinks_and_grows_again_keeps_the_one_pool_that_it_was_given() {
    let folder = Folder::new();
    let mut shell = folder.open_shell("-a emu", "--rxq 8 --txq 8 --control c.sock -a");
    let mut resize = |size: usize| {
        shell.ask(&format!("port config 0 rxq 1 ring_size {size}"));
        shell.ask("port 0 rxq 1 setup");
        shell.ask("show rxq info 0 1").numbers("Mempool:")[0]
    };
    let [shared, own, ..] = [64, 2048, 64, 2048, 64, 1024].map(&mut resize);
    assert!((2048..shared / 2).contains(&own), "{own} buffers, beside {shared} for all queues");
    let mut attach = std::process::Command::new(env!("CARGO_BIN_EXE_cx-tool"));
    let pools = attach.arg("attach").arg(folder.path("c.sock")).args(["pools", "--json"]).output();
    assert_eq!(String::from_utf8(pools.unwrap().stdout).unwrap().lines().count(), 2);
    shell.finish(0);
}

#[test]
fn a_ring_gets_its_size_at_a_setup_or_a_restart() {
    let folder = Folder::new();
    let mut shell = folder.open_shell("-a emu,gen=64,count=50000", TWO_QUEUES);
    let sizes = |shell: &mut Running| {
        let queues =
            [("rxq info 0 0", "RXDs:"), ("rxq info 0 1", "RXDs:"), ("txq info 0 1", "TXDs:")];
        queues.map(|(queue, label)| shell.ask(&format!("show {queue}")).numbers(label)[0])
    };
    shell.send("port config 0 rxq 1 ring_size 16384; port config 0 txq 1 ring_size 100");
    assert_eq!(sizes(&mut shell), [1024; 3]);
    shell.send("port 0 rxq 1 setup; start; port 0 txq 1 setup; wait");
    assert_eq!(sizes(&mut shell), [1024, 16384, 128]);
    assert_eq!(shell.ask("stop").totals(), [50000, 0, 50000, 0]);
    shell.send(
        "port config mtu 0 3000; port stop 0; port config 0 rxq 0 ring_size 64; port start 0",
    );
    assert_eq!(sizes(&mut shell), [64, 16384, 128]);
    shell.ask("show config rxtx").assert_shows(&["RX desc=64 RX queue: 1 RX desc=16384"]);
    shell.send("port stop 0; port config all rxd 512; port start 0");
    assert_eq!(sizes(&mut shell), [512, 512, 1024]);
    shell.finish(0);
}

#[test]
fn a_command_that_is_refused_leaves_the_queues_forwarding() {
    let refused = [
        ("port 0 rxq 2 stop", "no receive queue 2"),
        ("show port 0 txq 3 desc used count", "no send queue 3"),
        ("port config 0 txq 4 ring_size 64", "no send queue 4"),
        ("port config 0 rxq 0 ring_size 0", "0 descriptors for receive queue 0"),
        ("port config 0 rxq 1 ring_size 8192; port 0 rxq 1 setup", "total-num-mbufs"),
    ];
    let commands = refused.map(|(command, _)| command).join("; ");
    let stopped = "port stop 0; port 0 rxq 0 start; port start 0";
    let (report, _) =
        forward("--total-num-mbufs 4096", &format!("{stopped}; start; {commands}"), 1);
    refused.iter().for_each(|(_, words)| report.assert_says_once(words));
    report.assert_says_once("run `port start 0` first");
    assert_eq!(report.totals(), [3000, 0, 3000, 0]);
}
