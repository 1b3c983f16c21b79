//! Running inside a Slurm allocation: its nodes and switches, and `srun` in place of ssh.

use std::collections::{HashMap, HashSet};
use std::env;
use std::ffi::{OsStr, OsString};
use std::process::{Command, Stdio};
use std::sync::OnceLock;

use tierlink_topology::{ClusterSpec, Node, NodeSpec, SiteSpec, Spec, Topology, hostlist};

use crate::files::quote;
use crate::{Error, Result};

/// The nodes of the allocation that this process is in, if any: one site, with a cluster per leaf switch or block and
/// a slot per task.
///
/// # Errors
/// If Slurm's variables are malformed.
pub fn allocation() -> Result<Option<Topology>> {
    let components = components(&|name| env::var(name).ok());
    if components.is_empty() {
        return Ok(None);
    }
    let site = env::var("SLURM_CLUSTER_NAME").unwrap_or_else(|_| "slurm".to_owned());
    let switches = Command::new("scontrol").args(["show", "topology"]).stdin(Stdio::null()).output();
    let switches = switches.map(|output| output.stdout).unwrap_or_default();
    describe(&site, &components, &String::from_utf8_lossy(&switches))
        .map(Some)
        .map_err(|error| Error::Input(format!("cannot read the Slurm allocation: {error}")))
}

/// A job, or one part of a heterogeneous job, as Slurm's variables describe it.
#[derive(Default)]
struct Component {
    /// Its number, in a heterogeneous job.
    group: Option<usize>,
    nodes: String,
    tasks: Option<String>,
    cpus: Option<String>,
    cpus_per_task: Option<usize>,
    /// Whether `srun` started this process, so that `tasks` may be those of a step.
    is_in_step: bool,
}

fn components(variable: &dyn Fn(&str) -> Option<String>) -> Vec<Component> {
    let read = |group: Option<usize>| {
        let suffix = group.map(|group| format!("_HET_GROUP_{group}")).unwrap_or_default();
        let own = |name| variable(&format!("SLURM_{name}{suffix}"));
        Some(Component {
            group,
            nodes: variable("SLURM_JOB_ID").and(own("JOB_NODELIST"))?,
            tasks: own("TASKS_PER_NODE"),
            cpus: own("JOB_CPUS_PER_NODE"),
            cpus_per_task: own("CPUS_PER_TASK").and_then(|cpus| cpus.parse().ok()).filter(|&cpus| cpus > 0),
            is_in_step: variable("SLURM_STEP_NUM_TASKS").is_some(),
        })
    };
    let parts: Vec<_> = (0..).map_while(|group| read(Some(group))).collect();
    if parts.len() > 1 { parts } else { read(None).into_iter().collect() }
}

impl Component {
    /// Each node with its slots.
    fn nodes(&self) -> Result<Vec<(String, usize)>> {
        let nodes = hostlist::expand(&self.nodes)?;
        let tasks = self.tasks.as_deref().map(hostlist::expand_counts).transpose()?;
        // A step that is smaller than its job puts its own counts in place of the job's.
        let is_of_job =
            |tasks: &Vec<usize>| tasks.len() == nodes.len() && !(self.is_in_step && tasks == &[1]);
        let slots = match (tasks, &self.cpus) {
            (Some(tasks), cpus) if cpus.is_none() || is_of_job(&tasks) => tasks,
            (_, Some(cpus)) => {
                let cpus = hostlist::expand_counts(cpus)?.into_iter();
                cpus.map(|cpus| (cpus / self.cpus_per_task.unwrap_or(1)).max(1)).collect()
            }
            (_, None) => vec![1; nodes.len()],
        };
        if slots.len() != nodes.len() {
            return Err(Error::Input(format!(
                "it has {} nodes, but task counts for {}",
                nodes.len(),
                slots.len()
            )));
        }
        Ok(nodes.into_iter().zip(slots).collect())
    }
}

