//! What the runs of completion and of sensing do alike.

use gengap_core::memory;
use gengap_core::record::Warning;
use gengap_formats::files::{Partial, remove};

use crate::run::{Folder, INIT, MODEL, Outline, PROGRESS};
use crate::{ErrorKind, Record, Result};

/// A fit as [`Plan::execute`](crate::run::Plan::execute) gives it.
pub fn executed(folder: &Folder, fitted: Result<Record>) -> Result<(Record, Option<Partial>)> {
    // Trying again would only fail again, and the folder should be free for other settings.
    let has_failed = fitted.as_ref().is_err_and(|error| error.kind() != ErrorKind::Interrupted);
    if has_failed && !folder.file(MODEL).exists() {
        remove(&folder.file(INIT)).and(remove(&folder.file(PROGRESS)))?;
    }
    Ok((fitted?, None))
}

/// Gives a fit's `record` its id, the rest of its `spec`, and the warnings that came before it.
pub fn label(record: &mut Record, Outline { id, spec, .. }: &Outline, warnings: &[Warning]) {
    record.id = Some(id.to_owned());
    let open = spec.iter().filter(|(_, value)| *value == "auto");
    record.chosen = open.map(|(name, _)| name.clone()).collect();
    let resolved = std::mem::replace(&mut record.spec, spec.clone());
    record.spec.extend(resolved);
    let own = Vec::from_iter(record.warning_kinds.drain(..).zip(record.warnings.drain(..)));
    record.warn(warnings.iter().cloned().chain(own));
}

/// `bytes`, if that much memory is there.
pub fn within_memory(bytes: f64) -> Result<usize> {
    memory::check(bytes as usize, memory::limit(), "choose a smaller --rank")?;
    Ok(bytes as usize)
}
