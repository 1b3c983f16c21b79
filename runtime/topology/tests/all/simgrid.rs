//! SimGrid platforms.

use tierlink_topology::{ErrorKind, Topology};

use crate::{outline, refused};

pub const PLATFORM: &str = r#"<?xml version='1.0'?>
<!DOCTYPE platform SYSTEM "simgrid.dtd">
<platform version="4.1"><zone id="world" routing="Floyd">
  <zone id="east" routing="Full">
    <zone id="deep" routing="Full">
      <cluster id="e" prefix="e" suffix=".org" radical="09-10, 12" core="2" speed="1.5Gf,1Gf"
               bw="1Gbps" lat="10us" bb_bw="1GiBps" bb_lat="5us"/>
    </zone>
  </zone>
  <zone id="backbone" routing="Full"><router id="hub"/></zone>
  <AS id="west" routing="Dijkstra">
    <host id="w1" power="2E9"/> <host id="fast" speed="3gigaflops"/> <host id="w2" power="2E9"/>
    <link id="lan" bandwidth="1.25E8" latency="5E-5"/>
    <route src="w1" dst="w2"><link_ctn id="lan"/></route> <route src="w1" dst="fast"><link_ctn id="lan"/></route>
  </AS>
  <link id="a" bandwidth="100Mbps" latency="2ms"/> <link id="b" bandwidth="50MBps" latency="3ms"/>
  <zoneRoute src="east" dst="backbone" gw_src="ee_router.org" gw_dst="hub"><link_ctn id="a"/></zoneRoute>
  <ASroute src="west" dst="backbone" gw_src="w1" gw_dst="hub"><link_ctn id="b"/></ASroute>
</zone></platform>"#;

