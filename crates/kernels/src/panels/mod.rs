//! A dense ReLU layer laid out for training.
//!
//! Weights are stored in × out, in panels of a few vectors of outputs. Both passes visit only the
//! inputs that are not zero: most pixels and about half of all ReLU outputs are, and each such zero
//! spares the forward product, the weights' gradient and the input's gradient alike. The backward
//! pass forms a row's gradient in registers and updates it there, so no gradient is ever stored
//! and each weight is read twice and written once in a step. A batch with few zeros takes the same
//! two passes in tiles.

mod activations;
mod backward;
mod dense;
mod forward;
mod packed;
mod planes;

pub use activations::Activations;
use activations::WORD;
use dense::Dense;

use crate::buffer::{Parted, with_scratch};
use crate::team::share;
use crate::{Buffer, Kernel, Team, Update, transpose};

/// The widest panel, in values.
const MOST_PANEL: usize = 128;
/// The backward pass takes about this many input values through every panel before the next, so
/// that they and their gradients stay in the second-level cache.
const BAND: usize = 1 << 16;

#[derive(Clone, Copy, Debug)]
struct Layout {
    inputs: usize,
    outputs: usize,
    /// A panel's width in vectors, and in values.
    vectors: usize,
    width: usize,
}

impl Layout {
    fn panels(&self) -> usize {
        self.outputs.div_ceil(self.width)
    }

    /// Where the row of one input starts in a panel.
    fn offset(&self, panel: usize, input: usize) -> usize {
        (panel * self.inputs + input) * self.width
    }

    /// Whether tiles that skip nothing are the faster. A visit to a nonzero value costs about half
    /// as much again as its place in a tile, but only a fifth more in AVX2's widest panels.
    fn is_dense(&self, input: &Activations) -> bool {
        let sixths = if (self.vectors, self.width) == (8, 64) { 5 } else { 4 };
        6 * input.nonzeros() > sixths * input.examples() * self.inputs
    }

    fn len(&self) -> usize {
        self.offset(self.panels(), 0)
    }
}

/// A dense layer's weights, without its bias, and the optimizer's moments of them.
#[derive(Debug)]
pub struct PanelLayer {
    kernel: Kernel,
    layout: Layout,
    weights: Buffer,
    moments: Buffer,
}

impl PanelLayer {
    /// All zeros, with room for `moments` numbers beside each weight.
    pub fn new(inputs: usize, outputs: usize, moments: usize) -> Self {
        Self::on(Kernel::current(), inputs, outputs, moments)
    }

    fn on(kernel: Kernel, inputs: usize, outputs: usize, moments: usize) -> Self {
        // A visit to a row costs about two vectors' worth of work beyond its own vectors.
        let cost = |vectors: &usize| outputs.div_ceil(vectors * kernel.width()) * (vectors + 2);
        let vectors = [2, 4, 8].into_iter().min_by_key(cost).unwrap_or(8);
        let layout = Layout { inputs, outputs, vectors, width: vectors * kernel.width() };
        let [weights, moments] = [1, moments].map(|copies| Buffer::zeros(copies * layout.len()));
        Self { kernel, layout, weights, moments }
    }

    /// Sets part 0, the weights, or a later part, a moment, from an out × in matrix.
    pub fn write(&mut self, part: usize, matrix: &[f32]) {
        let Layout { inputs, width, .. } = self.layout;
        let values = match part {
            0 => &mut self.weights[..],
            _ => &mut self.moments[(part - 1) * self.layout.len()..],
        };
        for (rows, panel) in matrix.chunks(width * inputs).zip(values.chunks_mut(width * inputs)) {
            transpose([rows.len() / inputs, inputs], (rows, inputs), (panel, width));
        }
    }

