//! A convolution's three products, read straight from the planes.

use gengap_kernels::{Axis, Operand, Start, Target, Team, product};

use super::patches::{Patch, patches};
use crate::model::Window;

/// Its weights, and their gradient, are PyTorch's transposed: `[channel][tap][filter]`.
pub struct Convolution {
    groups: usize,
    taps: usize,
    input: Side,
    output: Side,
    positions: usize,
    forward: Vec<Patch>,
    backward: Vec<Patch>,
}

/// The channels of the input or of the output.
#[derive(Clone, Copy)]
struct Side {
    channels: usize,
    in_group: usize,
}

impl Side {
    /// A row for each example at each of `positions`.
    fn rows(self, examples: usize, positions: &[u32]) -> Axis<'_> {
        Axis::run(examples, self.channels).in_blocks(positions, examples * self.channels)
    }

    /// For each of the patch's rows, one group's channels under each of its taps.
    fn gathered<'a>(
        self,
        planes: &'a [f32],
        examples: usize,
        group: usize,
        patch: &'a Patch,
    ) -> Operand<'a> {
        Operand {
            values: &planes[group * self.in_group..],
            rows: self.rows(examples, &patch.origins),
            columns: Axis::run(self.in_group, 1).in_blocks(&patch.shifts, examples * self.channels),
        }
    }

    fn target<'a>(
        self,
        planes: &'a mut [f32],
        examples: usize,
        group: usize,
        patch: &'a Patch,
    ) -> Target<'a> {
        Target {
            values: &mut planes[group * self.in_group..],
            rows: self.rows(examples, &patch.targets),
        }
    }
}

impl Convolution {
    pub fn new(window: Window, groups: usize, from: &[usize], to: &[usize]) -> Self {
        let side = |channels: usize| Side { channels, in_group: channels / groups };
        let [forward, backward] = patches(window, [from[1], from[2]], [to[1], to[2]]);
        Self {
            groups,
            taps: window.kernel[0] * window.kernel[1],
            input: side(from[0]),
            output: side(to[0]),
            positions: to[1] * to[2],
            forward,
            backward,
        }
    }

    /// The number of positions in the output.
    pub fn positions(&self) -> usize {
        self.positions
    }

    /// In the weights, a row for each channel under each of the patch's taps.
    fn weight_rows<'a>(&self, patch: &'a Patch) -> Axis<'a> {
        let filters = self.output.channels;
        Axis::run(self.input.in_group, self.taps * filters).in_blocks(&patch.taps, filters)
    }

    fn parts<'a>(
        &self,
        patches: &'a [Patch],
    ) -> impl Iterator<Item = (usize, &'a Patch)> + use<'a> {
        (0..self.groups).flat_map(move |group| patches.iter().map(move |patch| (group, patch)))
    }

    pub fn multiply(
        &self,
        team: &Team,
        examples: usize,
        weights: &[f32],
        input: &[f32],
        start: Start<'_>,
        out: &mut [f32],
    ) {
        let filters = self.output.in_group;
        for (group, patch) in self.parts(&self.forward) {
            let weights = Operand {
                values: &weights[group * filters..],
                rows: self.weight_rows(patch),
                columns: Axis::run(filters, 1),
            };
            let start = match start {
                Start::Row(bias) => Start::Row(&bias[group * filters..][..filters]),
                other => other,
            };
            let input = self.input.gathered(input, examples, group, patch);
            product(team, input, weights, start, self.output.target(out, examples, group, patch));
        }
    }

    pub fn vjp(
        &self,
        team: &Team,
        examples: usize,
        weights: &[f32],
        gradient: &[f32],
        out: &mut [f32],
    ) {
        let filters = self.output.channels;
        for (group, patch) in self.parts(&self.backward) {
            let weights = Operand {
                values: &weights[group * self.output.in_group..],
                rows: Axis::run(self.output.in_group, 1).in_blocks(&patch.taps, filters),
                columns: Axis::run(self.input.in_group, self.taps * filters),
            };
            let gradient = self.output.gathered(gradient, examples, group, patch);
            let target = self.input.target(out, examples, group, patch);
            product(team, gradient, weights, Start::Zero, target);
        }
    }

    pub fn add_gradient(
        &self,
        team: &Team,
        examples: usize,
        input: &[f32],
        gradient: &[f32],
        sums: &mut [f32],
    ) {
        let in_group = self.output.in_group;
        for (group, patch) in self.parts(&self.forward) {
            let input = self.input.gathered(input, examples, group, patch).transposed();
            let gradient = Operand {
                values: &gradient[group * in_group..],
                rows: self.output.rows(examples, &patch.targets),
                columns: Axis::run(in_group, 1),
            };
            let target =
                Target { values: &mut sums[group * in_group..], rows: self.weight_rows(patch) };
            product(team, input, gradient, Start::Target, target);
        }
    }
}
