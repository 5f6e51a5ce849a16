//! Means of the exponents fitted to the tails of the layers' spectra.

use crate::Invariance::{LayerRescaling, OutputScaling, Permutation};
use crate::layers::PowerLaw;
use crate::{Computed, Context, Finding, Measure, Need, Part, skip};

const SOURCE: &str = "Martin, Peng and Mahoney 2021, \"Predicting trends in the quality of \
    state-of-the-art neural networks without access to training or testing data\" (arXiv 2002.06716)";

const FAMILY: Measure = Measure {
    source: SOURCE,
    needs: &[Need::Norms(Part::PowerLaw)],
    in_parameters: true,
    ..Measure::in_family("Power laws")
};

pub(crate) const MEASURES: &[Measure] = &[
    Measure {
        id: "power_law_alpha",
        summary: "How heavy the tails of the layers' spectra are: lower is heavier",
        formula: "the mean over layers of alpha = 1 + m/Σln(x/x_min), over the m eigenvalues x \
                  of WᵀW from x_min up, at the x_min with the least Kolmogorov–Smirnov distance",
        notes: "The fit is WeightWatcher's; docs/spectra.md lists the differences. A layer \
                with under 20 eigenvalues, or under 8 in its tail, is left out. The standard \
                error takes each x_min as given, and so is too small; each layer has a `power_law_interval`.",
        invariances: &[Permutation, LayerRescaling, OutputScaling],
        compute: |context| mean(context, |_| 1.0),
        ..FAMILY
    },
    Measure {
        id: "weighted_alpha",
        summary: "The tail exponents, weighted by the layers' scales",
        formula: "the mean over layers of alpha·log₁₀(the largest eigenvalue), with alpha as \
                  in power_law_alpha",
        notes: "WeightWatcher's alpha_weighted. A convolution's eigenvalues are those of its \
                out × in slices, pooled and halved, and not those of the true operator.",
        invariances: &[Permutation],
        compute: |context| mean(context, |fit| fit.largest.log10()),
        ..FAMILY
    },
];

/// The mean of alpha times `weight` over the layers with a sound fit.
fn mean(context: &Context, weight: impl Fn(&PowerLaw) -> f64) -> Computed<Finding> {
    let layers = context.layers()?;
    let fits = layers.iter().filter_map(|layer| layer.power_law.as_ref().ok());
    let fits: Vec<_> = fits.filter(|fit| fit.is_sound()).collect();
    if fits.is_empty() {
        let oversize = layers.iter().find_map(|layer| layer.oversize.as_deref());
        return skip(
            oversize.unwrap_or("no layer has enough eigenvalues for a fit that can be trusted"),
        );
    }
    let count = fits.len() as f64;
    let value = fits.iter().map(|fit| fit.alpha * weight(fit)).sum::<f64>() / count;
    let variance: f64 = fits.iter().map(|fit| (fit.standard_error() * weight(fit)).powi(2)).sum();
    Ok(Finding::of(value)
        .standard_error(variance.sqrt() / count)
        .detail("layers_fitted", fits.len())
        .detail("layers_left_out", layers.len() - fits.len()))
}

#[cfg(test)]
mod tests {
    use gengap_core::model::Layer;

    use crate::probe::cases::{Case, assert_close, dense};

    /// Diagonal, with eigenvalues at the quantiles of a power law, the largest being `top`.
    fn planted(side: usize, alpha: f64, top: f64) -> Layer {
        let mut layer = dense(side, &vec![0.0; side * side]);
        for i in 0..side {
            let eigenvalue = top * ((2 * i + 1) as f64).powf(-1.0 / (alpha - 1.0));
            layer.weight[i * (side + 1)] = eigenvalue.sqrt() as f32;
        }
        layer
    }

    #[test]
    fn means_recover_planted_exponents_and_leave_out_a_small_layer() {
        let head = dense(12, &planted(400, 9.0, 1.0).weight[..12 * 400]);
        let layers = vec![planted(400, 3.0, 100.0), planted(400, 5.0, 0.1), head];
        let case = Case::chain(layers, vec![0.0; 400], vec![0]);
        assert_close(case.value("power_law_alpha"), 4.0, 2e-3);
        assert_close(case.value("weighted_alpha"), (3.0 * 2.0 - 5.0) / 2.0, 1e-2);
        assert_eq!(case.measure("power_law_alpha").details["layers_left_out"], 1);
        assert!(Case::stored("relu").reason("power_law_alpha").contains("enough eigenvalues"));
    }
}
