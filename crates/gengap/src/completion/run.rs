//! What the runs of completion and of sensing do alike in their folders.

use serde_json::{Map, Value};

use crate::folder::{Folder, INIT, MODEL, remove};
use crate::train::Keep;
use crate::{ErrorKind, Observer, Record, Result, memory};

/// The record that `folder` holds, or else that of `fit`, which writes the weights that are kept.
///
/// A fit takes seconds and repeats bit for bit, so one that was cut short starts again.
pub fn finish(
    folder: &Folder,
    spec: &Map<String, Value>,
    keep: Keep,
    observer: &dyn Observer,
    fit: impl FnOnce() -> Result<Record>,
) -> Result<Record> {
    let has_weights = folder.file(MODEL).exists() && folder.file(INIT).exists();
    if let Some(finished) = folder.finished()
        && finished.spec.get("delta") == spec.get("delta")
        && (has_weights || !keep.weights)
    {
        observer.note("this run had already finished; --overwrite would do it again");
        if keep.report {
            folder.restore_report(&finished)?;
        }
        return Ok(finished);
    }
    let stored = folder.finished();
    let mut record = fit().or_else(|error| {
        // Trying again would only fail again, and the folder should be free for other settings.
        if error.kind() != ErrorKind::Interrupted && !folder.file(MODEL).exists() {
            remove(&folder.file(INIT))?;
        }
        Err(error)
    })?;
    folder.conclude_beside(stored, &mut record, keep.report)?;
    Ok(record)
}

/// Gives a fit's `record` its id, the rest of its `spec`, and the warnings that came before it.
pub fn label(record: &mut Record, id: &str, spec: &Map<String, Value>, warnings: Vec<String>) {
    record.id = Some(id.to_owned());
    let open = spec.iter().filter(|(_, value)| *value == "auto");
    record.chosen = open.map(|(name, _)| name.clone()).collect();
    let resolved = std::mem::replace(&mut record.spec, spec.clone());
    record.spec.extend(resolved);
    record.warnings.splice(..0, warnings);
}

/// `bytes`, if that much memory is there.
pub fn within_memory(bytes: f64) -> Result<usize> {
    memory::check(bytes as usize, memory::limit(), "choose a smaller --rank")?;
    Ok(bytes as usize)
}
