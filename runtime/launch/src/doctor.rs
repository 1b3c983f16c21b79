//! Checking that a job could run on a topology's nodes, and saying what to fix where it could not.

use std::time::Duration;

use serde::{Deserialize, Serialize};
use tierlink::{Comm, LinkKind};
use tierlink_control::Settings;
use tierlink_topology::Topology;

use crate::builtin_job::{BuiltinJob, NodeInfo};
use crate::{Error, Login, Result, survey};

pub(crate) const CONTACT: BuiltinJob<Vec<Contact>> =
    BuiltinJob { word: "__contact", ranks_per_node: 1, program: make_contact };

const LARGE_GREETING_BYTES: usize = 64 << 10;

/// What [`examine`] found.
#[derive(Debug, Clone, Serialize)]
#[non_exhaustive]
pub struct Diagnosis {
    /// Every node, in the topology's order.
    pub nodes: Vec<NodeCheck>,
    /// The pairs of nodes that were tried.
    pub links: Vec<LinkCheck>,
    /// Why the nodes that could be reached did not manage a job together.
    pub job_problem: Option<String>,
}

/// The state of one node.
#[derive(Debug, Clone, Default, Serialize)]
#[non_exhaustive]
pub struct NodeCheck {
    /// Its name.
    pub node: String,
    /// The seconds that logging in and starting the agent took.
    pub login_seconds: Option<f64>,
    /// Its operating system and architecture.
    pub system: Option<String>,
    /// Its cores.
    pub cores: Option<usize>,
    /// What keeps a job from running on it as described.
    pub problem: Option<String>,
}

/// How two nodes reached each other.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[non_exhaustive]
pub struct LinkCheck {
    /// Their names.
    pub between: [String; 2],
    /// The kind of link.
    pub link: String,
    /// Why it is slower than it could be, and what to change.
    pub advice: Option<String>,
}

impl Diagnosis {
    /// How many findings would make a job fail. Slow links are not among them.
    pub fn problems(&self) -> usize {
        self.nodes.iter().flat_map(|node| &node.problem).chain(&self.job_problem).count()
    }
}

/// Logs in to every node and starts an agent there, then runs a small job on those where that worked.
///
/// # Errors
/// If this machine is out of resources. A node's faults are findings, not errors.
pub fn examine(topology: &Topology, login: &Login, settings: &Settings) -> Result<Diagnosis> {
    let logins = survey::try_agents(topology, login, settings)?;
    let nodes = topology.nodes().iter().zip(&logins).map(|(node, login)| NodeCheck {
        node: node.name().to_owned(),
        login_seconds: login.as_ref().ok().map(Duration::as_secs_f64),
        problem: login.as_ref().err().map(|error| match error {
            Error::Node { cause, .. } => cause.clone(),
            other => other.to_string(),
        }),
        ..NodeCheck::default()
    });
    let mut diagnosis = Diagnosis { nodes: nodes.collect(), links: Vec::new(), job_problem: None };
    let Ok(reached) = topology.subset(|node| logins[node].is_ok()) else { return Ok(diagnosis) };

    let outcome = CONTACT.job(&reached, login, settings)?.run();
    let contacts = outcome.and_then(|outcome| CONTACT.result(&outcome)).unwrap_or_else(|error| {
        diagnosis.job_problem = Some(error.to_string());
        Vec::new()
    });
    for (node, Contact { node_info, links }) in
        (0..logins.len()).filter(|&node| logins[node].is_ok()).zip(contacts)
    {
        let check = &mut diagnosis.nodes[node];
        (check.system, check.cores) =
            (Some(format!("{} {}", node_info.os, node_info.arch)), Some(node_info.cores));
        check.problem = misdescription(topology, node, &node_info).filter(|_| !settings.emulate);
        diagnosis.links.extend(links);
    }
    Ok(diagnosis)
}

fn misdescription(topology: &Topology, node: usize, node_info: &NodeInfo) -> Option<String> {
    let cluster = topology.cluster_of(node);
    let usual = |name: &str| name.to_ascii_lowercase().replace("amd64", "x86_64").replace("arm64", "aarch64");
    [("os", cluster.os(), &node_info.os), ("arch", cluster.arch(), &node_info.arch)].into_iter().find_map(
        |(key, stated, found)| {
            let stated = stated.filter(|stated| usual(stated) != *found)?;
            Some(format!(
                "its `{key}` is {found}, but the topology says {stated}; correct cluster {}",
                cluster.name()
            ))
        },
    )
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Contact {
    node_info: NodeInfo,
    links: Vec<LinkCheck>,
}

/// Each node is tried with its site's first node and with the next site's, and those with each other.
fn is_tried(topology: &Topology, a: usize, b: usize) -> bool {
    let site = |node: usize| topology.nodes()[node].site();
    let leads = |node| topology.sites()[site(node)].nodes().start == node;
    let reports_to = |node, leader| {
        leads(leader) && [site(node), (site(node) + 1) % topology.sites().len()].contains(&site(leader))
    };
    a != b && (reports_to(a, b) || reports_to(b, a) || (leads(a) && leads(b)))
}

fn make_contact(world: &Comm) -> tierlink::Result<Option<Vec<Contact>>> {
    let me = world.rank();
    let peers: Vec<usize> = (0..world.size()).filter(|&peer| is_tried(world.topology(), me, peer)).collect();
    // The second greeting fills many packets of any size, so a network that drops large ones fails here.
    for greeting in [vec![1u8], vec![1; LARGE_GREETING_BYTES]] {
        let mut answers = vec![greeting.clone(); peers.len()];
        world.scope(|scope| {
            for (&peer, answer) in peers.iter().zip(&mut answers) {
                scope.recv_into(peer, 0, answer)?;
                scope.send(peer, 0, &greeting)?;
            }
            Ok(())
        })?;
    }
    let links = peers.into_iter().filter(|&peer| me < peer).map(|peer| check_link(world, peer)).collect();
    world.gather_object(0, &Contact { node_info: NodeInfo::of_this_machine(), links })
}

fn check_link(world: &Comm, peer: usize) -> LinkCheck {
    let places = [world.rank(), peer].map(|rank| world.location(rank));
    let link = world.link_to(peer);
    let advice = match link {
        LinkKind::Relay => {
            Some("neither can connect to the other; open some ports on one and pass --port-range")
        }
        LinkKind::Tls if places[0].site() != places[1].site() => {
            Some("UDP does not get through; allow it between the sites, so that they can use QUIC")
        }
        _ => None,
    };
    LinkCheck {
        between: places.map(|place| place.node().to_owned()),
        link: link.to_string(),
        advice: advice.map(str::to_owned),
    }
}
