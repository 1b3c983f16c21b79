//! Reads a Graphviz digraph whose nodes are labelled `rank-time` and whose edges `count-bytes-time`.
//!
//! A node without a label takes no time, and an edge without one is a single empty message.

use std::borrow::Cow;
use std::fs;
use std::path::Path;

use rustc_hash::FxHashMap;

use super::dot_tokens::{Token, Tokens};
use super::{Edge, Graph, MAX_NODES, Node};
use crate::error::{Error, Result};
use crate::lines::BYTE_ORDER_MARK;
use crate::text::excerpt;

pub(super) fn read(path: &Path) -> Result<Graph> {
    let bytes = fs::read(path).map_err(|cause| Error::read(path, cause))?;
    let text = String::from_utf8_lossy(&bytes);
    let mut parser = Parser {
        tokens: Tokens::new(text.trim_start_matches(BYTE_ORDER_MARK)),
        indices: FxHashMap::default(),
        graph: Graph { nodes: Vec::new(), edges: Vec::new(), warnings: Vec::new() },
    };
    parser.digraph().map_err(|problem| Error::at_line(path, parser.tokens.line(), problem))?;
    Ok(parser.graph)
}

struct Parser<'a> {
    tokens: Tokens<'a>,
    indices: FxHashMap<Cow<'a, str>, usize>,
    graph: Graph,
}

/// The attributes that mean something to us.
#[derive(Default)]
struct Attributes<'a> {
    label: Option<Cow<'a, str>>,
    copy_of: Option<Cow<'a, str>>,
}

impl<'a> Parser<'a> {
    fn digraph(&mut self) -> Result<(), String> {
        let mut first = self.tokens.next()?;
        if is_keyword(&first, &["strict"]) {
            first = self.tokens.next()?;
        }
        if !is_keyword(&first, &["digraph"]) {
            return Err(format!("expected \"digraph\", found {first}"));
        }
        if !self.tokens.take(&Token::Symbol('{'))? {
            text_of(self.tokens.next()?)?;
            self.expect(&Token::Symbol('{'))?;
        }
        loop {
            match self.tokens.next()? {
                Token::Symbol('}') => return self.expect(&Token::End),
                Token::Symbol(';') => {}
                Token::End => return Err("the file ends before the graph's closing '}'".to_owned()),
                token if is_keyword(&token, &["graph", "node", "edge"]) => drop(self.attributes()?),
                token if is_keyword(&token, &["subgraph"]) => {
                    return Err("subgraphs are not supported".to_owned());
                }
                token => self.statement(text_of(token)?)?,
            }
        }
    }

    /// A setting, a node, or a chain of edges.
    fn statement(&mut self, first: Cow<'a, str>) -> Result<(), String> {
        if self.tokens.take(&Token::Symbol('='))? {
            return text_of(self.tokens.next()?).map(drop);
        }
        let mut chain = vec![self.node(first)?];
        while self.tokens.take(&Token::Arrow)? {
            let name = text_of(self.tokens.next()?)?;
            chain.push(self.node(name)?);
        }
        let Attributes { label, copy_of } = self.attributes()?;
        if let [index] = chain[..] {
            let original = copy_of.map(|name| self.node(name)).transpose()?;
            let node = &mut self.graph.nodes[index];
            node.copy_of = original.or(node.copy_of);
            if let Some(label) = label {
                [node.rank, node.microseconds] = numbers(&label, "rank-time")?;
            }
        } else {
            let [messages, bytes, microseconds] =
                label.map_or(Ok([1, 0, 0]), |label| numbers(&label, "count-bytes-time"))?;
            let edges =
                chain.array_windows().map(|&[from, to]| Edge { from, to, messages, bytes, microseconds });
            self.graph.edges.extend(edges);
        }
        Ok(())
    }

    fn node(&mut self, name: Cow<'a, str>) -> Result<usize, String> {
        if let Some(&index) = self.indices.get(&name) {
            return Ok(index);
        }
        let index = self.graph.nodes.len();
        if index == MAX_NODES {
            return Err(format!("the graph has more than {MAX_NODES} nodes"));
        }
        let rank = name.trim_start_matches('n').parse().unwrap_or(index as u64);
        self.graph.nodes.push(Node { name: name.to_string(), rank, microseconds: 0, copy_of: None });
        self.indices.insert(name, index);
        Ok(index)
    }

    fn attributes(&mut self) -> Result<Attributes<'a>, String> {
        let mut attributes = Attributes::default();
        while self.tokens.take(&Token::Symbol('['))? {
            loop {
                let key = match self.tokens.next()? {
                    Token::Symbol(']') => break,
                    Token::Symbol(',' | ';') => continue,
                    token => text_of(token)?,
                };
                self.expect(&Token::Symbol('='))?;
                let value = text_of(self.tokens.next()?)?;
                match key.to_ascii_lowercase().as_str() {
                    "label" => attributes.label = Some(value),
                    "copy_of" => attributes.copy_of = Some(value),
                    _ => {}
                }
            }
        }
        Ok(attributes)
    }

    fn expect(&mut self, expected: &Token) -> Result<(), String> {
        let found = self.tokens.next()?;
        if found == *expected { Ok(()) } else { Err(format!("expected {expected}, found {found}")) }
    }
}

fn is_keyword(token: &Token, keywords: &[&str]) -> bool {
    matches!(token, Token::Word(word) if keywords.iter().any(|keyword| word.eq_ignore_ascii_case(keyword)))
}

fn text_of(token: Token<'_>) -> Result<Cow<'_, str>, String> {
    match token {
        Token::Word(word) => Ok(word.into()),
        Token::Quoted(text) => Ok(text),
        other => Err(format!("expected a name or a value, found {other}")),
    }
}

fn numbers<const N: usize>(label: &str, form: &str) -> Result<[u64; N], String> {
    let numbers: Option<Vec<u64>> = label.split('-').map(|number| number.trim().parse().ok()).collect();
    numbers
        .and_then(|numbers| numbers.try_into().ok())
        .ok_or_else(|| format!("expected a label of the form {form}, found {}", excerpt(label)))
}
