//! What a measure cannot do without.

use std::fmt;

/// Something that a measure cannot do without.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Need {
    Graph,
    /// Training examples, and a back end to run them through.
    Data,
    /// Training examples with class labels.
    Classes,
    /// A positive γ.
    Margin,
    Init,
    /// The initial weights of the layers that are not new.
    SomeInit,
    /// Dense layers with one ReLU between each pair.
    DenseRelu,
    /// [`Self::DenseRelu`], with exactly this many hidden layers.
    HiddenLayers(usize),
    OneOutput,
    /// A costly part of the visit to each layer, which is made only for a measure that needs it.
    Norms(Part),
}

/// What the visit to each layer can yield beyond entrywise and spectral norms.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Part {
    Spectrum,
    PowerLaw,
    SpectralDistance,
    InitSpectral,
    UpperBounds,
}

impl fmt::Display for Need {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Graph => f.write_str("the graph"),
            Self::Data => f.write_str("training data"),
            Self::Classes => f.write_str("training data with classes"),
            Self::Margin => f.write_str("a positive margin"),
            Self::Init | Self::SomeInit => f.write_str("the initial weights"),
            Self::DenseRelu => f.write_str("a plain chain of dense layers and ReLU"),
            Self::HiddenLayers(1) => f.write_str("a dense ReLU network with one hidden layer"),
            Self::HiddenLayers(count) => {
                write!(f, "a dense ReLU network with {count} hidden layers")
            }
            Self::OneOutput => f.write_str("one output"),
            Self::Norms(Part::Spectrum | Part::PowerLaw | Part::UpperBounds) => {
                f.write_str("every layer's full spectrum")
            }
            Self::Norms(Part::SpectralDistance | Part::InitSpectral) => {
                f.write_str("spectral norms")
            }
        }
    }
}
