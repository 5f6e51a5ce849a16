//! One visit to each layer, which yields every norm that the catalog needs of it.

mod entries;
mod noise;
mod operator;
mod power_law;
mod record;
mod spectrum;
#[cfg(test)]
mod tests;
mod top;
mod wiring;

use std::ops::Range;
use std::sync::atomic::{AtomicU64, Ordering};

use entries::Entries;
use gengap_core::model::{Graph, Layer, LayerStore};
use gengap_core::{Observer, Result, bail};
use noise::AgainstNoise;
pub(crate) use power_law::PowerLaw;
use rayon::prelude::*;
pub(crate) use spectrum::Spectrum;

/// Layers are visited side by side while their working memory stays under this many bytes a thread.
const BYTES_PER_THREAD: usize = 128 << 20;

/// A quantity, or the reason that there is none.
pub(crate) type Known<T> = std::result::Result<T, String>;

/// The costly parts of a visit. Norms that take one sweep over the entries always come.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Wanted {
    /// `spectral` and `spectral_reshaped`.
    pub spectral: bool,
    /// `spectrum`.
    pub spectrum: bool,
    /// `power_law`.
    pub power_law: bool,
    /// `spectral_distance`.
    pub spectral_distance: bool,
    /// `init_spectral`.
    pub init_spectral: bool,
    /// `upper`.
    pub upper: bool,
    /// `update`, `against_noise` and `power_law_interval`, which only the record reads.
    pub diagnosis: bool,
    /// Raises the limit on the size of a full spectrum.
    pub large: bool,
}

/// What is known of one layer. W is its weight tensor as a matrix, out × the rest.
#[derive(Clone, Debug)]
pub(crate) struct LayerNorms {
    pub name: String,
    pub shape: Vec<usize>,
    /// The count of weights and biases.
    pub parameters: usize,
    pub frobenius: f64,
    /// The largest 1-norm of a row.
    pub l1_inf: f64,
    /// The 1.5-norm over rows of each row's 3-norm.
    pub l3_1_5: f64,
    /// The length of the bias, if there is one.
    pub bias: Option<f64>,
    /// ‖W − W⁰‖_F, where W⁰ is known.
    pub distance: Option<f64>,
    /// The sum of the lengths of the rows of W − W⁰.
    pub l2_1_distance: Option<f64>,
    /// ‖b − b⁰‖, where W⁰ is known. An absent bias counts as zero.
    pub bias_distance: Option<f64>,
    /// The lengths of the rows of W − W⁰, for a hidden layer.
    pub unit_capacity: Option<Vec<f64>>,
    /// The length of each unit's outgoing weights, where one known layer reads the units.
    pub unit_impact: Option<Vec<f64>>,
    /// The operator norm: of the true operator for a convolution in a known graph, else ‖W‖₂.
    pub spectral: Known<f64>,
    /// ‖W‖₂.
    pub spectral_reshaped: Known<f64>,
    /// As `spectral`, of W − W⁰.
    pub spectral_distance: Known<f64>,
    /// As `spectral`, of W⁰. For the first layer only.
    pub init_spectral: Known<f64>,
    /// Every singular value of W.
    pub spectrum: Known<Spectrum>,
    /// For a dense layer in a known graph.
    pub upper: Known<Upper>,
    pub power_law: Known<PowerLaw>,
    power_law_interval: Option<[f64; 2]>,
    against_noise: Known<AgainstNoise>,
    /// ‖W⁰‖_F.
    start_frobenius: Option<f64>,
    /// Every singular value of W − W⁰.
    update: Known<Spectrum>,
    /// Whether W is an adapter's update, and no layer.
    is_update: bool,
    /// How many rows of W are all zero.
    empty_units: usize,
    /// The squared length of each column of W.
    column_squares: Vec<f64>,
    /// Why a wanted spectrum was left out.
    pub oversize: Option<String>,
}

/// Bounds from above on spectral norms, round-off included, as a certified bound needs them.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Upper {
    /// On ‖W‖₂.
    pub plain: f64,
    /// On the norm of [[W, b], [0, 1]], or of [W, b] for the last layer. An absent b is zero.
    pub augmented: f64,
}

impl LayerNorms {
    /// ‖W‖_F² / ‖W‖₂².
    pub fn stable_rank(&self) -> Known<f64> {
        match self.spectral_reshaped.clone()? {
            0.0 => Err(format!("layer {:?} is all zeros", self.name)),
            spectral => Ok((self.frobenius / spectral).powi(2)),
        }
    }
}

