//! Paths as records have them. A record is published, so an absolute path is recorded as
//! `<hash>/name`, and only the user's cache remembers the folder that the hash stands for.

use std::fs;
use std::path::{Path, PathBuf};

use serde_json::{Map, Value};
use sha2::{Digest, Sha256};

/// Where gengap keeps what it can do without.
pub fn cache() -> Option<PathBuf> {
    let chosen = std::env::var_os("GENGAP_CACHE").filter(|value| !value.is_empty());
    chosen.map(PathBuf::from).or_else(|| Some(dirs::cache_dir()?.join("gengap")))
}

fn note(hash: &str) -> Option<PathBuf> {
    Some(cache()?.join("places").join(hash))
}

/// `path` for a record.
pub fn hide(path: &Path) -> String {
    let Some((folder, name)) = path.parent().zip(path.file_name()).filter(|_| path.has_root())
    else {
        return path.display().to_string();
    };
    let folder = folder.to_string_lossy();
    let hash = &format!("{:x}", Sha256::digest(&*folder))[..8];
    // Without the note, a later command asks where the file is.
    if let Some(note) = note(hash).filter(|note| !note.exists()) {
        let _ = note.parent().map(fs::create_dir_all);
        let _ = fs::write(note, &*folder);
    }
    format!("<{hash}>/{}", name.display())
}

/// The path that [`hide`] was given; on another machine, its name in the working folder.
pub(crate) fn reveal(text: &str) -> Option<String> {
    let (hash, name) = text.strip_prefix('<')?.split_once(">/")?;
    let note = note(hash).filter(|_| hash.bytes().all(|digit| digit.is_ascii_hexdigit()));
    let folder = note.and_then(|note| fs::read_to_string(note).ok()).unwrap_or_default();
    Some(Path::new(&folder).join(name).display().to_string())
}

/// The settings that may be paths.
const PATHS: [&str; 11] = [
    "via",
    "unlabeled",
    "predictions",
    "features",
    "data",
    "test",
    "init",
    "model",
    "holdout",
    "ratings",
    "measurements",
];

fn paths(spec: &mut Map<String, Value>) -> impl Iterator<Item = &mut String> {
    spec.iter_mut().filter_map(|(name, value)| match value {
        Value::String(text) if PATHS.contains(&name.as_str()) => Some(text),
        _ => None,
    })
}

/// Hides each absolute path in a record's `spec`.
pub fn conceal(spec: &mut Map<String, Value>) {
    paths(spec).for_each(|text| *text = hide(Path::new(text)));
}

/// A record's `spec` with paths that can be opened.
pub fn revealed(spec: &Map<String, Value>) -> Map<String, Value> {
    let mut spec = spec.clone();
    paths(&mut spec).for_each(|text| *text = reveal(text).unwrap_or(text.clone()));
    spec
}
