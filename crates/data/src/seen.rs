//! The examples that a run has seen, as it stores them: a hash of each, and none of their values.

use std::collections::HashSet;
use std::path::Path;

use gengap_core::Result;
use gengap_core::backend::Network;
use gengap_core::model::Sketch;
use gengap_formats::files::{read_versioned, write_whole};
use serde::{Deserialize, Serialize};

use crate::keys::{Key, inputs_of};
use crate::repeats::Repeats;

/// The file in a run's folder.
pub const EXAMPLES: &str = "examples.json";
const FORMAT: u32 = 2;

/// What `examples.json` holds.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Seen {
    pub(crate) format: u32,
    /// The fingerprint of the training examples, which the run's weight files have too.
    pub trained_on: Option<String>,
    #[serde(with = "hexadecimal")]
    pub train: Vec<Key>,
    #[serde(with = "hexadecimal")]
    pub test: Vec<Key>,
    /// The training examples of the runs that made the initial weights.
    #[serde(with = "hexadecimal")]
    pub earlier: Vec<Key>,
    /// A hash of the group of each training and each test example, if they come in groups.
    #[serde(default, skip_serializing_if = "has_none")]
    pub groups: [Vec<u64>; 2],
    /// Whether the source had copies, so that a repeat of any of these examples is no accident.
    pub copied: bool,
}

fn has_none(groups: &[Vec<u64>; 2]) -> bool {
    groups[0].is_empty()
}

impl Seen {
    /// Those of the run whose folder is `path` or holds it, if `trained_on` is that run's.
    pub fn of(path: &Path, trained_on: Option<&String>) -> Result<Option<Self>> {
        let seen = trained_on.map(|_| Self::beside(path)).transpose()?.flatten();
        Ok(seen.filter(|seen| seen.trained_on.as_ref() == trained_on))
    }

    /// Those of the run whose folder is `path` or holds it.
    pub fn beside(path: &Path) -> Result<Option<Self>> {
        let file = if path.is_dir() { path.join(EXAMPLES) } else { path.with_file_name(EXAMPLES) };
        file.exists().then(|| read_versioned(&file, "list of examples", FORMAT)).transpose()
    }

    /// As [`Self::of`], for the model that `path` holds.
    pub fn by(model: &dyn Network, path: &Path) -> Result<Option<Self>> {
        Self::of(path, model.preprocessing().trained_on.as_ref())
    }

    pub fn write(self, file: &Path) -> Result<()> {
        write_whole(file, |out| Ok(serde_json::to_writer(out, &Self { format: FORMAT, ..self })?))
    }

    /// What a model's file keeps of the training examples, unless they repeat by chance.
    pub fn sketch(&self) -> Option<Sketch> {
        let inputs = distinct(&inputs_of(&self.train));
        (self.copied || 100 * inputs.len() >= 99 * self.train.len()).then(|| Sketch::of(&inputs))
    }

    /// Whether weights that have seen the examples `earlier`, or those of the `sketches`, were trained
    /// on these test examples.
    pub fn tests_what_was_seen(&self, earlier: Option<&Self>, sketches: &[Sketch]) -> bool {
        let test = inputs_of(&self.test);
        let is_repeated = |earlier: &Self| {
            overlap(&earlier.inputs(), &test, self.copied || earlier.copied).beyond_chance
        };
        earlier.is_some_and(is_repeated) || in_sketches(sketches, &test)
    }

    /// How the held-out `inputs` overlap with those that the weights were trained on.
    pub fn repeats(&self, inputs: &[u64]) -> Repeats {
        overlap(&self.inputs(), inputs, self.copied)
    }

    /// The inputs that the weights were trained on, in this run or before it.
    pub fn inputs(&self) -> Vec<u64> {
        let mut inputs = inputs_of(&self.train);
        if !self.earlier.is_empty() {
            let own: HashSet<u64> = inputs.iter().copied().collect();
            inputs.extend(inputs_of(&self.earlier).into_iter().filter(|it| !own.contains(it)));
        }
        inputs
    }
}

pub(crate) fn distinct(inputs: &[u64]) -> Vec<u64> {
    let mut inputs = inputs.to_vec();
    inputs.sort_unstable();
    inputs.dedup();
    inputs
}

pub(crate) fn in_sketches(sketches: &[Sketch], inputs: &[u64]) -> bool {
    !sketches.is_empty() && {
        let inputs = distinct(inputs);
        sketches.iter().any(|sketch| sketch.overlaps(&inputs))
    }
}

/// How the inputs `held` overlap with `seen`. Copies would make any overlap look like chance to the
/// permutation test, so where there are some, more than one repeat in a hundred is too many.
pub(crate) fn overlap(seen: &[u64], held: &[u64], copied: bool) -> Repeats {
    let found = Repeats::among(seen, held);
    Repeats {
        beyond_chance: found.beyond_chance || copied && 100 * found.count > held.len(),
        ..found
    }
}

/// Sixteen digits for each key.
mod hexadecimal {
    use serde::de::Error;
    use serde::{Deserialize, Deserializer, Serializer};

    use super::Key;

    pub fn serialize<S: Serializer>(keys: &[Key], into: S) -> Result<S::Ok, S::Error> {
        let bytes: Vec<u8> = keys.iter().flat_map(|key| key.0.to_be_bytes()).collect();
        into.serialize_str(&hex::encode(bytes))
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(from: D) -> Result<Vec<Key>, D::Error> {
        let bytes = hex::decode(String::deserialize(from)?).map_err(D::Error::custom)?;
        match bytes.as_chunks() {
            (keys, []) => Ok(keys.iter().map(|&key| Key(u64::from_be_bytes(key))).collect()),
            _ => Err(D::Error::custom("its last hash is cut short")),
        }
    }
}
