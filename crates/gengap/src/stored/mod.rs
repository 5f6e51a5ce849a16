//! Models on disk: run folders, and other people's files.

mod fingerprint;
mod init;
mod lineage;
mod run;

use std::path::{Path, PathBuf};

pub use fingerprint::fingerprint;
use gengap_core::backend::Network;
use gengap_core::model::{
    Activation, Architecture, Graph, Layer, LayerStore, Model, Node, Operation, Preprocessing,
    Stage,
};
use gengap_core::record::{Warning, WarningKind};
use gengap_core::{memory, refuse};
use gengap_data::Task;
use gengap_formats::import::{self, Imported, Select};
use gengap_formats::weights::Weights;
pub use init::read_init;
pub use lineage::{Likeness, base_of, doubt_of_base, doubt_of_start, doubt_of_stranger, likeness};
pub use run::{CHECKPOINT_KEY, save, training_of, was_drawn};

use crate::run::{CHECKPOINT, INIT, MODEL, RECORD, read_record};
use crate::{Error, Loss, Record, Result};

/// An opened run folder or model file.
pub struct Stored {
    pub content: Content,
    /// The record of the run, for a run folder.
    pub record: Option<Record>,
    /// What was assumed or left out.
    notes: Vec<String>,
    path: PathBuf,
    form: init::Form,
    select: Vec<String>,
    pub is_folded: bool,
}

#[allow(clippy::large_enum_variant, reason = "a command holds only one")]
pub enum Content {
    Network(Model),
    Weights {
        layers: Weights,
        init: Option<Box<dyn LayerStore + Send>>,
        /// Why the graph is unknown.
        no_graph: String,
    },
}

/// Opens a run folder or a model file, without initial weights. `arch` is `--arch`, which says that
/// a bare weight file is a chain of dense layers.
pub fn open(path: &Path, arch: Option<&str>) -> Result<Stored> {
    open_part(path, arch, &[])
}

/// As [`open`], for the network under the prefixes in `select`.
pub fn open_part(path: &Path, arch: Option<&str>, select: &[String]) -> Result<Stored> {
    let widths = arch.map(hidden_widths).transpose()?;
    let record = run_record(path)?;
    let file = if record.is_some() { path.join(MODEL) } else { path.to_owned() };
    let imported = import::open_part(&file, Select { prefixes: select, is_optional: false })?;
    let form = init::Form::of(&imported);
    let is_folded = matches!(imported, Imported::Network { is_folded: true, .. });
    let (content, warnings) = match imported {
        Imported::Network { model, .. } => (
            Content::Network(run::checked(model).map_err(|error| error.in_file(path))?),
            Vec::new(),
        ),
        Imported::Weights { metadata, .. } if metadata.contains_key(run::KEY) => {
            let file = if file.is_dir() { file.join(MODEL) } else { file };
            (Content::Network(run::read(&file)?), Vec::new())
        }
        Imported::Weights { weights, no_graph: None, .. } if arch.is_some() => {
            if weights.are_updates() {
                refuse!(path, "this is an adapter, whose layers are updates; leave out --arch");
            }
            let chain = weights.into_chain()?;
            let sizes = (0..chain.count()).map(|at| chain.shape(at).iter().product::<usize>());
            memory::check_more(
                4 * sizes.sum::<usize>(),
                "leave out --arch to read a layer at a time",
            )
            .map_err(|error| error.in_file(path))?;
            let layers = chain.read()?;
            let (graph, preprocessing) = (Graph::chain(&layers)?, Preprocessing::default());
            let model = Model { graph, layers, init: None, preprocessing, loss: None };
            (Content::Network(model), chain.warnings())
        }
        Imported::Weights { weights, no_graph, .. } => {
            let weights = weights.without_ties()?;
            let (warnings, init) =
                (weights.warnings(), weights.start().map(|it| Box::new(it) as _));
            let bare = || {
                "the graph is unknown; give an ONNX file or --arch, or have the Python package run the model".to_owned()
            };
            let no_graph = no_graph.unwrap_or_else(bare);
            (Content::Weights { layers: weights, init, no_graph }, warnings)
        }
    };
    if let (Content::Network(model), Some(arch), Some(widths)) = (&content, arch, widths) {
        let found: Vec<usize> = model.layers.iter().map(Layer::rows).collect();
        let hidden = &found[..found.len().saturating_sub(1)];
        if !model.graph.is_dense_relu_chain() || widths.is_some_and(|widths| widths != hidden) {
            refuse!(path, "it is not --arch {arch}: its layers have {found:?} units");
        }
    }
    if let Content::Network(model) = &content {
        check_memory(model).map_err(|error| error.in_file(path))?;
    }
    Ok(Stored {
        content,
        record,
        notes: warnings,
        path: path.to_owned(),
        form,
        select: select.to_vec(),
        is_folded,
    })
}

