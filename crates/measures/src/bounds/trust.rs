//! What a certified bound takes on trust, and what voids it.

use gengap_core::Record;
use gengap_core::confidence::kl_inverse;
use gengap_core::record::Assumption;

use crate::norms::distances;
use crate::{Computed, Context, Finding, skip};

/// The chance that test examples contradict a true bound by bad luck.
const FALSE_ALARM: f64 = 1e-4;

/// Whether a bound measures distances from the initial weights.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Reference {
    InitialWeights,
    None,
}

/// A bound on the loss under the training distribution, as a statement about fresh examples with its
/// assumptions. The loss is at most `worst`, and `ln` is the logarithm of the bound over that.
///
/// Where an assumption is seen to fail, a value that says anything is skipped. One above `worst` is
/// true whatever the examples, and stays as an estimate.
pub(super) fn guarantee(
    context: &Context,
    ln: f64,
    worst: f64,
    reference: Reference,
) -> Computed<Finding> {
    let (sampling, delta) = (&context.options.sampling, context.options.delta);
    // Half of the symmetrized distribution is the original one.
    let ln = if sampling.symmetrized { ln + 2.0_f64.ln() } else { ln };
    let mut finding = Finding::of_ln(ln + worst.ln());
    if sampling.symmetrized {
        finding = finding
            .note("twice the bound for inputs with random signs, so that it holds for plain ones");
    }
    finding = finding
        .assuming(
            "the training examples were drawn independently from the distribution of interest",
        )
        .assuming(
            "the architecture, and any preparation of the data, were fixed without seeing them",
        )
        .assuming(format_args!(
            "δ = {delta} is for this bound alone; the best of J needs δ/J each"
        ));
    if reference == Reference::InitialWeights {
        finding = finding.assuming("the initial weights do not depend on the training examples");
    }
    if sampling.some_classes {
        finding = finding.assuming("the examples of interest are of the kept classes only");
    }
    if sampling.random_labels > 0.0 {
        // Redrawing labels moves any error towards chance, never across it.
        finding = finding.assuming(
            "labels are redrawn as in training; a bound that beats guessing holds for the original \
             labels too",
        );
    }
    match dependence(context, reference)? {
        Some((_, reason)) if ln < 0.0 => skip(reason),
        Some((fails, reason)) => Ok(finding.demoted(fails, reason)),
        None => Ok(finding),
    }
}

/// How something that must be fixed in advance is known to depend on the training examples.
fn dependence(
    context: &Context,
    reference: Reference,
) -> Computed<Option<(Assumption, &'static str)>> {
    let (preprocessing, sampling) = (&context.model()?.preprocessing, &context.options.sampling);
    let (fixed, uses_init) =
        (Assumption::FixedPreprocessing, reference == Reference::InitialWeights);
    Ok(Some(if sampling.grouped {
        (
            Assumption::Independence,
            "the training examples come in groups, and this bound needs independent ones",
        )
    } else if sampling.dependent {
        let reason = "some training examples are copies or near copies of others; if they are \
                      independent, give --allow-repeats";
        (Assumption::Independence, reason)
    } else if sampling.standardized {
        (
            fixed,
            "the inputs were standardized on the training examples; --normalize none avoids that",
        )
    } else if sampling.categorical {
        (fixed, "the categories of a text column were read from the training examples")
    } else if sampling.imputed {
        (fixed, "missing values were filled with means of the training examples")
    } else if sampling.random_labels > 0.0 && context.classes().is_err() {
        (Assumption::Independence, "targets were redrawn from those of the other training examples")
    } else if uses_init && preprocessing.init_was_trained {
        (Assumption::FixedInit, "the initial weights had been trained, perhaps on these examples")
    } else if uses_init && distances(context)?.iter().all(|&distance| distance == 0.0) {
        (Assumption::FixedInit, "the initial weights are the trained ones")
    } else if uses_init && !context.options.trust_init {
        let reason = "nothing shows that the initial weights were fixed before the examples were \
                      seen; --trust-init vouches for that";
        (Assumption::FixedInit, reason)
    } else {
        return Ok(None);
    }))
}

/// Skips a guarantee that the record's test error contradicts.
pub(crate) fn confronted(finding: Finding, record: &Record) -> Computed<Finding> {
    let test = record.test.and_then(|test| Some((test.scores.error?, test.examples)));
    let reason = finding.value().zip(test).and_then(|(bound, test)| contradiction(bound, test));
    reason.map_or(Ok(finding), skip)
}

/// Why `bound` cannot be certified, if an error of `error` on `examples` test examples refutes it.
pub fn contradiction(bound: f64, (error, examples): (f64, usize)) -> Option<&'static str> {
    let least_error = 1.0 - kl_inverse(1.0 - error, -FALSE_ALARM.ln() / examples as f64);
    (bound < least_error).then_some(
        "the test error is well above it, so the training and test examples are not independent \
         draws from one distribution",
    )
}
