//! Max and mean pooling, plane by plane.

use std::ops::Range;

use gengap_kernels::Team;
use gengap_kernels::pointwise::{add_scaled, add_where, keep_greater};

use crate::model::{Pooling, Window};

pub struct Pool {
    pooling: Pooling,
    channels: usize,
    taps: usize,
    /// The input positions under each output position.
    sources: Vec<Vec<u32>>,
    /// For each output position, what a mean takes of each of those.
    shares: Vec<f32>,
    /// The output positions over each input position.
    targets: Vec<Vec<u32>>,
    /// For each output value, the input position that it came from: the first, on a tie.
    winners: Vec<u32>,
}

impl Pool {
    pub fn new(pooling: Pooling, window: Window, from: &[usize], to: &[usize]) -> Self {
        let along = |axis: usize, at: usize| {
            (0..window.kernel[axis])
                .filter_map(move |tap| window.source(axis, at, tap, from[axis + 1]))
        };
        let under = |at: usize| {
            let row = |y: usize| along(1, at % to[2]).map(move |x| (y * from[2] + x) as u32);
            along(0, at / to[2]).flat_map(row).collect()
        };
        let sources: Vec<Vec<u32>> = (0..to[1] * to[2]).map(under).collect();
        let mut targets = vec![Vec::new(); from[1] * from[2]];
        for (target, sources) in sources.iter().enumerate() {
            sources.iter().for_each(|&source| targets[source as usize].push(target as u32));
        }
        let share = |at: usize| {
            1.0 / pooling.divisor(&window, [from[1], from[2]], [at / to[2], at % to[2]]) as f32
        };
        Self {
            pooling,
            channels: from[0],
            taps: window.kernel[0] * window.kernel[1],
            shares: (0..sources.len()).map(share).collect(),
            sources,
            targets,
            winners: Vec::new(),
        }
    }

    pub fn forward(&mut self, team: &Team, examples: usize, input: &[f32], out: &mut [f32]) {
        if self.pooling != Pooling::Max {
            return self.jvp(examples, input, out);
        }
        let len = examples * self.channels;
        self.winners.resize(out.len(), 0);
        let values = out.len() * self.taps;
        let planes = out.chunks_exact_mut(len).zip(self.winners.chunks_exact_mut(len));
        team.for_each(values, planes.zip(&self.sources), |((best, winners), sources)| {
            best.copy_from_slice(&input[plane(sources[0] as usize, len)]);
            winners.fill(sources[0]);
            for &source in &sources[1..] {
                keep_greater(&input[plane(source as usize, len)], source, best, winners);
            }
        });
    }

    pub fn jvp(&self, examples: usize, tangent: &[f32], out: &mut [f32]) {
        let len = examples * self.channels;
        for (target, (out, sources)) in out.chunks_exact_mut(len).zip(&self.sources).enumerate() {
            out.fill(0.0);
            for &source in sources {
                self.pass(target, source, &tangent[plane(source as usize, len)], out);
            }
        }
    }

    pub fn vjp(&self, team: &Team, examples: usize, gradient: &[f32], out: &mut [f32]) {
        let len = examples * self.channels;
        let (values, planes) = (out.len(), out.chunks_exact_mut(len).zip(&self.targets));
        team.for_each(values, planes.zip(0..), |((out, targets), source)| {
            out.fill(0.0);
            for &target in targets {
                self.pass(target as usize, source, &gradient[plane(target as usize, len)], out);
            }
        });
    }

    /// Adds `values`, weighted by how much of `source` reaches `target`, to `out`.
    fn pass(&self, target: usize, source: u32, values: &[f32], out: &mut [f32]) {
        match self.pooling {
            Pooling::Max => add_where(&self.winners[plane(target, out.len())], source, values, out),
            _ => add_scaled(self.shares[target], values, out),
        }
    }
}

fn plane(position: usize, len: usize) -> Range<usize> {
    position * len..(position + 1) * len
}
