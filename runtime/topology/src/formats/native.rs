//! Reading tierlink's own TOML file.

use std::fmt;
use std::path::PathBuf;

use serde::Deserialize;
use serde::de::{self, Deserializer, MapAccess, SeqAccess, Visitor};
use toml::Spanned;

use crate::spec::Origin;
use crate::text::{Lines, from_toml};
use crate::units::{parse_bandwidth, parse_bytes, parse_duration};
use crate::validate::node_count;
use crate::{
    Access, ClusterSpec, Error, LaunchMethod, LinkSpec, NodeSpec, Result, SiteSpec, Spec, Stated, hostlist,
};

pub(super) const VERSION: u32 = 1;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct File {
    #[serde(rename = "version")]
    _version: Option<u32>,
    #[serde(default)]
    site: Vec<SiteTable>,
    #[serde(default)]
    link: Vec<LinkTable>,
}

/// Declares a table that also takes the launch keys. (`serde(flatten)` would lose lines and unknown keys.)
macro_rules! table_with_access {
    (#[$expecting:meta] struct $name:ident { $($fields:tt)* }) => {
        #[derive(Deserialize)]
        #[serde(deny_unknown_fields)]
        #[$expecting]
        struct $name {
            $($fields)*
            launch: Option<LaunchMethod>,
            gateway: Option<String>,
            gateway_port: Option<u16>,
            user: Option<String>,
            agent: Option<PathBuf>,
            interface: Option<String>,
            slurm_args: Option<Vec<String>>,
        }

        impl $name {
            fn access(&self) -> Access {
                Access {
                    launch: self.launch,
                    gateway: self.gateway.clone(),
                    gateway_port: self.gateway_port,
                    user: self.user.clone(),
                    agent: self.agent.clone(),
                    interface: self.interface.clone(),
                    slurm_args: self.slurm_args.clone(),
                }
            }
        }
    };
}

table_with_access! {
    #[serde(expecting = "a [[site]] table")]
    struct SiteTable {
        name: Spanned<String>,
        #[serde(default)]
        uplink: FiguresTable,
        #[serde(default)]
        network: FiguresTable,
        #[serde(default)]
        cluster: Vec<ClusterTable>,
    }
}

table_with_access! {
    #[serde(expecting = "a [[site.cluster]] table")]
    struct ClusterTable {
        name: Spanned<String>,
        nodes: Spanned<Nodes>,
        slots: Option<Spanned<usize>>,
        max_slots: Option<usize>,
        memory: Option<Quantity>,
        gflops: Option<f64>,
        os: Option<String>,
        arch: Option<String>,
        libraries: Option<Vec<String>>,
        #[serde(default)]
        network: FiguresTable,
    }
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, expecting = "a [[link]] table")]
struct LinkTable {
    between: Spanned<Vec<String>>,
    latency: Option<Quantity>,
    bandwidth: Option<Quantity>,
}

#[derive(Deserialize, Default)]
#[serde(deny_unknown_fields, expecting = "a table such as { latency = \"5ms\", bandwidth = \"1Gbit/s\" }")]
struct FiguresTable {
    latency: Option<Quantity>,
    bandwidth: Option<Quantity>,
}

/// Any value, so that a bare number is told that it lacks a unit.
type Quantity = Spanned<toml::Value>;

/// Some of a cluster's nodes, with what sets them apart from the rest.
#[derive(Deserialize, Default)]
#[serde(deny_unknown_fields)]
struct NodeGroup {
    nodes: String,
    slots: Option<usize>,
    max_slots: Option<usize>,
    user: Option<String>,
}

/// A hostlist, a table with one, or an array of either.
struct Nodes(Vec<NodeGroup>);

impl<'de> Deserialize<'de> for Nodes {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(NodesVisitor)
    }
}

struct NodesVisitor;

