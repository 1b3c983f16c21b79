//! Binding on sysfs trees that are laid out as those of large machines are.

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

const MACHINES: [Machine; 4] = [
    Machine {
        name: "two packages of 64 cores in four NUMA nodes each, with the second threads numbered last",
        cpus: 256,
        core: |cpu| cpu % 128,
        cache: |core| core / 8,
        numa: |core| core / 16,
        package: |core| core / 64,
    },
    Machine {
        name: "two packages of 24 cores that are numbered in turn, each split into two NUMA nodes",
        cpus: 96,
        core: |cpu| cpu % 48,
        cache: |core| core % 2,
        numa: |core| core % 4,
        package: |core| core % 2,
    },
    Machine {
        name: "two packages of 20 cores with four neighbouring threads each",
        cpus: 160,
        core: |cpu| cpu / 4,
        cache: |core| core / 2,
        numa: |core| core / 20,
        package: |core| core / 20,
    },
    Machine {
        name: "eight cores with two threads and sixteen with one",
        cpus: 32,
        core: |cpu| if cpu < 16 { cpu / 2 } else { cpu - 8 },
        cache: |_| 0,
        numa: |_| 0,
        package: |_| 0,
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
            let shares: Vec<_> = (0..ranks).map(|place| cpus.even_share(place, ranks).unwrap()).collect();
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

#[test]
fn ranks_beyond_the_cores_get_hardware_threads_of_the_allowed_cpus() {
    let sysfs = MACHINES[0].write_sysfs();
    let cpus = Cpus::described_in(sysfs.path(), [63, 64, 191, 192]);
    let shares = |ranks| (0..ranks).map(|place| cpus.even_share(place, ranks)).collect::<Option<Vec<_>>>();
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
