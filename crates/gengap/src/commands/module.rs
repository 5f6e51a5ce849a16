//! A module that lives in Python. Its weights reach gengap as a temporary file.

use std::path::{Path, PathBuf};

use gengap_core::backend::Network;
use gengap_core::bail;
use gengap_core::model::Layer;
use gengap_core::record::{Entry, WarningKind};
use gengap_data::{DataOptions, Missing, Normalize};
use gengap_measures::{Need, chosen};
use indexmap::IndexMap;

use super::holdout::{Finished, certify_finished};
use super::measure::{Live, measure_content};
use crate::stored::{self, Content};
use crate::{HoldoutOptions, MeasureOptions, ModelOptions, Observer, Record, Result};

/// What is known of a module beyond its file.
pub struct Module {
    /// What the record calls it.
    pub name: String,
    /// What the record calls its initial weights, if they too were in memory.
    pub init_name: Option<String>,
    /// Why the file has weights alone.
    pub no_graph: Option<String>,
    /// What is not measured, for the record.
    pub warnings: Vec<String>,
    /// Set where PyTorch runs it. Each example is then only a key to the module's real input.
    pub network: Option<Box<dyn Network + Send>>,
    /// The measures that need other weights than the file has: the module's own
    /// parameters beside an export, or folded batch norm beside those.
    pub own: IndexMap<String, Entry>,
    /// What the record calls its task, if `network` has a loss of its own.
    pub task: Option<String>,
}

/// Whether the network in `file` has this many parameters, with these sums of the squares of its
/// matrices and of its biases.
pub fn has_parameters(file: &Path, count: usize, squares: [f64; 2]) -> Result<bool> {
    let layers = stored::open(file, None)?.into_network()?.0.layers;
    let square = |it: &f32| f64::from(*it).powi(2);
    let own: [f64; 2] = [
        layers.iter().flat_map(|it| &it.weight).map(square).sum(),
        layers.iter().flat_map(|it| it.bias.iter().flatten()).map(square).sum(),
    ];
    Ok(layers.iter().map(Layer::parameters).sum::<usize>() == count
        && own.iter().zip(squares).all(|(own, other)| (own - other).abs() <= 1e-6 * own))
}

/// Those of the measures that `options` ask for which depend on the parametrization, whether
/// any of them runs the network, and the minutes that they have by default.
pub fn in_parameters(options: &MeasureOptions) -> Result<(Vec<&'static str>, bool, Option<f64>)> {
    let (budget, options) = (options.usual_budget(), options.checked(None, 0)?);
    // Folding gives a layer the biases of its batch norm.
    let found = || chosen(&options).filter(|it| it.in_parameters || it.id == "parameters");
    let needs_data =
        found().flat_map(|it| it.needs).any(|need| matches!(need, Need::Data | Need::Classes));
    Ok((found().map(|measure| measure.id).collect(), needs_data, budget))
}

/// Those of the measures that `options` ask for which multiply the layers' norms, and whether each
/// takes their operator norms.
pub fn products(options: &MeasureOptions) -> Result<Vec<(&'static str, bool)>> {
    let options = options.checked(None, 0)?;
    Ok(chosen(&options).filter(|it| it.is_product).map(|it| (it.id, it.of_operators)).collect())
}

impl Module {
    /// As [`measure`](crate::measure()).
    pub fn measure(
        &self,
        file: &Path,
        mut options: ModelOptions,
        observer: &dyn Observer,
    ) -> Result<Record> {
        let network = self.network(&options.data)?;
        options.measures.checked(options.dropout, 0)?;
        if !options.select.is_empty() {
            bail!("--select is for a checkpoint; give the part of the module itself");
        }
        let opened =
            stored::open(file, None)?.with_init(options.located_init(observer)?.as_deref())?;
        let mut opened = opened.for_task(options.data.task)?;
        options.init = self.init_name.as_ref().map(PathBuf::from).or(options.init);
        if let (Content::Weights { no_graph, .. }, Some(why)) =
            (&mut opened.content, &self.no_graph)
        {
            no_graph.clone_from(why);
        }
        let mut record = Record::new("measure");
        record.spec.insert("model".to_owned(), self.name.clone().into());
        record.warn(self.warnings.iter().map(|it| (WarningKind::Skipped, it.clone())));
        record.warn(opened.warnings());
        record.measures.extend(self.own.clone());
        let module = network.map(|network| Live { network, task: self.task.as_deref() });
        measure_content(opened.content, module, None, record, &options, observer)
    }

    /// As [`certify_holdout`](crate::certify_holdout()).
    pub fn certify(
        &self,
        file: &Path,
        options: &HoldoutOptions,
        observer: &dyn Observer,
    ) -> Result<Record> {
        let (name, network) = (self.name.clone(), self.network(&options.data)?);
        certify_finished(
            Finished { file, name, network, warnings: &self.warnings },
            options,
            observer,
        )
    }

    fn network(&self, data: &DataOptions) -> Result<Option<&dyn Network>> {
        let changes_inputs = data.normalize == Normalize::Standard
            || data.missing == Some(Missing::Mean)
            || data.symmetrize;
        match &self.network {
            Some(_) if changes_inputs => bail!(
                "--normalize standard, --missing mean and --symmetrize need a network that gengap \
                 runs itself; prepare this one's inputs beforehand"
            ),
            network => Ok(network.as_deref().map(|network| network as _)),
        }
    }
}
