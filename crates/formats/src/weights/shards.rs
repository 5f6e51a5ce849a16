//! A model split over several files, with an index that lists them.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::path::{Component, Path, PathBuf};

use gengap_core::{Error, Result, bail};

use super::{Region, Tensor, config};

#[derive(serde::Deserialize)]
struct Index {
    /// The file of each tensor.
    weight_map: BTreeMap<String, String>,
}

impl Index {
    fn parse(text: &[u8]) -> Result<Self> {
        config::parse(text).map_err(|error| {
            Error::input(format!("this JSON file is not a whole index of a sharded model: {error}"))
        })
    }
}

/// Refuses one shard of several: a file named as `model-00001-of-00003.safetensors` is, or one that
/// an index beside it lists with others.
pub fn check_whole(file: &Path) -> Result<()> {
    let name = file.file_name().unwrap_or_default().to_string_lossy();
    let count = name.rsplit_once("-of-").and_then(|(_, rest)| rest.split('.').next());
    // Hubs pad the count, which tells a shard from `fold-1-of-5.pt`.
    let is_numbered = count.is_some_and(|it| it.len() > 3 && it.parse().is_ok_and(|n: u32| n > 1));
    let lists_it =
        |index: PathBuf| files(&index).is_ok_and(|all| all.len() > 1 && all.contains(&*name));
    let others = std::fs::read_dir(file.with_file_name(".")).into_iter().flatten().flatten();
    let is_index =
        |path: &PathBuf| path.to_string_lossy().ends_with(".index.json") && path.is_file();
    if is_numbered || others.map(|entry| entry.path()).filter(is_index).any(lists_it) {
        bail!("this is one shard of a model; give the folder that has them all and their index");
    }
    Ok(())
}

/// The files that an index lists.
pub fn files(index: &Path) -> Result<BTreeSet<String>> {
    let parsed = Index::parse(&Region::open(index)?).map_err(|error| error.in_file(index))?;
    Ok(parsed.weight_map.into_values().collect())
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
/// A link may only lead into that folder, the one that really holds the model, or the `blobs` of
/// the Hugging Face cache that it lies in.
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
    let own = real(&model.with_file_name("."))?;
    let snapshots = own.ancestors().find(|it| it.ends_with("snapshots"));
    let blobs = snapshots.into_iter().flat_map(|it| it.ancestors().skip(1).take(2));
    let blobs = Vec::from_iter(blobs.filter_map(|it| real(&it.join("blobs")).ok()));
    if ![own, real(model)?.with_file_name("")].iter().chain(&blobs).any(|it| target.starts_with(it))
    {
        return Err(outside());
    }
    if !target.is_file() {
        bail!("it names {name:?}, which is not a file");
    }
    Ok(path)
}
