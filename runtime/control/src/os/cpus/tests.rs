//! Binding on the sysfs trees of real machines, and on generated ones for larger layouts.

use super::*;

/// A machine by how it numbers its CPUs.
struct Machine {
    name: &'static str,
    cpus: usize,
    core: fn(usize) -> usize,
    /// These three are by core.
    cache: fn(usize) -> usize,
    numa: fn(usize) -> usize,
    package: fn(usize) -> usize,
}

const MACHINES: [Machine; 2] = [
    Machine {
        name: "two packages of 64 cores in four NUMA nodes each, with the second threads numbered last",
        cpus: 256,
        core: |cpu| cpu % 128,
        cache: |core| core / 8,
        numa: |core| core / 16,
        package: |core| core / 64,
    },
    Machine {
        name: "two packages of 20 cores with four neighbouring threads each",
        cpus: 160,
        core: |cpu| cpu / 4,
        cache: |core| core / 2,
        numa: |core| core / 20,
        package: |core| core / 20,
    },
];

impl Machine {
    fn write_sysfs(&self) -> tempfile::TempDir {
        let folder = tempfile::tempdir().unwrap();
        for cpu in 0..self.cpus {
            let write = |file: &str, domain: fn(usize) -> usize| {
                let of = |cpu| domain((self.core)(cpu));
                let siblings: Vec<usize> = (0..self.cpus).filter(|&other| of(other) == of(cpu)).collect();
                let ranges = siblings.chunk_by(|a, b| a + 1 == *b).map(|run| match run {
                    [first, .., last] => format!("{first}-{last}"),
                    _ => run[0].to_string(),
                });
                let path = folder.path().join(format!("cpu{cpu}/{file}"));
                fs::create_dir_all(path.parent().unwrap()).unwrap();
                fs::write(path, ranges.collect::<Vec<_>>().join(",") + "\n").unwrap();
            };
            write("topology/thread_siblings_list", |core| core);
            write("cache/index3/shared_cpu_list", self.cache);
            write(&format!("node{}/cpulist", (self.numa)((self.core)(cpu))), self.numa);
            write("topology/core_siblings_list", self.package);
        }
        folder
    }

    /// How many domains these CPUs touch.
    fn count(&self, cpus: &[usize], domain: fn(usize) -> usize) -> usize {
        cpus.iter().map(|&cpu| domain((self.core)(cpu))).collect::<BTreeSet<_>>().len()
    }
}

#[test]
fn ranks_get_whole_cores_within_one_package_and_numa_node() {
    for machine in MACHINES {
        let (sysfs, all) = (machine.write_sysfs(), Vec::from_iter(0..machine.cpus));
        let cpus = Cpus::described_in(sysfs.path(), 0..machine.cpus);
        let [cores, nodes, packages] =
            [|core| core, machine.numa, machine.package].map(|it| machine.count(&all, it));
        assert_eq!(
            cpus.groups(Domain::L3Cache).len(),
            machine.count(&all, machine.cache),
            "{}",
            machine.name
        );
        for ranks in [1, packages, nodes, 2 * nodes, 7] {
            let shares = cpus.even_shares(ranks).unwrap();
            let case = format!("{ranks} ranks on {}", machine.name);
            assert_eq!(shares.concat().len(), machine.cpus, "{case}");
            let cores_of = |share: &Vec<usize>| machine.count(share, |core| core);
            assert_eq!(shares.iter().map(cores_of).sum::<usize>(), cores, "{case} share a core");
            for (domains, domain) in [(nodes, machine.numa), (packages, machine.package)] {
                let is_within_one = shares.iter().all(|share| machine.count(share, domain) == 1);
                assert_eq!(is_within_one, ranks.is_multiple_of(domains), "{case}");
            }
        }
    }
}

/// Writes the files of one of the machines in `recorded.txt`.
fn write_recorded(files: &[&str]) -> tempfile::TempDir {
    let folder = tempfile::tempdir().unwrap();
    for (file, lists) in files.iter().map(|line| line.split_once(' ').unwrap()) {
        for list in lists.split(' ') {
            let (list, ending) = list.strip_suffix("\\0").map_or((list, "\n"), |list| (list, "\n\0"));
            for cpu in listed(list) {
                let path = folder.path().join(format!("cpu{cpu}/{file}"));
                fs::create_dir_all(path.parent().unwrap()).unwrap();
                fs::write(path, format!("{list}{ending}")).unwrap();
            }
        }
    }
    folder
}

fn listed(list: &str) -> Vec<usize> {
    Cpus::new(0..1024).allowed_in(list).unwrap()
}

#[test]
fn recorded_machines_have_their_domains_and_ranks_fill_one_numa_node_after_another() {
    for machine in include_str!("recorded.txt").split("\n\n").skip(1) {
        let lines: Vec<&str> = machine.lines().collect();
        let (name, (online, expected)) = (lines[0], lines[1].split_once(' ').unwrap());
        let sysfs = write_recorded(&lines[2..]);
        let cpus = Cpus::described_in(sysfs.path(), listed(online));
        let domains =
            [Domain::Core, Domain::L3Cache, Domain::Numa, Domain::Package].map(|it| cpus.groups(it));
        assert_eq!(domains.each_ref().map(|groups| groups.len().to_string()).join(" "), expected, "{name}");

        let [cores, _, numa_nodes, _] = domains;
        assert_eq!(cpus.even_shares(cores.len()).unwrap(), cores, "{name}");
        let numbers = cpus.numa_nodes_of(&cores);
        let runs: Vec<usize> = numbers.chunk_by(PartialEq::eq).map(<[u32]>::len).collect();
        let several = if numa_nodes.len() > 1 { numa_nodes.len() } else { 0 };
        assert_eq!(runs, vec![cores.len() / numa_nodes.len(); several], "{name}");
    }
}

#[test]
fn ranks_beyond_the_cores_get_hardware_threads_of_the_allowed_cpus() {
    let sysfs = MACHINES[0].write_sysfs();
    let cpus = Cpus::described_in(sysfs.path(), [63, 64, 191, 192]);
    let shares = |ranks| cpus.even_shares(ranks);
    assert_eq!(shares(2).unwrap(), [[63, 191], [64, 192]]);
    assert_eq!(shares(4).unwrap(), [[63], [191], [64], [192]]);
    assert_eq!(shares(5), None);
}

#[test]
fn without_sysfs_each_cpu_is_a_core_of_one_package() {
    let empty = tempfile::tempdir().unwrap();
    let cpus = Cpus::described_in(empty.path(), [2, 5]);
    assert_eq!(cpus.groups(Domain::Core), [[2], [5]]);
    assert_eq!(cpus.groups(Domain::Numa), [[2, 5]]);
}
