//! Running the registry on one subject.

use gengap_core::checks::{require, require_share, require_terms};
use gengap_core::record::{Entry, Status};
use gengap_core::{Observer, Record, Result};

use crate::bounds::confronted;
use crate::context::fill_scores;
use crate::layers::LayerNorms;
use crate::{Context, Cost, Measure, Options, Skip, Subject, find, registry};

/// Fills `record`'s scores, classes, margin histograms, layers and measures. A measure that it has
/// already is not computed again.
///
/// A measure that cannot be computed is recorded as skipped, with its reason. The call fails only
/// on bad options, on data or weights that do not fit or cannot be read, and when interrupted.
pub fn measure(
    subject: Subject,
    options: &Options,
    observer: &dyn Observer,
    record: &mut Record,
) -> Result<()> {
    check(options)?;
    subject.check()?;
    let context =
        Context::new(subject, options, chosen(options).map(|it| it.needs).collect(), observer);
    record.classes = context.classes().ok();
    fill_scores(&context, record)?;
    record.layers = match context.layers() {
        Ok(layers) => layers.iter().map(LayerNorms::record).collect(),
        Err(Skip::Stop(error)) => return Err(error),
        Err(Skip::Because(_)) => Vec::new(),
    };
    let mut known = std::mem::take(&mut record.measures);
    for measure in chosen(options) {
        observer.check()?;
        let known = known.swap_remove(measure.id);
        let entry = known.map_or_else(|| entry(measure, &context, record), Ok)?;
        record.measures.insert(measure.id.to_owned(), entry);
    }
    Ok(())
}

fn entry(measure: &Measure, context: &Context, record: &Record) -> Result<Entry> {
    context.backends().into_iter().flatten().for_each(|it| it.announce(measure.id));
    let met = measure.needs.iter().try_for_each(|&need| context.require(need));
    let met = met.and_then(|()| crate::size::check_untied(measure, context));
    let met = met.and_then(|()| crate::size::check_whole(measure, context));
    let found = met.and_then(|()| (measure.compute)(context));
    let is_guarantee = measure.status == Status::Certified;
    match found.and_then(|found| if is_guarantee { confronted(found, record) } else { Ok(found) }) {
        Ok(finding) => Ok(finding.into_entry(measure.status)),
        Err(Skip::Because(skipped)) => Ok(Entry::Skipped { skipped }),
        Err(Skip::Stop(error)) => Err(error),
    }
}

/// Refuses a bad value or an unknown id. Call it before any long work that ends in measuring.
pub fn check(options: &Options) -> Result<()> {
    require("margin", options.margin, "a positive number", |it| it.is_finite() && it > 0.0)?;
    require("tolerance", options.tolerance, "from 1e-6 to 0.5", |it| (1e-6..=0.5).contains(&it))?;
    require("eigenvalues", options.eigenvalues, "from 1 to 100", |it| (1..=100).contains(&it))?;
    require_terms(options.delta, options.range)?;
    require_share("dropout", options.dropout)?;
    options.only.iter().try_for_each(|id| find(id).map(drop)).map_err(|error| error.about("only"))
}

/// The measures that these options ask for.
pub fn chosen(options: &Options) -> impl Iterator<Item = &'static Measure> {
    registry().filter(|measure| match options.only.as_slice() {
        [] => measure.cost == Cost::Cheap || options.all && measure.cost == Cost::Costly,
        only => only.iter().any(|id| id == measure.id),
    })
}
