use std::{fs, io};

use cxpmd_testkit::fake_tree::{CX6DX, OTHER_NIC};

use super::{CARD, GROUP, assert_says, card, host_with_card};
use crate::host::CONTAINER_NODE;
use crate::{Function, Host};

const NEED: usize = 256 << 20;

#[track_caller]
fn only_fault(host: &Host, address: &str) -> String {
    let faults = host.diagnose(address.parse().unwrap(), &[NEED]);
    assert_eq!(faults.len(), 1, "{faults:?}");
    faults[0].to_string()
}

#[track_caller]
fn assert_ready(host: &Host) {
    let faults = host.diagnose(card(), &[NEED]);
    assert!(faults.is_empty(), "{faults:?}");
}

#[test]
fn only_connectx_functions_are_listed_in_address_order() {
    let (tree, host) = host_with_card("mlx5_core");
    tree.add_interface(CARD, "ens1f0", false);
    tree.add_function("10000:01:00.0", (0x15b3, 0x1015), Some(1), "vfio-pci");
    tree.add_function("2000:01:00.2", (0x15b3, 0x101e), Some(2), "mlx5_vfio_pci");
    tree.add_function("0000:01:00.0", OTHER_NIC, Some(3), "vfio-pci");
    tree.add_function("0000:02:00.0", (0x8086, CX6DX.1), Some(4), "");
    let models = |functions: Vec<_>| functions.iter().map(Function::model).collect::<Vec<_>>();
    assert_eq!(models(host.functions()), ["ConnectX-6 Dx", "ConnectX VF", "ConnectX-4 Lx"]);
    assert_eq!(models(host.vfio_functions()), ["ConnectX VF", "ConnectX-4 Lx"]);
    let function = host.function(card()).unwrap();
    assert_eq!((function.driver(), function.iommu_group()), (Some("mlx5_core"), Some(GROUP)));
    assert_eq!(function.interfaces(), ["ens1f0"]);
}

#[test]
fn a_numa_node_counts_only_where_there_are_several() {
    let (tree, host) = host_with_card("vfio-pci");
    for (online, node, expected) in
        [("0", "0", None), ("0-1", "-1", None), ("0-1", "0", Some(0)), ("0,8", "8", Some(8))]
    {
        tree.write("sys/devices/system/node/online", online);
        tree.write_attribute(CARD, "numa_node", node);
        assert_eq!(host.function(card()).unwrap().numa_node(), expected, "{node} of {online}");
    }
}

#[test]
fn a_wrong_address_says_what_is_there() {
    let (tree, host) = host_with_card("vfio-pci");
    tree.add_function("0000:04:00.0", (0x15b3, 0x1007), Some(1), "mlx4_core");
    tree.write_attribute("0000:06:00.0", "vendor", "junk");
    assert_says(only_fault(&host, "4:0.0"), &["not a ConnectX-4 or later", "15b3:1007"]);
    assert_says(only_fault(&host, "5:0.0"), &["0000:05:00.0: no such", "`cx-tool list`"]);
    assert_says(only_fault(&host, "6:0.0"), &["cannot identify", "0000:06:00.0/vendor"]);
}

#[test]
fn the_wrong_driver_is_named_with_the_command_that_binds() {
    for (driver, words) in [
        ("mlx5_core", "still bound to mlx5_core. DPDK"),
        ("igb_uio", "bound to igb_uio instead"),
        ("", "bound to no driver"),
    ] {
        let (_tree, host) = host_with_card(driver);
        assert_says(only_fault(&host, CARD), &[words, "`sudo cx-tool bind 0000:3b:00.0`"]);
    }
}

#[test]
fn no_group_and_a_made_up_group_both_mean_no_iommu() {
    let (tree, host) = host_with_card("vfio-pci");
    tree.add_function("0000:04:00.0", CX6DX, None, "vfio-pci");
    tree.write("sys/kernel/iommu_groups/12/name", "vfio-noiommu");
    for address in [CARD, "04:00.0"] {
        assert_says(only_fault(&host, address), &["no IOMMU", "intel_iommu=on"]);
    }
}

#[test]
fn a_shared_group_lists_just_the_devices_in_the_way() {
    let (tree, host) = host_with_card("vfio-pci");
    for (slot, driver) in ["pcieport", "pci-stub", "vfio-pci", ""].into_iter().enumerate() {
        tree.add_function(&format!("0000:00:0{slot}.0"), OTHER_NIC, Some(GROUP), driver);
    }
    assert_ready(&host);
    tree.add_function("0000:3b:00.1", CX6DX, Some(GROUP), "mlx5_core");
    tree.add_function("0000:3c:00.0", OTHER_NIC, Some(GROUP), "i40e");
    let parts = [
        "group 12",
        "hold: 0000:3b:00.1 (mlx5_core), 0000:3c:00.0 (i40e);",
        "`sudo cx-tool bind 0000:3b:00.1`",
        "/sys/bus/pci/devices/0000:3c:00.0/driver/unbind",
    ];
    assert_says(only_fault(&host, CARD), &parts);
}

