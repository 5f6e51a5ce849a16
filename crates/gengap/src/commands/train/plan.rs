//! A training run that has been checked against its data, before anything is written.

use std::mem::discriminant;
use std::path::Path;
use std::sync::Arc;

use gengap_core::model::{Architecture, Graph, Layer, Model, Node, Normalization, Preprocessing};
use gengap_core::{Dataset, Targets, bail, memory};
use gengap_data::{Data, Normalize, Seen, places};
use gengap_kernels::{Activations, Kernel};
use gengap_train::{DROPOUT_RATES, Settings, Validation};
use itertools::Itertools;
use serde_json::json;

use super::TrainOptions;
use super::target_scale::TargetScale;
use crate::commands::holdout::scale_of;
use crate::run::{Cost, EXAMPLES, Folder, Outline, run_id};
use crate::stored::fingerprint;
use crate::{Dropout, Error, Loss, Result, stored};

const TOO_LARGE: &str = "choose a smaller --arch or --batch-size";

// Rough figures from timed runs, in multiply-adds of dense training.
/// What an example's pass through even the smallest network costs.
const PASS_OVERHEAD: f64 = 2e4;
/// The forward passes that `--all` is worth, and where its measures' own budgets end that.
const COSTLY_PASSES: f64 = 8e6;
const COSTLY_MOST: f64 = 8e12;

pub(crate) struct Plan {
    pub outline: Outline,
    /// The multiply-adds of training, if every epoch runs and no zero is skipped.
    pub multiply_adds: f64,

    pub(super) options: TrainOptions,
    pub(super) data: Arc<Data>,
    pub(super) settings: Settings,
    pub graph: Graph,
    /// Where the inputs are standardized, so are the targets, unless `--init` sets their units.
    pub(super) target_scale: Option<TargetScale>,
    /// The weights of `--init`. They are read once, because the file may change during the run.
    init: Option<Vec<Layer>>,
    /// How the examples were prepared that those weights were trained on, and which they were.
    earlier: Option<(Preprocessing, Option<Seen>)>,
    pub(super) init_is_foreign: bool,
    /// Whether its test examples also choose among other runs.
    pub(super) is_in_study: bool,
    /// Why `--init` may have seen the test examples.
    pub(super) doubt: Option<&'static str>,
}

