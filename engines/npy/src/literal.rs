//! The part of Python's literal syntax that headers use. Unlike a general parser, this one takes
//! Python 2's `10L`, bounds its depth, and keeps each entry's text so that it can be written back.

use crate::Damage;

const MAX_DEPTH: usize = 100;

#[derive(Debug)]
pub(crate) enum Literal<'a> {
    /// With its escapes as they were written.
    Text(&'a [u8]),
    Size(u64),
    Bool(bool),
    Tuple(Vec<Self>),
    List(Vec<Self>),
}

pub(crate) struct Entry<'a> {
    pub key: &'a [u8],
    pub value: Literal<'a>,
    pub text: &'a [u8],
}

impl Literal<'_> {
    pub(crate) fn dimensions(&self) -> Option<Vec<u64>> {
        let size = |item: &Self| match item {
            Self::Size(size) => Some(*size),
            _ => None,
        };
        match self {
            Self::Tuple(items) => items.iter().map(size).collect(),
            _ => None,
        }
    }
}

pub(crate) fn dictionary(text: &[u8]) -> Result<Vec<Entry<'_>>, Damage> {
    let mut parser = Parser { rest: text };
    let entries = parser.dictionary().filter(|_| parser.peek().is_none());
    entries.ok_or(Damage::Syntax(text.len() - parser.rest.len() + 1))
}

struct Parser<'a> {
    rest: &'a [u8],
}

impl<'a> Parser<'a> {
    fn peek(&mut self) -> Option<u8> {
        self.rest = self.rest.trim_ascii_start();
        self.rest.first().copied()
    }

    fn take(&mut self, count: usize) -> &'a [u8] {
        let (taken, rest) = self.rest.split_at(count);
        self.rest = rest;
        taken
    }

    fn eat(&mut self, byte: u8) -> Option<()> {
        (self.peek()? == byte).then(|| self.rest = &self.rest[1..])
    }

    fn dictionary(&mut self) -> Option<Vec<Entry<'a>>> {
        self.items(*b"{}", |parser| {
            let Literal::Text(key) = parser.value(0)? else {
                return None;
            };
            parser.eat(b':')?;
            let from = parser.rest.trim_ascii_start();
            let value = parser.value(0)?;
            let text = &from[..from.len() - parser.rest.len()];
            Some(Entry { key, value, text })
        })
    }

    fn items<T>(
        &mut self,
        [open, close]: [u8; 2],
        item: impl Fn(&mut Self) -> Option<T>,
    ) -> Option<Vec<T>> {
        self.eat(open)?;
        let mut items = Vec::new();
        while self.eat(close).is_none() {
            items.push(item(self)?);
            if self.peek()? != close {
                self.eat(b',')?;
            }
        }
        Some(items)
    }

    fn value(&mut self, depth: usize) -> Option<Literal<'a>> {
        let inner = |parser: &mut Self| parser.value(depth + 1);
        match self.peek().filter(|_| depth < MAX_DEPTH)? {
            b'(' => self.items(*b"()", inner).map(Literal::Tuple),
            b'[' => self.items(*b"[]", inner).map(Literal::List),
            b'\'' | b'"' => self.text(),
            _ => self.word(),
        }
    }

    fn text(&mut self) -> Option<Literal<'a>> {
        let quote = *self.rest.first().filter(|byte| b"'\"".contains(byte))?;
        let mut end = 1;
        while *self.rest.get(end)? != quote {
            end += if self.rest[end] == b'\\' { 2 } else { 1 };
        }
        Some(Literal::Text(&self.take(end + 1)[1..end]))
    }

    fn word(&mut self) -> Option<Literal<'a>> {
        let letters = self.rest.iter().take_while(|c| c.is_ascii_alphanumeric());
        match str::from_utf8(self.take(letters.count())).ok()? {
            "True" => Some(Literal::Bool(true)),
            "False" => Some(Literal::Bool(false)),
            "u" | "b" => self.text(),
            digits => digits.trim_end_matches('L').parse().ok().map(Literal::Size),
        }
    }
}
