//! The shell's DC commands.

use crate::support::*;

#[test]
fn data_goes_to_targets_and_comes_back_while_ethernet_forwards() {
    let folder = Folder::new();
    let mut shell = folder.open_shell("-a emu,gen=64", "-a");
    shell.send("dct create 0 count 3 size 5000; dci create 0 streams 2");
    shell.ask("dci write 0 all size 3000 count 100").assert_shows(&["300 completed, 0 failed"]);
    shell.ask("dci write 0 1 offset 2 text HELLO");
    shell.ask("dci read 0 1 size 9").assert_shows(&["data: \"abHELLOhi\""]);
    shell.ask("dci send 0 2 count 1000 text ping");
    shell.ask("dct show 2").assert_shows(&["messages: 1000 bytes: 4000", "last message: \"ping\""]);
    shell.see_traffic(100);
    shell.send("dci destroy 0; dct destroy all");
    shell.ask("show port rdma-counters 0").assert_shows(&["rx_write_requests: 301"]);
    shell.finish(0);
}

#[test]
fn atomic_requests_show_what_each_target_held() {
    let folder = Folder::new();
    let mut shell = folder.open_shell("-a emu", "");
    shell.send("dct create 0 count 2; dci create 0 streams 2");
    shell
        .ask("dci fetch-and-add 0 1 offset 8 add 41")
        .assert_shows(&["DCT #1: old value: 0 (0x0)"]);
    shell.ask("dci fetch-and-add 0 all offset 8 count 300").assert_shows(&[
        "fetch-and-add of 8 bytes, 2 target(s): 600 completed",
        "DCT #0: old value: 299 (0x12b), added 1",
        "DCT #1: old value: 340 (0x154), added 1",
    ]);
    shell.ask("dci compare-and-swap 0 all offset 8 compare 341 swap 0x6968").assert_shows(&[
        "DCT #0: old value: 300 (0x12c), not swapped",
        "DCT #1: old value: 341 (0x155), swapped for 26984",
    ]);
    shell.ask("dci read 0 1 offset 8 size 8").assert_shows(&["data: \"hi\""]);
    shell.send("dci fetch-and-add 0 0 offset 4; dci fetch-and-add 0 0 swap 1");
    assert!(!shell.ask("dci compare-and-swap 0 0 key 1").out.contains("old value"));
    let report = shell.finish(1);
    report.assert_says_once("a multiple of 8");
    report.assert_says_once("3 command(s) failed");
}

#[test]
fn the_rdma_counters_of_one_port_count_from_zero_after_a_clear_or_a_reset() {
    let folder = Folder::new();
    let mut shell = folder.open_shell("-a emu -a emu", "");
    shell.send("clear port rdma-counters all");
    shell.send("dct create 0; dci create 0; dci fetch-and-add 0 0 count 5");
    shell.send("dct create 1; dci create 1; dci fetch-and-add 1 1 count 7");
    shell.ask("clear port rdma-counters 0").assert_shows(&["RDMA counters for port 0 cleared"]);
    let cleared = shell.ask("show port rdma-counters 0").out;
    let values: Vec<_> = cleared.lines().filter_map(|line| line.split_once(": ")).collect();
    assert!(values.len() > 5 && values.iter().all(|(_, value)| *value == "0"), "{cleared}");
    shell.send("dci fetch-and-add 0 0 count 2");
    assert_eq!(shell.ask("show port rdma-counters 0").count("rx_atomic_requests"), 2);
    assert_eq!(shell.ask("show port rdma-counters 1").count("rx_atomic_requests"), 7);
    shell.send("port stop 1; port reset 1");
    assert_eq!(shell.ask("show port rdma-counters 1").count("rx_atomic_requests"), 0);
    shell.finish(0);
}

#[test]
fn a_wrong_key_stops_one_stream_until_it_is_reset() {
    let folder = Folder::new();
    let mut shell = folder.open_shell("-a emu", "");
    shell.send("dct create 0 key 5; dci create 0 streams 4 timeout 10 retries 1");
    shell.ask("dci write 0 0 key 6 stream 1").assert_shows(&["0 completed, 1 failed"]);
    shell.ask("dci show").assert_shows(&["state: ready failed-streams: [1]"]);
    assert!(shell.ask("dct show").count("key-violations") > 0);
    shell.ask("dci write 0 0 stream 1").assert_shows(&["0 completed, 0 failed"]);
    shell.ask("dci write 0 0 stream 2").assert_shows(&["1 completed"]);
    shell.ask("dci reset-stream 0 1");
    shell.ask("dci write 0 0 stream 1").assert_shows(&["1 completed"]);
    shell.ask("dci write 0 0 offset 65535").assert_shows(&["0 completed"]);
    shell.finish(1).assert_says_once("3 command(s) failed");
}

#[test]
fn one_shell_reaches_the_target_that_another_printed() {
    let (here, there) = (Folder::new(), Folder::new());
    let port =
        |host| format!("-a emu,link={},ip=198.18.0.{host}/24", here.path("switch").display());
    let mut target = there.open_shell(&port(2), "");
    let printed = target.ask("dct create 0").out;
    let endpoint = printed.split_once(": ").unwrap().1.trim();
    let commands =
        format!("dci create 0; dci write 0 {endpoint} text far; dci send 0 {endpoint} count 600");
    here.shell(&port(1), "", &commands, 0);
    let add = format!("dci create 0; dci fetch-and-add 0 {endpoint} offset 64 count 3");
    here.shell(&port(1), "", &add, 0).assert_shows(&["of 198.18.0.2: old value: 2 (0x2)"]);
    target.ask("dct show").assert_shows(&["messages: 600", "region: \"far\""]);
}

#[test]
fn a_function_says_what_it_can_do_and_refuses_the_rest() {
    let commands = "show port caps 0; show port query 0; dct create 0; dci show 0";
    let report = Folder::new().shell("-a emu,profile=cx4lx", "", commands, 1);
    report.assert_shows(&["dc.supported no", "port.reg_c0 -"]);
    report.assert_says_once("dct create 0: port 0: ");
    report.assert_says_once("there is no DCI #0");
}
