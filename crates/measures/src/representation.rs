//! How consistent the network is within a class, and how well its first layer separates classes.

use gengap_core::backend::Batch;
use gengap_core::margin;
use gengap_core::random::{Rng, permutation, stream};

use crate::Invariance::{LayerRescaling, OutputScaling, Permutation, UnitRescaling};
use crate::lanczos::add_scaled;
use crate::probe::{Mean, Worker, Workers, affordable, labels};
use crate::{Computed, Context, Cost, Finding, Measure, Need, Shared, skip};

const SOURCE: &str = "Natekar and Sharma 2020, \"Representation Based Complexity Measures for \
    Predicting Generalization in Deep Learning\" (arXiv 2012.02775)";
/// In multiply-adds, for each measure.
const BUDGET: f64 = 5e11;
const POOL: usize = 4;
/// The most numbers that the classes' centroids may hold.
const MAX_CENTROID_VALUES: usize = 1 << 27;

const FAMILY: Measure = Measure {
    source: SOURCE,
    needs: &[Need::Classes],
    cost: Cost::Costly,
    ..Measure::in_family("Representations")
};

pub(crate) const MEASURES: &[Measure] = &[
    Measure {
        id: "mixup_error",
        summary: "Error halfway between two training examples of one class",
        formula: "the mean over classes of the error on (x + x′)/2, over pairs of distinct \
                  training examples of that class",
        notes: "The source's label-wise mixup. A class with too many pairs gets a random \
                sample of them, and the value a standard error.",
        invariances: &[Permutation, UnitRescaling, OutputScaling],
        compute: |context| Ok(context.shared::<Mixup>()?.times(1.0)),
        ..FAMILY
    },
    Measure {
        id: "davies_bouldin",
        summary: "How much the classes overlap after the first layer",
        formula: "the mean over classes i of max_{j≠i} (S_i + S_j)/‖μ_i − μ_j‖, where μ_i is the \
                  centroid of class i's first-layer activations and S_i their mean distance \
                  from it",
        notes: "Images of activations are max-pooled 4 × 4 first, as in the source. Its code \
                averages the index over batches of 120 examples; this takes them together.",
        invariances: &[Permutation, LayerRescaling, OutputScaling],
        compute: |context| {
            let Overlap { index, examples } = *context.shared::<Overlap>()?;
            Ok(Finding::of(index).detail("examples", examples))
        },
        ..FAMILY
    },
    Measure {
        id: "mixup_davies_bouldin",
        summary: "The winner of the NeurIPS 2020 competition on predicting generalization",
        formula: "davies_bouldin·mixup_error",
        invariances: &[Permutation, LayerRescaling, OutputScaling],
        compute: |context| Ok(context.shared::<Mixup>()?.times(context.shared::<Overlap>()?.index)),
        ..FAMILY
    },
];

/// The examples of each class, out of `examples`.
fn by_class(
    examples: impl Iterator<Item = usize>,
    labels: &[u32],
    classes: usize,
) -> Vec<Vec<usize>> {
    let mut members = vec![Vec::new(); classes];
    examples.for_each(|example| members[labels[example] as usize].push(example));
    members
}

struct Mixup {
    error: f64,
    /// `None` where every pair was tried.
    standard_error: Option<f64>,
    pairs: usize,
}

impl Mixup {
    fn times(&self, factor: f64) -> Finding {
        let finding = Finding::of(factor * self.error).detail("pairs", self.pairs);
        finding.standard_error(factor * self.standard_error.unwrap_or(f64::NAN))
    }
}

impl Shared for Mixup {
    fn compute(context: &Context) -> Computed<Self> {
        let backend = context.backend()?;
        let labels = labels(backend.targets())?;
        let mut classes = by_class(0..labels.len(), labels, context.classes()?);
        classes.retain(|members| members.len() > 1);
        if classes.is_empty() {
            return skip("no class has two training examples");
        }
        // A good network errs on few midpoints, so it takes many to see how few.
        let each =
            (affordable(BUDGET, backend.forward_cost(), [4096, 200_000]) / classes.len()).max(8);
        let mut workers = context.workers("mixup")?;
        workers.expect(classes.len());
        let (mut error, mut variance, mut total) = (0.0, None, 0);
        for (index, members) in classes.iter().enumerate() {
            let (count, label) = (members.len(), labels[members[0]] as usize);
            let is_sample = count * (count - 1) / 2 > each;
            let mut stream = stream(context.options.seed, "mixup", index as u64);
            let mut pair = |_| {
                let first = stream.random_range(0..count);
                [first, (first + stream.random_range(1..count)) % count]
            };
            let pairs: Vec<[usize; 2]> = match is_sample {
                true => (0..each).map(&mut pair).collect(),
                false => (0..count).flat_map(|i| (0..i).map(move |j| [i, j])).collect(),
            };
            let batches: Vec<_> = pairs.chunks(workers.batch()).collect();
            let work = |worker: &mut Worker, job: usize| {
                let pairs = Vec::from_iter(batches[job].iter().map(|it| it.map(|at| members[at])));
                let outputs = worker.evaluator.forward(None, Batch::Midpoints(&pairs))?;
                let rows = outputs.chunks(backend.outputs());
                Ok(Vec::from_iter(rows.map(|outputs| margin(outputs, label) > 0.0)))
            };
            let mut mean = Mean::default();
            workers.run(batches.len(), work, |_, right| {
                right.iter().for_each(|right| mean.add(f64::from(!right)))
            })?;
            (error, total) = (error + mean.value, total + pairs.len());
            if is_sample {
                *variance.get_or_insert(0.0) += mean.standard_error().powi(2);
            }
        }
        let count = classes.len() as f64;
        let standard_error = variance.map(|variance: f64| variance.sqrt() / count);
        Ok(Self { error: error / count, standard_error, pairs: total })
    }
}

