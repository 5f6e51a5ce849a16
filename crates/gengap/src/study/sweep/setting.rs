//! One setting of a study file.

use gengap_core::options::Given;
use gengap_data::places;

use crate::Error;

/// The keys whose values may be paths.
pub const PATHS: &[&str] = &["data", "test", "init", "ratings"];

/// A key with one value, and the line of the value.
#[derive(Clone, Debug)]
pub struct Setting {
    pub key: String,
    pub value: Given,
    pub line: usize,
}

impl Setting {
    /// The value as a published file has it, with no absolute path.
    pub fn shown(&self) -> String {
        let value = self.value.to_string();
        if PATHS.contains(&self.key.as_str()) { places::hide(value.as_ref()) } else { value }
    }

    pub fn error(&self, cause: impl std::fmt::Display) -> Error {
        on_line(self.line, cause)
    }
}

pub fn on_line(line: usize, cause: impl std::fmt::Display) -> Error {
    Error::input(cause).at(format!("line {line}"))
}
