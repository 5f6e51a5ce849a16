//! What the record says of a layer, with its warnings in plain words.

use gengap_core::record::{LayerRecord, Summary, Update};

use super::{LayerNorms, Spectrum};

const PLOTTED_UNITS: usize = 256;
const PLOTTED_RANKS: usize = 64;
/// A singular value under this share of the largest counts as none.
const RANK_FLOOR: f64 = 1e-6;

impl LayerNorms {
    pub fn record(&self) -> LayerRecord {
        let mut record = LayerRecord::default();
        record.name.clone_from(&self.name);
        record.shape.clone_from(&self.shape);
        record.frobenius = self.frobenius;
        record.spectral = self.spectral.clone().ok();
        record.spectral_reshaped =
            self.spectral_reshaped.clone().ok().filter(|_| self.shape.len() > 2);
        record.distance = self.distance;
        record.relative_distance = self
            .distance
            .zip(self.start_frobenius)
            .map(|(moved, start)| moved / start)
            .filter(|it| it.is_finite());
        let update = if self.is_update { &self.spectrum } else { &self.update };
        record.update = update.as_ref().ok().filter(|it| it.largest() > 0.0).map(|spectrum| {
            let mut update = Update::default();
            (update.spectral, update.rank_90) = (spectrum.largest(), spectrum.rank_holding(0.9));
            (update.stable_rank, update.spectrum) =
                ((spectrum.schatten(2.0) / update.spectral).powi(2), plotted_spectrum(spectrum));
            update
        });
        (record.outliers, record.traps) =
            self.against_noise.as_ref().ok().map(|it| (it.outliers, it.traps)).unzip();
        record.power_law_interval = self.power_law_interval;
        record.stable_rank = self.stable_rank().ok();
        if let Ok(fit) = &self.power_law {
            record.power_law_alpha = Some(fit.alpha);
            record.power_law_standard_error = Some(fit.standard_error());
            record.power_law_tail = Some(fit.tail);
        }
        record.unit_capacity = self.unit_capacity.as_deref().and_then(Summary::of);
        record.unit_impact = self.unit_impact.as_deref().and_then(Summary::of);
        if let (Some(capacity), Some(impact)) = (&self.unit_capacity, &self.unit_impact) {
            let shown = capacity.len().min(PLOTTED_UNITS);
            let units = (0..shown).map(|index| index * capacity.len() / shown);
            record.units =
                units.map(|unit| [plotted(capacity[unit]), plotted(impact[unit])]).collect();
        }
        record.spectrum = self.spectrum.as_ref().map(plotted_spectrum).unwrap_or_default();
        record.warnings = self.warnings();
        record
    }

    fn warnings(&self) -> Vec<String> {
        if self.frobenius == 0.0 {
            return vec!["every weight is zero".to_owned()];
        }
        if self.is_update {
            return Vec::new();
        }
        let mut warnings = Vec::new();
        let rows = self.shape[0];
        if self.distance == Some(0.0) {
            warnings.push("its weights are the initial ones: frozen, or never trained".to_owned());
        }
        // One empty row is the usual padding entry of an embedding.
        if self.empty_units > 1 {
            warnings
                .push(format!("{} of its {rows} units have only zero weights", self.empty_units));
        }
        if let Ok(spectrum) = &self.spectrum {
            let values = spectrum.eigenvalues();
            let rank =
                values.iter().filter(|&&value| value > RANK_FLOOR.powi(2) * values[0]).count();
            if 10 * rank < 9 * values.len() {
                let full = values.len();
                warnings
                    .push(format!("its rank is {rank} of a possible {full}: part of it is unused"));
            }
        }
        let side = self.spectrum.as_ref().map_or(0, |it| it.eigenvalues().len());
        if let (Ok(found), Ok(stable_rank), 32..) = (&self.against_noise, self.stable_rank(), side)
        {
            if stable_rank < 1.1 {
                warnings.push(
                    "it looks collapsed: one direction holds over 90% of its squared weights"
                        .to_owned(),
                );
            } else if found.outliers + found.traps == 0 {
                warnings.push(
                    "it looks untrained: no eigenvalue stands above those of its entries, shuffled"
                        .to_owned(),
                );
            }
            if found.traps > 0 && found.outliers == 0 {
                warnings.push("it looks damaged: a few extreme entries, or their mean, make its largest eigenvalue".to_owned());
            }
        }
        if let Ok(fit) = &self.power_law {
            let (alpha, error) = (fit.alpha, fit.standard_error());
            let reading = format!("its tail exponent is {alpha:.2} ± {error:.2}");
            if !fit.is_sound() {
                warnings.push(format!(
                    "{reading}, from only {} of {} eigenvalues: too few to trust, so the \
                     network's mean leaves it out",
                    fit.tail, fit.eigenvalues
                ));
            } else if alpha < 2.0 {
                warnings.push(format!(
                    "{reading}, under 2: a few directions dominate, which may mean over-training"
                ));
            } else if alpha > 6.0 {
                warnings.push(format!(
                    "{reading}, over 6: it looks like a random matrix, which may mean under-training"
                ));
            }
        }
        warnings.extend(self.oversize.clone());
        warnings
    }
}

fn plotted_spectrum(spectrum: &Spectrum) -> Vec<(usize, f32)> {
    let values = spectrum.eigenvalues();
    plotted_ranks(values.len()).map(|rank| (rank, plotted(values[rank - 1]))).collect()
}

/// JSON has no infinity.
fn plotted(value: f64) -> f32 {
    (value as f32).min(f32::MAX)
}

/// Ranks from 1 to `count`, evenly spread on a logarithmic axis once they need thinning.
fn plotted_ranks(count: usize) -> impl Iterator<Item = usize> {
    let shown = count.min(PLOTTED_RANKS);
    let later = (1..shown).rev().scan(1, move |rank, left| {
        let ratio = (count as f64 / *rank as f64).powf(1.0 / left as f64);
        *rank = ((*rank as f64 * ratio).round() as usize).clamp(*rank + 1, count + 1 - left);
        Some(*rank)
    });
    std::iter::once(1).chain(later)
}