/// For the fuzz target: whether these describe an allocation.
#[cfg(fuzzing)]
pub fn describe_for_fuzzing(nodes: &str, tasks: &str, switches: &str) -> bool {
    let job = Component { nodes: nodes.to_owned(), tasks: Some(tasks.to_owned()), ..Component::default() };
    describe("site", &[job], switches).is_ok()
}

fn describe(site: &str, components: &[Component], switches: &str) -> Result<Topology> {
    let mut nodes = components.iter().map(Component::nodes).collect::<Result<Vec<_>>>()?.concat();
    // An agent's step belongs to one component, so a node that several share counts in the first.
    let mut seen = HashSet::new();
    nodes.retain(|(node, _)| seen.insert(node.clone()));
    let mut switch_of = HashMap::new();
    for line in switches.lines() {
        let field = |key| line.split_whitespace().find_map(|field| field.strip_prefix(key));
        let leaf = field("SwitchName=").filter(|_| field("Level=") == Some("0"));
        if let (Some(name), Some(list)) =
            (leaf.or(field("BlockName=")).or(field("RingName=")), field("Nodes="))
        {
            for node in hostlist::expand(list).unwrap_or_default() {
                switch_of.entry(node).or_insert(name);
            }
        }
    }
    let mut clusters: Vec<ClusterSpec> = Vec::new();
    for (node, slots) in nodes.into_iter().filter(|&(_, slots)| slots > 0) {
        let switch = switch_of.get(&node).copied().unwrap_or("cluster");
        let node = NodeSpec::new(node, slots);
        match clusters.iter_mut().find(|cluster| cluster.name == switch) {
            Some(cluster) => cluster.nodes.push(node),
            None => clusters.push(ClusterSpec::new(switch, vec![node])),
        }
    }
    Ok(Topology::new(Spec::new(vec![SiteSpec::new(site, clusters)]))?)
}

/// The component of our allocation that `node` belongs to.
fn component_of(node: &str) -> Option<&'static Allocated> {
    static NODES: OnceLock<HashMap<String, Allocated>> = OnceLock::new();
    let read = || {
        let components = components(&|name| env::var(name).ok());
        let nodes_of = |component: &Component| {
            let (group, nodes) = (component.group, hostlist::expand(&component.nodes).unwrap_or_default());
            nodes.into_iter().map(move |node| (node, Allocated { group }))
        };
        // The first component that has a node is inserted last, and so wins.
        components.iter().rev().flat_map(nodes_of).collect()
    };
    NODES.get_or_init(read).get(node)
}

struct Allocated {
    group: Option<usize>,
}

pub(crate) fn has_allocated(node: &str) -> bool {
    component_of(node).is_some()
}

/// The variables that the shell and the agent need. Slurm sends what `srun` exports in clear, so the others, which may
/// hold secrets, follow in the agent's encrypted stream.
const EXPORTED: &str = "PATH,HOME,USER,LOGNAME,TMPDIR,XDG_CACHE_HOME,LD_LIBRARY_PATH";

/// How the names of srun's input variables start that describe the user's tasks or their streams, after `SLURM_` or
/// `SRUN_`. Our one task stands for all of a node's, so these would give it a single task's share, or clash with our
/// options. See "Input environment variables" in srun(1).
const OF_TASKS: [&str; 22] = [
    "CPUS_PER_",
    "CPU_BIND",
    "DISTRIBUTION",
    "EXACT",
    "EXCLUSIVE",
    "GPUS",
    "GPU_BIND",
    "GRES",
    "HINT",
    "HOSTFILE",
    "MEM_PER_",
    "NPROCS",
    "NTASKS",
    "TRES_",
    "ERROR",
    "INPUT",
    "OUTPUT",
    "LABELIO",
    "STDERRMODE",
    "STDINMODE",
    "STDOUTMODE",
    "PTY_",
];

fn is_withheld(name: &OsStr) -> bool {
    let name = name.to_string_lossy();
    let option = name.strip_prefix("SLURM_").or(name.strip_prefix("SRUN_"));
    option.is_some_and(|option| OF_TASKS.iter().any(|start| option.starts_with(start)))
}

