//! A model split over several files, with an index that lists them.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::path::{Component, Path, PathBuf};

use gengap_core::{Error, Result, bail};

use super::{Region, Tensor};

#[derive(serde::Deserialize)]
struct Index {
    /// The file of each tensor.
    weight_map: BTreeMap<String, String>,
}

impl Index {
    fn parse(text: &[u8]) -> Result<Self> {
        serde_json::from_slice(text.strip_prefix(b"\xef\xbb\xbf").unwrap_or(text)).map_err(
            |error| {
                Error::input(format!(
                    "this JSON file is not a whole index of a sharded model: {error}"
                ))
            },
        )
    }
}

/// Refuses one shard of several: a file named as `model-00001-of-00003.safetensors` is, or one that
/// an index beside it lists with others.
pub fn check_whole(file: &Path) -> Result<()> {
    let name = file.file_name().unwrap_or_default().to_string_lossy();
    let count = name.rsplit_once("-of-").and_then(|(_, rest)| rest.split('.').next());
    // Hubs pad the count, which tells a shard from `fold-1-of-5.pt`.
    let is_numbered = count.is_some_and(|it| it.len() > 3 && it.parse().is_ok_and(|n: u32| n > 1));
    let lists_it = |index: PathBuf| {
        let index = Region::open(&index).and_then(|text| Index::parse(&text));
        let shards =
            BTreeSet::from_iter(index.into_iter().flat_map(|it| it.weight_map.into_values()));
        shards.len() > 1 && shards.contains(&*name)
    };
    let others = std::fs::read_dir(file.with_file_name(".")).into_iter().flatten().flatten();
    let is_index =
        |path: &PathBuf| path.to_string_lossy().ends_with(".index.json") && path.is_file();
    if is_numbered || others.map(|entry| entry.path()).filter(is_index).any(lists_it) {
        bail!("this is one shard of a model; give the folder that has them all and their index");
    }
    Ok(())
}

/// The tensors that an index lists, with `read` reading each shard.
pub fn tensors(index: &Region, read: impl Fn(&Path) -> Result<Vec<Tensor>>) -> Result<Vec<Tensor>> {
    let Index { weight_map } = Index::parse(index)?;
    let mut found = HashMap::new();
    for shard in weight_map.values().collect::<BTreeSet<_>>() {
        for tensor in read(&sibling(index.file(), shard)?)? {
            found.insert((shard, tensor.name.clone()), tensor);
        }
    }
    let listed = weight_map.iter().map(|(name, shard)| {
        found.remove(&(shard, name.clone())).ok_or_else(|| {
            Error::input(format!("the index puts tensor {name:?} in {shard}, which lacks it"))
        })
    });
    listed.collect()
}

/// The path of a file that `model` names. It must lie in the model's folder.
///
/// A link may only lead into that folder or the one that really holds the model, which is how a
/// model hub's cache keeps its files.
pub fn sibling(model: &Path, name: &str) -> Result<PathBuf> {
    let outside = || Error::input(format!("it names {name:?}, which lies outside its own folder"));
    let stays = |part| matches!(part, Component::Normal(_) | Component::CurDir);
    if !Path::new(name).components().all(stays) {
        return Err(outside());
    }
    let path = model.with_file_name(name);
    let real = |path: &Path| path.canonicalize().map_err(|error| Error::reading(path, error));
    let target = real(&path)
        .map_err(|error| Error::input(format!("it needs {name:?} beside it: {}", error.cause())))?;
    let folders = [real(&model.with_file_name("."))?, real(model)?.with_file_name("")];
    if !folders.iter().any(|folder| target.starts_with(folder)) {
        return Err(outside());
    }
    if !target.is_file() {
        bail!("it names {name:?}, which is not a file");
    }
    Ok(path)
}
