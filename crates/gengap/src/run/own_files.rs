//! The tables, pages and figures in a study's folder. They replace only what gengap wrote: a file
//! that the user put in their place, or has edited, is kept under another name.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{self, Read};
use std::path::Path;

use gengap_formats::files::{write_json, write_whole};
use sha2::{Digest, Sha256};

use crate::{Error, Observer, Result};

/// Holds the hash of each file that [`write_own`] wrote.
const WRITTEN: &str = ".gengap-written";

/// Writes the file `name` in the folder `study`.
pub fn write_own(study: &Path, name: &str, content: &[u8], observer: &dyn Observer) -> Result<()> {
    let (file, list) = (study.join(name), study.join(WRITTEN));
    let written = fs::read(&list).ok().and_then(|text| serde_json::from_slice(&text).ok());
    let mut written: BTreeMap<String, String> = written.unwrap_or_default();
    let hash = |bytes: &[u8]| format!("{:x}", Sha256::digest(bytes));
    match fs::read(&file) {
        Ok(held) if held == content => return Ok(()),
        Ok(held) if written.get(name) == Some(&hash(&held)) => {}
        _ => set_aside(&file, observer)?,
    }
    write_whole(&file, |file| file.write_all(content))?;
    written.insert(name.to_owned(), hash(content));
    write_json(&list, &written)
}

/// Whether a page may replace `file`: it is absent, empty, or a page itself.
pub fn is_free_for_page(file: &Path) -> bool {
    let mut head = Vec::new();
    match File::open(file).and_then(|file| file.take(512).read_to_end(&mut head)) {
        Ok(_) => head.is_empty() || gengap_report::is_page(&String::from_utf8_lossy(&head)),
        Err(error) => error.kind() == io::ErrorKind::NotFound,
    }
}

/// Writes a page, unless it is there already.
pub fn write_html(file: &Path, page: &[u8], observer: &dyn Observer) -> Result<()> {
    if !is_free_for_page(file) {
        set_aside(file, observer)?;
    } else if fs::read(file).is_ok_and(|held| held == page) {
        return Ok(());
    }
    write_whole(file, |file| file.write_all(page))
}

/// Renames `results.csv`, if it is there, to the first free `results.kept-N.csv`.
pub fn set_aside(file: &Path, observer: &dyn Observer) -> Result<()> {
    let ending = file.extension().unwrap_or_default().display();
    let mut names = (1_u32..).map(|number| file.with_extension(format!("kept-{number}.{ending}")));
    if let Some(kept) = names.find(|name| !name.exists()).filter(|_| file.exists()) {
        fs::rename(file, &kept).map_err(|error| Error::writing(file, error))?;
        let (file, kept) = (file.display(), kept.display());
        observer.note(&format!("{file} may hold changes of yours, and is kept as {kept}"));
    }
    Ok(())
}