/// Keeps what an allocation says of its tasks from our `srun`. Outside one, such variables are the user's own request.
pub(crate) fn withhold_variables(srun: &mut Command) {
    if env::var_os("SLURM_JOB_ID").is_some() {
        for (name, _) in env::vars_os().filter(|(name, _)| is_withheld(name)) {
            srun.env_remove(name);
        }
    }
}

/// This process's variables, but for those that Slurm sets for each step. Scripts take their number of threads from
/// `SLURM_CPUS_PER_TASK`, so what the job's tasks were given is among them.
pub(crate) fn inherited_variables() -> Vec<(OsString, OsString)> {
    let is_inherited = |name: &OsStr| {
        let name = name.as_encoded_bytes();
        !name.starts_with(b"SLURM") || name.ends_with(b"_PER_TASK")
    };
    env::vars_os().filter(|(name, _)| is_inherited(name)).collect()
}

/// The `srun` command line for a shell on `node`: a step of our allocation, or else a job of its own.
/// If it `runs_here`, it holds back the [`inherited_variables`].
pub(crate) fn shell_command(node: &Node, runs_here: bool, extra: &[String]) -> String {
    let share = match component_of(node.name()) {
        Some(allocated) => step_options(node.name(), allocated, extra),
        None => format!("--cpus-per-task={}", node.slots()),
    };
    let extra: String = extra.iter().map(|word| quote(word) + " ").collect();
    let export = if runs_here { format!("--export={EXPORTED} ") } else { String::new() };
    // Without --unbuffered, Slurm would hold our bytes back until it saw a newline.
    format!(
        "srun --job-name=tierlink --nodes=1 --ntasks=1 --ntasks-per-node=1 --nodelist={} {share} \
         --cpu-bind=none --mpi=none --unbuffered {export}{extra}sh",
        quote(node.name())
    )
}

/// Asks for all that the job has on a node, and blocks no other step.
fn step_options(node: &str, allocated: &Allocated, extra: &[String]) -> String {
    let mut options = "--overlap --whole".to_owned();
    // Before 22.05, `--overlap` shares only CPUs. A limit of 0 means all of the job's memory, shared.
    if !extra.iter().any(|word| word.starts_with("--mem")) {
        options += " --mem=0";
    }
    // From 23.11 on Slurm has an option for this very purpose, and tells Open MPI's launcher so.
    if env::var("PRTE_MCA_plm_slurm_args").is_ok_and(|words| words.contains("--external-launcher")) {
        options += " --external-launcher";
    } else if let Some(gpus) = gpus_on(node).filter(|_| !extra.iter().any(|word| word.starts_with("--g"))) {
        options += &format!(" --gpus={gpus}");
    }
    if let Some(group) = allocated.group {
        options += &format!(" --het-group={group}");
    }
    options
}

/// The job's GPUs on `node`, unless they were asked for by node. A step that names none gets the job's own request,
/// and so one task's GPUs, or the total of all nodes.
fn gpus_on(node: &str) -> Option<usize> {
    static GPUS: OnceLock<HashMap<String, usize>> = OnceLock::new();
    let ask = || {
        let is_request = |name: &str| name.starts_with("SLURM_GPUS") && !name.contains("_NODE");
        env::vars_os().find(|(name, _)| is_request(&name.to_string_lossy()))?;
        let mut scontrol = Command::new("scontrol");
        scontrol.args(["--details", "show", "job"]).arg(env::var_os("SLURM_JOB_ID")?).stdin(Stdio::null());
        Some(gpus_by_node(&String::from_utf8_lossy(&scontrol.output().ok()?.stdout)))
    };
    GPUS.get_or_init(|| ask().unwrap_or_default()).get(node).copied()
}

