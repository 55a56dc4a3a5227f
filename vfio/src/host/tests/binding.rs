use std::cell::RefCell;
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::{fs, io};

use cxpmd_testkit::fake_tree::{CX6DX, FakeTree};

use super::{CARD, assert_says, card, host_with_card};
use crate::host::bind::Kernel;
use crate::host::{attribute, link_name};
use crate::{BindOptions, Error, Function, Host};

const PLAIN: BindOptions = BindOptions { force: false, owner: None };
const FORCED: BindOptions = BindOptions { force: true, owner: None };

/// Moves the card between drivers in a fake tree by the rules of Linux's driver core.
struct FakeKernel {
    tree: FakeTree,
    host: Host,
    requests: RefCell<Vec<String>>,
    /// A request to refuse, and the errno for it.
    refusal: Option<(&'static str, i32)>,
}

impl FakeKernel {
    fn with_card(driver: &str) -> Self {
        let (tree, host) = host_with_card(driver);
        Self { tree, host, requests: RefCell::default(), refusal: None }
    }

    fn refusing(self, request: &'static str, errno: i32) -> Self {
        Self { refusal: Some((request, errno)), ..self }
    }

    fn bind(&self, options: BindOptions) -> Result<Function, Error> {
        self.host.bind_through(self, card(), options)
    }

    fn unbind(&self) -> Result<Function, Error> {
        self.host.unbind_through(self, card())
    }

    /// The card's driver and its override, each empty for none.
    fn state(&self) -> [String; 2] {
        let folder = self.host.device_folder(card());
        let driver_override = attribute(folder.join("driver_override")).unwrap();
        [
            link_name(folder.join("driver")).unwrap_or_default(),
            driver_override.replace("(null)", ""),
        ]
    }

    fn matches(&self, driver: &str) -> bool {
        let [current, wanted] = self.state();
        current.is_empty()
            && if wanted.is_empty() { driver == "mlx5_core" } else { wanted == driver }
    }

    fn request(&self, request: String) -> io::Result<()> {
        let refusal = self.refusal.filter(|(refused, _)| *refused == request);
        self.requests.borrow_mut().push(request);
        refusal.map_or(Ok(()), |(_, errno)| Err(io::Error::from_raw_os_error(errno)))
    }

    #[track_caller]
    fn assert_refused(&self, outcome: Result<Function, Error>, parts: &[&str]) {
        assert_says(outcome.unwrap_err(), parts);
        assert_eq!(*self.requests.borrow(), [""; 0]);
    }
}

impl Kernel for FakeKernel {
    fn store(&self, attribute: &Path, value: &str) -> io::Result<()> {
        let name = |path: &Path| path.file_name().unwrap().to_str().unwrap().to_owned();
        let (driver, file) = (name(attribute.parent().unwrap()), name(attribute));
        let subject = if file == "driver_override" { value } else { &driver };
        self.request(format!("{file} {subject}"))?;
        self.host.store(attribute, value)?;
        match file.as_str() {
            "driver_override" => {}
            "bind" if value == CARD && self.matches(&driver) => self.tree.attach(CARD, &driver),
            "unbind" if value == CARD && self.state()[0] == driver => {
                fs::remove_file(self.host.device_folder(card()).join("driver"))?;
            }
            _ => return Err(io::Error::from_raw_os_error(libc::ENODEV)),
        }
        Ok(())
    }

