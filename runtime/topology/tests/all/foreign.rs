//! Slurm's topology.conf, MagPIe files and RSL scripts.

use tierlink_topology::{ErrorKind, Topology};

use crate::{outline, refused};

pub const SLURM: &str = "\
# a fat tree, and an island
SwitchName=l0 Nodes=\"a[1-2] b\"
SWITCHNAME = l1 \\
    nodes=b,\\
    c LinkSpeed=10
SwitchName=island Nodes=d
SwitchName=top0 Switches=l[0-1]
SwitchName=top1 Switches=l[0-1]
";

pub const MAGPIE: &str = "cluster 0\nprocess 0 2\nCluster 1\nprocess 1\nprocess 3\n";

pub const RSL: &str = r#"+
(* three subjobs *)
( &(resourceManagerContact="a.org:2119/jobmanager-pbs:/O=Grid/CN=a") (count=4)
   (environment=(GLOBUS_DUROC_SUBJOB_INDEX 0) (GLOBUS_LAN_ID campus))
   (arguments="say ""(hi""" '=') (executable=$(HOME) # "/app"))
( &(resource_manager_contact=b.org) (COUNT = "8") (environment=("GLOBUS_LAN_ID" "campus")))
( &(resourceManagerContact=c.org))
"#;

#[test]
fn leaves_are_clusters_and_connected_switches_a_site() {
    assert_eq!(outline(SLURM), "top0/l0/a1:? top0/l0/a2:? top0/l0/b:? top0/l1/c:? island/island/d:?");
    let scontrol =
        "SwitchName=l Level=0 LinkSpeed=1 Nodes=a\nSwitchName=t Level=1 LinkSpeed=1 Nodes=a Switches=l";
    assert_eq!(outline(scontrol), "t/l/a:?");
}

#[test]
fn blocks_and_rings_are_the_clusters_of_one_site() {
    for file in [
        "BlockName=x Nodes=a[1-2]\nBlockName=y Nodes=b\nBlockName=spare\nBlockSizes=1,2",
        "blocksizes=1\nblockname=x nodes=a[1-2]\nblockname=y nodes=b",
        "BlockName=x BlockIndex=0 Nodes=a[1-2] BlockSize=1\nBlockName=y BlockIndex=1 Nodes=b BlockSize=1\n\
         AggregatedBlock=x,y BlockIndex=2 Nodes=a[1-2],b BlockSize=2",
        "RingName=x Nodes=a[1-2]\nRingName=y Nodes=b",
    ] {
        assert_eq!(outline(file), "site/x/a1:? site/x/a2:? site/y/b:?", "{file}");
    }
    refused("BlockName=x Nodes=a\nNodes=b", 2, "needs one of");
}

#[test]
fn grid_engines_host_file_gives_slots() {
    let file = "a.lab 4 all.q@a.lab UNDEFINED\nb 2 all.q@b <NULL>\na.lab 1 long.q@a.lab 0,1:0,2\n";
    assert_eq!(outline(file), "a.lab:5 b:2");
}

#[test]
fn faulty_switches_are_refused() {
    refused("SwitchName=leaf Nodes=a\nSwitchName=t Switches=laef", 2, "not defined; did you mean `leaf`?");
    refused("SwitchName=a Switches=b\nSwitchName=b Switches=a", 2, "loop");
    refused("SwitchName=a Nodes=x\nSwitchName=a Nodes=y", 2, "already defined on line 1");
    refused("SwitchName=a Node=x", 1, "did you mean `Nodes`?");
    refused("SwitchName=a", 1, "either");
    refused("SwitchName=a Nodes=\"x", 1, "quote");
}

#[test]
fn magpie_clusters_are_sites() {
    assert_eq!(
        outline(MAGPIE),
        "cluster0/cluster0/process0:1 cluster0/cluster0/process2:1 cluster1/cluster1/process1:1 cluster1/cluster1/process3:1"
    );
    refused("process 0", 1, "before any");
    refused("cluster 0\nprocess 0 0", 2, "already placed");
    refused("cluster 0\nprocess 0 2", 2, "rank 1 is not");
    refused("cluster 0\nproces 0", 2, "did you mean `process`?");
    refused("cluster 0\ncluster 1\nprocess 0", 1, "has no nodes");
}

#[test]
fn subjobs_on_one_lan_share_a_site() {
    assert_eq!(outline(RSL), "campus/a.org/a.org:4 campus/b.org/b.org:8 c.org/c.org/c.org:1");
    let twice = "(&(resourceManagerContact=a)(count=2))\n".repeat(2);
    assert_eq!(outline(&twice), "a/a/a:4");
}

#[test]
fn faulty_scripts_are_refused() {
    refused("+\n(&(count=4))", 2, "no `resourceManagerContact`");
    refused("(&(resourceManagerContact=a)\n(count>=4))", 2, "one literal");
    refused("(&(resourceManagerContact=a)\n(count=x))", 2, "not a count");
    refused("(&(resourceManagerContact=a)\n(count=4)", 1, "never closed");
    refused("(&(resourceManagerContact=a)\n(cuont=4))", 2, "unknown relation `cuont`; did you mean `count`?");
    refused("(&(resourceManagerContact=a)(count=2)\n(count=4))", 2, "given twice");
    refused("(&(resourceManagerContact=a)(hostCount=4))", 1, "no `count`");
    refused("(&(resourceManagerContact=a)\n(environment=(GLOBUS_LAN_ID $(LAN))))", 2, "one literal value");
    assert_eq!(Topology::parse(&"(".repeat(100_000)).unwrap_err().kind(), ErrorKind::Limit);
}
