//! CIFAR-10's binary batches: records of one label and 3 × 32 × 32 pixels.

use std::io::Read;
use std::path::{Path, PathBuf};

use gengap_core::memory::Gauge;
use gengap_core::{Error, Result};

use crate::diagnosis::{truncated, unreadable};
use crate::source::Source;

/// One image's channels, height and width.
pub const SHAPE: [usize; 3] = [3, 32, 32];
/// The five training batches, then the test batch.
pub const BATCHES: [&str; 6] = [
    "data_batch_1.bin",
    "data_batch_2.bin",
    "data_batch_3.bin",
    "data_batch_4.bin",
    "data_batch_5.bin",
    "test_batch.bin",
];
const RECORD: usize = 1 + 3 * 32 * 32;

/// The path of each of [`BATCHES`] that is in `folder`, or in the official archive's folder below
/// it, gzipped or not.
pub fn find(folder: &Path) -> [Option<PathBuf>; 6] {
    BATCHES.map(|name| {
        let places = [folder.to_owned(), folder.join("cifar-10-batches-bin")];
        let files = places.iter().flat_map(|at| [at.join(name), at.join(format!("{name}.gz"))]);
        files.into_iter().find(|file| file.is_file())
    })
}

/// Adds one batch's pixels and labels.
pub fn read(path: &Path, pixels: &mut Vec<u8>, labels: &mut Vec<u8>) -> Result<()> {
    let mut reader = Source::open(path)?.reader;
    let (mut record, mut gauge) = (Vec::with_capacity(RECORD), Gauge::default());
    for image in 1_usize.. {
        if image.is_multiple_of(1024) {
            gauge.check("the batch is too large").map_err(|error| error.in_file(path))?;
        }
        record.clear();
        let read = reader.by_ref().take(RECORD as u64).read_to_end(&mut record);
        match read.map_err(|error| unreadable(path, error))? {
            0 => break,
            _ if record[0] > 9 => {
                let cause = format!("{} is not a label of CIFAR-10's binary version", record[0]);
                return Err(Error::input(cause).in_file(path).at(format!("image {image}")));
            }
            RECORD => {
                labels.push(record[0]);
                pixels.extend_from_slice(&record[1..]);
            }
            _ => return Err(truncated(path, format!("it ends inside image {image}"))),
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn records_are_a_label_and_pixels() {
        let folder = tempfile::tempdir().unwrap();
        let file = folder.path().join("data_batch_2.bin");
        let batch = [&[7][..], &[1; 3072], &[3], &[2; 3072]].concat();
        std::fs::write(&file, &batch).unwrap();
        assert_eq!(find(folder.path()), [None, Some(file.clone()), None, None, None, None]);
        let (mut pixels, mut labels) = (Vec::new(), Vec::new());
        read(&file, &mut pixels, &mut labels).unwrap();
        assert_eq!((&labels[..], &pixels[3071..3073]), (&[7, 3][..], &[1, 2][..]));

        std::fs::write(&file, &batch[..5000]).unwrap();
        let error = read(&file, &mut pixels, &mut labels).unwrap_err().to_string();
        assert!(error.contains("truncated: it ends inside image 2"), "{error}");
    }
}
