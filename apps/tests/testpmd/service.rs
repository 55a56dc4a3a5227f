//! The command lines of the systemd unit and of the Kubernetes manifest, on the model.

use std::io::{Read, Write};
use std::net::TcpStream;
use std::os::unix::net::UnixDatagram;
use std::process::Command;

use cxpmd_testkit::wait::{DEADLINE, retry};

use crate::support::*;

const UNIT: &str = include_str!("../../../configs/cx-testpmd@.service");
const MANIFEST: &str = include_str!("../../../configs/cx-testpmd.yaml");
const PLUG_IN: &str = include_str!("../../../configs/sriov-device-plugin.yaml");
const DEVICE: &str = "emu,gen=64,rate=1000";
const FREE_PORT: &str = "127.0.0.1:0";

/// What follows `key` on each line that starts with it.
fn values<'a>(file: &'a str, key: &'a str) -> impl Iterator<Item = &'a str> {
    file.lines().filter_map(move |line| line.trim_start().strip_prefix(key))
}

/// The status and the body of the answer from the run in `folder`.
fn get(folder: &Folder, path: &str) -> (u16, String) {
    let address = retry("the monitor", || {
        Some(folder.text("stderr").split_once("http://")?.1.split_once('/')?.0.to_owned())
    });
    let (mut stream, mut answer) = (TcpStream::connect(address).unwrap(), String::new());
    write!(stream, "GET {path} HTTP/1.1\r\n\r\n").unwrap();
    stream.read_to_string(&mut answer).unwrap();
    (answer[9..12].parse().unwrap(), answer.split_once("\r\n\r\n").unwrap().1.into())
}

/// Sees it forward, though its input is at its end, and stops it as a service manager does.
fn serve_and_stop(running: Running, folder: &Folder) {
    eventually("traffic", || {
        let (_, metrics) = get(folder, "/metrics");
        values(&metrics, "cxpmd_tx_packets_total").any(|sample| !sample.ends_with(" 0"))
    });
    assert!(folder.path("control").exists());
    running.signal("TERM");
    let report = running.finish(0);
    report.assert_shows(&["macswap packet forwarding"]);
    assert!(report.count("TX-packets") > 0 && !folder.path("control").exists());
    for step in ["emu: started: PF 101d", "emu: the port is started", "emu: closed"] {
        report.assert_says_once(step);
    }
}

#[test]
fn the_units_line_says_when_it_forwards_and_stops_cleanly() {
    let folder = Folder::new();
    let manager = UnixDatagram::bind(folder.path("notify")).unwrap();
    manager.set_read_timeout(Some(DEADLINE)).unwrap();
    // A shell expands these variables as systemd does.
    let line = values(UNIT, "ExecStart=/usr/local/bin/cx-testpmd ").next().unwrap();
    let mut unit = Command::new("sh");
    unit.args(["-c", &format!("exec \"$0\" {}", line.replace("%i", DEVICE)), PROGRAM]);
    unit.envs(values(UNIT, "Environment=").map(|it| it.trim_matches('"').split_once('=').unwrap()));
    unit.env("METRICS", FREE_PORT).env("RUNTIME_DIRECTORY", folder.root());
    let running = folder.spawn(unit.env("NOTIFY_SOCKET", folder.path("notify")), None);

    let mut message = [0; 64];
    let len = manager.recv(&mut message).unwrap();
    assert_eq!(&message[..len], b"READY=1\n");
    assert_eq!(get(&folder, "/readyz"), (200, "ok\n".into()));
    serve_and_stop(running, &folder);
}

#[test]
fn the_manifests_line_answers_its_probes_and_stops_cleanly() {
    let lists = values(MANIFEST, "command: ").chain(values(MANIFEST, "args: "));
    let words: Vec<_> =
        lists.flat_map(|list| serde_json::from_str::<Vec<String>>(list).unwrap()).collect();
    let address = format!("0.0.0.0:{}", values(MANIFEST, "containerPort: ").next().unwrap());
    let line = words.join(" ").replace(&address, FREE_PORT).replace("/run/cxpmd/", "");
    assert!(line.contains(FREE_PORT), "the probes' port is not that of --metrics");
    let folder = Folder::new();
    let running =
        folder.start(&format!("-a {DEVICE} {}", line.strip_prefix("cx-testpmd").unwrap()));
    let paths: Vec<_> = values(MANIFEST, "httpGet: {path: ").collect();
    assert_eq!(paths.len(), 3);
    for path in paths.iter().map(|rest| rest.split(',').next().unwrap()) {
        eventually(path, || get(&folder, path).0 == 200);
    }
    serve_and_stop(running, &folder);
}

#[test]
fn the_manifest_asks_for_the_resource_that_the_plug_in_offers() {
    let config = PLUG_IN.split_once("config.json: |").unwrap().1;
    let resource = &serde_json::from_str::<serde_json::Value>(config).unwrap()["resourceList"][0];
    let [prefix, name] =
        ["resourcePrefix", "resourceName"].map(|key| resource[key].as_str().unwrap());
    assert_eq!(values(MANIFEST, &format!("{prefix}/{name}: ")).count(), 1);
}

#[test]
fn it_is_ready_only_while_it_forwards_and_its_log_level_can_change() {
    let folder = Folder::new();
    let mut shell = folder.open_shell("-a emu", &format!("--metrics {FREE_PORT} --rx-interrupts"));
    let idle = (503, "no worker is running\n".to_owned());
    assert_eq!(get(&folder, "/readyz"), idle);
    shell.ask("start");
    assert_eq!(get(&folder, "/readyz").0, 200);
    shell.ask("stop");
    assert_eq!([get(&folder, "/readyz"), get(&folder, "/livez")], [idle, (200, "ok\n".into())]);
    shell.send("set log pmd.net.mlx5 info");
    let report = shell.finish(0);
    report.assert_says_once("cxpmd_driver::status: emu: closed");
    assert!(!report.notices.contains("emu: started"), "{}", report.notices);
}
