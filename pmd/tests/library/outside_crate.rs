//! The manual's first program, in a crate that gets cxpmd from git.

use std::fs;
use std::path::Path;
use std::process::Command;

use cxpmd_testkit::driver::frames;

use crate::support::{Cable, PACKAGE, output_of};

/// The first block of code in `language`.
fn block<'a>(manual: &'a str, language: &str) -> &'a str {
    let (_, block) = manual.split_once(&format!("```{language}")).unwrap();
    block.split_once('\n').unwrap().1.split_once("```").unwrap().0
}

/// Gives `checkout` a repository of its own, since cargo cannot fetch from a shallow clone.
fn publish(checkout: &Path, repository: &Path) -> String {
    output_of(Command::new("git").args(["init", "--bare"]).arg(repository));
    for step in ["add --all", "-c user.name=test -c user.email= commit --message=Test"] {
        let mut git = Command::new("git");
        git.current_dir(checkout).env("GIT_DIR", repository).env("GIT_WORK_TREE", checkout);
        output_of(git.args(step.split(' ')));
    }
    format!("file://{}", repository.display())
}

#[test]
#[ignore = "needs git and the registry, and builds the library once more"]
fn a_crate_outside_the_workspace_forwards_a_capture() {
    let checkout = Path::new(PACKAGE).parent().unwrap();
    let manual = fs::read_to_string(checkout.join("docs/library.md")).unwrap();
    let frames: Vec<_> =
        (0..3000).map(|serial| frames::udp(60 + serial as usize % 1455, serial)).collect();
    let cable = Cable::with(&frames);
    let (project, target) =
        (cable.folder().join("forward"), Path::new(env!("CARGO_TARGET_TMPDIR")).join("outside"));

    let cargo = || {
        let mut cargo = Command::new(env!("CARGO"));
        cargo.env("CARGO_TARGET_DIR", &target);
        cargo.env("CARGO_PROFILE_DEV_DEBUG", "false").env("CARGO_INCREMENTAL", "0");
        cargo
    };
    output_of(cargo().args(["new", "--vcs=none"]).arg(&project));
    fs::write(project.join("src/main.rs"), block(&manual, "rust")).unwrap();
    // The same versions as ours, which are downloaded already.
    fs::copy(checkout.join("Cargo.lock"), project.join("Cargo.lock")).unwrap();
    let url = publish(checkout, &cable.folder().join("source.git"));
    output_of(cargo().current_dir(&project).args(["add", "cxpmd", "--git", &url]));
    output_of(cargo().current_dir(&project).arg("build"));

    assert_eq!(cable.run(&target.join("debug/forward"), &[]), "forwarded 3000 packets\n");
    let swapped =
        frames.into_iter().map(|frame| [&frame[6..12], &frame[..6], &frame[12..]].concat());
    assert!(cable.sent().into_iter().eq(swapped));
}
