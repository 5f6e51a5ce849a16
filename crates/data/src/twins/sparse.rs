//! Twins among sparse rows, such as word counts and fingerprints, by the rare inputs that they share.

use gengap_core::Dataset;
use rayon::prelude::*;

use super::probes::{GROUPS, are_suspect, value_at};

const NARROWEST: usize = 64;
/// So many rows show each input's usual value, and how sparse the rows are.
const SAMPLE: usize = 63;
/// The largest share of a sparse row's inputs that are set.
const DENSEST: f32 = 0.12;
/// Twins have this Jaccard index at least, where each input weighs as its inverse document frequency.
const ALIKE: f32 = 0.6;
/// Beyond a small group, the index has fallen by this factor.
const FALL: f32 = 3.0;
/// What twins share is this many nats more surprising than the best match of independent inputs. Inputs
/// depend on one another, so this is generous.
const SURPRISE: f32 = 15.0;

/// Whether many probes have mostly the same rare inputs set as a few other rows, and not as the rest.
pub(super) fn share_rare_inputs(probes: &Dataset, others: Option<&Dataset>) -> bool {
    let (among, width) = (others.unwrap_or(probes), probes.width());
    let count = among.examples();
    if width < NARROWEST || count < 2 * GROUPS || among.width() != width || among.shape().len() > 1
    {
        return false;
    }
    let Some(usual) = usual_values(among) else { return false };
    let set = |data: &Dataset, row: usize| {
        Vec::from_iter((0..width).filter(|&at| value_at(data, row * width + at) != usual[at]))
    };
    let mut holders = vec![Vec::new(); width];
    for row in 0..count {
        set(among, row).into_iter().for_each(|at| holders[at].push(row as u32));
    }
    let weights =
        Vec::from_iter(holders.iter().map(|it| ((count + 1) as f32 / (it.len() + 1) as f32).ln()));
    let mut totals = vec![0.0; count];
    for (rows, weight) in holders.iter().zip(&weights) {
        rows.iter().for_each(|&row| totals[row as usize] += weight);
    }
    are_suspect(probes, |&probe| {
        let (mut shared, mut own) = (vec![0.0_f32; count], 0.0);
        for at in set(probes, probe) {
            holders[at].iter().for_each(|&row| shared[row as usize] += weights[at]);
            own += weights[at];
        }
        let index = |row: usize| shared[row] / (own + totals[row] - shared[row]).max(1.0);
        let mut indices = Vec::from_iter((0..count).map(index));
        let beyond = *indices.select_nth_unstable_by(count / GROUPS + 6, |a, b| b.total_cmp(a)).1;
        // Exact copies are judged elsewhere.
        let differs = |row: usize| {
            (0..width)
                .any(|at| value_at(among, row * width + at) != value_at(probes, probe * width + at))
        };
        (0..count).any(|row| {
            shared[row] > SURPRISE + (count as f32).ln()
                && index(row) >= ALIKE.max(FALL * beyond)
                && differs(row)
        })
    })
}

/// Each input's median, which is what 0 became in any standardization, if most cells have it.
fn usual_values(data: &Dataset) -> Option<Vec<f32>> {
    let (count, width) = (data.examples(), data.width());
    let column = |at: usize| {
        let mut some: [f32; SAMPLE] =
            std::array::from_fn(|row| value_at(data, row * count / SAMPLE * width + at));
        let median = *some.select_nth_unstable_by(SAMPLE / 2, f32::total_cmp).1;
        (median, some.iter().filter(|&&it| it != median).count())
    };
    let (usual, set): (Vec<f32>, Vec<usize>) = (0..width).into_par_iter().map(column).unzip();
    (set.iter().sum::<usize>() as f32 <= DENSEST * (SAMPLE * width) as f32).then_some(usual)
}

#[cfg(test)]
mod tests {
    use gengap_core::random::{Rng, stream};
    use gengap_core::{Inputs, Targets};

    use super::*;

    /// Texts of 20 words by Zipf's law, each of whose `copies` lacks another word. Absent words are `blank`.
    fn counts(seed: u64, copies: usize, blank: f32) -> Dataset {
        let (mut stream, mut values) = (stream(seed, "texts", 0), Vec::new());
        for _ in 0..600 / copies {
            let words = [(); 20].map(|()| 800_f32.powf(stream.random()) as usize - 1);
            for left_out in 0..copies {
                let mut row = [blank; 800];
                (0..20).filter(|&at| at != left_out).for_each(|at| row[words[at]] += 1.0);
                values.extend(row);
            }
        }
        let targets = Targets::Values { values: vec![0.0; 600], width: 1 };
        Dataset::new(vec![800], Inputs::Floats(values), targets).unwrap()
    }

    #[test]
    fn edited_texts_are_twins_as_word_counts_and_others_are_not() {
        for (seed, blank) in (0..6).zip([0.0, -0.2].into_iter().cycle()) {
            let (plain, edited) = (counts(seed, 1, blank), counts(seed, 3, blank));
            assert!(share_rare_inputs(&edited, None) && share_rare_inputs(&edited, Some(&plain)));
            assert!(!share_rare_inputs(&plain, None));
            assert!(!share_rare_inputs(&counts(seed + 99, 1, blank), Some(&plain)));
        }
    }
}
