//! The networks that gengap can train, and how they are written.

use std::str::FromStr;

use derive_more::Display;
use itertools::Itertools;
use serde_with::{DeserializeFromStr, SerializeDisplay};
use smart_default::SmartDefault;

use super::{Activation, Graph, Layer, Operation, Pooling, Window};
use crate::random::{Rng, stream};
use crate::{Error, Result, bail};

const MAX_STAGES: usize = 1000;
const MAX_WIDTH: usize = 1 << 24;

/// One hidden stage of a network. A ReLU follows each but pooling.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stage {
    Dense(usize),
    Convolution {
        filters: usize,
        window: Window,
    },
    /// 2 × 2 max pooling.
    Pool,
}

/// A network's hidden stages, as `--arch` writes them: `linear`, `mlp:1024,1024`, `cnn:256`,
/// `alexnet:512`, or a stack such as `conv:32,pool,dense:256,drop:0.5`.
#[derive(
    Clone, Debug, PartialEq, Eq, Display, SerializeDisplay, DeserializeFromStr, SmartDefault,
)]
#[display("{text}")]
pub struct Architecture {
    #[default("linear")]
    text: String,
    stages: Vec<Stage>,
}

#[doc(hidden)]
impl Architecture {
    pub fn stages(&self) -> &[Stage] {
        &self.stages
    }

    /// For each stage, the rate of any `drop:P` that follows it.
    pub fn drop_rates(&self) -> Vec<Option<f64>> {
        let (mut rates, mut stages) = (vec![None; self.stages.len()], 0);
        for part in self.text.split(',') {
            match part.strip_prefix("drop:") {
                Some(rate) => rates[stages - 1] = rate.parse().ok(),
                None => stages += 1,
            }
        }
        rates
    }

    pub fn is_dense(&self) -> bool {
        self.stages.iter().all(|stage| matches!(stage, Stage::Dense(_)))
    }

    /// The graph, and layers of zeros with the names of the matching `torch.nn.Sequential`. In
    /// that, a `Flatten` follows the last convolution or pooling; a dense network has none.
    ///
    /// The zeros are not yet touched, so they cost no memory; `reserve` is told the count of
    /// parameters before each layer is allocated, and can refuse.
    pub fn build(
        &self,
        input: &[usize],
        outputs: usize,
        biases: bool,
        reserve: &dyn Fn(usize) -> Result<()>,
    ) -> Result<(Graph, Vec<Layer>)> {
        if !self.is_dense() && input.len() != 3 {
            bail!("--arch {self} needs images, but each example has shape {input:?}");
        }
        let flat = [input.iter().product()];
        let mut graph = Graph::new(if self.is_dense() { &flat } else { input })?;
        let mut layers: Vec<Layer> = Vec::new();
        let mut parameters = 0_usize;
        for (index, stage) in self.stages.iter().chain([&Stage::Dense(outputs)]).enumerate() {
            let last = graph.nodes()[graph.output()].clone();
            let layer = layers.len();
            let (operation, shape) = match *stage {
                Stage::Pool => {
                    let window = Window::square(2, 2, 0);
                    graph
                        .then(Operation::Pool { pooling: Pooling::Max, window }, &layers)
                        .map_err(|_| {
                            Error::input(format!("--arch {self} pools {input:?} images to nothing"))
                        })?;
                    continue;
                }
                Stage::Convolution { filters, window } => (
                    Operation::Convolution { layer, window, groups: 1 },
                    vec![filters, last.shape[0], window.kernel[0], window.kernel[1]],
                ),
                Stage::Dense(units) => {
                    if last.shape.len() > 1 {
                        graph.then(Operation::Reshape { shape: vec![last.width()] }, &layers)?;
                    }
                    (Operation::Dense { layer }, vec![units, last.width()])
                }
            };
            let weights = shape.iter().product::<usize>();
            parameters = parameters.saturating_add(weights + shape[0]);
            reserve(parameters)?;
            layers.push(Layer {
                name: graph.output().to_string(),
                weight: vec![0.0; weights],
                bias: biases.then(|| vec![0.0; shape[0]]),
                shape,
            });
            graph.then(operation, &layers)?;
            if index < self.stages.len() {
                graph.then(Operation::Activation(Activation::Relu), &layers)?;
            }
        }
        Ok((graph, layers))
    }