    /// A part, as in [`Self::write`], as an out × in matrix.
    pub fn read(&self, part: usize) -> Vec<f32> {
        let Layout { inputs, outputs, width, .. } = self.layout;
        let values = match part {
            0 => &self.weights[..],
            _ => &self.moments[(part - 1) * self.layout.len()..],
        };
        let mut matrix = vec![0.0; outputs * inputs];
        for (rows, panel) in matrix.chunks_mut(width * inputs).zip(values.chunks(width * inputs)) {
            transpose([inputs, rows.len() / inputs], (panel, width), (rows, inputs));
        }
        matrix
    }

    /// Frees the moments, once training is over.
    pub fn forget_moments(&mut self) {
        self.moments = Buffer::default();
    }

    /// `output = relu(input · weightsᵀ + bias)`.
    pub fn forward(
        &self,
        team: &Team,
        input: &mut Activations,
        bias: Option<&[f32]>,
        output: &mut Activations,
    ) {
        let (kernel, layout) = (self.kernel, self.layout);
        assert!(input.width() == layout.inputs && output.width() == layout.outputs);
        input.index(kernel);
        output.resize(input.examples());
        let shares = team.shares(input.nonzeros() * layout.outputs).min(layout.panels());
        let (dense, input, weights) = (layout.is_dense(input), &*input, &*self.weights);
        let (output_stride, output) = (output.stride(), Parted(output.values_mut().as_mut_ptr()));
        team.run(shares, &|task| {
            let panels = share(layout.panels(), shares, task);
            let sums = input.examples().max(dense::BLOCK) * layout.width;
            with_scratch(sums + input.nonzeros(), |scratch| {
                let (sums, packed) = scratch.split_at_mut(sums);
                let job = forward::Forward {
                    layout,
                    weights,
                    bias,
                    input,
                    output,
                    output_stride,
                    panels,
                    sums,
                    packed,
                };
                if dense { kernel.run(Dense(job)) } else { kernel.run(job) }
            });
        });
    }

