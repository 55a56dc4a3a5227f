//! What a container is given of its host: some of the functions, and some of the hugepages.

use std::fs;

use cxpmd_mem::PageSize::{self, Huge1G, Huge2M};
use cxpmd_testkit::fake_tree::{CX6DX, FakeTree};

use super::{CARD, GROUP, assert_says, card, host_with_card};
use crate::{Function, Host, allocated_addresses};

const NEED: usize = 64 << 20;
const V2: &str = "30 25 0:26 / /sys/fs/cgroup rw,nosuid shared:4 - cgroup2 cgroup2 rw";

/// A host with plenty of pages of both sizes.
fn host_with_cgroups(memberships: &str, mounts: &str) -> (FakeTree, Host) {
    let (tree, host) = host_with_card("vfio-pci");
    tree.set_hugepages("kernel/mm", 1 << 20, 4);
    tree.write("proc/self/cgroup", memberships);
    tree.write("proc/self/mountinfo", mounts);
    (tree, host)
}

fn size(host: &Host) -> PageSize {
    host.check_hugepages(&[NEED], None).unwrap().size
}

#[test]
fn each_kind_of_limit_counts_with_its_usage_on_the_cgroup_or_an_ancestor() {
    let v1 = format!("{V2}\n31 25 0:27 / /sys/fs/cgroup/huge rw - cgroup cgroup rw,pids,hugetlb");
    let v1 = ("5:pids,hugetlb:/pods/a\n4:memory:/b\n0::/c", &*v1, "sys/fs/cgroup/huge");
    let v2 = ("1:name=systemd:/b\n0::/pods/a", V2, "sys/fs/cgroup");
    for ((memberships, mounts, top), limit, usage, unlimited) in [
        (v2, "max", "current", "max"),
        (v2, "rsvd.max", "rsvd.current", "9223372036854771712"),
        (v1, "limit_in_bytes", "usage_in_bytes", "9223372036852678656"),
        (v1, "rsvd.limit_in_bytes", "rsvd.usage_in_bytes", "9223372036852678656"),
    ] {
        for cgroup in ["pods/a", "pods", "."] {
            let (tree, host) = host_with_cgroups(memberships, mounts);
            let set = |name, value: &str| {
                tree.write(&format!("{top}/{cgroup}/hugetlb.2MB.{name}"), value);
                size(&host)
            };
            assert_eq!(set(limit, unlimited), Huge2M);
            assert_eq!(set(limit, &NEED.to_string()), Huge2M);
            assert_eq!(set(usage, "2097152"), Huge1G, "{limit} of {cgroup}");
        }
    }
}

#[test]
fn a_mount_of_the_containers_own_cgroup_is_found_and_another_is_not() {
    let mounts = "30 25 0:26 /a\\134x2db /sys/fs/my\\040cgroup ro - cgroup2 cgroup2 rw";
    for (own, expected) in [("/a\\x2db", Huge1G), ("/other", Huge2M), ("/a\\x2db/../c", Huge2M)] {
        let (tree, host) = host_with_cgroups(&format!("0::{own}"), mounts);
        tree.write("sys/fs/my cgroup/hugetlb.2MB.max", "0");
        assert_eq!(size(&host), expected, "{own}");
    }
}

#[test]
fn a_shortage_is_told_in_the_size_that_the_cgroup_grants() {
    let (tree, host) = host_with_cgroups("0::/", V2);
    let fault = |small: usize, large: usize| {
        tree.write("sys/fs/cgroup/hugetlb.2MB.max", &(small << 21).to_string());
        tree.write("sys/fs/cgroup/hugetlb.1GB.max", &(large << 30).to_string());
        host.check_hugepages(&[NEED, NEED], None).unwrap_err()
    };
    assert_says(fault(0, 0), &["64 of 2 MiB needed, 0 left", "hugetlb.2MB.max", "hugepages-2Mi"]);
    assert_says(fault(63, 1), &["64 of 2 MiB needed, 63 left"]);
    assert_says(fault(0, 1), &["2 of 1 GiB needed, 1 left", "hugetlb.1GB.max", "hugepages-1Gi"]);
    tree.set_hugepages("kernel/mm", 1 << 20, 1);
    assert_says(fault(0, 2), &["2 of 1 GiB needed, 1 free", "hugepages-1048576kB/nr_hugepages"]);
}

#[test]
fn pages_that_other_mappings_have_reserved_are_not_free() {
    let (tree, host) = host_with_cgroups("", "");
    tree.write("sys/kernel/mm/hugepages/hugepages-2048kB/resv_hugepages", "481");
    assert_eq!(size(&host), Huge1G);
}

#[test]
fn only_functions_whose_node_is_there_are_given() {
    let (tree, host) = host_with_card("vfio-pci");
    tree.add_function("0000:3b:00.1", CX6DX, Some(13), "vfio-pci");
    let given = || host.given_functions().iter().map(Function::iommu_group).collect::<Vec<_>>();
    assert_eq!(given(), [Some(GROUP), Some(13)]);
    fs::remove_file(tree.root().join("dev/vfio/12")).unwrap();
    assert_eq!(given(), [Some(13)]);
    assert_says(&host.diagnose(card(), &[])[0], &[CARD, "was not given /dev/vfio/12"]);
    let forbidden = std::io::Error::from_raw_os_error(libc::EPERM);
    assert_says(
        host.group_error(card(), 13, forbidden),
        &["not given /dev/vfio/13", "DeviceAllow"],
    );
}

#[test]
fn the_device_plug_ins_variables_give_addresses_by_resource() {
    let read = |variables: &[(&str, &str)]| {
        let addresses = allocated_addresses(variables.iter().map(|&(k, v)| (k.into(), v.into())));
        addresses.map(|all| all.iter().map(ToString::to_string).collect::<Vec<_>>().join(" "))
    };
    let variables = [
        ("PCIDEVICE_A_COM_RIGHT", "0000:03:04.3,0000:03:02.1"),
        ("PCIDEVICE_A_COM_RIGHT_INFO", r#"{"0000:03:04.3":{"extra":{"k":",0000:09:00.0,"}}}"#),
        ("PCIDEVICE_A_COM_LEFT_INFO", "0000:81:00.2"),
        ("PCIDEVICE_A_COM_SF", "mlx5_core.sf.2"),
        ("PCIDEVICE_B_COM_AGAIN", "0000:81:00.2"),
        ("DEVICE", "0000:05:00.0"),
    ];
    assert_eq!(read(&variables).unwrap(), "0000:81:00.2 0000:03:02.1 0000:03:04.3");
    assert_eq!(read(&variables[3..4]).unwrap(), "");
    assert_eq!(read(&variables[5..]), None);
}
