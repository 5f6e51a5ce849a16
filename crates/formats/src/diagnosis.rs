//! Saying what a file is when it is not what it should be: cut short, a Git LFS pointer, or a web
//! page saved in place of a download.

use std::fmt::Display;
use std::fs::File;
use std::io::{self, Read, Seek};
use std::path::Path;

use gengap_core::{Error, Result, refuse};

/// How many of a file's first bytes [`refuse_placeholder`] needs.
pub const HEAD: usize = 512;

/// How to convert the models that gengap names and does not read.
pub(crate) const FROM_KERAS: &str = "convert it in Keras with model.export(FILE, format=\"onnx\"), or for \
    its weights alone with numpy.savez(FILE, **{w.path: w.numpy() for w in model.weights})";
pub(crate) const FROM_JOBLIB: &str = "loading it would run its code, so load it yourself and give the \
    estimator to gengap.certify in Python, or convert it with skl2onnx";

/// Opens a file for reading, unless it is a folder, empty, or a stand-in for the real thing.
pub fn open(path: &Path) -> Result<File> {
    let mut file = open_unchecked(path)?;
    refuse_placeholder(path, &head(path, &mut file)?)?;
    file.rewind().map_err(|error| unreadable(path, error))?;
    Ok(file)
}

pub(crate) fn open_unchecked(path: &Path) -> Result<File> {
    if path.is_dir() {
        refuse!(path, "this is a folder, and a file is needed");
    }
    File::open(path).map_err(|error| Error::reading(path, error))
}

/// The next [`HEAD`] bytes, or as many as there are.
pub(crate) fn head(path: &Path, reader: &mut impl Read) -> Result<Vec<u8>> {
    let mut head = Vec::with_capacity(HEAD);
    reader.take(HEAD as u64).read_to_end(&mut head).map_err(|error| unreadable(path, error))?;
    Ok(head)
}

/// Fails if a file that begins with `head` is empty, a Git LFS pointer or a web page.
pub fn refuse_placeholder(path: &Path, head: &[u8]) -> Result<()> {
    let start = String::from_utf8_lossy(&head[..head.len().min(HEAD)]).to_lowercase();
    let start = start.trim_start_matches(['\u{feff}', ' ', '\t', '\r', '\n']);
    let markup = ["<!doctype html", "<html", "<head>", "<body", "<?xml", "<!--", "<script"];
    let cause = if head.is_empty() {
        "the file is empty"
    } else if start.starts_with("version https://git-lfs") {
        "this is a Git LFS pointer, not the file that it points to; run `git lfs pull`"
    } else if markup.iter().any(|tag| start.starts_with(tag)) {
        "this is a web page (HTML), perhaps saved in place of a download; fetch the raw file"
    } else {
        return Ok(());
    };
    Err(Error::input(cause).in_file(path))
}

/// A file that ends too soon. `evidence` says how that shows, such as "it has 9 of 12 bytes".
pub fn truncated(path: &Path, evidence: impl Display) -> Error {
    Error::input(format!("the file is truncated: {evidence}; copy or download it again"))
        .in_file(path)
}

/// A failed read, told as truncation or damage where that is what it means.
pub fn unreadable(path: &Path, error: io::Error) -> Error {
    match error.kind() {
        io::ErrorKind::UnexpectedEof => truncated(path, "it ends in the middle of its data"),
        io::ErrorKind::InvalidData | io::ErrorKind::InvalidInput => {
            Error::input(format!("the file is damaged: {error}")).in_file(path)
        }
        _ => Error::reading(path, error),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn verdict(head: &str) -> String {
        refuse_placeholder(Path::new("f"), head.as_bytes())
            .map_or_else(|error| error.to_string(), |()| "fine".to_owned())
    }

    #[test]
    fn placeholders_are_named() {
        assert!(verdict("").contains("empty"));
        assert!(verdict("version https://git-lfs.github.com/spec/v1\noid").contains("Git LFS"));
        assert!(verdict("\u{feff}\r\n<!DOCTYPE HTML><html>").contains("web page"));
        assert_eq!(verdict("version,<html>\n1,2"), "fine");
    }
}
