//! Running the registry on one subject.

use gengap_core::record::{Entry, Status};
use gengap_core::{Observer, Record, Result};

use crate::bounds::confronted;
use crate::layers::LayerNorms;
use crate::sample::fill_scores;
use crate::{Context, Measure, Options, Skip, Subject};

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
    options.check()?;
    subject.check()?;
    let context = Context::new(subject, options, observer);
    record.classes = context.classes().ok();
    fill_scores(&context, record)?;
    record.layers = match context.layers() {
        Ok(layers) => layers.iter().map(LayerNorms::record).collect(),
        Err(Skip::Stop(error)) => return Err(error),
        Err(Skip::Because(_)) => Vec::new(),
    };
    let mut known = std::mem::take(&mut record.measures);
    for measure in options.chosen() {
        observer.check()?;
        let known = known.swap_remove(measure.about.id);
        let entry = known.map_or_else(|| entry(measure, &context, record), Ok)?;
        record.measures.insert(measure.about.id.to_owned(), entry);
    }
    Ok(())
}

fn entry(measure: &Measure, context: &Context, record: &Record) -> Result<Entry> {
    let met = measure.needs.iter().try_for_each(|&need| context.require(need));
    let met = met.and_then(|()| crate::size::check_untied(measure, context));
    let found = met.and_then(|()| (measure.compute)(context));
    let is_guarantee = measure.about.status == Status::Certified;
    match found.and_then(|found| if is_guarantee { confronted(found, record) } else { Ok(found) }) {
        Ok(finding) => Ok(finding.into_entry(measure.about.status)),
        Err(Skip::Because(skipped)) => Ok(Entry::Skipped { skipped }),
        Err(Skip::Stop(error)) => Err(error),
    }
}
