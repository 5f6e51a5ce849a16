//! Weka's ARFF: declared attributes, and then dense or sparse rows.

use gengap_core::{Result, bail};
use indexmap::IndexSet;

use super::records::{Lines, Opened, Records, sampled};
use super::split::Cells;
use super::text::Text;

enum Attribute {
    Number,
    Nominal(IndexSet<String>),
    Text,
}

struct Arff {
    lines: Lines,
    attributes: Vec<Attribute>,
}

#[derive(PartialEq)]
enum Token {
    Word(String),
    /// A bare `?`.
    Missing,
    Open,
    Close,
}

pub(super) fn is_arff(text: &Text) -> bool {
    sampled(text, '%').next().is_some_and(|line| line.to_lowercase().starts_with("@relation"))
}

/// As in Weka, commas and spaces both end a word, and `%` starts a comment.
fn tokens(line: &str) -> Result<Vec<Token>, String> {
    let (mut found, mut characters) = (Vec::new(), line.chars().peekable());
    let ends = |it: char| it.is_whitespace() || ",{}%".contains(it);
    while let Some(first) = characters.next().filter(|&it| it != '%') {
        found.push(match first {
            '{' => Token::Open,
            '}' => Token::Close,
            '\'' | '"' => {
                let mut word = String::new();
                loop {
                    word.push(
                        match characters.next().ok_or("a quote opens here and is never closed")? {
                            '\\' => match characters.next().unwrap_or_default() {
                                'n' => '\n',
                                'r' => '\r',
                                't' => '\t',
                                other => other,
                            },
                            other if other == first => break Token::Word(word),
                            other => other,
                        },
                    );
                }
            }
            _ if ends(first) => continue,
            _ => {
                let rest = std::iter::from_fn(|| characters.next_if(|&it| !ends(it)));
                Some(String::from_iter([first].into_iter().chain(rest)))
                    .filter(|it| it != "?")
                    .map_or(Token::Missing, Token::Word)
            }
        });
    }
    Ok(found)
}

/// An attribute with its name, or `None` where the data starts.
fn declaration(line: &str) -> Result<Option<(String, Attribute)>, String> {
    let is = |word: &str, all: &[&str]| all.iter().any(|it| word.eq_ignore_ascii_case(it));
    match &tokens(line)?[..] {
        [Token::Word(key)] if is(key, &["@data"]) => Ok(None),
        [Token::Word(key), Token::Word(name), kind @ ..] if is(key, &["@attribute"]) => {
            let word = |it: &Token| {
                if let Token::Word(word) = it { Some(word.trim().to_owned()) } else { None }
            };
            let attribute = match kind {
                [Token::Open, values @ .., Token::Close] => {
                    Attribute::Nominal(values.iter().filter_map(word).collect())
                }
                [Token::Word(kind), ..] if is(kind, &["numeric", "real", "integer"]) => {
                    Attribute::Number
                }
                [Token::Word(kind), ..] if is(kind, &["string", "date"]) => Attribute::Text,
                [Token::Word(kind), ..] if is(kind, &["relational"]) => {
                    return Err(format!(
                        "the attribute {name:?} is relational, and only flat tables are read"
                    ));
                }
                _ => return Err(format!("the attribute {name:?} has no type that ARFF knows")),
            };
            Ok(Some((name.trim().to_owned(), attribute)))
        }
        _ => Err("an @attribute or @data is needed here".to_owned()),
    }
}

pub(super) fn open(text: Text) -> Result<Opened> {
    let (mut lines, mut all) = (Lines::new(text, '%'), Vec::new());
    lines.read(|_| Ok(()))?;
    while let Some(attribute) = lines.read(declaration)?.flatten() {
        all.push(attribute);
    }
    if all.is_empty() {
        bail!("it declares no attributes");
    }
    let (names, attributes) = all.into_iter().unzip();
    Ok((names, Box::new(Arff { lines, attributes })))
}

fn fill(line: &str, attributes: &[Attribute], cells: &mut Cells) -> Result<(), String> {
    let set = |cells: &mut Cells, at: usize, token: &Token| {
        let text = match (token, &attributes[at]) {
            (Token::Word(word), Attribute::Number) if word.parse::<f64>().is_err() => {
                Err("a number")
            }
            (Token::Word(word), Attribute::Nominal(known)) if !known.contains(word.trim()) => {
                Err("among its declared values")
            }
            (Token::Word(word), _) => Ok(&**word),
            _ => Ok(""),
        };
        cells.set_text(
            at,
            text.map_err(|what| format!("the value of attribute {} is not {what}", at + 1))?,
        );
        Ok::<_, String>(())
    };
    let (tokens, width) = (tokens(line)?, attributes.len());
    if tokens.iter().skip(1).any(|it| *it == Token::Open) {
        return Err("this row has a weight, and weighted examples are not read".to_owned());
    }
    match &tokens[..] {
        [Token::Open, pairs @ .., Token::Close] => {
            for (at, attribute) in attributes.iter().enumerate() {
                match attribute {
                    Attribute::Number => cells.numbers[at] = 0.0,
                    Attribute::Nominal(known) => {
                        cells.set_text(at, known.first().map_or("", |it| it))
                    }
                    Attribute::Text => cells.set_text(at, ""),
                }
            }
            pairs.chunks(2).try_for_each(|pair| match pair {
                [Token::Word(index), value] if index.parse().is_ok_and(|it: usize| it < width) => {
                    set(cells, index.parse().unwrap_or(0), value)
                }
                _ => Err(format!("a sparse row has pairs of an index below {width} and a value")),
            })
        }
        all if all.len() == width => {
            all.iter().enumerate().try_for_each(|(at, it)| set(cells, at, it))
        }
        all => Err(format!("the row has {} values, and there are {width} attributes", all.len())),
    }
}

impl Records for Arff {
    fn next(&mut self, cells: &mut Cells) -> Result<bool> {
        Ok(self.lines.read(|line| fill(line, &self.attributes, cells))?.is_some())
    }

    fn place(&self) -> u64 {
        self.lines.number
    }
}