impl<'de> Visitor<'de> for NodesVisitor {
    type Value = Nodes;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a hostlist such as \"node[1-4]\", or an array of them")
    }

    fn visit_str<E: de::Error>(self, list: &str) -> Result<Nodes, E> {
        Ok(Nodes(vec![NodeGroup { nodes: list.to_owned(), ..NodeGroup::default() }]))
    }

    fn visit_map<A: MapAccess<'de>>(self, table: A) -> Result<Nodes, A::Error> {
        Ok(Nodes(vec![NodeGroup::deserialize(de::value::MapAccessDeserializer::new(table))?]))
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut array: A) -> Result<Nodes, A::Error> {
        let mut groups = Vec::new();
        while let Some(Nodes(more)) = array.next_element()? {
            groups.extend(more);
        }
        Ok(Nodes(groups))
    }
}

pub(super) fn parse(text: &str) -> Result<Spec> {
    let file: File = from_toml(text, VERSION)?;
    let mut reader = Reader { lines: Lines::new(text), nodes: 0 };
    Ok(Spec {
        sites: file.site.into_iter().map(|site| reader.site(site)).collect::<Result<_>>()?,
        links: file.link.into_iter().map(|link| reader.link(link)).collect::<Result<_>>()?,
    })
}

struct Reader {
    lines: Lines,
    nodes: usize,
}

impl Reader {
    fn site(&mut self, table: SiteTable) -> Result<SiteSpec> {
        Ok(SiteSpec {
            access: table.access(),
            origin: self.origin(&table.name),
            name: table.name.into_inner(),
            uplink: self.figures(table.uplink)?,
            network: self.figures(table.network)?,
            clusters: table
                .cluster
                .into_iter()
                .map(|cluster| self.cluster(cluster))
                .collect::<Result<_>>()?,
        })
    }

    fn cluster(&mut self, table: ClusterTable) -> Result<ClusterSpec> {
        Ok(ClusterSpec {
            access: table.access(),
            nodes: self.nodes(&table)?,
            origin: self.origin(&table.name),
            name: table.name.into_inner(),
            network: self.figures(table.network)?,
            memory: self.quantity(table.memory, parse_bytes)?,
            gflops: table.gflops,
            os: table.os,
            arch: table.arch,
            libraries: table.libraries,
        })
    }

    fn nodes(&mut self, table: &ClusterTable) -> Result<Vec<NodeSpec>> {
        if let Some(slots) = table.slots.as_ref().filter(|slots| *slots.get_ref() == 0) {
            return Err(Error::invalid("`slots` must be at least 1").at(self.origin(slots).0));
        }
        let origin = self.origin(&table.nodes);
        let mut nodes = Vec::new();
        for group in &table.nodes.get_ref().0 {
            let names = hostlist::expand(&group.nodes).map_err(|error| error.at(origin.0))?;
            self.nodes += names.len();
            node_count(self.nodes).map_err(|error| error.at(origin.0))?;
            let slots = group.slots.or(table.slots.as_ref().map(|slots| *slots.get_ref()));
            let max_slots = group.max_slots.or(table.max_slots);
            nodes.extend(names.into_iter().map(|name| NodeSpec {
                name,
                slots,
                max_slots,
                user: group.user.clone(),
                origin,
            }));
        }
        Ok(nodes)
    }

    fn link(&self, table: LinkTable) -> Result<LinkSpec> {
        let origin = self.origin(&table.between);
        let between = (table.between.into_inner().try_into())
            .map_err(|_| Error::invalid("`between` must name exactly two sites").at(origin.0))?;
        let figures = self.figures(FiguresTable { latency: table.latency, bandwidth: table.bandwidth })?;
        Ok(LinkSpec { between, figures, origin })
    }

    fn figures(&self, table: FiguresTable) -> Result<Stated> {
        Ok(Stated {
            latency: self.quantity(table.latency, parse_duration)?,
            bandwidth: self.quantity(table.bandwidth, parse_bandwidth)?,
        })
    }

    fn quantity<T>(&self, value: Option<Quantity>, parse: fn(&str) -> Result<T>) -> Result<Option<T>> {
        let Some(value) = value else { return Ok(None) };
        let text = value.get_ref().as_str().map_or_else(|| value.get_ref().to_string(), str::to_owned);
        parse(&text).map(Some).map_err(|error| error.at(self.origin(&value).0))
    }

    fn origin<T>(&self, value: &Spanned<T>) -> Origin {
        Origin(Some(self.lines.at(value.span().start)))
    }
}