    /// Updates the weights from the gradient in the layer's sums before ReLU. `input` is as
    /// [`Self::forward`] left it. With `needs_input_grad`, each of its nonzero values is replaced by the gradient
    /// in it, under the weights as they were: if the input came from a ReLU, the whole is then the
    /// gradient in the sums before it.
    pub fn backward(
        &mut self,
        team: &Team,
        input: &mut Activations,
        d_output: &Activations,
        update: Update,
        needs_input_grad: bool,
    ) {
        let (kernel, layout, examples) = (self.kernel, self.layout, input.examples());
        assert!(input.is_indexed() && input.width() == layout.inputs);
        assert!(d_output.width() == layout.outputs && d_output.examples() == examples);
        assert_eq!(self.moments.len(), update.moments() * layout.len());
        let (shares, dense) =
            (team.shares(input.nonzeros() * layout.outputs), layout.is_dense(input));
        let [weights, moments, values] = [&mut self.weights, &mut self.moments, input.values_mut()]
            .map(|part| Parted(part.as_mut_ptr()));
        let input = &*input;
        // An input's gradient sums over all panels, so then one thread must have them all.
        // Otherwise each thread keeps the panels that the forward pass left in its cache.
        let by_panel = !needs_input_grad && layout.panels().is_multiple_of(shares);
        let words = layout.inputs.div_ceil(WORD);
        let most_rows = (BAND / examples.max(1)).max(4 * WORD).next_multiple_of(WORD);
        team.run(shares, &|task| {
            let (panels, words) = match by_panel {
                true => (share(layout.panels(), shares, task), 0..words),
                false => (0..layout.panels(), share(words, shares, task)),
            };
            let end = layout.inputs.min(words.end * WORD);
            for first in (words.start * WORD..end).step_by(most_rows) {
                let (panels, rows) = (panels.clone(), first..end.min(first + most_rows));
                let scratch_len = if dense { dense::scratch_len } else { backward::scratch_len };
                with_scratch(scratch_len(layout, examples, rows.len()), |scratch| {
                    let job = backward::Backward {
                        layout,
                        weights,
                        moments,
                        update,
                        input,
                        values,
                        d_output,
                        needs_input_grad,
                        panels,
                        rows,
                        scratch,
                    };
                    if dense { kernel.run(Dense(job)) } else { kernel.run(job) }
                });
            }
        });
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::scrambled;

    fn filled(values: &[f32], width: usize) -> Activations {
        let mut activations = Activations::new(width, values.len() / width + 2);
        activations.resize(values.len() / width);
        activations
            .rows_mut()
            .zip(values.chunks(width))
            .for_each(|(row, from)| row.copy_from_slice(from));
        activations
    }

    fn assert_close(found: &[f32], wanted: impl Fn(usize) -> f64) {
        for (at, &found) in found.iter().enumerate() {
            assert!((f64::from(found) - wanted(at)).abs() < 2e-4, "{at}: {found} ≠ {}", wanted(at));
        }
    }

    #[test]
    fn a_step_matches_the_naive_sums_on_every_kernel_and_team() {
        let shapes = [(1, 1, 1), (5, 70, 33), (64, 130, 60), (131, 200, 250), (270, 301, 20)];
        for ((n, inputs, outputs), zeros) in shapes.into_iter().flat_map(|s| [(s, 2), (s, 11)]) {
            // With one zero in two the zeros are skipped, and with one in eleven they are not.
            let mut x = scrambled(n * inputs, 1);
            for (at, x) in x.iter_mut().enumerate() {
                *x = if ((at * 2_654_435_761) >> 13) % zeros == 1 { 0.0 } else { *x + 0.25 };
            }
            let w = scrambled(outputs * inputs, 2);
            let (d, bias, m) =
                (scrambled(n * outputs, 3), scrambled(outputs, 4), scrambled(w.len(), 5));
            let step = |kernel, threads, needs_input_grad: bool| {
                let (team, mut layer) =
                    (Team::new(threads), PanelLayer::on(kernel, inputs, outputs, 1));
                layer.write(0, &w);
                layer.write(1, &m);
                let (mut input, mut output) = (filled(&x, inputs), Activations::new(outputs, n));
                layer.forward(&team, &mut input, Some(&bias), &mut output);
                let update = Update::Momentum { rate: 0.5, decay: 0.25, momentum: 0.75 };
                assert!(n == 1 || layer.layout.is_dense(&input) == (zeros == 11));
                layer.backward(&team, &mut input, &filled(&d, outputs), update, needs_input_grad);
                let flat =
                    |activations: &Activations| activations.rows().flatten().copied().collect();
                [flat(&output), layer.read(0), layer.read(1), flat(&input)]
            };
            let times = |a: f32, b: f32| f64::from(a) * f64::from(b);
            let moment = |at: usize| {
                let terms = (0..n)
                    .map(|b| times(d[b * outputs + at / inputs], x[b * inputs + at % inputs]));
                terms.sum::<f64>() + times(0.25, w[at]) + times(0.75, m[at])
            };
            for kernel in Kernel::available() {
                let found = step(kernel, 1, true);
                assert_eq!(found, step(kernel, 3, true));
                assert_eq!(found[..3], step(kernel, 2, false)[..3]);
                assert_close(&found[0], |at| {
                    let (b, o) = (at / outputs, at % outputs);
                    let sum: f64 =
                        (0..inputs).map(|i| times(x[b * inputs + i], w[o * inputs + i])).sum();
                    (sum + f64::from(bias[o])).max(0.0)
                });
                assert_close(&found[1], |at| f64::from(w[at]) - 0.5 * moment(at));
                assert_close(&found[2], moment);
                assert_close(&found[3], |at| {
                    let (b, i) = (at / inputs, at % inputs);
                    let terms = (0..outputs).map(|o| times(d[b * outputs + o], w[o * inputs + i]));
                    if x[at] == 0.0 { 0.0 } else { terms.sum() }
                });
            }
        }
    }
}
