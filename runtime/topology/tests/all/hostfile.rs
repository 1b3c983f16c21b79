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
fn each_tools_file_has_its_nodes_and_slots() {
    let folder = tempfile::tempdir().unwrap();
    for (name, text, counts) in [
        (
            "hostfile",
            "# rack 2\nkim@ash slots=6 max-slots=12\nelm slots = 3 // old\noak\noak\n/* off */\n192.0.2.9 cpu=2",
            (4, 13),
        ),
        ("machinefile", "login:1 # shared\n\nash:8 user=kim\nelm:2 ifhn=elm-ib\n", (3, 11)),
        ("nodefile", "r1-7\nr1-7\nr1-2\nr1-7\nr1-2\nr1-7\n", (2, 6)),
        (
            "topology.conf",
            "SwitchName=s0 Nodes=n[01-12],big[1-3]\nswitchname=s1 nodes=\"n[13,15-20]\" \\\n  LinkSpeed=25\n\
             SwitchName=s2 Nodes=n[20-24] # n20 has two cables\nSwitchName=core Switches=s[0-1]\n",
            (26, 26),
        ),
    ] {
        let path = folder.path().join(name);
        std::fs::write(&path, text).unwrap();
        let topology = Topology::read(path).unwrap();
        assert_eq!((topology.nodes().len(), topology.slots()), counts, "{name}");
    }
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

#[test]
fn a_table_of_hosts_is_read_by_its_headings() {
    for table in [
        "hostname,slots\nnode1,4\nnode2,2\n",
        "\u{feff}\"Cores\";\"Host Name\";\"Note\"\r\n4;node1;\"old; slow\"\r\n;;\r\n2.0;node2;",
        "Our machines\n\nhost\tslots\nnode1\t4\nnode2\t2",
        "NODELIST   CPUS\nnode1      4\nnode2      2",
    ] {
        assert_eq!(outline(table), "node1:4 node2:2", "{table}");
    }
    assert_eq!(outline("hostname\nnode1\nnode2"), "node1:? node2:?");
    let table = Topology::parse("node,slots,max_slots,user\nn[1-2],2,3,ann\nb,1,,").unwrap();
    assert_eq!(table.to_hostfile(), "ann@n1 slots=2 max-slots=3\nann@n2 slots=2 max-slots=3\nb slots=1\n");
}

#[test]
fn a_hostfile_is_not_taken_for_a_table() {
    assert_eq!(outline("node slots=2\nhost # the \"big one\na,b"), "node:2 host:? a:? b:?");
    assert_eq!(outline("node\nnode\nb"), "node:2 b:1");
    assert_eq!(outline("1\n2"), "1:? 2:?");
}

#[test]
fn headings_and_counts_never_become_hosts() {
    refused("a\nnode1,4", 2, "`4` is a number and not a host");
    for table in ["node1,4\nnode2,4", "server,threads\na,4", "a,10.0.0.1\nb,10.0.0.2"] {
        refused(table, 1, "this looks like a table");
    }
    refused("host,slots\na,4\nb,4\nSumme,8", 4, "is the sum of the others");
    refused("2\na\nb", 1, "`2` is a number and not a host");
    refused("host\na", 1, "may be a heading or a host");
    refused("hostname,slot\na,4", 1, "unknown column `slot`; did you mean `slots`?");
    refused("hostname,cores,slots\na,4,2", 1, "says what an earlier one says");
    refused("hostname,slots\na,4\nb,", 3, "`b` has no number of slots");
    refused("hostname,slots\na,4,8", 2, "column 3 has no heading");
    refused("hostname,slots\na,4\nTotal,4", 3, "looks like a sum");
    refused("lab\nhostname,slots\na,4", 1, "above the headings on line 2");
    refused("a cores=4", 1, "give the number of ranks as slots=N");
    assert!(Topology::from_hosts("a,4").is_err());
}
