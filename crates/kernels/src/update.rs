//! The optimizers' rules, with PyTorch's conventions.

use crate::Kernel;
use crate::dispatch::Job;
use crate::lanes::Lanes;

/// A dead unit's momentum decays for ever, and denormal numbers are slow on some CPUs. Flushing
/// here leaves the caller's floating-point mode alone.
const LEAST_MOMENT: f32 = 1e-30;

/// One step's rule. `decay · weight` is added to the gradient first.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Update {
    Sgd {
        rate: f32,
        decay: f32,
    },
    Momentum {
        rate: f32,
        decay: f32,
        momentum: f32,
    },
    /// `rate` and `epsilon` already carry the correction of the moments' bias.
    Adam {
        rate: f32,
        decay: f32,
        epsilon: f32,
    },
}

impl Update {
    const BETAS: [f64; 2] = [0.9, 0.999];

    /// Adam's rule at `step`, counted from 1.
    pub fn adam(rate: f64, decay: f64, step: u64) -> Self {
        let [first, second] = Self::BETAS.map(|beta| 1.0 - beta.powf(step as f64));
        Self::Adam {
            rate: (rate * second.sqrt() / first) as f32,
            decay: decay as f32,
            epsilon: (1e-8 * second.sqrt()) as f32,
        }
    }

    /// How many numbers it remembers for each weight.
    pub fn moments(self) -> usize {
        match self {
            Self::Sgd { .. } => 0,
            Self::Momentum { .. } => 1,
            Self::Adam { .. } => 2,
        }
    }

    /// Moves `weights`. `moments` holds [`Self::moments`] copies of their length.
    pub fn apply(self, gradient: &[f32], weights: &mut [f32], moments: &mut [f32]) {
        assert!(gradient.len() == weights.len() && moments.len() == self.moments() * weights.len());
        Kernel::current().run(Apply { update: self, gradient, weights, moments });
    }

    /// Moves a row of whole vectors, with the rule chosen once for all of them.
    ///
    /// # Safety
    /// As for [`Self::step`], for each vector, and the row's weights must be ours to write.
    #[inline(always)]
    pub(crate) unsafe fn step_row<L: Lanes, const VECTORS: usize>(
        self,
        gradient: [L; VECTORS],
        weights: *mut f32,
        (moments, apart): (*mut f32, usize),
    ) {
        macro_rules! row {
            () => {
                for (vector, gradient) in gradient.into_iter().enumerate() {
                    let [weights, moments] =
                        [weights, moments].map(|it| it.wrapping_add(vector * L::WIDTH));
                    // SAFETY: the caller's promise.
                    unsafe {
                        self.step(L::load(weights), gradient, (moments, apart), L::WIDTH)
                            .store(weights)
                    };
                }
            };
        }
        // Each arm is compiled for its own rule.
        match self {
            Self::Sgd { .. } => row!(),
            Self::Momentum { .. } => row!(),
            Self::Adam { .. } => row!(),
        }
    }

    /// The new weights of one vector. Its moments lie `moments_apart` from each other.
    ///
    /// # Safety
    /// `lanes` values of each moment that the rule uses must be readable and writable.
    #[inline(always)]
    pub(crate) unsafe fn step<L: Lanes>(
        self,
        weights: L,
        gradient: L,
        (moments, moments_apart): (*mut f32, usize),
        lanes: usize,
    ) -> L {
        let (Self::Sgd { rate, decay }
        | Self::Momentum { rate, decay, .. }
        | Self::Adam { rate, decay, .. }) = self;
        let gradient = weights.mul_add(L::splat(decay), gradient);
        // SAFETY: the caller's promise.
        let direction = unsafe {
            match self {
                Self::Sgd { .. } => gradient,
                Self::Momentum { momentum, .. } => remember(moments, lanes, momentum, gradient),
                Self::Adam { epsilon, .. } => {
                    let [first, second] = Self::BETAS;
                    let fresh = gradient.mul(L::splat((1.0 - first) as f32));
                    let mean = remember(moments, lanes, first as f32, fresh);
                    let fresh = gradient.mul(gradient).mul(L::splat((1.0 - second) as f32));
                    let square = remember(moments.add(moments_apart), lanes, second as f32, fresh);
                    mean.div(square.sqrt().add(L::splat(epsilon)))
                }
            }
        };
        direction.mul_add(L::splat(-rate), weights)
    }
}

/// `moment = kept · moment + fresh`.
///
/// # Safety
/// `lanes` values must be readable and writable at `moment`.
#[inline(always)]
unsafe fn remember<L: Lanes>(moment: *mut f32, lanes: usize, kept: f32, fresh: L) -> L {
    // SAFETY: the caller's promise.
    unsafe {
        let new = L::load_first(moment, lanes).mul_add(L::splat(kept), fresh);
        let new = new.flush_below(L::splat(LEAST_MOMENT));
        new.store_first(moment, lanes);
        new
    }
}

struct Apply<'a> {
    update: Update,
    gradient: &'a [f32],
    weights: &'a mut [f32],
    moments: &'a mut [f32],
}

impl Job for Apply<'_> {
    type Output = ();

    #[inline(always)]
    fn run<L: Lanes>(self) {
        let count = self.weights.len();
        for at in (0..count).step_by(L::WIDTH) {
            let lanes = L::WIDTH.min(count - at);
            // SAFETY: `Update::apply` checked the lengths, and `lanes` stops at their end.
            unsafe {
                let weights = self.weights.as_mut_ptr().add(at);
                let gradient = L::load_first(self.gradient.as_ptr().add(at), lanes);
                let moments = (self.moments.as_mut_ptr().wrapping_add(at), count);
                let new = self.update.step(L::load_first(weights, lanes), gradient, moments, lanes);
                new.store_first(weights, lanes);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn two_steps(kernel: Kernel, rule: impl Fn(u64) -> Update) -> f32 {
        let (mut weights, mut moments) = (vec![1.0; 19], vec![0.0; 19 * rule(1).moments()]);
        for (step, gradient) in [(1, 2.0), (2, -1.0)] {
            let (update, gradient) = (rule(step), &[gradient; 19]);
            kernel.run(Apply { update, gradient, weights: &mut weights, moments: &mut moments });
        }
        assert_eq!(weights, [weights[0]; 19]);
        weights[0]
    }

    #[test]
    fn the_rules_match_hand_worked_steps() {
        for kernel in Kernel::available() {
            // Gradients with decay are 2.5, then −1 + 0.5 · 0.75 = −0.625.
            let (rate, decay) = (0.1, 0.5);
            let plain = two_steps(kernel, |_| Update::Sgd { rate, decay });
            assert!((plain - 0.8125).abs() < 1e-6);
            let heavy = two_steps(kernel, |_| Update::Momentum { rate, decay, momentum: 0.9 });
            assert!((heavy - 0.5875).abs() < 1e-6);
            // The first step is the rate; the second is 0.1 · (0.08/0.19)/√(0.004996/0.001999).
            let adam = two_steps(kernel, |step| Update::adam(0.1, 0.0, step));
            assert!((adam - 0.873_366_3).abs() < 1e-6, "{adam}");
        }
    }
}
