//! Every measure of networks, in the order in which records and `explain` list them.

use gengap_core::{Error, Result, nearest};

use crate::Measure;

const FAMILIES: &[&[Measure]] = &[
    // One line for each file of measures.
    crate::size::MEASURES,
    crate::margins::MEASURES,
    crate::dropout::MEASURES,
    crate::dropout::inputs::MEASURES,
    crate::norms::products::MEASURES,
    crate::norms::paths::MEASURES,
    crate::norms::sums::MEASURES,
    crate::power_laws::MEASURES,
    crate::landscape::flatness::MEASURES,
    crate::landscape::curvature::MEASURES,
    crate::landscape::learning_coefficient::MEASURES,
    crate::landscape::gradients::MEASURES,
    crate::representation::MEASURES,
    crate::bounds::distance::MEASURES,
    crate::bounds::rademacher::MEASURES,
    crate::bounds::whitened_path::MEASURES,
    crate::bounds::three_layer::MEASURES,
    crate::bounds::dropout::MEASURES,
    crate::bounds::earlier::MEASURES,
    crate::rademacher::MEASURES,
];

/// Every measure and bound of networks.
pub fn registry() -> impl Iterator<Item = &'static Measure> {
    FAMILIES.iter().copied().flatten()
}

/// The measure with this id, or an error that suggests the nearest.
pub fn find(id: &str) -> Result<&'static Measure> {
    registry().find(|measure| measure.id == id).ok_or_else(|| {
        let near = nearest(id, registry().map(|measure| measure.id)).unwrap_or_default();
        Error::input(format!(
            "{id:?} is not a measure of networks; did you mean {near}? `gengap explain` lists them"
        ))
    })
}
