//! Certificates: bounds that are tight because they count errors on examples set apart for them.

mod axes;
mod betting;
mod divergence;
mod draws;
mod evidence;
#[cfg(test)]
mod tests;
mod units;

pub use axes::principal_axes;
pub use divergence::Pair;
pub use draws::Randomized;
pub(crate) use draws::times;
pub use evidence::{Evidence, binomial_bound, ln_inverse_delta};
use gengap_core::About;
use gengap_core::record::{Measurement, Status};
use serde::Deserialize;
use serde_json::{Value, json};

pub use crate::bounds::contradiction;
pub use units::{FEWEST_GROUPS, Scale, Units};

pub const PAC_BAYES: &str = "pac_bayes_certificate";
pub const DISINTEGRATED: &str = "disintegrated_certificate";
pub const HOLDOUT: &str = "holdout_certificate";

pub const DISAGREEMENT: &str = "disagreement_certificate";
pub const CROSS_ENTROPY: &str = "cross_entropy_certificate";

const FAMILY: &str = "Certificates";

/// The catalog's entries for what `gengap certify` computes.
pub const CERTIFICATES: &[About] = &[
    About {
        id: PAC_BAYES,
        family: FAMILY,
        summary: "Error of a network that draws new weights from its posterior for each prediction",
        formula: "kl⁻¹(q, (KL(Q‖P) + ln(2√n/δ₁) + penalty)/n), where q = kl⁻¹(ê, ln(1/δ₂)/N), ê is \
                  the error of N independent draws on the n examples that the prior P never saw, \
                  and kl⁻¹(a, b) is the largest p with kl(a‖p) ≤ b",
        source: "The PAC-Bayes-kl bound in the form of Maurer 2004, with a learned prior as in \
                 Pérez-Ortiz, Rivasplata, Shawe-Taylor and Szepesvári 2021",
        status: Status::Certified,
        notes: "Computed by `gengap certify --data`. It does not cover the posterior's mean \
                network. The penalty pays for choosing the prior's scale from a fixed grid.",
    },
    About {
        id: DISINTEGRATED,
        family: FAMILY,
        summary: "Error of the one network that was drawn from the posterior and stored",
        formula: "kl⁻¹(ê(h), max(0, ln(Q(h)/P(h)) + ln(2√n/δ) + penalty)/n), where ê(h) is the \
                  exact error of the drawn network h on the n examples that the prior P never saw",
        source: "The disintegrated PAC-Bayes bound, after Blanchard and Fleuret 2007",
        status: Status::Certified,
        notes: "Computed by `gengap certify --data`. It covers model.safetensors, which `predict` \
                and `export` use. Where the best of R draws is kept, the penalty has ln R too.",
    },
    About {
        id: HOLDOUT,
        family: FAMILY,
        summary: "Error of a fixed model, from examples that it never saw",
        formula: "the 1 − δ quantile of Beta(k + 1, n − k), for k errors on n examples. For any other \
                  bounded loss, and for the mean losses of groups: the least m at which the mean over eight bets λ of \
                  Π(1 + λ·(m − x_i)) reaches 1/δ, with the losses x_i scaled to run from 0 to 1",
        source: "The exact binomial bound of Clopper and Pearson 1934; the betting bound of \
                 Waudby-Smith and Ramdas 2024",
        status: Status::Certified,
        notes: "Computed from the test examples of a run, by `gengap certify MODEL --holdout`, and \
                for the mean of a learned prior. Squared error is certified only with --range, for \
                predictions clipped to it. docs/bounds.md has the bets.",
    },
    About {
        id: DISAGREEMENT,
        family: FAMILY,
        summary: "Error of any classifier, from how often it differs from a certified one",
        formula: "B + the hold-out bound on P(f ≠ h), for a classifier h whose error is at most B",
        source: "The triangle inequality; docs/bounds.md has the proof",
        status: Status::Certified,
        notes: "Computed by `gengap certify MODEL --via DIR --unlabeled SRC`. It needs no labels \
                held out from MODEL, and fails with the two chances added.",
    },
    About {
        id: CROSS_ENTROPY,
        family: FAMILY,
        summary: "Cross-entropy of a smoothed language model, from documents that it never saw",
        formula: "the betting bound on each document's mean of −ln((1 − a)·p + a/V), for V tokens",
        source: "Waudby-Smith and Ramdas 2024, with the smoothing of Lotfi and others 2024",
        status: Status::Certified,
        notes: "Computed by gengap.certify in Python. It covers the smoothed model alone.",
    },
];

impl Evidence {
    /// The record's entry. `covers` names the predictor, and the bound is vacuous from `trivial`.
    pub fn measurement(&self, covers: &str, trivial: f64) -> Option<Measurement> {
        let mut found = Measurement::of(Status::Certified, self.bound())?;
        found.vacuous = Some(self.bound() >= trivial);
        found.details.insert("covers".to_owned(), covers.into());
        if let Ok(Value::Object(numbers)) = serde_json::to_value(self) {
            found.details.extend(numbers);
        }
        let step = |(name, value): (&str, f64)| json!({"name": name, "value": value});
        found.details.insert("steps".to_owned(), self.steps().into_iter().map(step).collect());
        Some(found)
    }

    /// The evidence in a record's entry, if that is a certificate.
    pub fn of(measurement: &Measurement) -> Option<Self> {
        Self::deserialize(&measurement.details).ok()
    }
}