#[test]
fn zones_with_hosts_are_sites() {
    assert_eq!(
        outline(PLATFORM),
        "east/e/e9.org:2 east/e/e10.org:2 east/e/e12.org:2 west/west/w1:1 west/west/w2:1 west/west-2/fast:1"
    );
    assert_eq!(outline(r#"<platform><cluster id="c" prefix="n" radical="0"/></platform>"#), "site/c/n0:1");
}

#[test]
fn figures_follow_the_routes() {
    let topology = Topology::parse(PLATFORM).unwrap();
    assert_eq!(topology.cluster_network(0).to_string(), "25us, 1Gbit/s");
    assert_eq!(topology.cluster_network(1).to_string(), "50us, 1Gbit/s");
    assert_eq!(topology.site_network(1).to_string(), "100us, 1Gbit/s");
    assert_eq!(topology.between_sites(0, 1).to_string(), "5.065ms, 100Mbit/s");
    let gflops: Vec<_> = topology.clusters().iter().map(|cluster| cluster.gflops().unwrap()).collect();
    assert_eq!(gflops, [3.0, 2.0, 3.0]);
}

/// A platform of one zone. What is `inside` starts on line 2.
fn zone(routing: &str, inside: &str) -> String {
    format!("<platform version='4.1'><zone id='z' routing='{routing}'>\n{inside}</zone></platform>")
}

fn hosts(names: &str) -> String {
    names.split(' ').map(|name| format!("<host id='{name}' speed='1Gf'/>")).collect()
}

/// A route over links of its own, each `bandwidth/latency`.
fn route(src: &str, dst: &str, options: &str, links: &[&str]) -> String {
    let (mut defined, mut hops) = (String::new(), String::new());
    for (index, (bandwidth, latency)) in links.iter().map(|link| link.split_once('/').unwrap()).enumerate() {
        defined += &format!("<link id='{src}{dst}{index}' bandwidth='{bandwidth}' latency='{latency}'/>");
        hops += &format!("<link_ctn id='{src}{dst}{index}'/>");
    }
    format!("{defined}<route src='{src}' dst='{dst}' {options}>{hops}</route>")
}

fn cluster(attributes: &str) -> String {
    zone("Full", &format!("<cluster id='c' prefix='n' suffix='' {attributes}/>"))
}

/// What the platform states about its first cluster's network.
#[track_caller]
fn network(text: &str) -> String {
    Topology::parse(text).unwrap().stated_cluster_network(0).to_string()
}

#[test]
fn cabinets_reach_other_sites_through_their_backbone() {
    let site = |name| {
        format!(
            "<zone id='{name}' routing='Cluster'><router id='{name}-gate'/>
            <cabinet id='rack' prefix='{name}' suffix='' radical='1-3' speed='2Gf' bw='1Gbps' lat='100us'/>
            <backbone id='{name}-spine' bandwidth='10Gbps' latency='100us'/></zone>"
        )
    };
    let grid = |bandwidth| {
        let line = format!(
            "<link id='line' bandwidth='{bandwidth}' latency='30ms'/>
            <zoneRoute src='e' dst='w' gw_src='e-gate' gw_dst='w-gate'><link_ctn id='line'/></zoneRoute>"
        );
        Topology::parse(&zone("Full", &(site("e") + &site("w") + &line))).unwrap()
    };
    assert_eq!(grid("8Mbps").cluster_network(0).to_string(), "300us, 1Gbit/s");
    assert_eq!(grid("8Mbps").between_sites(0, 1).to_string(), "30.4ms, 8Mbit/s");
    // One message is bound by its host's link, but the site as a whole is not.
    assert_eq!(grid("5Gbps").between_sites(0, 1).to_string(), "30.4ms, 1Gbit/s");
    assert_eq!(grid("5Gbps").uplink(0).to_string(), "15.2ms, 5Gbit/s");
}

#[test]
fn host_links_go_up_and_down_and_a_shared_one_counts_once() {
    let links = "<link id='fast' bandwidth='1Gbps' latency='1us' sharing_policy='SPLITDUPLEX'/>
        <link id='slow' bandwidth='10Mbps' latency='20us'/><backbone id='bb' bandwidth='5Gbps' latency='300us'/>";
    let attached = |a: &str, b: &str| {
        network(&zone(
            "Cluster",
            &format!("{}{links}<host_link id='a' {a}/><host_link id='b' {b}/>", hosts("a b")),
        ))
    };
    let (fast, slow) = ("up='fast_UP' down='fast_DOWN'", "up='slow' down='slow'");
    assert_eq!(attached(fast, slow), "321us, 10Mbit/s");
    assert_eq!(attached(slow, slow), "320us, 10Mbit/s");
    assert_eq!(attached(fast, fast), "302us, 1Gbit/s");
}

#[test]
fn peers_are_as_far_apart_as_their_coordinates() {
    let peers = "<peer id='a' speed='1Gf' coordinates='0 0 1' bw_in='50Mbps' bw_out='5Mbps'/>
        <peer id='b' speed='1Gf' coordinates='3 -4 2' bw_in='20Mbps' bw_out='9Mbps'/>";
    assert_eq!(network(&zone("Vivaldi", peers)), "8ms, 5Mbit/s");
    refused(&zone("Full", peers), 2, "<peer> needs a zone of routing=\"Vivaldi\"");
    refused(&zone("Vivaldi", &peers.replace("id='b'", "id='b' lat='5ms'")), 3, "does not use a peer's `lat`");
    refused(&zone("Vivaldi", &peers.replace("3 -4 2", "3 4")), 3, "not three numbers");
}

#[test]
fn zones_are_as_far_apart_as_their_routers() {
    let site = |name, place| {
        let inside = format!("<host id='{name}1'/><router id='{name}0' coordinates='{place}'/>");
        let route = route(&format!("{name}1"), &format!("{name}0"), "", &["1Gbps/1ms"]);
        format!("<zone id='{name}' routing='Full'>{inside}{route}</zone>")
    };
    let grid = |place| zone("Vivaldi", &(site("e", "0 0 0") + &site("w", place)));
    assert_eq!(Topology::parse(&grid("3 4 0")).unwrap().between_sites(0, 1).to_string(), "7ms, 1Gbit/s");
    refused(&grid(""), 1, "needs exactly one router with coordinates");
}

#[test]
fn like_hosts_without_a_route_of_their_own_take_the_sites_figures() {
    let inside = hosts("a b") + "<host id='c' speed='9Gf'/>" + &route("a", "c", "", &["2Mbps/3ms"]);
    assert_eq!(network(&zone("Full", &inside)), "3ms, 2Mbit/s");
}

#[test]
fn each_kind_of_routing_chooses_as_simgrid_does() {
    let detour = route("a", "r", "", &["1Gbps/1ms"]) + &route("r", "b", "", &["1Gbps/1ms"]);
    let ends = hosts("a b") + "<router id='r'/>";
    // The fewest links win, and not the least latency.
    for routing in ["Full", "Floyd", "Dijkstra", "DijkstraCache"] {
        let direct = route("a", "b", "", &["1Mbps/50ms"]);
        assert_eq!(network(&zone(routing, &format!("{ends}{detour}{direct}"))), "50ms, 1Mbit/s");
    }
    let long = route("a", "b", "", &["1Mbps/1us"; 3]);
    assert_eq!(network(&zone("Floyd", &format!("{ends}{detour}{long}"))), "2ms, 1Gbit/s");
    assert_eq!(network(&zone("Full", &format!("{ends}{detour}{long}"))), "3us, 1Mbit/s");
    refused(&zone("Full", &format!("{ends}{detour}")), 1, "zone `z` has no route between the hosts of `z`");

    let bypass = "<link id='x' bandwidth='2Mbps' latency='9ms'/>
        <bypassRoute src='b' dst='a'><link_ctn id='x'/></bypassRoute>";
    assert_eq!(network(&zone("Floyd", &format!("{ends}{detour}{bypass}"))), "9ms, 2Mbit/s");
    let wifi =
        "<prop id='access_point' value='r'/><link id='air' bandwidth='54Mbps,6Mbps' sharing_policy='WIFI'/>";
    assert_eq!(network(&zone("WIFI", &format!("{wifi}{ends}"))), "0ns, 54Mbit/s");
    assert_eq!(network(&zone("None", &ends)), "");
}

#[test]
fn the_slowest_pair_and_direction_give_the_figures() {
    let one_way = "symmetrical='NO'";
    let both = route("a", "b", one_way, &["1Gbps/9ms"]) + &route("b", "a", one_way, &["3Mbps/1ms"]);
    assert_eq!(network(&zone("Full", &(hosts("a b") + &both))), "9ms, 3Mbit/s");

    let names = Vec::from_iter((0..9000).map(|number| format!("h{number}")));
    let link =
        |name: &String| route(name, "r", "", &[if name == "h4321" { "1Mbps/7ms" } else { "1Gbps/1ms" }]);
    let star = hosts(&names.join(" ")) + "<router id='r'/>" + &String::from_iter(names.iter().map(link));
    assert_eq!(network(&zone("Dijkstra", &star)), "8ms, 1Mbit/s");
}

#[test]
fn a_clusters_shape_and_limiter_count() {
    let shaped =
        |shape| network(&cluster(&format!("radical='1-16' speed='1Gf' bw='8Gbps' lat='10us' {shape}")));
    assert_eq!(shaped("bb_bw='' limiter_link='2Gbps'"), "20us, 2Gbit/s");
    assert_eq!(shaped("topology='TORUS' topo_parameters='8,2'"), "50us, 8Gbit/s");
    assert_eq!(shaped("topology='FAT_TREE' topo_parameters='2;4,4;1,2;1,2'"), "40us, 8Gbit/s");
    assert_eq!(shaped("topology='DRAGONFLY' topo_parameters='2,1;2,1;2,1;2'"), "70us, 8Gbit/s");
    assert_eq!(network(&cluster("radical='1' bw='8Gbps' lat='10us' bb_lat='1us'")), "21us, 8Gbit/s");
    refused(
        &cluster("radical='1-5' topology='TORUS' topo_parameters='2,2'"),
        2,
        "has 4 hosts, but `radical` 5",
    );
}

#[test]
fn units_and_lists_are_simgrids() {
    let rated = |bw: &str, lat: &str| cluster(&format!("radical='1-2' bw='{bw}' lat='{lat}'"));
    assert_eq!(network(&rated("1KiBps", "0.1m")), "12s, 8.192kbit/s");
    assert_eq!(network(&rated("1e6", "400ps")), "1ns, 8Mbit/s");
    for bw in ["1mBps", "1MB", "0", "1MBps,2MBps"] {
        refused(&rated(bw, "1us"), 2, "is not a positive rate");
    }
    refused(&rated("1MBps", "1Ms"), 2, "is not a time");

    let host = |attributes| zone("Full", &format!("<host id='a' core='2' {attributes}/>"));
    let gflops = |attributes| Topology::parse(&host(attributes)).unwrap().clusters()[0].gflops();
    assert_eq!(gflops("speed='4Gf, 500Mf,1f' pstate='1'"), Some(1.0));
    assert_eq!(gflops("speed='1exaflops' pstate='0.0'"), Some(2e9));
    refused(&host("speed='4Gf' pstate='1'"), 2, "`pstate` is `1`");
    refused(&host("speed='4Gf,2Gx'"), 2, "is not a speed");
}

#[test]
fn nothing_that_a_platform_says_is_passed_over() {
    let star = "<backbone id='x' bandwidth='1Gbps' latency='0'/>";
    let twice = hosts("a b") + &route("a", "b", "", &["1Gbps/0"]) + &route("b", "a", "", &["1Mbps/0"]);
    for (text, cause) in [
        (cluster("radical='1' cores='4'"), "unknown attribute `cores` of <cluster>; did you mean `core`?"),
        (cluster("radical='1' core='4' Core='2'"), "`core` is given twice"),
        (cluster("radical='1' bw='1Gbps'"), "<cluster> has no `lat`"),
        (cluster("radical='1' topology='TOROS'"), "did you mean `TORUS`?"),
        (zone("Full", "<clustre/>"), "unknown element <clustre> in <zone>; did you mean `cluster`?"),
        (zone("Full", "<host id='a'><host id='b'/></host>"), "<host> cannot stand in <host>"),
        (zone("Full", "<host id='a'/> core='4'"), "the text `core='4'` stands outside any tag"),
        (zone("Full", "<zone id='y' routing='Floid'/>"), "did you mean `Floyd`?"),
        (zone("Full", "<link id='l' latency='1ms'/>"), "<link> has no `bandwidth`"),
        (zone("Full", "<host id='a' speed_file='load.txt'/>"), "changes a figure over time"),
        (zone("Full", star), "<backbone> needs a zone of routing=\"Cluster\""),
        (zone("Cluster", &star.repeat(2)), "can have only one <backbone>"),
        (zone("Cluster", &twice), "a route needs a zone whose routing is Full"),
        (zone("Full", &twice), "there is a route between `b` and `a` already"),
        (zone("Full", &(hosts("alpha") + "<route src='alpha' dst='alpa'/>")), "did you mean `alpha`?"),
        (zone("Full", "</zone></platform><platform><zone>"), "comes after the end of <platform>"),
    ] {
        refused(&text, 2, cause);
    }
    refused(&PLATFORM.replace("gw_src=\"w1\"", "gw_src=\"hub\""), 18, "no host or router of `west`");
    refused(&PLATFORM.replace("Floyd", "Full"), 3, "zone `world` has no route between `east` and `west`");
}

#[test]
fn many_sites_keep_their_figures() {
    let site = |n| {
        format!(
            "<zone id='s{n}' routing='None'><host id='h{n}'/></zone>
            <zoneRoute src='s{n}' dst='net' gw_src='h{n}' gw_dst='hub'><link_ctn id='l'/></zoneRoute>"
        )
    };
    let net = "<zone id='net' routing='None'><router id='hub'/></zone><link id='l' bandwidth='8Mbps' latency='1ms'/>";
    let grid = |sites| Topology::parse(&zone("Floyd", &(String::from_iter((0..sites).map(site)) + net)));
    assert_eq!(grid(260).unwrap().between_sites(7, 259).to_string(), "2ms, 8Mbit/s");
    assert_eq!(grid(1025).unwrap_err().kind(), ErrorKind::Limit);
}

#[test]
fn clusters_that_share_a_link_have_their_hosts_and_cores() {
    let cluster = |cores, options| {
        format!(
            "<cluster id='c{cores}' prefix='n' suffix='.c{cores}.org' radical='0-5' core='{cores}' speed='2Gf'
            bw='1Gbps' lat='20us' {options}><prop id='room' value='cellar'/></cluster>"
        )
    };
    let route = |(a, b)| {
        let gateways = format!("gw_src='nc{a}_router.c{a}.org' gw_dst='nc{b}_router.c{b}.org'");
        format!("<zoneRoute src='c{a}' dst='c{b}' {gateways}><link_ctn id='net'/></zoneRoute>")
    };
    let inside = cluster(1, "")
        + &cluster(2, "bb_bw='4GBps' bb_lat='100us'")
        + &cluster(8, "bb_bw='4GBps' bb_lat='100us' sharing_policy='SHARED' bb_sharing_policy='SHARED'")
        + "<link id='net' bandwidth='10Gbps' latency='1ms' sharing_policy='FATPIPE'/>"
        + &[(1, 2), (1, 8), (2, 8)].map(route).concat();
    let topology = Topology::parse(&zone("Full", &inside)).unwrap();
    assert_eq!((topology.clusters().len(), topology.nodes().len(), topology.slots()), (3, 18, 66));
    assert_eq!(topology.nodes()[0].name(), "n0.c1.org");
    assert_eq!(Topology::parse(&topology.to_toml()).unwrap(), topology);
}

/// Nine sites along a chain of routers. Each has four clusters and a gateway, which is in a zone of its own.
fn national_grid() -> String {
    let link = |id: &str, latency| format!("<link id='{id}' bandwidth='10Gbps' latency='{latency}'/>");
    let join = |[src, gw_src, dst, gw_dst]: [&str; 4], latency| {
        let ends = format!("src='{src}' gw_src='{gw_src}' dst='{dst}' gw_dst='{gw_dst}'");
        link(&format!("{src}-up"), latency)
            + &format!("<zoneRoute {ends}><link_ctn id='{src}-up'/></zoneRoute>")
    };
    let site = |site: usize| {
        let (name, edge, gate) = (format!("site{site}"), format!("edge{site}"), format!("gate{site}"));
        let cluster = |cluster: usize| {
            let (id, hosts) = (format!("s{site}c{cluster}"), 10 * (cluster + 1) + site);
            format!(
                "<cluster id='{id}' prefix='{id}-' suffix='.org' radical='1-{hosts}' speed='5Gf' bw='1Gbps' lat='50us'
                bb_bw='10Gbps' bb_lat='30us' router_id='{id}-router'/>"
            ) + &join([&id, &format!("{id}-router"), &edge, &gate], "20us")
        };
        let clusters = String::from_iter((0..4).map(cluster));
        format!(
            "<zone id='{name}' routing='Floyd'><zone id='{edge}' routing='Full'><router id='{gate}'/></zone>{clusters}</zone>"
        ) + &join([&name, &gate, "core", &format!("r{site}")], "200us")
    };
    let routers = String::from_iter((0..9).map(|at| format!("<router id='r{at}'/>")));
    let hop = |at: usize| route(&format!("r{}", at - 1), &format!("r{at}"), "", &["10Gbps/1ms"]);
    let core =
        format!("<zone id='core' routing='Floyd'>{routers}{}</zone>", String::from_iter((1..9).map(hop)));
    zone("Floyd", &(core + &String::from_iter((0..9).map(site))))
}

#[test]
fn a_national_grid_has_its_counts_and_its_distances() {
    let grid = Topology::parse(&national_grid()).unwrap();
    assert_eq!((grid.sites().len(), grid.links().count(), grid.clusters().len()), (9, 36, 36));
    assert_eq!((grid.nodes().len(), grid.slots(), grid.nodes()[0].name()), (1044, 1044, "s0c0-1.org"));
    // Five hops of 1 ms, and at each end 50 + 30 + 20 + 200 us.
    let [west, east] = ["site2", "site7"].map(|name| grid.site_named(name).unwrap());
    assert_eq!(grid.between_sites(west, east).to_string(), "5.6ms, 1Gbit/s");
    assert_eq!(Topology::parse(&grid.to_toml()).unwrap(), grid);
}

#[test]
fn errors_name_the_line_and_cause() {
    refused(&PLATFORM.replace("09-10", "10-9"), 6, "`10-9` is not a radical");
    refused(&PLATFORM.replace("1Gbps", "1Gbogus"), 6, "`bw` is `1Gbogus`");
    refused(&PLATFORM.replace("\"w2\" power", "\"w1\" power"), 12, "defined twice");
    refused(&PLATFORM.replace("ctn id=\"b\"", "ctn id=\"z\""), 18, "link `z` is not defined");
    refused(&PLATFORM.replace("</AS>", "</zone>"), 15, "malformed XML");
    refused(&PLATFORM.replace("</platform>", ""), 3, "<platform> is never closed");
    refused("<html/>", 1, "not a SimGrid platform");
}

#[test]
fn runaway_input_is_refused() {
    let entities = r#"<!DOCTYPE platform [<!ENTITY a "x"><!ENTITY b "&a;&a;">]><platform id="&b;"/>"#;
    let range = PLATFORM.replace("09-10", "0-18446744073709551615");
    let peer = |n| format!("<peer id='p{n}' coordinates='{n} 0 0' bw_in='1' bw_out='1'/>");
    let pairs = zone("Vivaldi", &String::from_iter((0..7200).map(peer)));
    for text in [entities, &range, &pairs, &"<zone>".repeat(100_000)] {
        assert_eq!(Topology::parse(text).unwrap_err().kind(), ErrorKind::Limit);
    }
}
