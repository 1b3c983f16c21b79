//! Cuts Graphviz text into tokens.

use std::borrow::Cow;
use std::fmt::{self, Display};

use crate::text::excerpt;

#[derive(Debug, Clone, PartialEq)]
pub(super) enum Token<'a> {
    /// A keyword, a name or a number.
    Word(&'a str),
    Quoted(Cow<'a, str>),
    /// What stands between the outermost `<` and `>`.
    Html(&'a str),
    Arrow,
    Symbol(char),
    End,
}

impl Display for Token<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Word(text) | Self::Html(text) => f.write_str(&excerpt(text)),
            Self::Quoted(text) => f.write_str(&excerpt(text)),
            Self::Arrow => f.write_str("'->'"),
            Self::Symbol(symbol) => write!(f, "{symbol:?}"),
            Self::End => f.write_str("the end of the file"),
        }
    }
}

impl<'a> Token<'a> {
    pub(super) fn is_keyword(&self, keyword: &str) -> bool {
        matches!(self, Self::Word(word) if word.eq_ignore_ascii_case(keyword))
    }

    pub(super) fn into_name(self) -> Result<Cow<'a, str>, String> {
        match self {
            Self::Word(text) | Self::Html(text) => Ok(text.into()),
            Self::Quoted(text) => Ok(text),
            other => Err(format!("expected a name or a value, found {other}")),
        }
    }

    /// Like [`Self::into_name`], but with a blank in place of each HTML tag.
    pub(super) fn into_shown_text(self) -> Result<Cow<'a, str>, String> {
        let Self::Html(html) = self else { return self.into_name() };
        let between_tags = html.split('<').map(|piece| piece.rsplit('>').next().unwrap_or(piece));
        Ok(between_tags.collect::<Vec<_>>().join(" ").trim().to_owned().into())
    }
}

#[derive(Default)]
pub(super) struct Tokens<'a> {
    text: &'a str,
    rest: &'a str,
}

impl<'a> Tokens<'a> {
    pub(super) fn new(text: &'a str) -> Self {
        Self { text, rest: text }
    }

    /// Where the latest token ends.
    pub(super) fn offset(&self) -> usize {
        self.text.len() - self.rest.len()
    }

    pub(super) fn next(&mut self) -> Result<Token<'a>, String> {
        self.skip_comments()?;
        // Typeset copies of such files have a real arrow.
        if let Some(rest) = self.rest.strip_prefix("->").or_else(|| self.rest.strip_prefix('→')) {
            self.rest = rest;
            return Ok(Token::Arrow);
        }
        if let Some(rest) = self.rest.strip_prefix("--") {
            self.rest = rest;
            return Err("'--' has no direction; a digraph's edges are written '->'".to_owned());
        }
        let Some(first) = self.rest.chars().next() else { return Ok(Token::End) };
        let after_first = &self.rest[first.len_utf8()..];
        // In DOT, all beyond ASCII counts as letters. Typeset arrows and quotes were surely not meant so.
        let in_word = |c: char| match c.is_ascii() {
            true => c.is_ascii_alphanumeric() || c == '_' || c == '.',
            false => !c.is_whitespace() && !"→“”„".contains(c),
        };
        if in_word(first) || (first == '-' && after_first.starts_with(in_word)) {
            let rest = after_first.trim_start_matches(in_word);
            let word = &self.rest[..self.rest.len() - rest.len()];
            self.rest = rest;
            return Ok(Token::Word(word));
        }
        self.rest = after_first;
        match first {
            '"' => self.joined_strings(),
            '<' => self.html(),
            _ => Ok(Token::Symbol(first)),
        }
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

    fn skip_comments(&mut self) -> Result<(), String> {
        loop {
            self.rest = self.rest.trim_start();
            match self.rest.as_bytes() {
                [b'#', ..] | [b'/', b'/', ..] => {
                    self.rest = self.rest.split_once('\n').map_or("", |(_, rest)| rest)
                }
                [b'/', b'*', ..] => {
                    self.rest = &self.rest[2..];
                    self.rest = self.rest.split_once("*/").ok_or("a comment is never closed")?.1;
                }
                _ => return Ok(()),
            }
        }
    }

    fn html(&mut self) -> Result<Token<'a>, String> {
        let mut depth = 1_usize;
        let closes = |c: char| {
            depth = depth + usize::from(c == '<') - usize::from(c == '>');
            depth == 0
        };
        let (html, rest) = self.rest.split_once(closes).ok_or("a '<' is never closed")?;
        self.rest = rest;
        Ok(Token::Html(html))
    }

    /// `"a" + "b"` is one string.
    fn joined_strings(&mut self) -> Result<Token<'a>, String> {
        let mut text = self.quoted()?;
        loop {
            let end = self.rest;
            self.skip_comments()?;
            let Some(rest) = self.rest.strip_prefix('+') else {
                self.rest = end;
                return Ok(Token::Quoted(text));
            };
            self.rest = rest;
            self.skip_comments()?;
            self.rest = self.rest.strip_prefix('"').ok_or("expected a quoted string after '+'")?;
            text.to_mut().push_str(&self.quoted()?);
        }
    }

    fn quoted(&mut self) -> Result<Cow<'a, str>, String> {
        let mut escaped = false;
        let closes = |c: char| {
            let closes = c == '"' && !escaped;
            escaped = c == '\\' && !escaped;
            closes
        };
        let (text, rest) = self.rest.split_once(closes).ok_or("a quote is never closed")?;
        self.rest = rest;
        if !text.contains('\\') {
            return Ok(text.into());
        }
        let pieces = text.split(r"\\").map(|piece| piece.replace("\\\"", "\"").replace("\\\n", ""));
        Ok(pieces.collect::<Vec<_>>().join("\\").into())
    }
}
