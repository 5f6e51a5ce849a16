//! Columns and paragraphs for a terminal.

use itertools::Itertools;
use textwrap::{Options, WordSplitter};
use unicode_width::UnicodeWidthStr;

/// The width that paragraphs are wrapped to.
const WIDTH: usize = 80;

/// Users' names must not steer the terminal.
fn printable(text: &str) -> String {
    text.replace(char::is_control, "\u{fffd}")
}

/// At most `limit` characters. The middle goes, because names differ at their ends.
pub fn shortened(text: &str, limit: usize) -> String {
    let characters: Vec<char> = text.chars().collect();
    if characters.len() <= limit {
        return text.to_owned();
    }
    let (head, tail) = (limit / 3, limit - limit / 3 - 1);
    characters[..head].iter().chain(&['…']).chain(&characters[characters.len() - tail..]).collect()
}

/// Lines up `rows`. `alignment` has a `<` or a `>` for each column.
pub fn columns(alignment: &str, rows: &[Vec<String>]) -> String {
    let width = |column: usize| {
        rows.iter().filter_map(|row| Some(printable(row.get(column)?).width())).max().unwrap_or(0)
    };
    let layout: Vec<(char, usize)> =
        alignment.chars().enumerate().map(|(column, side)| (side, width(column))).collect();
    let line = |row: &Vec<String>| {
        // A width in a format string counts characters, and panics past 65,535.
        let cells =
            row.iter().map(|cell| printable(cell)).zip(&layout).map(|(cell, &(side, width))| {
                let padding = " ".repeat(width - cell.width());
                if side == '>' {
                    format!("{padding}{cell}  ")
                } else {
                    format!("{cell}{padding}  ")
                }
            });
        cells.collect::<String>().trim_end().to_owned() + "\n"
    };
    rows.iter().map(line).collect()
}

pub fn paragraph(text: &str) -> String {
    hanging("", text)
}

/// A paragraph that starts with `label`, and is indented by its length.
pub fn hanging(label: &str, text: &str) -> String {
    hanging_within(WIDTH, label, text)
}

/// A paragraph that hangs from `label`, in lines of at most `width` characters.
pub fn hanging_within(width: usize, label: &str, text: &str) -> String {
    let words = text.split_whitespace().map(printable).join(" ");
    let indent = " ".repeat(label.width());
    let options = Options::new(width).initial_indent(label).subsequent_indent(&indent);
    let options = options.break_words(false).word_splitter(WordSplitter::NoHyphenation);
    if words.is_empty() { words } else { textwrap::fill(&words, options) + "\n" }
}

/// The blocks that are not empty, with a blank line between them.
pub fn blocks(blocks: impl IntoIterator<Item = String>) -> String {
    blocks.into_iter().filter(|block| !block.is_empty()).join("\n")
}

/// A heading, and a dash before each item; nothing if there are none.
pub fn list(heading: &str, items: &[String]) -> String {
    let lines = items.iter().map(|item| hanging("- ", item)).join("");
    if items.is_empty() { lines } else { paragraph(heading) + &lines }
}

#[cfg(test)]
mod tests {
    #[test]
    fn wide_characters_take_two_columns() {
        let rows = [vec!["年齢".into(), "1".into()], vec!["age".into(), "2".into()]];
        assert_eq!(super::columns("<<", &rows), "年齢  1\nage   2\n");
    }

    #[test]
    fn a_column_may_be_of_any_width() {
        let text = super::columns(">", &[vec!["a".repeat(70_000)], vec!["b".into()]]);
        assert!(text.lines().map(str::len).eq([70_000; 2]));
    }
}