struct Overlap {
    index: f64,
    examples: usize,
}

impl Shared for Overlap {
    fn compute(context: &Context) -> Computed<Self> {
        let backend = context.backend()?.first_layer(POOL)?;
        let (labels, width, count) =
            (labels(backend.targets())?, backend.outputs(), context.classes()?);
        if width.saturating_mul(count) > MAX_CENTROID_VALUES {
            return skip(format_args!("{count} centroids of {width} activations are too large"));
        }
        let cost = 2.0 * backend.forward_cost();
        let examples = affordable(BUDGET, cost, [4096.max(16 * count), labels.len()]);
        let order = permutation(labels.len(), &mut stream(context.options.seed, "overlap", 0));
        let mut classes = by_class(order.into_iter().take(examples), labels, count);
        classes.retain(|members| !members.is_empty());
        if classes.len() < 2 {
            return skip("needs training examples of two classes");
        }
        let mut workers =
            Workers::new("class overlap", &*backend, context.observer, context.budget)?;
        workers.expect(2 * classes.len());
        let mut clusters = Vec::new();
        for members in &classes {
            let (batches, share) =
                (Vec::from_iter(members.chunks(workers.batch())), 1.0 / members.len() as f64);
            let run = |worker: &mut Worker, job: usize| worker.forward(None, batches[job]);
            let (mut centroid, mut spread) = (vec![0.0; width], 0.0);
            workers.run(batches.len(), run, |worker, ()| {
                worker.outputs.chunks(width).for_each(|row| add_scaled(&mut centroid, share, row));
            })?;
            workers.run(batches.len(), run, |worker, ()| {
                spread += share
                    * worker.outputs.chunks(width).map(|row| apart(row, &centroid)).sum::<f64>();
            })?;
            clusters.push((centroid, spread));
        }
        let mut worst = vec![0.0_f64; clusters.len()];
        for (i, (centroid, spread)) in clusters.iter().enumerate() {
            context.observer.check()?;
            for (j, (other, other_spread)) in clusters[..i].iter().enumerate() {
                let ratio = (spread + other_spread) / apart(centroid, other);
                if !ratio.is_finite() {
                    return skip("two classes have the same centroid after the first layer");
                }
                (worst[i], worst[j]) = (worst[i].max(ratio), worst[j].max(ratio));
            }
        }
        Ok(Self { index: worst.iter().sum::<f64>() / worst.len() as f64, examples })
    }
}

fn apart<T: Copy + Into<f64>>(point: &[T], centre: &[f64]) -> f64 {
    point.iter().zip(centre).map(|(&x, centre)| (x.into() - centre).powi(2)).sum::<f64>().sqrt()
}

#[cfg(test)]
mod tests {
    use crate::probe::cases::{Case, assert_close, assert_covers, dense};

    #[test]
    fn values_match_pytorch_and_scikit_learn() {
        for case in Case::all_stored() {
            let (error, index) = (case.wanted("mixup_error"), case.wanted("davies_bouldin"));
            assert_close(case.value("mixup_error"), error, 1e-12);
            assert_close(case.value("davies_bouldin"), index, 1e-6);
            assert_close(case.value("mixup_davies_bouldin"), error * index, 1e-6);
        }
    }

    #[test]
    fn sampled_pairs_find_the_midpoints_that_cross_the_other_class() {
        // |x₁| − x₂ is positive on the second class, (±2, 1), but not on its midpoint (0, 1).
        let layers = vec![dense(3, &[1.0, 0.0, -1.0, 0.0, 0.0, 1.0]), dense(1, &[1.0, 1.0, -1.0])];
        let case =
            Case::chain(layers, vec![2.0, 1.0, -2.0, 1.0, 0.0, 3.0], vec![1, 1, 0]).repeated(300);
        assert_covers(&case.measure("mixup_error"), 0.5 * 300.0 / 599.0);
    }
}
