//! Keeping users' text text in the CSV that gengap writes.

use std::borrow::Cow;
use std::io;

use gengap_formats::table::is_formula;

/// `text`, with an apostrophe before it if a spreadsheet would run it as a formula.
pub fn inert(text: &str) -> Cow<'_, str> {
    if is_formula(text) { format!("'{text}").into() } else { text.into() }
}

/// The system's own error, whose kind the `csv` crate's conversion would hide.
pub fn io_error(error: csv::Error) -> io::Error {
    match error.into_kind() {
        csv::ErrorKind::Io(error) => error,
        other => io::Error::other(format!("{other:?}")),
    }
}

#[cfg(test)]
mod tests {
    use super::inert;

    #[test]
    fn only_formulas_change() {
        for text in ["cat", "+1", "-1.5e3", "-", "<=50K", "a=b"] {
            assert_eq!(inert(text), text);
        }
        for text in ["=1+1", "@SUM(A1)", "-2+3", "+nan", "＝1+1", " +cmd|' /C calc'!A0"] {
            assert_eq!(inert(text), format!("'{text}"));
        }
    }
}
