//! What a service's surroundings tell it: log levels, the device plug-in's variables, and cgroups.

use cxpmd_apps::LogRules;
use cxpmd_testkit::fake_tree::FakeTree;
use cxpmd_testkit::tape::Tape;
use cxpmd_vfio::{Host, allocated_addresses};

const RULES: &[&str] =
    &["8", "pmd.net.*:debug", "lib\\.(eal|x)+,7", "warn,cxpmd_driver::firmware=trace", "b[!x]s*:n"];
const ALLOCATIONS: &[&str] = &["0000:03:02.1,0000:03:04.3", r#"{"0000:3b:02.6":{"vfio":{}}}"#];
const CGROUP_FILES: [(&str, &str); 4] = [
    ("proc/self/cgroup", "4:memory:/b\n0::/pod/a"),
    ("proc/self/mountinfo", "30 25 0:26 /pod /sys/fs/cgroup rw shared:4 - cgroup2 cgroup2 rw"),
    ("sys/fs/cgroup/hugetlb.2MB.max", "4194304"),
    ("sys/fs/cgroup/hugetlb.2MB.current", "4194304"),
];

/// Reads one of them, mistyped.
pub fn text(tape: &mut Tape) -> bool {
    match tape.below(8) {
        0 => cgroup(tape),
        1 | 2 => allocation(tape),
        3 | 4 => LogRules::from_rust_log(&tape.mistyped_text(RULES)).is_ok(),
        _ => tape.mistyped_text(RULES).parse::<LogRules>().is_ok(),
    }
}

/// No address may come twice, since a function can be opened only once.
fn allocation(tape: &mut Tape) -> bool {
    let variable = |name: &str| (name.into(), tape.mistyped_text(ALLOCATIONS).into());
    let addresses = allocated_addresses(["PCIDEVICE_A", "PCIDEVICE_B"].map(variable));
    let addresses = addresses.unwrap_or_default();
    assert!((0..addresses.len()).all(|at| !addresses[..at].contains(&addresses[at])));
    !addresses.is_empty()
}

/// The host has pages, so only a limit that was understood may refuse them.
fn cgroup(tape: &mut Tape) -> bool {
    let tree = FakeTree::new();
    CGROUP_FILES.iter().for_each(|(file, text)| tree.write(file, text));
    let (file, text) = *tape.pick(&CGROUP_FILES);
    tree.write(file, &tape.mistyped_text(&[text]));
    let refusal = Host::at(tree.root()).check_hugepages(&[1], None).err();
    refusal.inspect(|fault| assert!(fault.to_string().contains("2MB.max"), "{fault}")).is_some()
}
