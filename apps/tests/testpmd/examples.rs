//! The files in configs/, each run by the line that it gives for that.

use std::fs;
use std::os::unix::fs::symlink;
use std::path::Path;

use crate::support::*;

const CONFIGS: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../configs");

/// Each with what it must print. The TAP bridge and the services have tests of their own.
const EXAMPLES: [(&str, &[&str]); 8] = [
    ("forwarding.toml", &["peer=02:00:00:00:01:01", "TX-packets: 30000 TX-dropped: 0"]),
    ("forwarding.cmd", &["macswap packet forwarding", "TX-packets: 20000 TX-dropped: 0"]),
    ("rss.toml", &["Queue= 0 ->", "Queue= 3 ->", "TX-packets: 20000 TX-dropped: 0"]),
    ("rss.cmd", &["hits: 20000", "Queue= 3 ->", "TX-packets: 20000 TX-dropped: 0"]),
    ("jumbo.toml", &["TX-packets: 2000 TX-dropped: 0"]),
    ("jumbo.cmd", &["RX buffer size: 2048", "TX-packets: 2000 TX-dropped: 0"]),
    ("dc-fanout.toml", &["16 target(s): 1600 completed, 0 failed", "last message: \"hello\""]),
    ("dc-fanout.cmd", &["data: \"hello\"", "DCT #3 destroyed"]),
];

#[test]
fn every_example_does_what_it_says() {
    let names = fs::read_dir(CONFIGS).unwrap().map(|entry| entry.unwrap().file_name());
    for name in names.map(|name| name.into_string().unwrap()) {
        if name.starts_with("tap-bridge") || name.ends_with(".service") || name.ends_with(".yaml") {
            continue;
        }
        let (_, expected) = EXAMPLES.iter().find(|(known, _)| *known == name).expect(&name);
        let text = fs::read_to_string(Path::new(CONFIGS).join(&name)).unwrap();
        let line = text.lines().find_map(|line| line.strip_prefix("# Run: cx-testpmd ")).unwrap();
        let folder = Folder::new();
        symlink(CONFIGS, folder.path("configs")).unwrap();
        folder.run(line, 0).assert_shows(expected);
    }
}
