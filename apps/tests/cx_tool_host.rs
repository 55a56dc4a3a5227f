//! `cx-tool list`, `bind`, `unbind` and `doctor`, on hosts made of plain files.

use std::fs;
use std::net::Shutdown;
use std::os::fd::OwnedFd;
use std::os::unix::fs::{MetadataExt, symlink};
use std::os::unix::net::UnixStream;
use std::process::Command;

use cxpmd_testkit::fake_tree::{CX6DX, FakeTree, OTHER_NIC};

/// A card with one port on vfio-pci and one in use by the kernel, and another maker's NIC.
fn host() -> FakeTree {
    let tree = FakeTree::new();
    tree.add_function("0000:3b:00.0", CX6DX, Some(12), "vfio-pci");
    tree.add_function("0000:3b:00.1", CX6DX, Some(13), "mlx5_core");
    tree.add_interface("0000:3b:00.1", "ens1f1np1", true);
    tree.add_function("0000:01:00.0", OTHER_NIC, Some(3), "i40e");
    tree
}

fn command(tree: &FakeTree, arguments: &str) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_cx-tool"));
    command.arg("--root").arg(tree.root()).args(arguments.split(' '));
    command
}

/// Standard output and standard error of a run that must end with `status`.
#[track_caller]
fn run(tree: &FakeTree, arguments: &str, status: i32) -> (String, String) {
    let output = command(tree, arguments).output().unwrap();
    assert_eq!(output.status.code(), Some(status), "{arguments}: {output:?}");
    (String::from_utf8(output.stdout).unwrap(), String::from_utf8(output.stderr).unwrap())
}

#[test]
fn list_shows_a_row_for_each_connectx() {
    let table = "\
ADDRESS       ID    MODEL          DRIVER     INTERFACE  GROUP  NUMA
0000:3b:00.0  101d  ConnectX-6 Dx  vfio-pci   -          12     -
0000:3b:00.1  101d  ConnectX-6 Dx  mlx5_core  ens1f1np1  13     -
";
    assert_eq!(run(&host(), "list", 0).0, table);
}

#[test]
fn in_a_pod_list_and_doctor_go_by_what_the_device_plug_in_allocated() {
    let tree = host();
    tree.add_function("0000:3b:00.2", CX6DX, Some(14), "vfio-pci");
    let in_pod = |allocated, arguments| {
        let output =
            command(&tree, arguments).env("PCIDEVICE_A_COM_B", allocated).output().unwrap();
        [output.stdout, output.stderr].map(|text| String::from_utf8(text).unwrap())
    };
    let mixed = "0000:3b:00.2,0000:3b:00.1,0000:01:00.0";
    let [all, notice] = in_pod(mixed, "list");
    assert!(all.lines().count() == 4 && notice.contains("given 1 of the 2"), "{all}{notice}");
    let [given, _] = in_pod(mixed, "list --given");
    assert!(given.lines().count() == 2 && given.contains("0000:3b:00.2"), "{given}");
    assert_eq!(in_pod(mixed, "doctor")[0], "ok: 0000:3b:00.2 is ready for 72 MiB of DMA memory\n");
    assert!(in_pod("0000:3b:00.1", "doctor")[0].contains("3b:00.1: still bound to mlx5_core"));
    fs::remove_file(tree.root().join("dev/vfio/14")).unwrap();
    assert!(in_pod(mixed, "doctor")[0].contains("was not given /dev/vfio/14"));
}

#[test]
fn a_host_without_a_card_is_pointed_to_the_model() {
    let tree = FakeTree::new();
    let (out, notices) = run(&tree, "list", 0);
    assert!(out.is_empty() && notices.contains("`emu`"), "{out}{notices}");
    assert!(run(&tree, "doctor", 1).0.contains("`emu`"));
}

#[test]
fn doctor_leaves_the_kernels_ports_alone_unless_one_is_named() {
    let tree = host();
    assert_eq!(run(&tree, "doctor", 0).0, "ok: 0000:3b:00.0 is ready for 72 MiB of DMA memory\n");
    let (out, error) = run(&tree, "doctor 3B:00.1", 1);
    assert!(out.starts_with("fault: 0000:3b:00.1: still bound to mlx5_core"), "{out}");
    assert_eq!(error, "cx-tool: 1 fault found\n");
}

#[test]
fn doctor_gives_every_fault_once() {
    let tree = FakeTree::new();
    tree.add_function("0000:3b:00.0", CX6DX, Some(12), "mlx5_core");
    tree.add_function("0000:3b:00.1", CX6DX, Some(13), "mlx5_core");
    tree.set_memlock("8388608");
    let (out, error) = run(&tree, "doctor --memory 2048", 1);
    for (words, count) in [
        ("still bound to mlx5_core", 2),
        ("1024 of 2 MiB needed, 512 free", 1),
        ("2147483648 bytes needed, 8388608 allowed", 1),
    ] {
        assert_eq!(out.matches(words).count(), count, "{words}: {out}");
    }
    assert_eq!(error, "cx-tool: 4 faults found\n");
}