    /// Draws weights and biases as PyTorch does: uniform in ±1/√fan_in.
    pub fn initialize(layers: &mut [Layer], seed: u64) {
        for (index, layer) in layers.iter_mut().enumerate() {
            let mut stream = stream(seed, "init", index as u64);
            let reach = 1.0 / (layer.columns() as f32).sqrt();
            layer
                .values_mut()
                .for_each(|value| *value = reach * (2.0 * stream.random::<f32>() - 1.0));
        }
    }
}

fn convolution(filters: usize, kernel: usize, stride: usize) -> Stage {
    Stage::Convolution { filters, window: Window::square(kernel, stride, kernel / 2) }
}

fn parse(text: &str) -> Result<Vec<Stage>, String> {
    let width = |digits: &str| {
        let width = digits.parse().ok().filter(|width| (1..=MAX_WIDTH).contains(width));
        width.ok_or_else(|| format!("{digits:?} is not a width from 1 to {MAX_WIDTH}"))
    };
    let padded = |filters| convolution(filters, 3, 1);
    let stages: Vec<Stage> = match text.split_once(':') {
        None if text == "linear" => Vec::new(),
        Some(("mlp", widths)) => widths
            .split(',')
            .map(|digits| width(digits).map(Stage::Dense))
            .collect::<Result<_, _>>()?,
        Some(("cnn", top)) => vec![convolution(16, 5, 2), Stage::Dense(width(top)?)],
        Some(("alexnet", top)) => vec![
            convolution(64, 3, 2),
            Stage::Pool,
            padded(192),
            Stage::Pool,
            padded(384),
            padded(256),
            padded(256),
            Stage::Pool,
            Stage::Dense(4096),
            Stage::Dense(width(top)?),
        ],
        _ => text
            .split(',')
            .filter(|part| !part.starts_with("drop:"))
            .map(|stage| match stage.split_once(':') {
                None if stage == "pool" => Ok(Stage::Pool),
                Some(("conv", filters)) => width(filters).map(padded),
                Some(("dense", units)) => width(units).map(Stage::Dense),
                _ => Err("write linear, mlp:1024,1024, cnn:256, alexnet:512, or a stack such as \
                          conv:32,pool,dense:256,drop:0.5"
                    .to_owned()),
            })
            .collect::<Result<_, _>>()?,
    };
    let mut follows_layer = false;
    for rate in text.split(',').map(|part| part.strip_prefix("drop:")) {
        let is_share = |rate: &str| rate.parse().is_ok_and(|it| (0.0..1.0).contains(&it));
        if rate.is_some_and(|rate| !follows_layer || !is_share(rate)) {
            return Err("drop:P follows a hidden layer, and P is at least 0 and below 1".to_owned());
        }
        follows_layer = rate.is_none();
    }
    let dense = |stage: &Stage| matches!(stage, Stage::Dense(_));
    if !stages.iter().skip_while(|stage| !dense(stage)).all(dense) {
        return Err("convolution and pooling must come before the dense layers".to_owned());
    }
    if stages.len() > MAX_STAGES {
        return Err(format!("there are more than {MAX_STAGES} layers"));
    }
    Ok(stages)
}

impl TryFrom<String> for Architecture {
    type Error = Error;

    fn try_from(text: String) -> Result<Self> {
        text.parse()
    }
}

impl FromStr for Architecture {
    type Err = Error;

    fn from_str(typed: &str) -> Result<Self> {
        let mut parts = typed.split(',').map(|part| part.split(':').map(str::trim).join(":"));
        let text = parts.join(",").to_lowercase();
        let stages = parse(&text)
            .map_err(|cause| Error::input(format!("{typed:?} is not an architecture: {cause}")))?;
        Ok(Self { text, stages })
    }
}
