//! Examples in memory, after preprocessing.

use std::any::Any;
use std::sync::Arc;

use gengap_kernels::{divide_bytes, prefetch};
use sha2::{Digest, Sha256};

use crate::memo::Memo;
use crate::{Result, bail};

/// Every example's input values, one example after another.
#[derive(Clone, Debug, PartialEq)]
pub enum Inputs {
    /// Pixels stay bytes, a quarter of the memory, and are divided as they are read.
    Bytes {
        values: Vec<u8>,
        divisor: f32,
    },
    Floats(Vec<f32>),
}

impl Inputs {
    /// A copy of these examples, each of which has `width` values.
    pub fn select(&self, width: usize, examples: &[usize]) -> Self {
        match *self {
            Self::Bytes { ref values, divisor } => {
                Self::Bytes { values: rows(values, width, examples), divisor }
            }
            Self::Floats(ref values) => Self::Floats(rows(values, width, examples)),
        }
    }

    /// How many values there are.
    pub fn count(&self) -> usize {
        match self {
            Self::Bytes { values, .. } => values.len(),
            Self::Floats(values) => values.len(),
        }
    }

    pub fn bytes(&self) -> usize {
        self.count() * if matches!(self, Self::Floats(_)) { size_of::<f32>() } else { 1 }
    }
}

#[derive(Clone, Debug, PartialEq)]
pub enum Targets {
    /// An index below `count` for each example.
    Classes { labels: Vec<u32>, count: usize },
    /// `width` numbers for each example.
    Values { values: Vec<f32>, width: usize },
}

fn rows<T: Copy>(values: &[T], width: usize, examples: &[usize]) -> Vec<T> {
    let mut kept = Vec::with_capacity(width * examples.len());
    examples.iter().for_each(|example| kept.extend_from_slice(&values[example * width..][..width]));
    kept
}

impl Targets {
    /// The number of classes, or `None` in regression.
    pub fn classes(&self) -> Option<usize> {
        if let Self::Classes { count, .. } = *self { Some(count) } else { None }
    }

    /// Those of these examples, in this order.
    pub fn select(&self, examples: &[usize]) -> Self {
        match *self {
            Self::Classes { ref labels, count } => {
                Self::Classes { labels: rows(labels, 1, examples), count }
            }
            Self::Values { ref values, width } => {
                Self::Values { values: rows(values, width, examples), width }
            }
        }
    }

    /// The number of examples, which is never 0.
    #[allow(clippy::len_without_is_empty)]
    pub fn len(&self) -> usize {
        match self {
            Self::Classes { labels, .. } => labels.len(),
            Self::Values { values, width } => values.len() / width.max(&1),
        }
    }
}

/// At least one example, each an input of one shape with its target.
#[derive(Clone, Debug, PartialEq)]
pub struct Dataset {
    shape: Vec<usize>,
    inputs: Inputs,
    targets: Targets,
    /// Hashes of the examples from which a backbone made these inputs.
    origins: Vec<u64>,
    memo: Memo,
}

impl Dataset {
    /// `shape` is one example's: `[features]`, or `[channels, height, width]` for images.
    pub fn new(shape: Vec<usize>, inputs: Inputs, targets: Targets) -> Result<Self> {
        let (width, examples) = (shape.iter().product::<usize>(), targets.len());
        let values = inputs.count();
        if examples == 0 || width == 0 {
            bail!("there are no examples, or they have no features");
        }
        if width.checked_mul(examples) != Some(values) {
            bail!("{values} input values do not make {examples} examples of shape {shape:?}");
        }
        if let Targets::Classes { labels, count } = &targets
            && let Some(label) = labels.iter().find(|&&label| label as usize >= *count)
        {
            bail!("label {label} is not one of {count} classes");
        }
        Ok(Self { shape, inputs, targets, origins: Vec::new(), memo: Memo::default() })
    }

    /// The same, known by these hashes. A backbone's features differ in their last digits from
    /// one machine to the next, so a fingerprint must not rest on them.
    pub fn made_from(self, origins: Vec<u64>) -> Self {
        Self { origins, ..self }
    }

    pub fn examples(&self) -> usize {
        self.targets.len()
    }

    pub fn shape(&self) -> &[usize] {
        &self.shape
    }

