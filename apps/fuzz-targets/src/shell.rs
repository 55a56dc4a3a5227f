//! Scripts for cx-testpmd's shell, made from the manual's tables, which list every command.

use cxpmd_testkit::tape::Tape;

/// cx-testpmd's arguments for a script. The pool's size is fixed, so that large rings are refused
/// and not filled.
pub const COMMAND_LINE: &str = "-a emu,max_qp=1024,gen=64,count=100 -- --total-num-mbufs=4096";
const MANUAL: &str = include_str!("../../../docs/shell.md");
const LINES: usize = 40;
/// These commands wait, read a file, or leave the rest of a script nothing to do.
const EXCLUDED: [&str; 6] = ["sleep", "watch", "load", "quit", "exit", "port close"];
const KEY: &str =
    "6d5a56da255b0ec24167253d43a38fb0d0ca2bcbae7b30b477cb2da38030f20c6a42b73bbeac01fa";
const RULES: &[&str] = &[
    "priority 1 ingress pattern eth / ipv4 src spec 10.1.0.0 src prefix 16 / udp dst is 53 / end \
     actions mark id 7 / count / queue index 0 / end",
    "ingress pattern eth dst is 02:00:00:00:00:01 / vlan vid spec 5 vid mask 0xfff / ipv6 hop is 1 \
     / tcp flags is 2 / end actions rss types ipv6-tcp end queues 0 end func toeplitz / end",
    "group 0 ingress pattern eth type is 0x0806 / void / end actions drop / end",
    "ingress pattern eth / ipv4 / udp / vxlan vni is 4 / eth / ipv6 / tcp dst spec 9 dst last 99 / end \
     actions vxlan_decap / set_tp_src port 1 / dec_ttl / flag / age timeout 1 / jump group 2 / end",
    "group 2 ingress pattern eth type is 0x88a8 / vlan / vlan pcp is 1 / ipv6 / gre / gre_key value \
     is 7 / ipv4 / end actions of_pop_vlan / rss level 2 / end",
    "egress pattern eth / ipv4 / udp / end actions modify_field op set dst_type udp_port_dst src_type \
     value src_value 0035 width 16 / raw_decap index 0 / raw_encap index 0 / end",
    "egress pattern eth / ipv4 / icmp type is 8 / end actions nvgre_encap / count / end",
];

/// A valid value for a placeholder in a command's syntax.
fn value(tape: &mut Tape, verb: &str, word: &'static str) -> &'static str {
    let choices: &[&str] = match (verb, word) {
        (_, "MAC") => &["02:00:00:00:00:07", "01:00:5e:00:00:01"],
        (_, "KEY") => &[KEY],
        (_, "FILE") => &["/dev/null"],
        (_, "RULE...") => RULES,
        (_, "ACTIONS...") => &["count / drop / end", "mark id 1 / end", "dec_ttl / passthru / end"],
        (_, "HEADERS...") => {
            &["eth / end_set", "0 eth / vlan / ipv6 hop is 9 / udp / geneve / end_set"]
        }
        (_, "FIELDS...") => &["ip-version ipv6 ip-src ::1 vlan-tci 5 eth-dst 02:00:00:00:00:07"],
        (_, "GROUPS...") => &["group 0 group 2"],
        (_, "UDP_PORT") => &["8472", "4789"],
        (_, "TYPE" | "TYPES...") => &["ipv4", "udp", "all", "none"],
        (_, "ENTRIES...") => &["(0,0),(1,0)"],
        (_, "MASKS") => &["(0xff,0x1)"],
        (_, "BYTES" | "BYTES[,BYTES" | "SIZE") => &["64", "512", "1400"],
        (_, "N" | "VLAN" | "CORES" | "BURSTS") => &["1", "2", "64"],
        ("capture", "OPTIONS...") => &["rx tx count 5 snaplen 64"],
        ("dct", "OPTIONS...") => &["size 4096 key 7"],
        ("dci", "OPTIONS...") => &[
            "streams 4 errored-streams 2 retries 1",
            "size 64 text hi offset 8 stream 0",
            "add 2 offset 8",
            "compare 0 swap 7 count 2",
        ],
        _ if word.contains(|it: char| it.is_ascii_uppercase()) => &["0"],
        _ => return word,
    };
    choices[tape.below(choices.len())]
}

fn line(tape: &mut Tape, syntax: &'static str) -> String {
    let mut words = Vec::new();
    for token in syntax.split(' ') {
        let choices: Vec<_> = token.trim_matches(['[', ']']).split("\\|").collect();
        let choice = *tape.pick(&choices);
        words.push(value(tape, words.first().copied().unwrap_or_default(), choice));
    }
    // The verb and a file's name stay as they are, so that no other file is touched.
    let kept = words.iter().position(|&word| word == "/dev/null").unwrap_or(0) + 1;
    let (head, mut tail) = (words[..kept].join(" "), words[kept..].join(" "));
    let may_name_file = kept == 1 && ["capture", "trace"].contains(&words[0]);
    if !may_name_file && tape.one_in(2) {
        tail =
            String::from_utf8_lossy(&tape.mistype(&tail, RULES)).replace(['\0', '\r', '\n'], " ");
    }
    format!("{head} {tail}")
}

/// A script of random commands, about half of them with mistyped arguments. It ends in `quit`.
pub fn script(tape: &mut Tape) -> String {
    let rows = MANUAL.lines().filter_map(|row| row.strip_prefix("| `")?.split_once("` |"));
    let commands: Vec<_> = rows.map(|row| row.0).filter(|it| !it.contains('`')).collect();
    let mut script = String::from("dct create 0\ndci create 0 streams 2\n");
    for _ in 0..LINES {
        let syntax = *tape.pick(&commands);
        let line = line(tape, syntax);
        if !tape.0.is_empty() && !EXCLUDED.iter().any(|start| line.starts_with(start)) {
            script += &(line + "\n");
        }
    }
    script + "quit\n"
}
