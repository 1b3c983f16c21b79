//! Open MPI, MPICH and PBS lists of hosts.

use tierlink_topology::Topology;

use crate::{outline, outline_of, refused};

pub const MIXED: &str = "// ours\nann@a slots = 4 max_slots=8 # big\nb:2 user=bob ifhn=b-eth\n/* c\n d */ e\n[fe80::1%eth0]:3\n::1\n";

#[test]
fn each_tools_syntax_is_read() {
    assert_eq!(outline(MIXED), "a:4 b:2 e:? fe80::1%eth0:3 ::1:?");
    assert_eq!(outline("\u{feff}a\tSLOTS=2\r\n\r\nb CPU=1\rc max-slots=3"), "a:2 b:1 c:3");
    assert_eq!(outline("n[1-3] count=2\nhead slots=0\n^n2"), "n1:2 n3:2");
    assert_eq!(outline("[::1]\n"), "::1:?");
    assert_eq!(outline("cluster slots=2\nrank\nswitch1"), "cluster:2 rank:? switch1:?");
}

#[test]
fn repeated_hosts_add_up_at_their_first_position() {
    assert_eq!(outline("b\na\nb\nb\n"), "b:3 a:1");
    assert_eq!(outline("b:2\na\nb:3\n"), "b:5 a:?");
}

#[test]
fn a_host_option_counts_one_slot_per_mention() {
    let hosts = |list| Topology::from_hosts(list).map(|topology| outline_of(&topology));
    assert_eq!(hosts("a:2,b,a,n[1,3]:4,c:*,[::1]:2,::2").unwrap(), "a:3 b:1 n1:4 n3:4 c:? ::1:2 ::2:1");
    for list in ["", "a:x", ":2", "-v", "a:0", "a:1:2"] {
        assert!(hosts(list).is_err(), "{list}");
    }
}

#[test]
fn errors_name_the_line_and_cause() {
    refused("a\nb slot=2", 2, "did you mean `slots`?");
    refused("a\nb slots=two", 2, "`two` is not a number of slots");
    refused("a\nb c", 2, "one host");
    refused("a:2 slots=3", 1, "already set");
    refused("a slots=3 max-slots=2", 1, "more slots than its maximum");
    refused("x@a\ny@a", 2, "two users");
    refused("a\n/* b\nc", 2, "never closed");
    refused("a\n$(b)", 2, "not a valid host name");
    refused("a slots=99999999999", 1, "limit");
    assert!(Topology::parse("# nothing\n").is_err());
}

#[test]
fn written_lists_read_back() {
    let topology = Topology::parse(MIXED).unwrap();
    assert_eq!(Topology::parse(&topology.to_hostfile()).unwrap(), topology);
    assert_eq!(topology.to_machinefile(), "a:4 user=ann\nb:2 user=bob\ne\n[fe80::1%eth0]:3\n::1\n");
}

#[test]
fn only_bare_hosts_take_their_cores() {
    let mut topology = Topology::parse("a:2\nb\nc").unwrap();
    topology.fill_slots(|node| (node < 2).then_some(16));
    assert_eq!((outline_of(&topology).as_str(), topology.slots()), ("a:2 b:16 c:?", 19));
}
