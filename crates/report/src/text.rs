//! Columns and paragraphs for a terminal.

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
        rows.iter().filter_map(|row| Some(row.get(column)?.chars().count())).max().unwrap_or(0)
    };
    let layout: Vec<(char, usize)> =
        alignment.chars().enumerate().map(|(column, side)| (side, width(column))).collect();
    let line = |row: &Vec<String>| {
        // A width in a format string panics past 65,535.
        let cells = row.iter().zip(&layout).map(|(cell, &(side, width))| {
            let (cell, padding) = (printable(cell), " ".repeat(width - cell.chars().count()));
            if side == '>' { format!("{padding}{cell}  ") } else { format!("{cell}{padding}  ") }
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
    let indent = " ".repeat(label.chars().count());
    let starts = [label].into_iter().chain(std::iter::repeat(indent.as_str()));
    let lines = starts.zip(wrap(text, width - indent.len()));
    lines.map(|(start, line)| format!("{start}{line}\n")).collect()
}

fn wrap(text: &str, width: usize) -> Vec<String> {
    let mut lines: Vec<String> = Vec::new();
    for word in text.split_whitespace().map(printable) {
        match lines.last_mut() {
            Some(line) if line.chars().count() + word.chars().count() < width => {
                line.push(' ');
                line.push_str(&word);
            }
            _ => lines.push(word),
        }
    }
    lines
}

/// The blocks that are not empty, with a blank line between them.
pub fn blocks(blocks: impl IntoIterator<Item = String>) -> String {
    blocks.into_iter().filter(|block| !block.is_empty()).collect::<Vec<_>>().join("\n")
}

/// A heading, and a dash before each item; nothing if there are none.
pub fn list(heading: &str, items: &[String]) -> String {
    let item = |text: &String| format!("- {}\n", wrap(text, WIDTH - 2).join("\n  "));
    if items.is_empty() {
        String::new()
    } else {
        paragraph(heading) + &items.iter().map(item).collect::<String>()
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_column_may_be_of_any_width() {
        let text = super::columns(">", &[vec!["a".repeat(70_000)], vec!["b".into()]]);
        assert!(text.lines().map(str::len).eq([70_000; 2]));
    }
}
