//! The readers that the fuzz targets cannot reach through the public API without also training or
//! downloading. None of this is stable.

use std::path::Path;

use gengap_core::backend::Network;
use gengap_core::model::{LayerStore, Model};
use gengap_data::{DataOptions, Missing};

use crate::stored::{self, Content};
use crate::study::results;
use crate::study::sweep::{Study, checked_jobs};
use crate::{Error, Result, Silent};

/// Reads and prepares examples, as training does.
pub fn examples(options: &DataOptions) -> Result<()> {
    gengap_data::Loaded::read(options, None, &Silent)?.prepare(options, 0).map(drop)
}

/// Reads a table of results, as `rank` does.
pub fn results(table: &Path) -> Result<()> {
    results::read_table(table, Default::default(), "gap", &[]).map(drop)
}

/// Reads a study, and checks its first trials' settings without their data.
pub fn study(file: &Path) -> Result<()> {
    checked_jobs(&Study::read(file)?).take(8).try_for_each(|job| job.map(drop))
}

/// Reads every weight of a model file, and gives its network if it has one.
pub fn model(file: &Path, arch: Option<&str>) -> Result<Option<Model>> {
    let opened = stored::open(file, arch)?;
    // An adapter cannot be its own base.
    let is_adapter =
        matches!(&opened.content, Content::Weights { layers, .. } if layers.are_updates());
    match opened.with_init(Some(file).filter(|_| !is_adapter))?.content {
        Content::Network(model) => Ok(Some(model)),
        Content::Weights { layers, .. } => {
            (0..layers.count()).try_for_each(|index| layers.load(index).map(drop)).map(|()| None)
        }
    }
}

/// Writes a row of a table to `file`, and prepares it as the model's stored preprocessing says.
pub fn inputs_for(model: &Model, file: &Path) -> Result<()> {
    let width = match model.preprocessing.columns.len() {
        0 => model.example_shape().iter().product::<usize>().min(1 << 12),
        columns => columns,
    };
    if model.is_imported() {
        return Ok(());
    }
    std::fs::write(file, "1,".repeat(width)).map_err(|error| Error::writing(file, error))?;
    let mut options = DataOptions::of(file);
    options.missing = Some(Missing::Mean);
    gengap_data::for_prediction(&options, false, model, &Silent).map(drop)
}
