//! Cuts Graphviz text into tokens.

use std::borrow::Cow;
use std::fmt::{self, Display};

use crate::text::excerpt;

#[derive(Debug, Clone, PartialEq)]
pub(super) enum Token<'a> {
    /// A keyword, a name or a number.
    Word(&'a str),
    Quoted(Cow<'a, str>),
    Arrow,
    Symbol(char),
    End,
}

impl Display for Token<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Word(text) => f.write_str(&excerpt(text)),
            Self::Quoted(text) => f.write_str(&excerpt(text)),
            Self::Arrow => f.write_str("'->'"),
            Self::Symbol(symbol) => write!(f, "{symbol:?}"),
            Self::End => f.write_str("the end of the file"),
        }
    }
}

pub(super) struct Tokens<'a> {
    text: &'a str,
    rest: &'a str,
}

impl<'a> Tokens<'a> {
    pub(super) fn new(text: &'a str) -> Self {
        Self { text, rest: text }
    }

    /// The line of the latest token.
    pub(super) fn line(&self) -> usize {
        self.text[..self.text.len() - self.rest.len()].trim_end().lines().count().max(1)
    }

    pub(super) fn next(&mut self) -> Result<Token<'a>, String> {
        self.skip_comments();
        // Typeset copies of such files have a real arrow.
        if let Some(rest) = self.rest.strip_prefix("->").or_else(|| self.rest.strip_prefix('→')) {
            self.rest = rest;
            return Ok(Token::Arrow);
        }
        let Some(first) = self.rest.chars().next() else { return Ok(Token::End) };
        let after_first = &self.rest[first.len_utf8()..];
        let in_word = |c: char| c.is_alphanumeric() || c == '_' || c == '.';
        if in_word(first) || (first == '-' && after_first.starts_with(in_word)) {
            let rest = after_first.trim_start_matches(in_word);
            let word = &self.rest[..self.rest.len() - rest.len()];
            self.rest = rest;
            return Ok(Token::Word(word));
        }
        self.rest = after_first;
        if first == '"' { self.quoted() } else { Ok(Token::Symbol(first)) }
    }

    /// Takes the next token if it is `expected`.
    pub(super) fn take(&mut self, expected: &Token) -> Result<bool, String> {
        let before = self.rest;
        let found = self.next()? == *expected;
        if !found {
            self.rest = before;
        }
        Ok(found)
    }

    fn skip_comments(&mut self) {
        loop {
            self.rest = self.rest.trim_start();
            let closer = match self.rest.as_bytes() {
                [b'#', ..] | [b'/', b'/', ..] => "\n",
                [b'/', b'*', ..] => "*/",
                _ => return,
            };
            self.rest = self.rest.split_once(closer).map_or("", |(_, rest)| rest);
        }
    }

    fn quoted(&mut self) -> Result<Token<'a>, String> {
        let mut escaped = false;
        let closes = |c: char| {
            let closes = c == '"' && !escaped;
            escaped = c == '\\' && !escaped;
            closes
        };
        let (text, rest) = self.rest.split_once(closes).ok_or("a quote is never closed")?;
        self.rest = rest;
        if !text.contains('\\') {
            return Ok(Token::Quoted(text.into()));
        }
        let pieces = text.split(r"\\").map(|piece| piece.replace("\\\"", "\"").replace("\\\n", ""));
        Ok(Token::Quoted(pieces.collect::<Vec<_>>().join("\\").into()))
    }
}
