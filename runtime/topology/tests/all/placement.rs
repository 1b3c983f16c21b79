//! Mapping ranks, and rankfiles.

use tierlink_topology::{Error, ErrorKind, Figures, Level, MapBy, Mapping, Placement, Topology};

use crate::foreign::MAGPIE;

pub const RANKFILE: &str = "# ranks\nrank 1=b slot=1:0-2\nrank 0 = a slot=0:0,1\nRank 2=b slot=0:*\n";

/// Site 0 has nodes 0 and 1 in one cluster and node 2 in another; site 1 has node 3.
fn grid() -> Topology {
    Topology::from_shape(&[vec![vec![2, 1], vec![1]], vec![vec![3]]])
}

fn map(hosts: &str, edit: impl FnOnce(&mut Mapping)) -> Result<Vec<usize>, Error> {
    let mut mapping = Mapping::default();
    edit(&mut mapping);
    Placement::map_with(Topology::parse(hosts).unwrap(), mapping).map(|placement| placement.nodes().to_vec())
}

#[test]
fn ranks_are_dealt_by_slot_node_or_site() {
    let nodes = |ranks, by| Placement::map(grid(), ranks, by).unwrap().nodes().to_vec();
    assert_eq!(nodes(None, MapBy::Slot), [0, 0, 1, 2, 3, 3, 3]);
    assert_eq!(nodes(None, MapBy::Node), [0, 1, 2, 3, 0, 3, 3]);
    assert_eq!(nodes(None, MapBy::Site), [0, 3, 0, 3, 1, 3, 2]);
    assert_eq!(nodes(Some(3), MapBy::Node), [0, 1, 2]);
}

#[test]
fn too_few_or_too_many_ranks_are_refused() {
    let kind = |ranks| Placement::map(grid(), Some(ranks), MapBy::Slot).unwrap_err().kind();
    assert_eq!([0, 8, usize::MAX].map(kind), [ErrorKind::Invalid, ErrorKind::NoRoom, ErrorKind::Limit]);
    assert!(Placement::new(grid(), vec![4]).is_err());
}

#[test]
fn ranks_per_node_replace_the_slots() {
    assert_eq!(map("a:4\nb", |m| m.per_node = Some(2)).unwrap(), [0, 0, 1, 1]);
    assert_eq!(map("a:4\nb", |m| (m.per_node, m.ranks) = (Some(2), Some(3))).unwrap(), [0, 0, 1]);
    assert!(map("a:4\nb", |m| (m.per_node, m.ranks) = (Some(2), Some(5))).is_err());
    assert!(map("a:1", |m| m.per_node = Some(2)).unwrap_err().cause().contains("--oversubscribe"));
    assert_eq!(map("a:1", |m| (m.per_node, m.oversubscribe) = (Some(2), true)).unwrap(), [0, 0]);
}

#[test]
fn ranks_that_are_left_go_round_the_nodes_again() {
    let round = |hosts| map(hosts, |m| (m.per_node, m.ranks, m.oversubscribe) = (Some(2), Some(7), true));
    assert_eq!(round("a\nb").unwrap(), [0, 0, 1, 1, 0, 0, 1]);
    assert!(round("a max-slots=3\nb").unwrap_err().cause().contains("maximum is 3"));
}

#[test]
fn oversubscription_spreads_up_to_each_maximum() {
    let over = |hosts, ranks| map(hosts, |m| (m.ranks, m.oversubscribe) = (Some(ranks), true));
    assert_eq!(over("a slots=1 max-slots=2\nb:1", 6).unwrap(), [0, 0, 1, 1, 1, 1]);
    assert_eq!(over("a slots=1 max-slots=2", 3).unwrap_err().kind(), ErrorKind::NoRoom);
}

#[test]
fn ranks_know_what_they_share() {
    let placement = Placement::new(grid(), vec![0, 1, 0, 2, 3]).unwrap();
    let shared = [2, 1, 3, 4].map(|rank| placement.shared_level(0, rank));
    assert_eq!(shared, [Some(Level::Node), Some(Level::Cluster), Some(Level::Site), None]);
    assert_eq!(
        [2, 1, 3].map(|rank| placement.figures(0, rank)),
        [Figures::NODE, Figures::CLUSTER, Figures::SITE]
    );
    assert_eq!((placement.local_rank(2), placement.ranks_on(0)), (1, &[0, 2][..]));
    assert_eq!(placement.location(3).to_string(), "s0/s0c1/s0c1n0");
}

#[test]
fn decoding_checks_a_placement() {
    let config = bincode::config::standard();
    let placement = Placement::map(Topology::parse(crate::native::FULL).unwrap(), None, MapBy::Site).unwrap();
    let mut bytes = bincode::serde::encode_to_vec(&placement, config).unwrap();
    let decode = |bytes: &[u8]| bincode::serde::decode_from_slice::<Placement, _>(bytes, config);
    assert_eq!(decode(&bytes).unwrap().0, placement);
    *bytes.last_mut().unwrap() = 99;
    assert!(decode(&bytes).is_err());
}

#[test]
fn a_rankfile_places_ranks_with_or_without_hosts() {
    let nodes = |text, hosts: Option<&str>| {
        let topology = hosts.map(|hosts| Topology::from_hosts(hosts).unwrap());
        Placement::parse_rankfile(text, topology)
            .map(|placement| placement.nodes().to_vec())
            .map_err(|error| error.to_string())
    };
    assert_eq!(nodes(RANKFILE, None).unwrap(), [0, 1, 1]);
    assert_eq!(nodes(RANKFILE, Some("b,c,a")).unwrap(), [2, 0, 0]);
    assert_eq!(nodes("rank 0=+n1 slot=3", Some("a,b")).unwrap(), [1]);
    assert_eq!(nodes(MAGPIE, None).unwrap(), [0, 2, 1, 3]);
    for (text, hosts, message) in [
        (RANKFILE, Some("a"), "line 2: host `b` is not among"),
        ("rank 0=+n1", Some("a"), "past the last host"),
        ("rank 0=+n1", None, "--hostfile"),
        ("rank 1=a", None, "rank 0 is not"),
        ("rank 0=a\nrank 0=b", None, "line 2: rank 0 is already placed on line 1"),
        ("rank 0=a slot=2-1", None, "not a slot list"),
        ("a slots=2", None, "expected a line such as"),
    ] {
        let error = nodes(text, hosts).unwrap_err();
        assert!(error.contains(message), "{error}");
    }
}

#[test]
fn a_written_rankfile_reads_back() {
    let placement = Placement::map(grid(), None, MapBy::Site).unwrap();
    assert_eq!(Placement::parse_rankfile(&placement.to_rankfile(), Some(grid())).unwrap(), placement);
}

#[test]
fn a_rankfiles_user_is_kept_or_refused() {
    let placed = |text, hosts: Option<&str>| {
        Placement::parse_rankfile(text, hosts.map(|hosts| Topology::from_hosts(hosts).unwrap()))
    };
    let user = |placement: Placement| placement.topology().access(0).user;
    assert_eq!(user(placed("rank 0=a\nrank 1=ann@a", None).unwrap()).as_deref(), Some("ann"));
    assert_eq!(user(placed("rank 0=ann@a", Some("ann@a")).unwrap()).as_deref(), Some("ann"));
    assert!(placed("rank 0=bob@a\nrank 1=ann@a", None).unwrap_err().cause().contains("two users"));
    assert!(placed("rank 0=bob@a", Some("a")).unwrap_err().cause().contains("the user of `bob@a`"));
}
