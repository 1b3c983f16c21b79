//! Cutting a constraint into tokens, and pointing at a place in it.

use std::fmt;

use tierlink_topology::text::quoted;

/// A fault in a constraint. It is displayed with the line of the constraint and a caret under the column.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub struct SyntaxError {
    cause: String,
    /// `None` if the constraint has only one.
    line: Option<usize>,
    column: usize,
    excerpt: String,
    caret: usize,
}

impl SyntaxError {
    pub(super) fn new(text: &str, offset: usize, cause: impl Into<String>) -> Self {
        const CONTEXT: usize = 60;
        let start = text[..offset].rfind('\n').map_or(0, |end| end + 1);
        let before = text[start..offset].chars().count();
        let skipped = before.saturating_sub(CONTEXT);
        let shown = text[start..].lines().next().unwrap_or_default().chars().skip(skipped).take(2 * CONTEXT);
        Self {
            cause: cause.into(),
            line: text.trim_end().contains('\n').then(|| 1 + text[..start].matches('\n').count()),
            column: before + 1,
            excerpt: shown.map(|c| if c.is_control() { ' ' } else { c }).collect(),
            caret: before - skipped,
        }
    }

    /// The column at fault, counted in characters from 1.
    pub fn column(&self) -> usize {
        self.column
    }
}

impl fmt::Display for SyntaxError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some(line) = self.line {
            write!(f, "line {line}, ")?;
        }
        let Self { column, cause, excerpt, caret, .. } = self;
        write!(f, "column {column} of the constraint: {cause}\n    {excerpt}\n    {:caret$}^", "")
    }
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub(super) enum Kind {
    Number(f64),
    /// A number with a unit, such as `1Gbit/s`.
    Quantity,
    /// Dots included, as in `group1.size`.
    Word,
    /// In its standard spelling.
    Symbol(&'static str),
    End,
}

#[derive(Debug, Clone, Copy)]
pub(super) struct Token<'a> {
    pub(super) kind: Kind,
    pub(super) text: &'a str,
    pub(super) offset: usize,
}

impl fmt::Display for Token<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&if self.kind == Kind::End { "the end".to_owned() } else { quoted(self.text) })
    }
}

const KEYWORDS: [&str; 3] = ["and", "or", "not"];
/// Other spellings, which are tried first, and the longer before the shorter.
const ALIASES: [(&str, &str); 9] = [
    ("==", "="),
    ("<>", "!="),
    ("!=", "!="),
    ("≠", "!="),
    ("≤", "<="),
    ("≥", ">="),
    ("&&", "and"),
    ("||", "or"),
    ("!", "not"),
];
const SYMBOLS: [&str; 14] = ["<=", ">=", "=", "<", ">", "+", "-", "*", "/", "%", "^", "(", ")", ","];

/// The last token is [`Kind::End`]. A `#` starts a comment that runs to the end of its line.
pub(super) fn tokens(text: &str) -> Result<Vec<Token<'_>>, SyntaxError> {
    let mut tokens: Vec<Token<'_>> = Vec::new();
    let mut rest = text.trim_start();
    while !rest.is_empty() {
        let offset = text.len() - rest.len();
        let length = if rest.starts_with('#') {
            rest.find('\n').unwrap_or(rest.len())
        } else {
            let (kind, length) = first(rest).map_err(|cause| SyntaxError::new(text, offset, cause))?;
            tokens.push(Token { kind, text: &rest[..length], offset });
            length
        };
        rest = rest[length..].trim_start();
    }
    let offset = tokens.last().map_or(0, |last| last.offset + last.text.len());
    tokens.push(Token { kind: Kind::End, text: "", offset });
    Ok(tokens)
}

fn first(text: &str) -> Result<(Kind, usize), String> {
    let end_of = |text: &str, part: fn(char) -> bool| text.find(|c| !part(c)).unwrap_or(text.len());
    if text.starts_with(|c: char| c.is_ascii_digit()) {
        let digits = end_of(text, |c| c.is_ascii_digit() || c == '.');
        let value = text[..digits].parse().ok().filter(|value: &f64| value.is_finite());
        let value = value.ok_or_else(|| format!("{} is not a number", quoted(&text[..digits])))?;
        // Rates and times have their unit attached or after one blank; `4and` is no quantity.
        let unit_start = digits + usize::from(text[digits..].starts_with(' '));
        let unit = &text[unit_start..][..end_of(&text[unit_start..], |c| c.is_alphabetic() || c == '/')];
        let is_unit = unit.starts_with(char::is_alphabetic) && unit.ends_with('s');
        return Ok(if is_unit {
            (Kind::Quantity, unit_start + unit.len())
        } else {
            (Kind::Number(value), digits)
        });
    }
    if text.starts_with(char::is_alphabetic) {
        let length = end_of(text, |c| c.is_alphanumeric() || c == '.' || c == '_');
        let keyword = KEYWORDS.into_iter().find(|keyword| keyword.eq_ignore_ascii_case(&text[..length]));
        return Ok((keyword.map_or(Kind::Word, Kind::Symbol), length));
    }
    let mut spellings = ALIASES.into_iter().chain(SYMBOLS.map(|symbol| (symbol, symbol)));
    match spellings.find(|(spelling, _)| text.starts_with(spelling)) {
        Some((spelling, symbol)) => Ok((Kind::Symbol(symbol), spelling.len())),
        None => Err(format!("unexpected {}", quoted(&text[..text.ceil_char_boundary(1)]))),
    }
}
