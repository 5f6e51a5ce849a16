//! The JSON files that Hugging Face's libraries keep beside a model's weights.

use std::path::Path;

use gengap_core::{Error, Result};
use serde::de::DeserializeOwned;

/// The file `name` beside `model`, if there is one.
pub fn beside<T: DeserializeOwned>(model: &Path, name: &str) -> Result<Option<T>> {
    let file = model.with_file_name(name);
    if !file.is_file() {
        return Ok(None);
    }
    let text = std::fs::read(&file).map_err(|error| Error::reading(&file, error))?;
    parse(&text).map_err(|error| Error::input(format!("it cannot be read: {error}")).in_file(file))
}

pub fn parse<T: DeserializeOwned>(text: &[u8]) -> serde_json::Result<T> {
    serde_json::from_slice(text.strip_prefix(b"\xef\xbb\xbf").unwrap_or(text))
}
