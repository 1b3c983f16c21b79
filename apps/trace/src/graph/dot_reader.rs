//! Reads a digraph in Graphviz's DOT language.
//!
//! A node's figures are its label `rank-time` or its weight, and an edge's its label `count-bytes-time` or its
//! weight. Without either, a node takes no time and an edge is a single empty message.
//!
//! As in Graphviz, a node or an edge takes the defaults that hold where it is first named, and a subgraph's
//! defaults end with it. In a `strict` graph, or under the same `key`, a repeated edge is the same edge.

use std::borrow::Cow;
use std::collections::BTreeSet;
use std::path::Path;

use rustc_hash::FxHashMap;
use tierlink_topology::limits::MAX_DEPTH;

use super::dot_attributes::{Attributes, Refusal, Values};
use super::dot_tokens::{Token, Tokens};
use super::{Edge, Graph, MAX_NODES, Node};
use crate::error::{Error, Result};
use crate::lines::read_text;
use crate::text::excerpt;

/// `{a b} -> {c d}` multiplies, so a small file could otherwise fill the memory.
const MAX_EDGES: usize = 50_000_000;

pub(super) fn read(path: &Path) -> Result<Graph> {
    let text = read_text(path)?;
    let mut parser =
        Parser { tokens: Tokens::new(&text), scopes: vec![Scope::default()], ..Parser::default() };
    let parsed = parser.digraph().map_err(|problem| (parser.tokens.offset(), problem));
    parsed.and_then(|()| parser.graph()).map_err(|(offset, problem)| {
        Error::at_line(path, text[..offset].trim_end().lines().count().max(1), problem)
    })
}

#[derive(Default)]
struct Parser<'a> {
    tokens: Tokens<'a>,
    values: Values<'a>,
    is_strict: bool,
    nodes: Vec<(Cow<'a, str>, Attributes)>,
    node_named: FxHashMap<Cow<'a, str>, usize>,
    edges: Vec<([usize; 2], Attributes)>,
    /// The edges that can be named again, by their ends and the number of their key.
    known_edges: FxHashMap<([usize; 2], Option<usize>), usize>,
    keys: FxHashMap<String, usize>,
    /// The graph, and then its subgraphs.
    scopes: Vec<Scope<'a>>,
    /// The subgraphs around the current statement, outermost first.
    open: Vec<usize>,
}

/// What a graph or subgraph remembers for the time that it is opened again.
#[derive(Default)]
struct Scope<'a> {
    node_defaults: Attributes,
    edge_defaults: Attributes,
    nodes: BTreeSet<usize>,
    subgraphs: FxHashMap<Cow<'a, str>, usize>,
}

/// One side of an arrow.
enum Operand {
    Nodes(Vec<usize>),
    Subgraph(usize),
}

impl<'a> Parser<'a> {
    fn digraph(&mut self) -> Result<(), String> {
        let mut first = self.tokens.next()?;
        self.is_strict = first.is_keyword("strict");
        if self.is_strict {
            first = self.tokens.next()?;
        }
        if first.is_keyword("graph") {
            return Err("this graph is undirected, but messages have a direction; write a digraph".to_owned());
        }
        if !first.is_keyword("digraph") {
            return Err(format!("expected \"digraph\", found {first}"));
        }
        self.opening()?;
        self.statements()?;
        self.expect(&Token::End)
    }

