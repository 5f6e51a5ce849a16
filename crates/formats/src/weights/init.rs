//! Matching a file of initial weights to a model's layers.

use std::collections::HashMap;

use gengap_core::model::LayerStore;
use gengap_core::{Error, Result, bail};

use super::{order, some_of};

/// For each of `layers`, the index of its counterpart in `init`, whose shape is checked. Layers are
/// matched by name; failing that by position, where no two could have changed places.
pub fn counterparts(
    layers: &dyn LayerStore,
    init: &dyn LayerStore,
    notes: &mut Vec<String>,
) -> Result<Vec<usize>> {
    let (own, other) = (names(layers), names(init));
    let (bare_own, bare_other) = (without_common_prefix(&own), without_common_prefix(&other));
    let named =
        [(&own, &other), (&bare_own, &other), (&own, &bare_other), (&bare_own, &bare_other)]
            .into_iter()
            .find_map(|(own, other)| by_name(own, other));
    let counts_agree = own.len() == other.len();
    let fits = |indices: &[usize]| {
        indices.iter().enumerate().all(|(own, &other)| layers.shape(own) == init.shape(other))
    };
    let positions: Vec<usize> = (0..own.len()).collect();
    let indices = match named {
        Some(indices) if counts_agree || fits(&indices) => indices,
        _ if counts_agree => {
            if let Some([one, another]) = look_alikes(layers).or_else(|| look_alikes(init)) {
                bail!(
                    "its layers have other names than the model's, and {one:?} and {another:?} \
                     have one shape, so their order is unknown; give both files the same names"
                );
            }
            notes.push("the initial weights have other names, and were matched by position".into());
            positions
        }
        Some(indices) => indices,
        None => {
            let list = |names: &[&str]| format!("{} ({})", names.len(), some_of(names.to_vec(), 6));
            let (other, own) = (list(&other), list(&own));
            bail!("its weight matrices number {other}, but the model's number {own}");
        }
    };
    for (index, &counterpart) in indices.iter().enumerate() {
        let (expected, found) = (layers.shape(index), init.shape(counterpart));
        if expected != found {
            let cause = format!(
                "the initial weights have shape {found:?}, but the model's layer {:?} has {expected:?}",
                own[index]
            );
            return Err(Error::input(cause).at(format!("tensor \"{}.weight\"", other[counterpart])));
        }
    }
    if other.len() > own.len() {
        let unused = (0..other.len()).filter(|index| !indices.contains(index));
        let unused = some_of(unused.map(|index| other[index]), 3);
        notes.push(format!("the model has no layer for the initial weights of {unused}"));
    }
    Ok(indices)
}

/// Two layers of one shape whose names differ in more than their numbers.
fn look_alikes(store: &dyn LayerStore) -> Option<[&str; 2]> {
    let mut firsts = HashMap::new();
    (0..store.count()).find_map(|index| {
        let name = store.name(index);
        let first = *firsts.entry(store.shape(index)).or_insert(name);
        (order::family(first) != order::family(name)).then_some([first, name])
    })
}

fn names(store: &dyn LayerStore) -> Vec<&str> {
    (0..store.count()).map(|index| store.name(index)).collect()
}

fn by_name(own: &[&str], other: &[&str]) -> Option<Vec<usize>> {
    let indices: HashMap<&str, usize> = other.iter().copied().zip(0..).collect();
    own.iter().map(|name| indices.get(name).copied()).collect()
}

/// The names without the leading parts that they all share, such as Lightning's `model.`.
fn without_common_prefix<'a>(names: &[&'a str]) -> Vec<&'a str> {
    let mut names = names.to_vec();
    while let Some(end) = names.first().and_then(|first| first.find('.')) {
        let prefix = &names[0][..=end];
        match names.iter().map(|name| name.strip_prefix(prefix)).collect() {
            Some(shorter) => names = shorter,
            None => break,
        }
    }
    names
}
