//! SimGrid platforms.

use tierlink_topology::{ErrorKind, Topology};

use crate::{outline, refused};

pub const PLATFORM: &str = r#"<?xml version='1.0'?>
<!DOCTYPE platform SYSTEM "simgrid.dtd">
<platform version="4.1"><zone id="world" routing="Full">
  <zone id="east" routing="Full">
    <zone id="deep" routing="Full">
      <cluster id="e" prefix="e" suffix=".org" radical="09-10, 12" core="2" speed="1.5Gf,1Gf"
               bw="1Gbps" lat="10us" bb_bw="1GiBps" bb_lat="5us"/>
    </zone>
  </zone>
  <zone id="backbone" routing="Full"><router id="hub"/></zone>
  <AS id="west" routing="Full">
    <host id="w1" power="2E9"/> <host id="fast" speed="3gigaflops"/> <host id="w2" power="2E9"/>
    <link id="lan" bandwidth="1.25E8" latency="5E-5"/>
    <route src="w1" dst="w2"><link_ctn id="lan"/></route>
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
    assert_eq!(topology.between_sites(0, 1).to_string(), "5ms, 100Mbit/s");
    let gflops: Vec<_> = topology.clusters().iter().map(|cluster| cluster.gflops().unwrap()).collect();
    assert_eq!(gflops, [3.0, 2.0, 3.0]);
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
    for text in [entities, &range, &"<zone>".repeat(100_000)] {
        assert_eq!(Topology::parse(text).unwrap_err().kind(), ErrorKind::Limit);
    }
}
