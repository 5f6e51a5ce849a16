//! LIBSVM's text: a label, and then `index:value` for each feature that is not zero.
//!
//! The columns are named by their indices, and the label comes last.

use gengap_core::{Result, bail, memory};

use super::records::{Lines, Opened, Records, sampled};
use super::split::{Cells, MAX_CELLS};
use super::text::Text;

struct Libsvm {
    lines: Lines,
    /// The first column's index, which is 0 or 1.
    first: usize,
}

fn words(line: &str) -> impl Iterator<Item = &str> + Clone {
    line.split('#').next().unwrap_or_default().split_ascii_whitespace()
}

fn pair(word: &str) -> Option<(usize, &str)> {
    let (index, value) = word.split_once(':')?;
    Some((index.parse().ok()?, value))
}

/// Most of its first lines must have a number and then pairs. Times of day are no such pairs.
pub(super) fn is_libsvm(text: &Text) -> bool {
    let fits = |line: &&str| {
        let is_pair = |word: &str| {
            word.starts_with("qid:") || pair(word).is_some_and(|it| it.1.parse::<f64>().is_ok())
        };
        let is_label = |word: &str| word.split(',').all(|it| it.parse::<f64>().is_ok());
        words(line).next().is_some_and(|it| is_label(it) || is_pair(it))
            && words(line).skip(1).all(is_pair)
    };
    let is_time = |word: &str| {
        pair(word).is_some_and(|(hour, rest)| {
            hour < 24 && rest.len() == 2 && rest.parse::<u8>().is_ok_and(|it| it < 60)
        })
    };
    let lines = sampled(text, '#').take(30);
    let fitting = lines.clone().filter(fits);
    2 * fitting.clone().count() > lines.count()
        && fitting.flat_map(words).any(|it| it.contains(':') && !is_time(it))
}

/// `known` has the first and the last index that training had.
pub(super) fn open(mut text: Text, known: Option<[usize; 2]>) -> Result<Opened> {
    while !text.ended {
        text.extend()?;
    }
    let (mut rows, [mut first, mut last]) = (0_usize, known.unwrap_or([1, 0]));
    let mut has_zero = false;
    for line in sampled(&text, '#') {
        rows += 1;
        for (index, _) in words(line).filter_map(pair) {
            (first, last) = (first.min(index), last.max(index));
            has_zero |= index == 0;
        }
    }
    match known {
        Some([1, _]) if has_zero => {
            bail!("its features count from 0, and training's from 1; save both alike")
        }
        Some([0, most]) if !has_zero && last == most + 1 => {
            bail!("its features count from 1, and training's from 0; save both alike")
        }
        _ => {}
    }
    if last >= MAX_CELLS {
        bail!("it has a feature {last}, and the limit is {MAX_CELLS} columns");
    }
    memory::check_more(
        rows.saturating_mul(4 * last),
        "sparse features are held densely, so give fewer",
    )?;
    let names = (first..=last).map(|it| it.to_string()).chain(["label".to_owned()]).collect();
    Ok((names, Box::new(Libsvm { lines: Lines::new(text, '#'), first })))
}

impl Records for Libsvm {
    fn next(&mut self, cells: &mut Cells) -> Result<bool> {
        cells.numbers.fill(0.0);
        let read = self.lines.read(|line| {
            let (mut words, mut least) = (words(line).peekable(), 0);
            let label = words.next_if(|it| !it.contains(':')).unwrap_or_default();
            if label.contains(',') {
                return Err("it has several labels, and a LIBSVM file may have one for each example".to_owned());
            }
            cells.set_text(cells.len() - 1, label.trim_start_matches('+'));
            for word in words {
                let (index, value) = match pair(word) {
                    Some((index, _)) if index < least => return Err(format!("the index {index} does not rise from the one before it")),
                    Some(pair) => pair,
                    None if word.starts_with("qid:") => return Err("qid marks a file for ranking; save it as a table, and name the query with --group".to_owned()),
                    None => return Err(format!("{word:?} is no index:value")),
                };
                match value.parse::<f64>() {
                    Ok(number) if number.is_finite() => cells.numbers[index - self.first] = number,
                    Ok(_) => cells.set_text(index - self.first, value),
                    Err(_) => return Err(format!("{word:?} has no number after its index")),
                }
                least = index + 1;
            }
            Ok(())
        });
        Ok(read?.is_some())
    }

    fn place(&self) -> u64 {
        self.lines.number
    }
}