impl Stored {
    /// Adds the initial weights in `file`, or else those of the run, if it is one.
    pub fn with_init(mut self, file: Option<&Path>) -> Result<Self> {
        let own = Some(self.path.join(INIT)).filter(|own| self.record.is_some() && own.exists());
        let Some(file) = file.or(own.as_deref()) else { return Ok(self) };
        let (notes, like) = (&mut self.notes, (self.form, &self.select[..]));
        match &mut self.content {
            Content::Network(model) => {
                model.init = Some(init::of_network(file, &model.layers, like, notes)?);
                model.preprocessing.init_was_trained = training_of(file).is_some();
            }
            Content::Weights { layers, init, .. } if layers.are_updates() => {
                let [model, start] = layers.onto(&init::base(file, like)?)?;
                (*notes, *layers, *init) = (model.warnings(), model, Some(Box::new(start) as _));
            }
            Content::Weights { layers, init, .. } => {
                *init = Some(init::of_weights(file, layers, like, notes)?);
            }
        }
        Ok(self)
    }

    /// Gives a regression back the final sigmoid that was left off as if from a classifier.
    pub fn for_task(mut self, task: Option<Task>) -> Result<Self> {
        if let (Content::Network(model), Some(Task::Regression)) = (&mut self.content, task)
            && model.is_imported()
            && (model.loss, model.graph.outputs()) == (Some(Loss::CrossEntropy), 1)
        {
            model.graph.then(Operation::Activation(Activation::Sigmoid), &model.layers)?;
            model.loss = None;
        }
        Ok(self)
    }

    pub fn warnings(&self) -> Vec<Warning> {
        self.notes.iter().map(|note| (WarningKind::Reading, note.clone())).collect()
    }

    /// The network and the warnings, or an error that says why it cannot be run.
    pub fn into_network(self) -> Result<(Model, Vec<Warning>)> {
        let warnings = self.warnings();
        match self.content {
            Content::Network(model) => Ok((model, warnings)),
            Content::Weights { no_graph, .. } => {
                Err(Error::input(format!("only its weights can be used: {no_graph}"))
                    .in_file(self.path))
            }
        }
    }
}

/// A file only declares the size of its input, so a small one can ask for any amount of memory.
fn check_memory(model: &Model) -> Result<()> {
    // Beside its values, a pooling lists the places under each of its windows.
    let numbers = |node: &Node| match node.operation {
        Operation::Pool { window, .. } => {
            let input = &model.graph.nodes()[node.inputs[0]].shape;
            let taps = window.kernel[0].min(input[1]) * window.kernel[1].min(input[2]);
            node.width() + node.shape[1] * node.shape[2] * (taps + 10)
        }
        _ => node.width(),
    };
    let values = model.graph.nodes().iter().map(numbers).fold(0, usize::saturating_add);
    let bytes = values.saturating_mul(size_of::<f32>() * rayon::current_num_threads());
    memory::check(bytes, memory::limit(), "use fewer --threads, or export it for smaller inputs")
}

/// The hidden widths that `--arch` states. Plain `mlp` states none.
fn hidden_widths(arch: &str) -> Result<Option<Vec<usize>>> {
    if arch.trim().eq_ignore_ascii_case("mlp") {
        return Ok(None);
    }
    let width = |stage: &Stage| if let Stage::Dense(width) = *stage { Some(width) } else { None };
    let parsed = arch.parse::<Architecture>().ok();
    parsed.and_then(|arch| arch.stages().iter().map(width).collect()).map(Some).ok_or_else(|| {
        Error::input(format!(
            "--arch {arch} cannot describe a weight file: write --arch mlp for dense layers with \
             ReLU between them, and export any other network to ONNX"
        ))
    })
}

/// The record of the network that was trained in `path`, if that is a run folder.
fn run_record(path: &Path) -> Result<Option<Record>> {
    if !path.join(RECORD).exists() {
        if path.join(CHECKPOINT).exists() && !path.join(MODEL).exists() {
            refuse!(path, "this run has not finished; give its command again to go on with it");
        }
        return Ok(None);
    }
    let record = read_record(&path.join(RECORD))?;
    if matches!(&*record.command, "complete" | "sense") {
        refuse!(path, "this run made matrix factors, not a network; record.json has its measures");
    }
    if record.command == "measure" {
        refuse!(path, "this folder holds a model's measures, and not the model");
    }
    if !path.join(MODEL).exists() {
        refuse!(path, "this run kept no weights; record.json has its measures");
    }
    Ok(Some(record))
}