impl Plan {
    pub fn new(options: &TrainOptions, data: Arc<Data>) -> Result<Self> {
        Kernel::requested().map_err(Error::input)?;
        let (train, arch) = (&data.train, &options.arch);
        let regression = matches!(train.targets(), Targets::Values { .. });
        let settings =
            options.settings(if regression { Loss::Squared } else { Loss::CrossEntropy })?;
        if regression && settings.loss != Loss::Squared {
            bail!("regression needs --loss squared; for classes give --task classification");
        }
        settings.augment.check(train.shape())?;
        if let (Targets::Values { values, .. }, range @ Some(_)) =
            (train.targets(), options.measures.range)
        {
            scale_of(values.iter().map(|&it| it.into()), range)?;
        }

        // The weights, their moments, those of `--init`, and a copy of a layer while it is saved.
        let copies = settings.moments() + 2 + usize::from(options.init.is_some());
        let limit = memory::limit();
        let fits = |parameters: usize| {
            memory::check(parameters.saturating_mul(4 * copies), limit, TOO_LARGE)
        };
        let outputs = settings.loss.outputs(train.targets());
        let (graph, layers) = arch.build(train.shape(), outputs, !options.no_bias, &fits)?;
        if layers.len() == 1 && options.dropout != Dropout::Rate(0.0) {
            bail!("--dropout needs a hidden layer, and --arch {arch} has none");
        }
        let data_bytes = train.inputs().bytes();
        let parameters: usize = layers.iter().map(Layer::parameters).sum();
        let padding = Activations::MOST_PADDING * layers.len();
        let values = graph.nodes().iter().map(Node::width).sum::<usize>() + padding;
        let batch = settings.batch_size.min(train.examples());
        let mut memory = 4 * (copies * parameters + 2 * batch * values);
        let mut passes = train.examples() as f64 * settings.epochs as f64;
        if options.dropout == Dropout::Auto {
            Validation::check(train)?;
            if data.sampling.grouped {
                bail!("--dropout auto would validate on groups that it trains on; give a rate");
            }
            if data.sampling.dependent {
                bail!(
                    "--dropout auto would validate on copies of its training examples; give a rate, \
                     or --allow-repeats if the examples are independent"
                );
            }
            memory += data_bytes;
            passes *= (DROPOUT_RATES.len() + 1) as f64;
        }
        memory::check(memory + data_bytes, limit, TOO_LARGE)?;
        let weighted =
            graph.nodes().iter().filter_map(|node| Some((node, node.operation.layer()?)));
        let forward: usize =
            weighted.map(|(node, layer)| node.width() * layers[layer].columns()).sum();

        let training = options.spec(&settings);
        let init =
            options.init.as_ref().map(|file| stored::read_init(file, &layers)).transpose()?;
        let earlier = options.init.as_deref().map(|file| earlier_training(file, &data, options));
        let earlier = earlier.transpose()?.flatten();
        let doubt = match options.init.as_ref().zip(earlier.as_ref()) {
            Some((file, (_, seen))) => {
                let (layers, preprocessing) =
                    (layers.iter().map(Layer::outline).collect(), data.preprocessing.clone());
                let model =
                    Model { graph: graph.clone(), layers, init: None, preprocessing, loss: None };
                stored::doubt_of_base(file, seen.as_ref(), (&data, &model))?
            }
            None => options
                .init
                .as_deref()
                .and_then(|file| stored::doubt_of_stranger(file, options.measures.trust_init)),
        };
        let init_is_foreign = options.init.as_deref().is_some_and(|file| !stored::was_drawn(file));
        let start = init.as_ref().map(|layers| fingerprint(layers)).transpose()?;
        let target_scale = TargetScale::of(train.targets(), !options.no_bias)
            .filter(|_| data.sampling.standardized && options.init.is_none());
        let mut identity = json!({"command": "train", "settings": training, "data": data.identity(), "init": start});
        if target_scale.as_ref().is_some_and(|scale| scale.loss_unit().is_none()) {
            if settings.stop_loss.is_some() {
                bail!(
                    "--stop-loss needs targets of one scale, and each of these is standardized by \
                     its own; give --epochs alone"
                );
            }
            identity["target_scales"] = "separate".into();
        }
        let id = run_id(&identity)?;
        let mut spec = data.spec.clone();
        spec.extend(training);
        spec.extend(options.control.then(|| ("control".to_owned(), true.into())));
        spec.extend(
            options.init.iter().map(|file| ("init".to_owned(), file.display().to_string().into())),
        );
        spec.extend(options.device.iter().map(|device| ("device".to_owned(), json!(device))));
        spec.extend(options.measures.spec());
        places::conceal(&mut spec);
        let multiply_adds = 3.0 * forward as f64 * passes;
        let examples = data.test.iter().chain([train]).map(Dataset::examples).sum::<usize>();
        let costly = if options.measures.all { COSTLY_PASSES * forward as f64 } else { 0.0 };
        let each = 3.0 * forward as f64 + PASS_OVERHEAD;
        let work = (passes + 2.0 * examples as f64) * each + costly.min(COSTLY_MOST);
        Ok(Self {
            outline: Outline { id, spec, cost: Cost { work, memory, weights: 8 * parameters } },
            multiply_adds,
            options: options.clone(),
            data,
            settings,
            graph,
            target_scale,
            init,
            earlier,
            init_is_foreign,
            is_in_study: false,
            doubt,
        })
    }

    pub fn in_study(self, is_in_study: bool) -> Self {
        Self { is_in_study, ..self }
    }

