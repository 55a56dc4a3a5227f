//! What all the programs have in common.

use std::process::{Command, Output};

/// Each, with a word to complete and an option that it must become.
const PROGRAMS: [(&str, &str, &str, &str); 4] = [
    ("cx-testpmd", env!("CARGO_BIN_EXE_cx-testpmd"), "--forward-m", "--forward-mode"),
    ("cx-perf", env!("CARGO_BIN_EXE_cx-perf"), "--report_g", "--report_gbits"),
    ("cx-tool", env!("CARGO_BIN_EXE_cx-tool"), "self", "selftest"),
    ("cx-emu", env!("CARGO_BIN_EXE_cx-emu"), "--vfio", "--vfio-user"),
];

fn run(program: &str, arguments: &[&str]) -> Output {
    Command::new(program).args(arguments).output().unwrap()
}

#[track_caller]
fn printed(program: &str, arguments: &[&str]) -> String {
    let output = run(program, arguments);
    assert!(output.status.success(), "{program}: {}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}

#[test]
fn each_gives_its_version() {
    for (name, path, ..) in PROGRAMS {
        assert_eq!(
            printed(path, &["--version"]),
            format!("{name} {}\n", env!("CARGO_PKG_VERSION"))
        );
    }
}

#[test]
fn bash_completes_each() {
    for (name, path, start, whole) in PROGRAMS {
        let script = printed(path, &["--completions", "bash"]);
        let typing = format!(
            "{script}
            COMP_WORDS=({name} {start}) COMP_CWORD=1
            [[ $(complete -p {name}) =~ -F\\ ([^ ]+) ]] && ${{BASH_REMATCH[1]}} {name} {start} {name}
            echo ${{COMPREPLY[*]}}"
        );
        assert_eq!(printed("bash", &["-c", &typing]).trim(), whole);
    }
}

#[test]
fn other_shells_get_a_script_and_an_unknown_one_is_bad_usage() {
    for (name, path, ..) in PROGRAMS {
        assert!(printed(path, &["--help"]).contains("--completions <SHELL>"));
        assert!(printed(path, &["--completions=zsh"]).starts_with(&format!("#compdef {name}")));
        assert!(printed(path, &["--completions", "fish"]).contains(&format!("complete -c {name}")));
        let refusal = run(path, &["--completions", "csh"]);
        assert_eq!(refusal.status.code(), Some(2));
        assert!(String::from_utf8_lossy(&refusal.stderr).contains("bash, "));
    }
}
