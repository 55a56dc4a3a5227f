//! `--rx-interrupts`.

use std::fs::File;
use std::io::Write;
use std::process::Command;

use cxpmd::emu::{HealthSyndrome, Model};
use cxpmd_apps::testpmd::{Session, Settings};

use crate::command_lines::parse;
use crate::support::*;

const SLEEPS: &str = "Worker sleeps";

/// Waits for a period that every worker sleeps through, and gives the sleeps so far.
fn see_sleep(shell: &mut Running) -> usize {
    eventually("sleep", || {
        let view = shell.ask("watch 0.02").out;
        let cores: Vec<_> = view.lines().filter(|line| line.starts_with("Core ")).collect();
        !cores.is_empty() && cores.iter().all(|row| row.ends_with(" 0  100.0%"))
    });
    shell.ask("show fwd stats all").count(SLEEPS)
}

/// A shell whose port receives what is written to the pipe, after a capture's header.
fn shell_on_a_pipe<'a>(folder: &'a Folder, options: &str) -> (Running<'a>, File) {
    assert!(Command::new("mkfifo").arg(folder.path("in")).status().unwrap().success());
    let mut pipe = File::options().read(true).write(true).open(folder.path("in")).unwrap();
    pipe.write_all(&pcap::write(&frames(1))).unwrap();
    let options = format!("--rx-interrupts -a {options}");
    (folder.open_shell("-a emu,rx_pcap=in,tx_pcap=out.pcap,timing=irregular", &options), pipe)
}

/// Writes frames to such a pipe, and waits until `total` have been sent.
fn feed(shell: &mut Running, pipe: &mut File, frames: &[Vec<u8>], total: usize) {
    pipe.write_all(&pcap::write(frames)[pcap::write(&frames[..0]).len()..]).unwrap();
    eventually("the frames", || shell.ask("show fwd stats all").count("TX-packets") == total);
}

fn sleeping_session(prepare: impl FnOnce(&Model)) -> (Session, Model) {
    let mut settings = Settings::default();
    (settings.devices, settings.rx_interrupts) = (vec!["emu".parse().unwrap()], true);
    let mut session = Session::open(settings).unwrap();
    let model = session.devices()[0].model().unwrap().clone();
    prepare(&model);
    session.start().unwrap();
    (session, model)
}

#[test]
fn it_is_off_unless_a_flag_or_a_key_says_so_and_then_is_shown() {
    let folder = Folder::new();
    for (text, is_on) in [("rx-interrupts = true", true), ("rx_interrupts = false", false)] {
        folder.write("a.toml", text);
        let line = format!("--config {}", folder.path("a.toml").display());
        assert_eq!(parse(&line).rx_interrupts, is_on);
        assert!(parse(&format!("{line} -- --rx-interrupts")).rx_interrupts);
    }
    let commands = "show config fwd; show config rxtx; start; watch 0.01; stop";
    let on = folder.shell("-a emu", "--rx-interrupts", commands, 0).out;
    assert_eq!(on.matches("Rx interrupts: on, so idle workers sleep").count(), 3, "{on}");
    let off = folder.shell("-a emu", "", commands, 0).out;
    assert!(["interrupts", "sleep"].iter().all(|word| !off.contains(word)), "{off}");
}

#[test]
fn a_worker_wakes_for_each_frame_on_any_queue_and_otherwise_sleeps_on() {
    let (folder, input) = (Folder::new(), frames(12));
    let (mut shell, mut pipe) = shell_on_a_pipe(&folder, "--rxq 3 --txq 2");
    feed(&mut shell, &mut pipe, &[], 1);
    let mut sleeps = see_sleep(&mut shell);
    for (sent, frame) in input.chunks(1).enumerate().skip(1) {
        feed(&mut shell, &mut pipe, frame, sent + 1);
        let before = std::mem::replace(&mut sleeps, see_sleep(&mut shell));
        // One for the frame, and one for each completion of a send queue.
        assert!((1..=4).contains(&(sleeps - before)), "{before}, then {sleeps}");
    }
    let counters = shell.ask("show port xstats 0");
    assert!((0..3).all(|queue| counters.count(&format!("rx{queue}_packets")) > 0));
    drop(pipe);
    shell.ask("wait");
    assert_eq!(shell.finish(0).totals(), [12, 0, 12, 0]);
    assert_frames(&folder.frames("out.pcap"), &input, "one at a time");
}

