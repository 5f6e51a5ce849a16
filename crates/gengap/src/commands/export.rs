//! Writing a network as ONNX, for other runtimes.

use std::path::{Path, PathBuf};

use gengap_core::model::{Graph, Model, Operation};
use gengap_core::record::messages;
use gengap_core::{refuse, warn};
use gengap_formats::files::write_whole;
use gengap_formats::onnx::Export;
use serde::{Deserialize, Serialize};

use super::options::recorded_range;
use crate::run::certified_range;
use crate::stored::fingerprint;
use crate::{Error, Result, stored};

/// The options of [`export`].
#[derive(clap::Args, Clone, Debug, Default, Deserialize)]
#[command(about = None, long_about = None)]
#[non_exhaustive]
#[serde(default)]
pub struct ExportOptions {
    /// `mlp` says that a bare weight file is a chain of dense layers with ReLU between them
    #[arg(long)]
    pub arch: Option<String>,
    /// Replace a file that is not an export of this network
    #[arg(long)]
    pub overwrite: bool,
}

/// What an exported network takes and gives.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Exported {
    /// The version of this layout.
    pub format: u32,
    /// The model's file, then the file of its weights if they pass ONNX's limit of 2 GiB.
    pub files: Vec<PathBuf>,
    /// One example's shape, with an image's channels first. Its values are the data's own, as 32-bit floats.
    pub input_shape: Vec<usize>,
    /// For a table, what each input is: a column, or `column=text` for 1 where it has that text.
    pub inputs: Vec<String>,
    /// The number of logits or predicted values for one example.
    pub outputs: usize,
    /// The classes in the outputs' order. With one output, the second is where it is positive.
    pub classes: Vec<String>,
    /// What was assumed in reading the model.
    pub warnings: Vec<String>,
}

/// Writes the network in a run folder to the ONNX file `to`, with its normalization in front.
pub fn export(model: &Path, to: &Path, options: &ExportOptions) -> Result<Exported> {
    let opened = stored::open(model, options.arch.as_deref())?;
    let range = certified_range(model).or_else(|| recorded_range(&opened.record.as_ref()?.spec));
    let (mut network, mut warnings) = opened.into_network()?;
    if let Some([low, high]) = range.filter(|_| network.preprocessing.classes.is_empty()) {
        warn!(
            warnings,
            Skipped,
            "the export does not clip its outputs; keep them from {low} to {high}, as predict and the certificate do"
        );
    }
    if network.preprocessing.features.is_some() {
        let cause = "this network reads --features, which ONNX has no operators for; `gengap \
                     predict` applies them";
        return Err(Error::input(cause).in_file(model));
    }
    if let Some(column) = network.preprocessing.columns.iter().find(|it| it.offset.is_some()) {
        refuse!(
            model,
            "column {:?} varies past the seventh digit, which ONNX's 32-bit inputs would lose; \
             subtract a constant from it before training, or use `gengap predict`",
            column.name
        );
    }
    take_images(&mut network)?;
    let export = Export::new(&network).map_err(|error| error.in_file(model))?;
    let name = to.file_name().and_then(|name| name.to_str()).filter(|_| !to.is_dir());
    let name = name.filter(|name| name.to_lowercase().ends_with(".onnx"));
    let name =
        name.ok_or_else(|| Error::input("--to must be a file that ends in .onnx").in_file(to))?;
    let external = export.needs_external_data().then(|| format!("{name}.data"));
    let mut files = vec![to.to_owned()];
    files.extend(external.iter().map(|name| to.with_file_name(name)));

    let is_this_network = || {
        let earlier = stored::open(to, None).and_then(stored::Stored::into_network);
        earlier.is_ok_and(|(earlier, _)| {
            earlier.preprocessing == network.preprocessing
                && fingerprint(&earlier.layers).ok() == fingerprint(&network.layers).ok()
        })
    };
    let is_taken = |file: &&PathBuf| file.metadata().is_ok_and(|file| file.len() > 0);
    if let Some(taken) = files.iter().find(is_taken)
        && !(options.overwrite || is_this_network())
    {
        let cause =
            "this file is not an export of this network; choose another --to, or give --overwrite";
        return Err(Error::input(cause).in_file(taken));
    }
    if let Some(folder) = to.parent() {
        std::fs::create_dir_all(folder).map_err(|error| Error::writing(folder, error))?;
    }
    files[1..]
        .iter()
        .try_for_each(|file| write_whole(file, |out| export.write_external_data(out)))?;
    write_whole(to, |out| export.write(out, external.as_deref()))?;

    let inputs = network.preprocessing.columns.iter().flat_map(|column| {
        let texts = column.categories.iter().map(|text| format!("{}={text}", column.name));
        texts.chain(column.categories.is_empty().then(|| column.name.clone()))
    });
    Ok(Exported {
        format: 1,
        files,
        input_shape: network.graph.input_shape().to_vec(),
        inputs: inputs.collect(),
        outputs: network.graph.outputs(),
        classes: network.preprocessing.classes.clone(),
        warnings: messages(warnings),
    })
}

/// Makes a dense network take whole images, if it was trained on ones whose channels came last. Flat
/// ones would fit it in the wrong order too.
fn take_images(network: &mut Model) -> Result<()> {
    if let (Some((image, true)), flat @ [_]) =
        (&network.preprocessing.layout, network.graph.input_shape())
    {
        let mut graph = Graph::new(image)?;
        graph.then(Operation::Reshape { shape: flat.to_vec() }, &network.layers)?;
        for node in &network.graph.nodes()[1..] {
            let inputs = Vec::from_iter(node.inputs.iter().map(|it| it + 1));
            graph.push(node.operation.clone(), &inputs, &network.layers)?;
        }
        network.graph = graph;
    }
    Ok(())
}
