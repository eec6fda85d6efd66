//! What Linux's control groups leave to this process. A container's limit is set on one, and so is Slurm's `--mem`.

use std::fs;
use std::path::Path;

/// What differs between the two versions of control groups.
struct Version {
    file_system: &'static str,
    /// Version 2 has one hierarchy, which names no controller.
    controller: &'static str,
    limit_file: &'static str,
    /// The line of `memory.stat` that leaves out the page cache, which a group gives up on demand.
    used_key: &'static str,
}

const VERSIONS: [Version; 2] = [
    Version { file_system: "cgroup", controller: "memory", limit_file: "memory.limit_in_bytes", used_key: "total_rss" },
    Version { file_system: "cgroup2", controller: "", limit_file: "memory.max", used_key: "anon" },
];

/// The least that the process's own group and its ancestors have left, if any has a limit. `root` holds `proc`.
pub(super) fn free_bytes(root: &Path) -> Option<u64> {
    let read = |name| fs::read(root.join(name)).ok().map(|bytes| String::from_utf8_lossy(&bytes).into_owned());
    let (groups, mounts) = (read("proc/self/cgroup")?, read("proc/self/mountinfo")?);
    let in_version = |version: &Version| {
        let group = groups.lines().find_map(|line| version.group(line))?;
        let in_mount = |(top, mount_point): (&str, &str)| {
            let (mounted, group) = (root.join(mount_point.trim_start_matches('/')), group.strip_prefix(top).ok()?);
            group.ancestors().filter_map(|group| version.free_in(&mounted.join(group))).min()
        };
        mounts.lines().filter_map(|line| version.mount(line)).filter_map(in_mount).min()
    };
    VERSIONS.iter().filter_map(in_version).min()
}

impl Version {
    /// Reads the group's path from a line such as `4:memory:/slurm/job_7`.
    fn group<'a>(&self, line: &'a str) -> Option<&'a Path> {
        let (controllers, path) = line.split_once(':')?.1.split_once(':')?;
        controllers.split(',').any(|it| it == self.controller).then_some(Path::new(path))
    }

    /// Reads the group that is mounted, and where. A container often sees only the part of the tree below its own group.
    fn mount<'a>(&self, line: &'a str) -> Option<(&'a str, &'a str)> {
        let (place, kind) = line.split_once(" - ")?;
        let (mut place, mut kind) = (place.split(' '), kind.split(' '));
        let (file_system, options) = (kind.next()?, kind.nth(1)?);
        let has_memory = self.controller.is_empty() || options.split(',').any(|it| it == self.controller);
        place.nth(3).zip(place.next()).filter(|_| file_system == self.file_system && has_memory)
    }

    /// A group without a limit has no such file, or has `max` in it.
    fn free_in(&self, group: &Path) -> Option<u64> {
        let limit: u64 = fs::read_to_string(group.join(self.limit_file)).ok()?.trim().parse().ok()?;
        let stat = fs::read_to_string(group.join("memory.stat")).unwrap_or_default();
        let used = stat.lines().find_map(|line| line.strip_prefix(self.used_key)?.strip_prefix(' ')?.parse().ok());
        Some(limit.saturating_sub(used.unwrap_or(0)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn free(groups: &str, mounts: &str, files: &[(&str, &str)]) -> Option<u64> {
        let root = tempfile::tempdir().unwrap();
        for (name, text) in [("proc/self/cgroup", groups), ("proc/self/mountinfo", mounts)].iter().chain(files) {
            fs::create_dir_all(root.path().join(name).parent().unwrap()).unwrap();
            fs::write(root.path().join(name), text).unwrap();
        }
        free_bytes(root.path())
    }

    #[test]
    fn the_tightest_of_a_group_and_its_ancestors_counts() {
        let mounts = "1 0 8:1 / / rw - ext4 /dev/sda rw\n30 1 0:26 / /cg rw shared:4 - cgroup2 cgroup2 rw\n";
        let files = [
            ("cg/job/memory.max", "1000\n"),
            ("cg/job/memory.stat", "anon_thp 7\nanon 400\nfile 590\n"),
            ("cg/job/step/memory.max", "800\n"),
            ("cg/job/step/memory.stat", "anon 100\n"),
            ("cg/job/step/task/memory.max", "max\n"),
            ("cg/other/memory.max", "5\n"),
        ];
        assert_eq!(free("0::/job/step/task\n", mounts, &files), Some(600));
        assert_eq!(free("0::/job/step/task\n", mounts, &files[2..]), Some(700));
        assert_eq!(free("0::/login\n", mounts, &files), None);
    }

    #[test]
    fn version_1_is_found_beside_version_2_and_within_a_container() {
        let groups = "5:cpu:/other\n4:memory:/slurm/job\n0::/\n";
        let mounts =
            |top| format!("3 1 0:2 / /v2 rw - cgroup2 none rw\n4 1 0:3 {top} /v1 rw - cgroup none rw,memory\n");
        let files = [
            ("v1/memory.limit_in_bytes", "9000\n"),
            ("v1/slurm/job/memory.limit_in_bytes", "500\n"),
            ("v1/slurm/job/memory.stat", "rss 1\ntotal_rss_huge 2\ntotal_rss 200\n"),
        ];
        assert_eq!(free(groups, &mounts("/"), &files), Some(300));
        assert_eq!(free(groups, &mounts("/slurm/job"), &files), Some(9000));
    }
}
