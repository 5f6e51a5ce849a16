//! What `torch.save` writes: a pickle whose tensors refer to storages, which lie beside it in a zip
//! archive or, before PyTorch 1.6, after it.

mod pickle;
mod state;
mod tensors;

use std::collections::HashMap;
use std::io::Cursor;

use gengap_core::{Error, Result, bail};
use pickle::{ADVICE, Pickle};
use tensors::{Reference, Storages};
use zip::{CompressionMethod, ZipArchive};

use crate::diagnosis::{FROM_JOBLIB, FROM_KERAS, truncated};
use crate::weights::{Blob, Contents, Region};

/// The integer that is the first pickle of the legacy format.
const LEGACY_MAGIC: &[u8] = b"\x6c\xfc\x9c\x46\xf9\x20\x6a\xa8\x50\x19";
const MAX_PICKLE_BYTES: usize = 1 << 30;

/// The tensors of a zip archive, or `None` if it is not PyTorch's.
pub(crate) fn read_archive(whole: &Region) -> Result<Option<Contents>> {
    let mut archive = ZipArchive::new(Cursor::new(&**whole))
        .map_err(|_| truncated(whole.file(), "its zip directory is missing"))?;
    let names = Vec::from_iter(archive.file_names().flatten().map(String::from));
    let has = |ending| names.iter().any(|name| name.ends_with(ending));
    if has("model.weights.h5") {
        bail!("this is a Keras archive; {FROM_KERAS}");
    }
    if has("/archive_format") || has("serialized_exported_program.json") {
        bail!(
            "this is a program from torch.export; convert it with torch.save(torch.export.load(FILE).state_dict, NEW), or with torch.onnx.export"
        );
    }
    let roots = names.iter().filter_map(|name| name.strip_suffix("data.pkl"));
    let roots = roots.filter(|root| root.is_empty() || root.ends_with('/'));
    let Some(root) = roots.min_by_key(|root| root.len()).map(str::to_owned) else {
        return Ok(None);
    };
    let mut members = HashMap::new();
    for index in 0..archive.len() {
        let damaged = |cause| Error::input(format!("the archive is damaged: {cause}"));
        let member = archive.by_index_raw(index).map_err(|error| damaged(error.to_string()))?;
        let name = member.name().map_err(|error| damaged(error.to_string()))?;
        let Some(name) = name.strip_prefix(&root) else { continue };
        let bytes = member
            .data_start()
            .and_then(|at| whole.part(at as usize, member.compressed_size() as usize));
        let bytes = bytes.ok_or_else(|| damaged(format!("{name} runs past its end")))?;
        let blob = match member.compression() {
            _ if member.encrypted() => bail!("the archive is encrypted"),
            CompressionMethod::STORE => Blob::member(bytes, None, member.crc32())?,
            CompressionMethod::DEFLATE => Blob::member(bytes, Some(member.size()), member.crc32())?,
            _ => bail!("the archive's compression is not one that PyTorch reads"),
        };
        members.insert(name.to_owned(), blob);
    }
    let mut text = |name: &str| match members.remove(name) {
        Some(blob) if blob.length() > MAX_PICKLE_BYTES => {
            bail!("its {name} is over 1 GiB; {ADVICE}")
        }
        blob => blob.map(|blob| blob.open()).transpose(),
    };
    let big_endian = text("byteorder")?.is_some_and(|order| *order == *b"big");
    let Some(pickled) = text("data.pkl")? else { return Ok(None) };
    let key = |(name, blob): (String, Blob)| Some((name.strip_prefix("data/")?.to_owned(), blob));
    let storages = Storages { blobs: members.into_iter().filter_map(key).collect(), big_endian };
    state::contents(&Pickle::read(&pickled)?, &storages).map(Some)
}

/// The tensors of a file that starts with a pickle.
pub(crate) fn read_pickles(whole: &Region) -> Result<Contents> {
    if memchr::memmem::find(&whole[..whole.len().min(1 << 16)], b"joblib.numpy_pickle").is_some() {
        bail!("this is a joblib file; {FROM_JOBLIB}");
    }
    let mut at = 0;
    let mut next = || Pickle::read(&whole[at..]).inspect(|pickle| at += pickle.length);
    let first = next()?;
    if first.count() > 1 || memchr::memmem::find(&whole[..first.length], LEGACY_MAGIC).is_none() {
        return state::contents(&first, &Storages::default());
    }
    let (_version, _system, pickle, keys) = (next()?, next()?, next()?, next()?);
    let references = (0..pickle.count()).filter_map(|id| Reference::of(&pickle, id));
    let widths: HashMap<&str, usize> = references.map(|each| (each.key, each.width)).collect();
    let mut storages = Storages::default();
    for &key in keys.sequence(keys.root).unwrap_or_default() {
        let known = keys.text(key).and_then(|key| widths.get_key_value(key));
        let (key, width) = known.ok_or_else(|| Error::input("its list of storages is damaged"))?;
        let count = whole[at..].first_chunk().map(|&count| u64::from_le_bytes(count) as usize);
        let bytes = count.and_then(|count| whole.part(at + 8, count.checked_mul(*width)?));
        let bytes = bytes.ok_or_else(|| truncated(whole.file(), "it ends among its tensors"))?;
        at += 8 + bytes.len();
        storages.blobs.insert((*key).to_owned(), Blob::plain(bytes));
    }
    state::contents(&pickle, &storages)
}