/// Visits every layer of `store`. `init` holds the same layers in the same order.
pub(crate) fn survey(
    store: &dyn LayerStore,
    init: Option<&dyn LayerStore>,
    graph: Option<&Graph>,
    wanted: Wanted,
    observer: &dyn Observer,
) -> Result<Vec<LayerNorms>> {
    let count = store.count();
    if let Some(init) = init.filter(|init| init.count() != count) {
        let found = init.count();
        bail!("there are {count} layers but {found} initial ones");
    }
    let done = AtomicU64::new(0);
    let mut layers = Vec::with_capacity(count);
    for wave in waves(store, init.is_some(), wanted) {
        let visits = wave.into_par_iter().with_max_len(1).map(|index| {
            observer.check()?;
            let layer = store.load(index)?;
            let start =
                init.filter(|init| init.has(index)).map(|init| init.load(index)).transpose()?;
            let (factors, is_update) = (store.update_factors(index)?, store.are_updates());
            let last = index + 1 == count;
            let visit = Visit {
                layer: &layer,
                start: start.as_deref(),
                factors,
                is_update,
                index,
                last,
                graph,
                observer,
            };
            let norms = visit.norms(wanted)?;
            let done = done.fetch_add(1, Ordering::Relaxed) + 1;
            observer.progress("layers", done, count as u64, store.name(index));
            Ok(norms)
        });
        // Gathered first, so that the error is the first layer's whichever thread met one first.
        for norms in visits.collect::<Vec<Result<_>>>() {
            layers.push(norms?);
        }
    }
    if let Some(graph) = graph {
        wiring::add_unit_impact(graph, &mut layers);
    }
    Ok(layers)
}

/// Runs of consecutive layers that fit in memory together. They have no effect on any result.
fn waves(store: &dyn LayerStore, with_init: bool, wanted: Wanted) -> Vec<Range<usize>> {
    let budget = BYTES_PER_THREAD * rayon::current_num_threads();
    let mut waves: Vec<Range<usize>> = Vec::new();
    let mut held = 0;
    for index in 0..store.count() {
        let shape = store.shape(index);
        let weights = size_of::<f32>() * shape.iter().product::<usize>();
        let bytes = weights * (1 + usize::from(with_init) + usize::from(wanted.diagnosis))
            + spectrum::working_bytes(shape, wanted);
        match waves.last_mut() {
            Some(wave) if held + bytes <= budget => (wave.end, held) = (index + 1, held + bytes),
            _ => {
                waves.push(index..index + 1);
                held = bytes;
            }
        }
    }
    waves
}

/// One layer in its place.
struct Visit<'a> {
    layer: &'a Layer,
    start: Option<&'a Layer>,
    /// Of what an adapter added. They are of the layer itself, if that `is_update`.
    factors: Option<[Layer; 2]>,
    is_update: bool,
    index: usize,
    last: bool,
    graph: Option<&'a Graph>,
    observer: &'a dyn Observer,
}