#[test]
fn whoever_has_the_group_or_one_of_its_devices_open_is_named() {
    let (tree, host) = host_with_card("vfio-pci");
    tree.add_process(40, "bystander", "/dev/vfio/120");
    assert_ready(&host);
    tree.add_process(41, "cx-testpmd", "/dev/vfio/12");
    tree.write_attribute(CARD, "vfio-dev/vfio3/dev", "511:3");
    tree.add_process(42, "qemu\x1b[2J", "/dev/vfio/devices/vfio3");
    let parts = ["cx-testpmd (pid 41), qemu\\u{1b}[2J (pid 42)", "`kill 41 42`"];
    assert_says(only_fault(&host, CARD), &parts);
}

#[test]
fn each_way_that_a_node_fails_to_open_has_its_cure() {
    let (tree, host) = host_with_card("vfio-pci");
    let errno = io::Error::from_raw_os_error;
    let group_error = |code| host.group_error(card(), GROUP, errno(code));
    assert_says(group_error(libc::EACCES), &["no permission to open /dev/vfio/12", "--user $USER"]);
    assert_says(group_error(libc::EBUSY), &["another process", "fuser -v /dev/vfio/12"]);
    assert_says(group_error(libc::EMFILE), &["cannot open /dev/vfio/12", "Too many open files"]);
    assert_says(Host::node_error(card(), CONTAINER_NODE, errno(libc::EACCES)), &["chmod 666"]);
    fs::remove_file(tree.root().join("dev/vfio/vfio")).unwrap();
    assert_says(only_fault(&host, CARD), &["/dev/vfio/vfio is missing", "modprobe"]);
}

#[test]
fn memlock_counts_what_is_locked_and_spares_only_a_real_cap_ipc_lock() {
    let (tree, host) = host_with_card("vfio-pci");
    tree.set_memlock("268435456");
    assert_ready(&host);
    tree.write("proc/self/status", "VmLck:\t 4 kB\nCapEff:\t000001ffffffbfff");
    let parts = ["268439552 bytes needed, 268435456 allowed", "prlimit"];
    assert_says(only_fault(&host, CARD), &parts);
    tree.write("proc/self/status", "VmLck:\t 4 kB\nCapEff:\t0000000000004000");
    tree.write("proc/self/uid_map", "         0          0 4294967295");
    assert_ready(&host);
    tree.write("proc/self/uid_map", "         0       1000          1");
    assert_says(only_fault(&host, CARD), &parts);
}

#[test]
fn hugepages_come_from_the_cards_node_in_either_size_and_only_then_from_others() {
    let (tree, host) = host_with_card("vfio-pci");
    tree.write("sys/devices/system/node/online", "0-1");
    tree.write_attribute(CARD, "numa_node", "1");
    let source =
        || host.check_hugepages(&[NEED], Some(1)).map(|it| (it.size.bytes(), it.is_remote));
    tree.set_hugepages("devices/system/node/node1", 2048, 127);
    assert_eq!(source().unwrap(), (2 << 20, true));
    assert_ready(&host);
    tree.set_hugepages("kernel/mm", 2048, 127);
    let fix = "echo 128 | sudo tee /sys/devices/system/node/node1/hugepages/hugepages-2048kB/";
    assert_says(only_fault(&host, CARD), &["node 1: 128 of 2 MiB needed, 127 free", fix]);
    tree.set_hugepages("kernel/mm", 2048, 512);
    for owner in ["kernel/mm", "devices/system/node/node1"] {
        tree.set_hugepages(owner, 1 << 20, 1);
    }
    assert_eq!(source().unwrap(), (1 << 30, false));
}

#[test]
fn each_block_takes_and_locks_a_whole_gigabyte_page() {
    let (tree, host) = host_with_card("vfio-pci");
    let fault = || host.diagnose(card(), &[NEED, NEED])[0].to_string();
    tree.set_hugepages("kernel/mm", 2048, 0);
    tree.set_hugepages("kernel/mm", 1 << 20, 1);
    assert_says(fault(), &["too few hugepages"]);
    tree.set_hugepages("kernel/mm", 1 << 20, 2);
    tree.set_memlock("1073741824");
    assert_says(fault(), &["2147483648 bytes needed"]);
}

#[test]
fn an_arm_kernels_default_hugepages_serve_and_are_locked_whole() {
    for mib in [32, 512] {
        let (tree, host) = host_with_card("vfio-pci");
        tree.set_hugepages("kernel/mm", 2048, 0);
        tree.set_hugepages("kernel/mm", mib << 10, 2);
        let size = host.check_hugepages(&[1, 1], None).unwrap().size;
        assert_eq!(size.to_string(), format!("{mib} MiB"));
        assert!(host.check_hugepages(&[1, 1, 1], None).is_err());
        tree.set_memlock("65536");
        assert_says(&host.diagnose(card(), &[1, 1])[0], &[&format!("{} bytes needed", mib << 21)]);
    }
}

#[test]
fn an_infiniband_port_is_reported_before_the_bind_that_would_hide_it() {
    let (tree, host) = host_with_card("mlx5_core");
    tree.write_attribute(CARD, "infiniband/mlx5_0/ports/1/link_layer", "Ethernet");
    assert_says(only_fault(&host, CARD), &["mlx5_core"]);
    tree.write_attribute(CARD, "infiniband/mlx5_0/ports/1/link_layer", "InfiniBand");
    let faults = host.diagnose(card(), &[NEED]);
    assert_eq!(faults.len(), 2);
    assert_says(&faults[0], &["InfiniBand mode", "mstconfig -d 0000:3b:00.0 set LINK_TYPE_P1"]);
}