#[test]
fn refusals_name_the_cause_and_tell_bad_usage_from_failure() {
    let tree = host();
    tree.add_process(77, "cx-testpmd", "/dev/vfio/12");
    for (arguments, status, words) in [
        ("bind 3b:00.1", 1, "ens1f1np1 is up"),
        ("unbind 3b:00.0", 1, "cx-testpmd (pid 77)"),
        ("bind 01:00.0 --force", 2, "not a ConnectX"),
        ("unbind 01:00.0", 2, "not a ConnectX"),
        ("bind 02:00.0", 2, "no such PCI function"),
        ("bind eth0", 2, "not a PCI address"),
        ("bind 3b:00.0 --user no-such-user", 2, "no such user"),
    ] {
        let (out, error) = run(&tree, arguments, status);
        assert!(out.is_empty() && error.contains(words), "{arguments}: {out}{error}");
    }
}

#[test]
fn a_forced_bind_asks_the_kernel_and_checks_that_it_acted() {
    let tree = host();
    // Plain files take the writes, and the driver stays.
    assert!(run(&tree, "bind 3b:00.1 --force", 1).1.contains("did not take the function"));
    for request in ["mlx5_core/unbind", "vfio-pci/bind"] {
        let file = tree.root().join("sys/bus/pci/drivers").join(request);
        assert_eq!(fs::read_to_string(file).unwrap(), "0000:3b:00.1\n");
    }
}

#[test]
fn a_function_that_is_already_in_place_is_a_success() {
    let tree = host();
    let bind = format!("bind 3b:00.0 --user {}", tree.root().metadata().unwrap().uid());
    assert_eq!(run(&tree, &bind, 0).0, "0000:3b:00.0 is bound to vfio-pci\n");
    assert_eq!(run(&tree, "unbind 3b:00.1", 0).0, "0000:3b:00.1 is bound to mlx5_core\n");
}

#[test]
fn a_closed_pipe_and_a_full_disk_are_failures() {
    let tree = host();
    for arguments in ["list", "doctor", "bind 3b:00.0", "unbind 3b:00.1"] {
        // Unlike a pipe, this stays broken while another test's fork holds the reading end.
        let (closed, _reader) = UnixStream::pair().unwrap();
        closed.shutdown(Shutdown::Write).unwrap();
        for out in [OwnedFd::from(closed), fs::File::create("/dev/full").unwrap().into()] {
            let output = command(&tree, arguments).stdout(out).output().unwrap();
            let error = String::from_utf8_lossy(&output.stderr);
            assert_eq!(output.status.code(), Some(1), "{arguments}: {error}");
            assert!(error.contains("cannot write to standard output"), "{arguments}: {error}");
        }
    }
}

/// Gives the device in `folder` the speed and width of its `current` or `max` link.
fn set_link(tree: &FakeTree, folder: &str, which: &str, speed: &str, width: u8) {
    tree.write(&format!("{folder}/{which}_link_speed"), speed);
    tree.write(&format!("{folder}/{which}_link_width"), &width.to_string());
}

#[test]
fn doctor_warns_of_a_pcie_link_that_is_slower_than_the_card() {
    const CARD: &str = "sys/bus/pci/devices/0000:3b:00.0";
    const ROOT_PORT: &str = "sys/devices/pci0000:37/0000:37:00.0";
    let tree = host();
    let warnings = |arguments| {
        let out = run(&tree, arguments, 0).0;
        Vec::from_iter(out.lines().filter_map(|it| Some(it.strip_prefix("warning: ")?.to_owned())))
    };
    set_link(&tree, CARD, "max", "16.0 GT/s PCIe", 16);
    for (speed, width) in [("16.0 GT/s PCIe", 16), ("Unknown", 0), ("8.0 GT/s PCIe", 63)] {
        set_link(&tree, CARD, "current", speed, width);
        assert_eq!(warnings("doctor"), [""; 0]);
    }
    set_link(&tree, CARD, "current", "8.0 GT/s PCIe", 8);
    let trained = "0000:3b:00.0: the PCIe link trained at 63.008 Gb/s (8 GT/s x8), below the \
        card's 252.048 Gb/s (16 GT/s x16); for full speed, use a faster or wider slot";
    assert_eq!(warnings("doctor"), [trained]);

    // The card moves behind a switch, whose own link to the host is the slowest.
    let switch = format!("{ROOT_PORT}/0000:38:00.0/0000:39:08.0");
    set_link(&tree, ROOT_PORT, "current", "2.5 GT/s", 4);
    set_link(&tree, &switch, "current", "8.0 GT/s PCIe", 8);
    let [listed, real] = [CARD, &format!("{switch}/0000:3b:00.0")].map(|it| tree.root().join(it));
    fs::rename(&listed, &real).and_then(|()| symlink(&real, &listed)).unwrap();
    tree.add_function("0000:3b:00.2", (CX6DX.0, 0x101e), Some(14), "vfio-pci");
    symlink(real, tree.root().join("sys/bus/pci/devices/0000:3b:00.2/physfn")).unwrap();
    let bridge = "the PCIe link of the bridge 0000:37:00.0 carries 8.000 Gb/s (2.5 GT/s x4)";
    let found = warnings("doctor");
    assert!(found.len() == 2 && found.iter().all(|line| line.contains(bridge)), "{found:?}");
}