impl Visit<'_> {
    fn norms(&self, wanted: Wanted) -> Result<LayerNorms> {
        let Self { layer, start, .. } = *self;
        if let Some(start) = start.filter(|start| start.shape != layer.shape) {
            bail!(
                "layer {:?} has shape {:?}, but its initial weights have shape {:?}",
                layer.name,
                layer.shape,
                start.shape
            );
        }
        let entries = Entries::of(layer, start)?;
        let is_matrix = layer.shape.len() == 2;
        let wants_upper = wanted.upper && is_matrix && self.graph.is_some();
        let wants_spectrum = wanted.spectrum || wants_upper || (wanted.power_law && is_matrix);
        let own_factors = self.factors.as_ref().filter(|_| self.is_update);
        let oversize =
            spectrum::oversize(layer, wanted).filter(|_| wants_spectrum && own_factors.is_none());
        let spectrum = || match own_factors {
            Some(factors) => Spectrum::of_product(factors),
            None => when(wants_spectrum, || Spectrum::of(layer, wanted, self.observer)),
        };
        let others = || {
            let update =
                when(wanted.diagnosis && entries.distance() > Some(0.0), || self.update(wanted));
            (self.norms_of_start(wanted, &update), update, self.true_norm(wanted))
        };
        let (spectrum, ((spectral_distance, init_spectral), update, true_norm)) =
            rayon::join(spectrum, others);
        let spectral_reshaped = match &spectrum {
            Ok(spectrum) => Ok(spectrum.largest()),
            Err(_) => when(wanted.spectral, || top::spectral_norm(layer, None, self.observer)),
        };
        let upper =
            when(wants_upper, || top::upper(layer, self.last, spectrum.as_ref()?, self.observer));
        let pooled = when(wanted.power_law, || match is_matrix {
            true => Ok(spectrum.as_ref()?.eigenvalues().to_vec()),
            false => spectrum::pooled_slices(layer, wanted, self.observer),
        });
        let power_law = pooled.clone().and_then(|values| PowerLaw::fit(&values));
        let (power_law_interval, against_noise) = rayon::join(
            || {
                power_law
                    .as_ref()
                    .ok()
                    .filter(|_| wanted.diagnosis)?
                    .interval(pooled.as_ref().ok()?)
            },
            || {
                when(wanted.diagnosis && !self.is_update, || {
                    AgainstNoise::of(layer, spectrum.as_ref()?, wanted, self.observer)
                })
            },
        );
        // An interruption surfaces above as a reason, which must not be recorded as one.
        self.observer.check()?;
        Ok(LayerNorms {
            name: layer.name.clone(),
            shape: layer.shape.clone(),
            parameters: layer.parameters(),
            frobenius: entries.frobenius(),
            l1_inf: entries.l1_inf(),
            l3_1_5: entries.l3_1_5(),
            bias: layer.bias.as_deref().map(|bias| entries::distance(bias, &[])),
            distance: entries.distance(),
            l2_1_distance: entries.moves().map(|moves| moves.iter().sum()),
            bias_distance: start.map(|start| entries::distance(biases(layer), biases(start))),
            unit_capacity: entries.moves().filter(|_| !self.last),
            unit_impact: None,
            spectral: true_norm.unwrap_or_else(|| spectral_reshaped.clone()),
            spectral_reshaped,
            spectral_distance,
            init_spectral,
            spectrum,
            upper,
            power_law,
            power_law_interval,
            against_noise,
            start_frobenius: start.map(|start| entries::distance(&start.weight, &[])),
            update,
            is_update: self.is_update,
            empty_units: entries.empty_rows(),
            column_squares: entries.column_squares,
            oversize,
        })
    }

    /// The operator norm, if this layer is a convolution in a known graph.
    fn true_norm(&self, wanted: Wanted) -> Option<Known<f64>> {
        let is_convolution = self.graph.is_some() && self.layer.shape.len() > 2;
        is_convolution.then(|| when(wanted.spectral, || self.operator_norm(self.layer, None)))
    }

    fn update(&self, wanted: Wanted) -> Known<Spectrum> {
        let start = self.start.ok_or("the initial weights are unknown")?;
        let weight: Vec<f32> =
            self.layer.weight.iter().zip(&start.weight).map(|(a, b)| a - b).collect();
        // The start may be another than the adapter's base, and the change then more than its own.
        let square = entries::distance(&weight, &[]).powi(2);
        let is_all = |it: &Spectrum| (it.schatten(2.0).powi(2) - square).abs() < 1e-5 * square;
        let adapters =
            self.factors.as_ref().and_then(|it| Spectrum::of_product(it).ok()).filter(is_all);
        adapters.map_or_else(
            || Spectrum::of(&Layer { weight, ..self.layer.outline() }, wanted, self.observer),
            Ok,
        )
    }

    /// The operator norms of W − W⁰ and of W⁰.
    fn norms_of_start(&self, wanted: Wanted, update: &Known<Spectrum>) -> (Known<f64>, Known<f64>) {
        let start = || self.start.ok_or("the initial weights are unknown; give --init");
        let is_matrix = self.graph.is_none() || self.layer.shape.len() == 2;
        (
            when(wanted.spectral_distance, || match update {
                Ok(update) if is_matrix => Ok(update.largest()),
                _ => self.operator_norm(self.layer, Some(start()?)),
            }),
            when(wanted.init_spectral && self.index == 0, || self.operator_norm(start()?, None)),
        )
    }

    /// The norm of `layer − less`, put in this layer's place.
    fn operator_norm(&self, layer: &Layer, less: Option<&Layer>) -> Known<f64> {
        match self.graph.filter(|_| layer.shape.len() > 2) {
            Some(graph) => operator::norm(graph, self.index, layer, less, self.observer),
            None => top::spectral_norm(layer, less, self.observer),
        }
    }
}

fn biases(layer: &Layer) -> &[f32] {
    layer.bias.as_deref().unwrap_or_default()
}

fn when<T>(wanted: bool, compute: impl FnOnce() -> Known<T>) -> Known<T> {
    if wanted { compute() } else { Err("it was not asked for".to_owned()) }
}
