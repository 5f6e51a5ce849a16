//! The hold-out certificate of a completed matrix.

use std::path::Path;

use gengap_core::record::{Evaluation, Measurement, Scores};
use gengap_measures::certificate::Repeats;

use super::HoldoutOptions;
use super::independence::independence;
use super::squared::of_squared_error;
use crate::certify::assess::about_examples;
use crate::completion::open_with_ratings;
use crate::data::DataOptions;
use crate::{Error, Observer, Record, Result};

/// Fills `record`'s scores and warnings. `run` is the record of the run that fitted the model.
pub fn certify(
    path: &Path,
    run: Option<&Record>,
    options: &HoldoutOptions,
    record: &mut Record,
    observer: &dyn Observer,
) -> Result<Measurement> {
    let given = DataOptions { missing: None, ..options.data.clone() }.spec();
    if let Some(name) = given.keys().next().map(|name| name.replace('_', "-")) {
        return Err(Error::input(format!(
            "--{name} is for networks, and this is a completed matrix"
        )));
    }
    let (file, drops) = (options.holdout.to_string(), options.data.missing.is_some());
    let (model, ratings, notes) =
        open_with_ratings(path, (file.as_ref(), &options.columns, drops), observer)?;
    record.warnings = notes;
    let users = ratings.iter().map(|(user, ..)| user).filter(|id| !model.knows_user(id));
    let items = ratings.iter().map(|(_, item, _)| item).filter(|id| !model.knows_item(id));
    for (role, unseen) in [("user", Vec::from_iter(users)), ("item", Vec::from_iter(items))] {
        record.warnings.extend(unseen.first().map(|id| {
            format!(
                "in {} of {} held-out ratings the {role} was unseen in training, as {id:?} was; ids \
                 are compared as text",
                unseen.len(),
                ratings.len()
            )
        }));
    }

    // The model remembers which pairs it was fitted on.
    let (items, rated) = (model.items().collect::<Vec<_>>(), model.rated());
    let of_user = model.users().zip(rated.starts.windows(2)).flat_map(|(user, ends)| {
        let own = &rated.items[ends[0] as usize..ends[1] as usize];
        own.iter().map(|&item| items[item as usize]).map(move |item| (user, item))
    });
    let held: Vec<(&str, &str)> = ratings.iter().map(|(user, item, _)| (user, item)).collect();
    let repeats = Repeats::among(&of_user.collect::<Vec<_>>(), &held);
    let mut assumptions = about_examples(&Default::default(), &record.spec);
    assumptions.extend(independence(Some(repeats), held.len(), options, &mut record.warnings)?);

    let pairs = ratings.iter().map(|(user, item, rating)| (model.predict(user, item), rating));
    let pairs: Vec<(f64, f64)> = pairs.collect();
    let mean = |power: i32| {
        pairs.iter().map(|(a, b)| (a - b).abs().powi(power)).sum::<f64>() / pairs.len() as f64
    };
    let scores = Scores::regression(mean(2), mean(2).sqrt(), mean(1));
    (record.train, record.test) =
        (run.and_then(|run| run.train), Some(Evaluation::new(pairs.len(), scores)));
    let mut found = of_squared_error(&pairs, pairs.len(), options, &assumptions)?;
    found.details.insert("repeats".to_owned(), repeats.count.into());
    found.details.insert("data_fingerprint".to_owned(), ratings.fingerprint().into());
    Ok(found)
}