#[test]
fn commands_reach_a_sleeping_worker_and_stopped_queues_do_not_keep_it_awake() {
    let (folder, input) = (Folder::new(), frames(4));
    let (mut shell, mut pipe) = shell_on_a_pipe(&folder, "");
    feed(&mut shell, &mut pipe, &[], 1);
    for command in ["set burst 4", "port 0 rxq 0 stop", "port 0 rxq 0 start", "set fwd macswap"] {
        see_sleep(&mut shell);
        shell.ask(command);
    }
    feed(&mut shell, &mut pipe, &input[1..2], 2);
    shell.ask("port 0 txq 0 stop");
    feed(&mut shell, &mut pipe, &input[2..], 2);
    eventually("a packet", || shell.ask("show fwd stats all").count("RX-packets") > 2);
    see_sleep(&mut shell);
    shell.ask("port 0 txq 0 start");
    feed(&mut shell, &mut pipe, &[], 4);
    see_sleep(&mut shell);
    assert_eq!(shell.ask("stop").totals(), [4, 0, 4, 0]);
    shell.ask("start");
    assert_eq!(see_sleep(&mut shell), 1);
    shell.send("quit");
    assert!(!shell.finish(0).notices.contains("still in queue"));
    let to_sender: Vec<_> = folder.frames("out.pcap").iter().map(|it| it[5] == 0xbb).collect();
    assert_eq!(to_sender, [false, true, true, true]);
}

#[test]
fn a_capture_passes_whole_through_small_rings_and_the_smallest_pool() {
    let input = frames(3000);
    let folder = Folder::with_input(&input);
    for sizes in ["", "--rxd 64 --txd 64 --burst 512", "--rxd 64 --total-num-mbufs 96 --mbcache 0"]
    {
        let report = folder.forward("timing=irregular", &format!("--rx-interrupts {sizes}"), 0);
        assert_eq!(report.totals(), [3000, 0, 3000, 0]);
        assert_frames(&folder.frames("out.pcap"), &input, sizes);
    }
}

#[test]
fn a_slow_input_ends_the_run_and_so_does_a_signal() {
    let folder = Folder::new();
    let report = folder.run("-a emu,gen=64,rate=100,count=30 -- --rx-interrupts", 0);
    assert_eq!(report.totals(), [30, 0, 30, 0]);
    assert!(report.count(SLEEPS) > 0);

    let mut shell = folder.open_shell("-a emu", "--rx-interrupts -a");
    see_sleep(&mut shell);
    shell.signal("INT");
    assert!(shell.wait().success());
}

#[test]
fn modes_that_make_their_own_frames_never_sleep() {
    for mode in ["txonly", "flowgen"] {
        let folder = Folder::new();
        let mut shell = folder.open_shell("-a emu,timing=irregular", "--rx-interrupts --txd 64 -a");
        see_sleep(&mut shell);
        shell.ask(&format!("set fwd {mode}"));
        shell.ask("show config fwd").assert_shows(&[&format!("never sleep in {mode} mode")]);
        shell.ask("clear fwd stats all");
        shell.see_traffic(2000);
        assert_eq!(shell.ask("stop").count(SLEEPS), 0);
        shell.finish(0);
    }
}

#[test]
fn sleep_counts_as_idle_cycles_while_it_lasts_and_every_sent_buffer_is_freed() {
    let folder = Folder::new();
    let mut shell = folder.open_shell("-a emu,gen=64,count=5", "--rx-interrupts --control c -a");
    let attach = |table: &str, key: &str| {
        let mut tool = Command::new(env!("CARGO_BIN_EXE_cx-tool"));
        let shown = tool.arg("attach").arg(folder.path("c")).args([table, "--json"]).output();
        let row: serde_json::Value = serde_json::from_slice(&shown.unwrap().stdout).unwrap();
        row[key].as_u64().unwrap_or_else(|| panic!("no {key} in {row}"))
    };
    shell.ask("wait");
    // All but those in the receive ring, which five frames are too few to have refilled.
    eventually("free buffers", || attach("pools", "buffers") - attach("pools", "free") == 1024 - 5);
    let sleeps = see_sleep(&mut shell);
    let [busy, idle] = ["busy_cycles", "idle_cycles"].map(|key| attach("workers", key));
    eventually("more idle cycles", || attach("workers", "idle_cycles") > idle);
    assert!(busy > 0 && attach("workers", "busy_cycles") == busy);
    assert_eq!(see_sleep(&mut shell), sleeps);
    shell.finish(0);
}

#[test]
fn a_failed_card_ends_a_sleeping_worker_with_the_error() {
    let (mut session, model) = sleeping_session(|_| {});
    eventually("sleep", || session.sleeps() == 1);
    model.raise_health_syndrome(HealthSyndrome::FW_INTERNAL_ERR);
    eventually("the worker's end", || session.worker_failed());
    let (failure, health) = (session.stop().unwrap_err(), session.health().unwrap_err());
    assert!(health.to_string().contains(&failure.to_string()), "{failure}\n{health}");
    // Or closing would wait until the firmware's silence proves it dead.
    model.remove();
}

#[test]
fn a_host_without_interrupts_is_named() {
    let (mut session, _) = sleeping_session(|model| model.refuse_interrupts(true));
    eventually("the worker's end", || session.worker_failed());
    let failure = session.stop().unwrap_err().to_string();
    assert!(failure.contains("MSI-X"), "{failure}");
}
