//! The file from which an unfinished run goes on.

use std::collections::BTreeMap;
use std::io;
use std::path::Path;

use gengap_core::record::Candidate;
use gengap_formats::files::write_whole;
use gengap_formats::safetensors::{self, Safetensors};
use gengap_kernels::Kernel;
use gengap_train::{Position, Trainer};
use serde::{Deserialize, Serialize};

use crate::stored::CHECKPOINT_KEY;
use crate::{Error, Result};

const FORMAT: u32 = 1;

/// Where a run stands. With `--dropout auto` it trains several networks, one after another.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Progress {
    /// How many of the dropout rates have been tried.
    pub tried: usize,
    /// The scores of those that did not diverge.
    pub validation: Vec<Candidate>,
    /// How far the network now in training has come.
    pub position: Position,
}

#[derive(Serialize, Deserialize)]
struct Description {
    format: u32,
    id: String,
    /// How the kernels that wrote it round.
    #[serde(default)]
    rounding: String,
    #[serde(flatten)]
    progress: Progress,
}

/// Writes `progress` and the trainer's tensors, which are copied out one at a time. A finished
/// network has no trainer: its weights are in the run's model file.
pub fn write(
    path: &Path,
    id: &str,
    progress: Progress,
    trainer: Option<&mut Trainer<'_>>,
) -> Result<()> {
    let rounding = Kernel::current().rounding();
    let description = Description { format: FORMAT, id: id.to_owned(), rounding, progress };
    let description = serde_json::to_string(&description).map_err(Error::failed)?;
    let metadata = BTreeMap::from([(CHECKPOINT_KEY.to_owned(), description)]);
    write_whole(path, |out| {
        let state = trainer.as_ref().map(|trainer| trainer.state()).unwrap_or_default();
        let shapes = state.iter().map(|(name, shape)| (&**name, &**shape));
        safetensors::write_header(out, shapes, &metadata)?;
        let Some(trainer) = trainer else { return Ok(()) };
        (0..state.len()).try_for_each(|index| {
            safetensors::write_values(out, &trainer.read_state(index).map_err(io::Error::other)?)
        })
    })
}

pub struct Checkpoint {
    pub progress: Progress,
    /// Whether going on from it gives the very numbers of an unbroken run.
    pub rounds_alike: bool,
    file: Safetensors,
}

impl Checkpoint {
    /// The checkpoint of the run `id`, or `None` if there is no file.
    pub fn open(path: &Path, id: &str) -> Result<Option<Self>> {
        if !path.exists() {
            return Ok(None);
        }
        let file = Safetensors::open(path)?;
        let text = file.metadata.get(CHECKPOINT_KEY).map_or("", String::as_str);
        match serde_json::from_str(text) {
            Ok(Description { format: FORMAT, id: held, rounding, progress }) if held == id => {
                Ok(Some(Self {
                    progress,
                    rounds_alike: rounding == Kernel::current().rounding(),
                    file,
                }))
            }
            _ => Err(Error::input("it is not a checkpoint of this run").in_file(path)),
        }
    }

    /// Whether training had ended, so that only the measures were left.
    pub fn is_trained(&self) -> bool {
        self.file.tensors.is_empty()
    }

    pub fn restore(self, trainer: &mut Trainer<'_>) -> Result<()> {
        trainer.restore(self.progress.position, |name, shape| self.file.values(name, shape))
    }
}