    /// An optional name, and `{`.
    fn opening(&mut self) -> Result<Option<Cow<'a, str>>, String> {
        if self.tokens.take(&Token::Symbol('{'))? {
            return Ok(None);
        }
        let name = self.tokens.next()?.into_name()?;
        self.expect(&Token::Symbol('{')).map(|()| Some(name))
    }

    /// Up to the closing `}`.
    fn statements(&mut self) -> Result<(), String> {
        loop {
            let scope = self.scope();
            match self.tokens.next()? {
                Token::Symbol('}') => return Ok(()),
                Token::Symbol(';') => {}
                Token::End => return Err("the file ends before the graph's closing '}'".to_owned()),
                token if token.is_keyword("node") => {
                    self.scopes[scope].node_defaults =
                        self.attributes()?.or(self.scopes[scope].node_defaults);
                }
                token if token.is_keyword("edge") => {
                    self.scopes[scope].edge_defaults =
                        self.attributes()?.or(self.scopes[scope].edge_defaults);
                }
                // A graph's own attributes only affect a drawing.
                token if token.is_keyword("graph") => self.attribute_lists(|_, _, _| Ok(()))?,
                _ if self.tokens.take(&Token::Symbol('='))? => _ = self.tokens.next()?.into_name()?,
                token => self.nodes_or_edges(token)?,
            }
        }
    }

    fn nodes_or_edges(&mut self, first: Token<'a>) -> Result<(), String> {
        let mut chain = vec![self.operand(first)?];
        while self.tokens.take(&Token::Arrow)? {
            let token = self.tokens.next()?;
            chain.push(self.operand(token)?);
        }
        let given = self.attributes()?;
        if let [Operand::Nodes(nodes)] = &chain[..] {
            for &node in nodes {
                self.nodes[node].1 = given.or(self.nodes[node].1);
            }
        }
        let key = self.values.get(given.key).filter(|_| !self.is_strict).map(|key| {
            let next = self.keys.len();
            *self.keys.entry(key.text.to_string()).or_insert(next)
        });
        let defaults = self.defaults(|scope| scope.edge_defaults);
        for [tails, heads] in chain.array_windows() {
            let (tails, heads) = (self.members(tails), self.members(heads));
            if tails.len().saturating_mul(heads.len()) > MAX_EDGES - self.edges.len() {
                return Err(format!("the graph has more than {MAX_EDGES} edges"));
            }
            for ends in tails.iter().flat_map(|&tail| heads.iter().map(move |&head| [tail, head])) {
                let mut index = self.edges.len();
                if self.is_strict || key.is_some() {
                    index = *self.known_edges.entry((ends, key)).or_insert(index);
                }
                match self.edges.get_mut(index) {
                    Some((_, earlier)) => *earlier = given.or(*earlier),
                    None => self.edges.push((ends, given.or(defaults))),
                }
            }
        }
        Ok(())
    }

    fn operand(&mut self, first: Token<'a>) -> Result<Operand, String> {
        if first == Token::Symbol('{') {
            return self.subgraph(None);
        }
        if first.is_keyword("subgraph") {
            let name = self.opening()?;
            return self.subgraph(name);
        }
        let mut nodes = vec![self.node(first)?];
        while self.tokens.take(&Token::Symbol(','))? {
            let token = self.tokens.next()?;
            nodes.push(self.node(token)?);
        }
        Ok(Operand::Nodes(nodes))
    }

    fn members(&self, operand: &Operand) -> Vec<usize> {
        match operand {
            Operand::Nodes(nodes) => nodes.clone(),
            Operand::Subgraph(scope) => self.scopes[*scope].nodes.iter().copied().collect(),
        }
    }

    fn subgraph(&mut self, name: Option<Cow<'a, str>>) -> Result<Operand, String> {
        if self.open.len() == MAX_DEPTH {
            return Err(format!("subgraphs nest deeper than the limit of {MAX_DEPTH}"));
        }
        let (outer, new) = (self.scope(), self.scopes.len());
        let scope = name.map_or(new, |name| *self.scopes[outer].subgraphs.entry(name).or_insert(new));
        if scope == new {
            self.scopes.push(Scope::default());
        }
        self.open.push(scope);
        self.statements()?;
        self.open.pop();
        Ok(Operand::Subgraph(scope))
    }

    fn node(&mut self, token: Token<'a>) -> Result<usize, String> {
        let name = token.into_name()?;
        // A port and a compass point only say where an arrow touches the node.
        while self.tokens.take(&Token::Symbol(':'))? {
            self.tokens.next()?.into_name()?;
        }
        let index = match self.node_named.get(&name) {
            Some(&index) => index,
            None if self.nodes.len() == MAX_NODES => {
                return Err(format!("the graph has more than {MAX_NODES} nodes"));
            }
            None => {
                self.node_named.insert(name.clone(), self.nodes.len());
                self.nodes.push((name, self.defaults(|scope| scope.node_defaults)));
                self.nodes.len() - 1
            }
        };
        for &scope in &self.open {
            self.scopes[scope].nodes.insert(index);
        }
        Ok(index)
    }

    fn scope(&self) -> usize {
        self.open.last().copied().unwrap_or(0)
    }

    fn defaults(&self, of: impl Fn(&Scope) -> Attributes) -> Attributes {
        self.open.iter().fold(of(&self.scopes[0]), |outer, &scope| of(&self.scopes[scope]).or(outer))
    }

    fn attributes(&mut self) -> Result<Attributes, String> {
        let mut attributes = Attributes::default();
        self.attribute_lists(|parser, key, value| {
            parser.values.set(&mut attributes, key, value, parser.tokens.offset())
        })?;
        Ok(attributes)
    }

    /// Any number of `[key=value, ...]`.
    fn attribute_lists(
        &mut self,
        mut visit: impl FnMut(&mut Self, &str, Cow<'a, str>) -> Result<(), String>,
    ) -> Result<(), String> {
        while self.tokens.take(&Token::Symbol('['))? {
            loop {
                let key = match self.tokens.next()? {
                    Token::Symbol(']') => break,
                    Token::Symbol(',' | ';') => continue,
                    token => token.into_name()?,
                };
                self.expect(&Token::Symbol('='))?;
                let value = self.tokens.next()?.into_shown_text()?;
                visit(self, &key, value)?;
            }
        }
        Ok(())
    }

    fn expect(&mut self, expected: &Token) -> Result<(), String> {
        let found = self.tokens.next()?;
        if found == *expected { Ok(()) } else { Err(format!("expected {expected}, found {found}")) }
    }

    fn graph(&self) -> Result<Graph, Refusal> {
        let node = |(index, (name, attributes)): (usize, &(Cow<str>, Attributes))| {
            let rank = name.trim_start_matches('n').parse().unwrap_or(index as u64);
            let [rank, microseconds] =
                self.values.figures(*attributes, Some(name), "rank-time", [rank, 0])?;
            let original = self.values.get(attributes.copy_of).map(|value| {
                let unknown =
                    || (value.offset, format!("`copy_of` is {}, which is no node", excerpt(&value.text)));
                self.node_named.get(&value.text).copied().ok_or_else(unknown)
            });
            Ok(Node { name: name.to_string(), rank, microseconds, copy_of: original.transpose()? })
        };
        let edge = |&([from, to], attributes): &([usize; 2], Attributes)| {
            let [messages, bytes, microseconds] =
                self.values.figures(attributes, None, "count-bytes-time", [1, 0, 0])?;
            Ok(Edge { from, to, messages, bytes, microseconds })
        };
        Ok(Graph {
            sites: Vec::new(),
            nodes: self.nodes.iter().enumerate().map(node).collect::<Result<_, Refusal>>()?,
            edges: self.edges.iter().map(edge).collect::<Result<_, Refusal>>()?,
            warnings: Vec::new(),
            is_complete: true,
        })
    }
}
