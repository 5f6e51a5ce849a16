//! Keeping the measures that a folder holds when it is measured again.

use gengap_core::record::FORMAT;
use gengap_formats::files::write_json;
use gengap_measures::{Cost, registry};

use super::{Folder, run_id};
use crate::{Record, Result};

/// The settings that say which measures to take, and decide no value.
const CHOICES: [&str; 2] = ["only", "all"];
/// Those that only name a file, whose content is in the run's id.
const PATHS: [&str; 4] = ["data", "test", "init", "model"];

/// The settings that a record's values depend on.
fn terms(record: &Record) -> serde_json::Map<String, serde_json::Value> {
    let mut terms = record.spec.clone();
    terms.retain(|name, _| !CHOICES.contains(&&**name) && !PATHS.contains(&&**name));
    terms
}

/// Gives `record` the costly measures of `stored` that it would only compute again.
pub fn reuse_measures(stored: Option<&Record>, record: &mut Record) {
    let stored = stored.filter(|stored| stored.format == FORMAT && terms(stored) == terms(record));
    for measure in registry().filter(|measure| measure.cost != Cost::Cheap) {
        let found = stored.and_then(|stored| stored.measures.get_key_value(measure.id));
        let found = found.filter(|(_, entry)| entry.measurement().is_some());
        record.measures.extend(found.map(|(id, entry)| (id.clone(), entry.clone())));
    }
}

impl Folder {
    /// As [`Self::conclude`], and nothing is lost of `stored`, the record that the folder had.
    /// Measures under the same settings join the new ones there. A record under other settings is
    /// set aside as `record-HASH.json`.
    pub fn conclude_merged(
        &self,
        stored: Option<Record>,
        record: &mut Record,
        with_report: bool,
    ) -> Result<()> {
        let Some(mut stored) = stored else { return self.conclude(None, record, with_report) };
        if stored.format != FORMAT || terms(&stored) != terms(record) {
            let name = format!("record-{}.json", &run_id(&stored)?[..8]);
            write_json(&self.file(&name), &stored)?;
            return self.conclude(None, record, with_report);
        }
        let mut all = record.clone();
        stored.measures.extend(all.measures);
        let place = |id: &String| registry().position(|measure| measure.id == id);
        stored.measures.sort_by_cached_key(|id, _| place(id).unwrap_or(usize::MAX));
        all.measures = stored.measures;
        let detail = |record: &[gengap_core::record::LayerRecord]| -> usize {
            record
                .iter()
                .map(|it| it.spectrum.len() + usize::from(it.power_law_alpha.is_some()))
                .sum()
        };
        if detail(&stored.layers) > detail(&all.layers) {
            all.layers = stored.layers;
        }
        self.conclude(None, &mut all, with_report)?;
        (record.spec, record.files) = (all.spec, all.files);
        Ok(())
    }
}