    /// The number of input values in one example.
    pub fn width(&self) -> usize {
        self.shape.iter().product()
    }

    pub fn inputs(&self) -> &Inputs {
        &self.inputs
    }

    pub fn targets(&self) -> &Targets {
        &self.targets
    }

    /// A statistic of the examples alone, which the runs of a sweep then share. There is one for
    /// each type `T` and `variant`.
    pub fn statistic<T: Any + Send + Sync, E>(
        &self,
        variant: u8,
        compute: impl FnOnce() -> std::result::Result<T, E>,
    ) -> std::result::Result<Arc<T>, E> {
        self.memo.get(variant, compute)
    }

    pub fn into_parts(self) -> (Vec<usize>, Inputs, Targets) {
        (self.shape, self.inputs, self.targets)
    }

    /// The number of classes, or `None` in regression.
    pub fn classes(&self) -> Option<usize> {
        self.targets.classes()
    }

    /// Writes the inputs of `examples` into `rows`, one after another.
    pub fn gather(&self, examples: impl IntoIterator<Item = usize>, rows: &mut [f32]) {
        let width = self.width();
        for (example, row) in examples.into_iter().zip(rows.chunks_exact_mut(width)) {
            match &self.inputs {
                Inputs::Floats(values) => row.copy_from_slice(&values[example * width..][..width]),
                Inputs::Bytes { values, divisor } => {
                    divide_bytes(&values[example * width..][..width], *divisor, row);
                }
            }
        }
    }

    /// Hints that this example will soon be gathered and its target read.
    pub fn prefetch(&self, example: usize) {
        let row = example * self.width()..(example + 1) * self.width();
        match &self.inputs {
            Inputs::Floats(values) => prefetch(&values[row]),
            Inputs::Bytes { values, .. } => prefetch(&values[row]),
        }
        match &self.targets {
            Targets::Classes { labels, .. } => prefetch(&labels[example..=example]),
            Targets::Values { values, width } => prefetch(&values[example * width..][..*width]),
        }
    }

    /// A copy that holds these examples, in this order.
    pub fn select(&self, examples: &[usize]) -> Result<Self> {
        let inputs = self.inputs.select(self.width(), examples);
        let origins = examples.iter().filter_map(|&at| self.origins.get(at).copied()).collect();
        Ok(Self::new(self.shape.clone(), inputs, self.targets.select(examples))?.made_from(origins))
    }

    /// A hash of the content, in hexadecimal. It is the same however the inputs are stored.
    pub fn fingerprint(&self) -> String {
        let mut hash = Sha256::new();
        hash.update(format!("{:?} {} {:?}", self.shape, self.examples(), self.classes()));
        let mut row = vec![0.0; self.width()];
        let mut bytes = Vec::new();
        for example in 0..self.examples() {
            self.gather([example], &mut row);
            bytes.clear();
            match self.origins.get(example) {
                Some(origin) => bytes.extend(origin.to_le_bytes()),
                None => bytes.extend(row.iter().flat_map(|value| value.to_le_bytes())),
            }
            match &self.targets {
                Targets::Classes { labels, .. } => bytes.extend(labels[example].to_le_bytes()),
                Targets::Values { values, width } => bytes.extend(
                    values[example * width..][..*width]
                        .iter()
                        .flat_map(|value| value.to_le_bytes()),
                ),
            }
            hash.update(&bytes);
        }
        format!("{:x}", hash.finalize())
    }
}

/// What was done to the training examples, which decides what a guarantee is about.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Sampling {
    /// Each input was multiplied by a random sign.
    pub symmetrized: bool,
    /// The fraction of the labels that were redrawn.
    pub random_labels: f64,
    /// Only some classes were kept.
    pub some_classes: bool,
    /// The inputs were standardized with statistics of a sample.
    pub standardized: bool,
    /// A text column's categories were read from a sample.
    pub categorical: bool,
    /// Missing values were filled with means of the examples themselves.
    pub imputed: bool,
    /// The independent units are groups of examples.
    pub grouped: bool,
    /// The group of each training and each test example, where those are known.
    pub groups: [Vec<u64>; 2],
    /// How many test examples were left out for repeating training examples or their groups.
    pub leaked: usize,
    /// The source had copies, which count once.
    pub copied: bool,
    /// Some examples are copies or near copies of others.
    pub dependent: bool,
}