    fn load_module(&self, name: &str) -> io::Result<()> {
        self.request(format!("modprobe {name}"))?;
        self.tree.add_driver(name);
        if self.matches(name) {
            self.tree.attach(CARD, name);
        }
        Ok(())
    }
}

#[test]
fn a_card_goes_to_vfio_and_back_and_asking_twice_changes_nothing() {
    let kernel = FakeKernel::with_card("mlx5_core");
    kernel.tree.add_interface(CARD, "ens1", false);
    kernel.tree.write_attribute(CARD, "sriov_numvfs", "0");
    for _ in 0..2 {
        assert!(kernel.bind(PLAIN).unwrap().is_bound_to_vfio());
    }
    let there =
        ["driver_override vfio-pci", "modprobe vfio-pci", "unbind mlx5_core", "bind vfio-pci"];
    assert_eq!(kernel.requests.take(), there);
    for _ in 0..2 {
        assert_eq!(kernel.unbind().unwrap().driver(), Some("mlx5_core"));
    }
    assert_eq!(kernel.requests.take(), ["driver_override ", "unbind vfio-pci", "bind mlx5_core"]);
}

#[test]
fn a_free_card_is_taken_by_the_module_as_it_loads() {
    let kernel = FakeKernel::with_card("");
    assert!(kernel.bind(PLAIN).unwrap().is_bound_to_vfio());
    assert_eq!(kernel.requests.take(), ["driver_override vfio-pci", "modprobe vfio-pci"]);
}

#[test]
fn the_iommu_driver_is_loaded_when_no_container_can_be_made() {
    let kernel = FakeKernel::with_card("vfio-pci");
    fs::remove_file(kernel.tree.root().join("dev/vfio/vfio")).unwrap();
    kernel.bind(PLAIN).unwrap();
    assert_eq!(kernel.requests.take(), ["modprobe vfio_iommu_type1"]);
}

#[test]
fn an_interface_that_the_host_may_be_using_is_taken_only_by_force() {
    type Arrange = fn(&FakeTree);
    let cases: [(Arrange, &str); 4] = [
        (|tree| tree.add_interface(CARD, "ens1", true), "ens1 is up"),
        (
            |tree| tree.write("proc/net/route", "Iface\tDestination\nens1\t0"),
            "ens1 carries a route",
        ),
        (|tree| tree.write("proc/net/ipv6_route", "00 00 00000003     ens1"), "carries a route"),
        (
            |tree| {
                let interface = format!("sys/bus/pci/devices/{CARD}/net/ens1");
                fs::remove_dir_all(tree.root().join(interface)).unwrap();
            },
            "another network namespace",
        ),
    ];
    for (arrange, words) in cases {
        let kernel = FakeKernel::with_card("mlx5_core");
        kernel.tree.add_interface(CARD, "ens1", false);
        arrange(&kernel.tree);
        kernel.assert_refused(kernel.bind(PLAIN), &[words, "--force"]);
        assert!(kernel.bind(FORCED).unwrap().is_bound_to_vfio());
    }
}

#[test]
fn another_interfaces_route_is_no_obstacle() {
    let kernel = FakeKernel::with_card("mlx5_core");
    kernel.tree.add_interface(CARD, "ens1", false);
    kernel.tree.write("proc/net/route", "Iface\tDestination\nens10\t0");
    assert!(kernel.bind(PLAIN).unwrap().is_bound_to_vfio());
}

#[test]
fn force_overrides_neither_live_vfs_nor_a_missing_iommu() {
    let kernel = FakeKernel::with_card("mlx5_core");
    kernel.tree.write_attribute(CARD, "sriov_numvfs", "4");
    kernel.assert_refused(kernel.bind(FORCED), &["4 live VFs", "sriov_numvfs"]);
    kernel.tree.add_function("0000:04:00.0", CX6DX, None, "mlx5_core");
    let outcome = kernel.host.bind_through(&kernel, "04:00.0".parse().unwrap(), FORCED);
    kernel.assert_refused(outcome, &["no IOMMU"]);
}

#[test]
fn a_bind_that_fails_at_any_step_leaves_the_card_as_it_was() {
    for (request, errno, words) in [
        ("driver_override vfio-pci", libc::EACCES, "only root"),
        ("modprobe vfio-pci", libc::ENOENT, "cannot load vfio-pci"),
        ("unbind mlx5_core", libc::EIO, "cannot take it from mlx5_core"),
        ("bind vfio-pci", libc::EINVAL, "cannot bind it to vfio-pci"),
    ] {
        let kernel = FakeKernel::with_card("mlx5_core").refusing(request, errno);
        assert_says(kernel.bind(PLAIN).unwrap_err(), &[words]);
        assert_eq!(kernel.state(), ["mlx5_core", ""], "{request}");
    }
}

#[test]
fn an_unbind_that_fails_at_any_step_leaves_the_card_as_it_was() {
    for request in ["driver_override ", "modprobe mlx5_core", "unbind vfio-pci", "bind mlx5_core"] {
        let kernel = FakeKernel::with_card("vfio-pci").refusing(request, libc::EIO);
        kernel.tree.write_attribute(CARD, "driver_override", "vfio-pci");
        assert_says(kernel.unbind().unwrap_err(), &["Input/output error"]);
        assert_eq!(kernel.state(), ["vfio-pci", "vfio-pci"], "{request}");
    }
}

#[test]
fn a_card_in_use_is_not_unbound() {
    let kernel = FakeKernel::with_card("vfio-pci");
    kernel.tree.add_process(77, "cx-testpmd", "/dev/vfio/12");
    kernel.assert_refused(kernel.unbind(), &["cx-testpmd (pid 77)"]);
}

#[test]
fn the_group_node_goes_to_the_owner_or_the_bind_is_undone() {
    let kernel = FakeKernel::with_card("mlx5_core");
    let is_root = kernel.tree.root().metadata().unwrap().uid() == 0;
    let outcome = kernel.bind(BindOptions { force: false, owner: Some(54321) });
    // Only root may give a file away, so who runs the test decides which half it shows.
    if is_root {
        assert!(outcome.unwrap().is_bound_to_vfio());
        assert_eq!(kernel.tree.root().join("dev/vfio/12").metadata().unwrap().uid(), 54321);
    } else {
        assert_says(outcome.unwrap_err(), &["cannot give away /dev/vfio/12"]);
        assert_eq!(kernel.state(), ["mlx5_core", ""]);
    }
}

#[test]
fn no_module_is_loaded_for_a_tree_that_is_not_this_host() {
    let (_tree, host) = host_with_card("mlx5_core");
    assert_says(host.bind(card(), PLAIN).unwrap_err(), &["not this host's root"]);
}
