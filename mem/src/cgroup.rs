//! The limits that the hugetlb cgroup controller, of version 1 or 2, puts on this process.

use std::fs::File;
use std::io::Read;
use std::path::{Component, Path, PathBuf};

use crate::PageSize;

/// How much of a file is read. A table of mounts this long has some 30,000 entries.
const MAX_FILE: u64 = 4 << 20;
/// Version 1, and version 2 until a limit is written, show no limit as nearly `i64::MAX`.
const UNLIMITED: u64 = 1 << 62;
/// The names of a limit and of its usage: in version 2, then 1. Pages are charged to the `rsvd`
/// pair when they are mapped, and to the other when they are first touched.
const COUNTERS: [(&str, &str); 4] = [
    ("max", "current"),
    ("rsvd.max", "rsvd.current"),
    ("limit_in_bytes", "usage_in_bytes"),
    ("rsvd.limit_in_bytes", "rsvd.usage_in_bytes"),
];

/// One limit on one size of page.
#[derive(Debug)]
pub(crate) struct Limit {
    pub file: PathBuf,
    /// The pages that it grants.
    pub pages: usize,
    /// Those of them that are not in use.
    pub left: usize,
}

/// The folders of this process's cgroup and its ancestors, as far as they are mounted.
pub(crate) struct Cgroups(Vec<PathBuf>);

impl Cgroups {
    pub fn read(root: &Path) -> Self {
        let memberships = text(&root.join("proc/self/cgroup"));
        let Some((is_v1, own)) = membership(&memberships) else { return Self(Vec::new()) };
        let mut folders = Vec::new();
        for line in text(&root.join("proc/self/mountinfo")).lines() {
            let Some((top, mount_point)) = mount(line, is_v1) else { continue };
            // A cgroup outside the process's cgroup namespace is shown with `..`.
            let is_plain = |path: &&Path| path.components().all(|it| it != Component::ParentDir);
            if let Some(below) = own.strip_prefix(top).ok().filter(is_plain) {
                let mount_point = root.join(mount_point.trim_start_matches('/'));
                folders.extend(below.ancestors().map(|part| mount_point.join(part)));
            }
        }
        Self(folders)
    }

    /// The limit that leaves the fewest pages of `size`.
    pub fn tightest(&self, size: PageSize) -> Option<Limit> {
        let name = match size.bytes() >> 20 {
            mib if mib >= 1024 => format!("hugetlb.{}GB", mib >> 10),
            mib => format!("hugetlb.{mib}MB"),
        };
        let bytes = |file: &Path| text(file).trim().parse::<u64>().ok();
        let pages = |bytes: u64| (bytes / size.bytes() as u64) as usize;
        let limit = |folder: &Path, (limit, usage): (&str, &str)| {
            let file = folder.join(format!("{name}.{limit}"));
            let most = bytes(&file).filter(|&most| most < UNLIMITED)?;
            let used = bytes(&folder.join(format!("{name}.{usage}"))).unwrap_or(0);
            Some(Limit { file, pages: pages(most), left: pages(most.saturating_sub(used)) })
        };
        let limits = self.0.iter().flat_map(|folder| COUNTERS.map(|names| limit(folder, names)));
        limits.flatten().min_by_key(|limit| limit.left)
    }
}

/// Empty if it cannot be read, as in a container without the cgroup file system.
fn text(path: &Path) -> String {
    let mut bytes = Vec::new();
    let _ = File::open(path).and_then(|file| file.take(MAX_FILE).read_to_end(&mut bytes));
    String::from_utf8_lossy(&bytes).into_owned()
}

fn names_hugetlb(list: &str) -> bool {
    list.split(',').any(|name| name == "hugetlb")
}

/// Whether the controller is of version 1, and the process's cgroup in its hierarchy.
fn membership(table: &str) -> Option<(bool, &Path)> {
    let rows = || table.lines().filter_map(|line| line.split_once(':')?.1.split_once(':'));
    let v1 = rows().find(|(controllers, _)| names_hugetlb(controllers));
    let (controllers, path) = v1.or_else(|| rows().find(|(names, _)| names.is_empty()))?;
    Some((!controllers.is_empty(), Path::new(path)))
}

/// If this line of `mountinfo` is of the controller's hierarchy: which cgroup is mounted, and where.
fn mount(line: &str, is_v1: bool) -> Option<(String, String)> {
    let (place, file_system) = line.split_once(" - ")?;
    let is_wanted = match file_system.split(' ').collect::<Vec<_>>()[..] {
        ["cgroup", _, options] => is_v1 && names_hugetlb(options),
        ["cgroup2", ..] => !is_v1,
        _ => false,
    };
    // systemd writes `\x2d` in the names of cgroups, so a backslash is common.
    let unescape = |field: &str| field.replace("\\040", " ").replace("\\134", "\\");
    let mut paths = place.split(' ').skip(3).map(unescape);
    is_wanted.then(|| paths.next().zip(paths.next()))?
}
