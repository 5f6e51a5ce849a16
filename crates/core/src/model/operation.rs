//! The closed set of things that a node of a graph can do.

use std::f32::consts::{FRAC_1_SQRT_2, FRAC_2_SQRT_PI};
use std::ops::Range;

/// Shapes here are one example's: `[features]` or `[channels, height, width]`. A feature of a
/// vector counts as a channel.
#[derive(Clone, Debug, PartialEq)]
pub enum Operation {
    Input,
    /// `[in]` to `[out]`.
    Dense {
        layer: usize,
    },
    /// A two-dimensional convolution with zero padding.
    Convolution {
        layer: usize,
        window: Window,
        groups: usize,
    },
    Activation(Activation),
    Pool {
        pooling: Pooling,
        window: Window,
    },
    /// `scale · x + shift` for each channel, with constants that count as no layer.
    Affine {
        scale: Vec<f32>,
        shift: Vec<f32>,
    },
    /// The sum of inputs of one shape.
    Add,
    /// Inputs side by side along the channels.
    Concatenate,
    /// A vector that holds a matrix with this many rows, to the one that holds its transpose. It
    /// moves an image's channels from first to last, or back.
    Transpose {
        rows: usize,
    },
    /// The same values, in PyTorch's order, under another shape.
    Reshape {
        shape: Vec<usize>,
    },
}

impl Operation {
    /// The index of the layer whose weights this operation uses.
    pub fn layer(&self) -> Option<usize> {
        match self {
            Self::Dense { layer } | Self::Convolution { layer, .. } => Some(*layer),
            _ => None,
        }
    }
}

/// How a kernel slides over an image. Each pair is (down, across).
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Window {
    pub kernel: [usize; 2],
    pub stride: [usize; 2],
    pub dilation: [usize; 2],
    /// Padding at the top and on the left.
    pub before: [usize; 2],
    /// Padding at the bottom and on the right.
    pub after: [usize; 2],
}

impl Window {
    pub fn square(kernel: usize, stride: usize, padding: usize) -> Self {
        Self {
            kernel: [kernel; 2],
            stride: [stride; 2],
            dilation: [1; 2],
            before: [padding; 2],
            after: [padding; 2],
        }
    }

    /// The output's height and width, or `None` if the kernel does not fit.
    pub fn output(&self, input: [usize; 2]) -> Option<[usize; 2]> {
        let along = |axis: usize| {
            let dilation = Some(self.dilation[axis]).filter(|&dilation| dilation > 0)?;
            let reach = self.kernel[axis].checked_sub(1)?.checked_mul(dilation)?.checked_add(1)?;
            let padded =
                input[axis].checked_add(self.before[axis])?.checked_add(self.after[axis])?;
            Some(padded.checked_sub(reach)?.checked_div(self.stride[axis])? + 1)
        };
        Some([along(0)?, along(1)?])
    }

    /// How many taps for output coordinate `at` lie in `span`, which counts from the padding's start.
    pub fn taps_within(&self, axis: usize, at: usize, span: Range<usize>) -> usize {
        let before = |end: usize| {
            let reach = end.saturating_sub(at * self.stride[axis]);
            reach.div_ceil(self.dilation[axis]).min(self.kernel[axis])
        };
        before(span.end) - before(span.start)
    }

