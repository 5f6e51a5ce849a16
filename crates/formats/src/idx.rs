//! The idx files of MNIST and its kin, one at a time or as a folder.

use std::io::Read;
use std::path::{Path, PathBuf};

use gengap_core::{Result, model, refuse};

use crate::diagnosis::{truncated, unreadable};
use crate::source::{Source, room_for};

const UNSIGNED_BYTES: u8 = 0x08;

/// An idx file's content.
#[derive(Debug, PartialEq, Eq)]
pub struct Array {
    pub shape: Vec<usize>,
    pub values: Vec<u8>,
}

/// Whether a file that starts with `head` is an idx file.
pub(crate) fn is_idx(head: &[u8]) -> bool {
    matches!(head, [0, 0, 0x08..=0x0e, 1..=4, ..])
}

/// Reads a file of unsigned bytes, gzipped or not.
pub fn read(path: &Path) -> Result<Array> {
    let Source { mut reader, head, most, .. } = Source::open(path)?;
    if !is_idx(&head) {
        refuse!(path, "this is not an idx file");
    }
    if head[2] != UNSIGNED_BYTES {
        refuse!(path, "only idx files of unsigned bytes can be read; save this one as npz");
    }
    let mut header = vec![0; 4 + 4 * usize::from(head[3])];
    reader.read_exact(&mut header).map_err(|error| unreadable(path, error))?;
    let sizes = header[4..].as_chunks().0.iter();
    let shape: Vec<usize> = sizes.map(|&size| u32::from_be_bytes(size) as usize).collect();
    let too_short = || truncated(path, format!("it is too short for its shape {shape:?}"));
    let count = model::count(&shape);
    let count = count.filter(|&count| count as u64 <= most).ok_or_else(too_short)?;
    // One byte more shows a surplus, and makes gzip compare its checksum.
    let mut values = room_for(count.saturating_add(1)).map_err(|error| error.in_file(path))?;
    let read = reader.take(count as u64 + 1).read_to_end(&mut values);
    match read.map_err(|error| unreadable(path, error))? {
        read if read < count => Err(too_short()),
        read if read > count => refuse!(path, "it goes on past its shape {shape:?}"),
        _ => Ok(Array { shape, values }),
    }
}

/// A file of images, and the file of their labels if there is one.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Pair {
    pub images: PathBuf,
    pub labels: Option<PathBuf>,
}

impl Pair {
    /// `images`, with the file beside it that is named for its labels.
    pub fn of(images: &Path) -> Self {
        let wanted = plain_name(images).replace("images", "labels").replace("idx3", "idx1");
        let folder = images.parent().filter(|folder| !folder.as_os_str().is_empty());
        let mut beside = files_in(folder.unwrap_or(Path::new("."))).into_iter();
        let labels = beside.find(|file| wanted.contains("labels") && plain_name(file) == wanted);
        Self { images: images.to_owned(), labels }
    }
}

/// The training and the test files in `folder` or in torchvision's `raw` folder below it.
pub fn find(folder: &Path) -> Result<[Option<Pair>; 2]> {
    for place in ["", "raw", "MNIST/raw", "FashionMNIST/raw"] {
        let mut images = files_in(&folder.join(place));
        images.retain(|file| plain_name(file).ends_with("images-idx3-ubyte"));
        images.dedup_by_key(|file| plain_name(file));
        let is_test =
            |file: &PathBuf| ["t10k", "test"].iter().any(|w| plain_name(file).contains(w));
        let (test, train): (Vec<_>, Vec<_>) = images.into_iter().partition(is_test);
        if let Some([one, other, ..]) =
            [&train, &test].map(Vec::as_slice).iter().find(|f| f.len() > 1)
        {
            let (one, other) = (plain_name(one), plain_name(other));
            refuse!(folder, "it holds both {one} and {other}; name the file that you mean");
        }
        if !(train.is_empty() && test.is_empty()) {
            return Ok([train, test].map(|files| files.first().map(|images| Pair::of(images))));
        }
    }
    Ok([None, None])
}

/// In order of name, so that an unpacked file comes just before its gzipped twin.
fn files_in(folder: &Path) -> Vec<PathBuf> {
    let entries = std::fs::read_dir(folder).into_iter().flatten().flatten();
    let mut files: Vec<_> = entries.map(|entry| entry.path()).collect();
    // macOS leaves `._name` files beside the real ones.
    files.retain(|file| file.is_file() && !plain_name(file).starts_with('.'));
    files.sort_by_cached_key(|file| (plain_name(file), file.as_os_str().len()));
    files
}

fn plain_name(file: &Path) -> String {
    let name = file.file_name().unwrap_or_default().to_string_lossy().to_lowercase();
    name.trim_end_matches(".gz").replace(".idx", "-idx")
}

#[cfg(test)]
mod tests {
    use super::*;

    const IMAGES: &[u8] = &[0, 0, 8, 3, 0, 0, 0, 2, 0, 0, 0, 1, 0, 0, 0, 2, 10, 20, 30, 40];

    #[test]
    fn declared_sizes_must_match_the_file() {
        let file = tempfile::NamedTempFile::new().unwrap();
        let reading = |bytes: &[u8]| {
            std::fs::write(&file, bytes).unwrap();
            read(file.path()).map_err(|error| error.to_string())
        };
        let expected = Array { shape: vec![2, 1, 2], values: vec![10, 20, 30, 40] };
        assert_eq!(reading(IMAGES), Ok(expected));
        assert!(reading(&IMAGES[..19]).unwrap_err().contains("truncated"));
        assert!(reading(&IMAGES[..9]).unwrap_err().contains("truncated"));
        assert!(reading(&[IMAGES, &[0]].concat()).unwrap_err().contains("goes on past"));
        assert!(reading(&[&IMAGES[..4], &[255; 12]].concat()).unwrap_err().contains("truncated"));
    }

    #[test]
    fn files_are_found_under_any_of_their_names() {
        let folder = tempfile::tempdir().unwrap();
        let raw = folder.path().join("raw");
        std::fs::create_dir(&raw).unwrap();
        let names = [
            "train-images.idx3-ubyte",
            "train-labels-idx1-ubyte.gz",
            "t10k-images-idx3-ubyte.gz",
            "train-images-idx3-ubyte.gz",
        ];
        names.iter().for_each(|name| std::fs::write(raw.join(name), IMAGES).unwrap());
        let train = Pair { images: raw.join(names[0]), labels: Some(raw.join(names[1])) };
        let test = Pair { images: raw.join(names[2]), labels: None };
        assert_eq!(find(folder.path()).unwrap(), [Some(train), Some(test)]);
    }
}