/// Reads the lines `Nodes=n[1-2] CPU_IDs=0-1 Mem=1 GRES=gpu:a100:2(IDX:0,3),nic:1(IDX:0)` of a job's details.
fn gpus_by_node(details: &str) -> HashMap<String, usize> {
    let count = |resource: &str| -> Option<usize> {
        let name = resource.trim_start_matches(',').strip_prefix("gpu:")?.split('(').next()?;
        name.rsplit(':').next()?.parse().ok()
    };
    let mut gpus = HashMap::new();
    for line in details.lines() {
        let field = |key| line.split_whitespace().find_map(|field| field.strip_prefix(key));
        if let (Some(nodes), Some(resources)) = (field("Nodes="), field("GRES="))
            && let total @ 1.. = resources.split(')').filter_map(count).sum()
        {
            for node in hostlist::expand(nodes).unwrap_or_default() {
                gpus.entry(node).or_insert(total);
            }
        }
    }
    gpus
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Each node as `CLUSTER/NAME:SLOTS`. The variables' names lack their `SLURM_`.
    fn outline(assignments: &str, switches: &str) -> Result<String> {
        let variable = |name: &str| {
            let mut pairs =
                assignments.split(' ').chain(["JOB_ID=1"]).filter_map(|pair| pair.split_once('='));
            pairs.find(|(key, _)| name.strip_prefix("SLURM_") == Some(key)).map(|(_, value)| value.to_owned())
        };
        let topology = describe("lab", &components(&variable), switches)?;
        let show = |node: &Node| {
            format!("{}/{}:{}", topology.clusters()[node.cluster()].name(), node.name(), node.slots())
        };
        Ok(topology.nodes().iter().map(show).collect::<Vec<_>>().join(" "))
    }

    #[test]
    fn leaf_switches_and_blocks_become_clusters() {
        let switches = "SwitchName=s0 Level=0 LinkSpeed=1 Nodes=n[1,3]\n\
                        SwitchName=s1 Level=0 LinkSpeed=1 Nodes=n[2-3,9]\n\
                        SwitchName=top Level=1 LinkSpeed=1 Nodes=n[1-9] Switches=s[0-1]\n";
        let blocks = "BlockName=s0 BlockIndex=0 Nodes=n[1,3] BlockSize=2\n\
                      BlockName=s1 BlockIndex=1 Nodes=n[2,9] BlockSize=2\n\
                      AggregatedBlock=s[0-1] BlockIndex=2 Nodes=n[1-9] BlockSize=4\n";
        for printed in [switches, blocks] {
            let nodes = outline("JOB_NODELIST=n[1-4] TASKS_PER_NODE=2(x3),1", printed).unwrap();
            assert_eq!(nodes, "s0/n1:2 s0/n3:2 s1/n2:2 cluster/n4:1");
        }
    }

    #[test]
    fn a_small_step_has_the_slots_of_its_job() {
        let slots = |job| outline(&format!("{job} STEP_NUM_TASKS=1 TASKS_PER_NODE=1"), "");
        assert_eq!(
            slots("JOB_NODELIST=a,b JOB_CPUS_PER_NODE=8,4 CPUS_PER_TASK=2").unwrap(),
            "cluster/a:4 cluster/b:2"
        );
        assert_eq!(slots("JOB_NODELIST=a JOB_CPUS_PER_NODE=8").unwrap(), "cluster/a:8");
        assert!(slots("JOB_NODELIST=a,b").is_err());
    }

    #[test]
    fn gpus_of_all_types_add_up() {
        let details = "JOB_GRES=gpu:7\n Nodes=n[1-2] Mem=1 GRES=nic:1(IDX:0),gpu:a100:2(IDX:0,3),gpu:t4:1(IDX:4)\n\
                       Nodes=n3 GRES=gpu:1(IDX:0)\n Nodes=n4 GRES=";
        let expected = [("n1", 3), ("n2", 3), ("n3", 1)].map(|(node, gpus)| (node.to_owned(), gpus));
        assert_eq!(gpus_by_node(details), expected.into());
    }

    #[test]
    fn a_heterogeneous_job_has_the_nodes_of_all_components() {
        let job = "JOB_NODELIST=a JOB_NODELIST_HET_GROUP_0=a TASKS_PER_NODE_HET_GROUP_0=1 \
                   JOB_NODELIST_HET_GROUP_1=b,c TASKS_PER_NODE_HET_GROUP_1=4(x2)";
        assert_eq!(outline(job, "").unwrap(), "cluster/a:1 cluster/b:4 cluster/c:4");
    }
}