    /// The input coordinate that kernel coordinate `tap` reads for output coordinate `at`, or
    /// `None` where it reads padding.
    pub fn source(&self, axis: usize, at: usize, tap: usize, size: usize) -> Option<usize> {
        let padded = at * self.stride[axis] + tap * self.dilation[axis];
        padded.checked_sub(self.before[axis]).filter(|&source| source < size)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Pooling {
    Max,
    /// The mean over the whole kernel, where padding counts as zeros.
    Mean,
    /// The mean over the part of the kernel that lies inside the image, or in this much of its padding.
    MeanWithin {
        before: [usize; 2],
        after: [usize; 2],
    },
}

impl Pooling {
    /// What is divided by at output position `at`, where `window` slides over an image of this `size`.
    pub fn divisor(self, window: &Window, size: [usize; 2], at: [usize; 2]) -> usize {
        let along = |axis: usize| match self {
            Self::Max => 1,
            Self::Mean => window.kernel[axis],
            Self::MeanWithin { before, after } => {
                let start = window.before[axis];
                window.taps_within(
                    axis,
                    at[axis],
                    start - before[axis]..start + size[axis] + after[axis],
                )
            }
        };
        along(0) * along(1)
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Activation {
    Relu,
    LeakyRelu {
        slope: f32,
    },
    /// ReLU6 and hard tanh.
    Clip {
        low: f32,
        high: f32,
    },
    Sigmoid,
    Tanh,
    Gelu,
    /// GELU by its tanh approximation.
    GeluTanh,
    Silu,
    Elu {
        alpha: f32,
    },
    Softplus,
    /// `clip(slope · x + offset, 0, 1)`.
    HardSigmoid {
        slope: f32,
        offset: f32,
    },
    HardSwish,
}

impl Activation {
    /// The value at `x`, then the first and second derivatives. At a kink the slope is PyTorch's.
    #[inline]
    pub fn at(self, x: f32) -> [f32; 3] {
        let sigmoid = |x: f32| 1.0 / (1.0 + (-x).exp());
        let clipped = |y: f32, low: f32, high: f32, slope: f32| {
            [y.max(low).min(high), if y > low && y < high { slope } else { 0.0 }, 0.0]
        };
        // x·g(x), from g and its two derivatives.
        let gated = |[g, slope, second]: [f32; 3]| [x * g, g + x * slope, 2.0 * slope + x * second];
        let logistic = |x: f32| {
            let (s, rest) = (sigmoid(x), sigmoid(-x));
            [s, s * rest, s * rest * (rest - s)]
        };
        match self {
            Self::Relu | Self::LeakyRelu { .. } | Self::Elu { .. } if x > 0.0 => [x, 1.0, 0.0],
            Self::Relu => [0.0; 3],
            Self::LeakyRelu { slope } => [slope * x, slope, 0.0],
            Self::Elu { alpha } => [alpha * x.exp_m1(), alpha * x.exp(), alpha * x.exp()],
            Self::Clip { low, high } => clipped(x, low, high, 1.0),
            Self::HardSigmoid { slope, offset } => clipped(slope * x + offset, 0.0, 1.0, slope),
            Self::HardSwish => gated(clipped(x / 6.0 + 0.5, 0.0, 1.0, 1.0 / 6.0)),
            Self::Sigmoid => logistic(x),
            Self::Silu => gated(logistic(x)),
            Self::Tanh => {
                let t = x.tanh();
                [t, 1.0 - t * t, -2.0 * t * (1.0 - t * t)]
            }
            Self::Softplus => {
                let [s, slope, _] = logistic(x);
                [x.max(0.0) + (-x.abs()).exp().ln_1p(), s, slope]
            }
            Self::Gelu => {
                let density = 0.5 * FRAC_2_SQRT_PI * FRAC_1_SQRT_2 * (-0.5 * x * x).exp();
                gated([0.5 * libm::erfcf(-x * FRAC_1_SQRT_2), density, -x * density])
            }
            Self::GeluTanh => {
                // (1 + tanh u)/2 is the logistic function of 2u.
                let (scale, cubic) = (2.0 * FRAC_2_SQRT_PI * FRAC_1_SQRT_2, 0.044_715);
                let [s, slope, second] = logistic(scale * (x + cubic * x * x * x));
                let inner = scale * (1.0 + 3.0 * cubic * x * x);
                gated([s, slope * inner, second * inner * inner + slope * scale * 6.0 * cubic * x])
            }
        }
    }
}