    /// The weights that training starts from. Random ones are drawn again when they are needed,
    /// rather than kept in memory beside the trained ones.
    pub fn initial_layers(&self) -> Result<Vec<Layer>> {
        if let Some(init) = &self.init {
            return Ok(init.clone());
        }
        let mut layers = self.outlines()?;
        Architecture::initialize(&mut layers, self.options.seed);
        Ok(layers)
    }

    /// The network's layers, with all their weights zero.
    pub(super) fn outlines(&self) -> Result<Vec<Layer>> {
        let TrainOptions { arch, no_bias, .. } = &self.options;
        Ok(arch.build(self.data.train.shape(), self.graph.outputs(), !no_bias, &|_| Ok(()))?.1)
    }

    pub fn model(&self, layers: Vec<Layer>) -> Result<Model> {
        let mut init = self.initial_layers()?;
        self.target_scale.iter().for_each(|scale| scale.fold_into(&mut init));
        let inherited = self.earlier.iter().flat_map(|(earlier, _)| earlier.sketches.clone());
        let preprocessing = Preprocessing {
            init_was_trained: self.earlier.is_some(),
            init_is_foreign: self.init_is_foreign,
            sketches: inherited.chain(self.data.seen.sketch()).collect(),
            ..self.data.preprocessing.clone()
        };
        let (graph, loss) = (self.graph.clone(), Some(self.settings.loss));
        Ok(Model { graph, layers, init: Some(init), preprocessing, loss })
    }

    /// Stores the hashes of the run's examples, and of those behind its initial weights.
    pub fn store_examples(&self, folder: &Folder) -> Result<()> {
        let mut seen = self.data.seen.clone();
        if let Some((_, Some(earlier))) = &self.earlier {
            seen.earlier = [&earlier.train[..], &earlier.earlier].concat();
            seen.copied |= earlier.copied;
        }
        seen.write(&folder.file(EXAMPLES))
    }
}

/// What is known of the training that made the weights in `init`. They must not have seen the test
/// examples of `data`.
fn earlier_training(
    init: &Path,
    data: &Data,
    options: &TrainOptions,
) -> Result<Option<(Preprocessing, Option<Seen>)>> {
    let Some(earlier) = stored::training_of(init) else { return Ok(None) };
    let (old, new) = (&earlier.columns, &data.preprocessing.columns);
    let is_named = earlier.label.is_some() && data.preprocessing.label.is_some();
    if is_named
        && old.iter().map(|it| &it.name).sorted().eq(new.iter().map(|it| &it.name).sorted())
        && let Some((_, odd)) = old
            .iter()
            .zip(new)
            .find(|(old, new)| (&old.name, &old.categories) != (&new.name, &new.categories))
    {
        return Err(Error::input(format!(
            "these weights were trained with column {:?} in another place or with other categories; \
             give the table the columns of their run, in its order",
            odd.name
        ))
        .in_file(init));
    }
    let given = &data.preprocessing.normalization;
    if options.data.normalize == Normalize::Auto
        && discriminant(&earlier.normalization) != discriminant(given)
    {
        let own = match earlier.normalization {
            Normalization::None => "none",
            Normalization::Divide { .. } => "pixels",
            Normalization::Standard { .. } => "standard",
        };
        return Err(Error::input(format!(
            "these weights were trained with --normalize {own}, and these inputs would be prepared \
             otherwise; give that, or the --normalize that suits them"
        ))
        .in_file(init));
    }
    let seen = Seen::of(init, earlier.trained_on.as_ref())?;
    if data.seen.tests_what_was_seen(seen.as_ref(), &earlier.sketches) {
        let cause = "these weights were trained on some of the test examples; give the --seed and \
                     --test-fraction of their run, or other examples as --test";
        return Err(Error::input(cause).in_file(init));
    }
    Ok(Some((earlier, seen)))
}
