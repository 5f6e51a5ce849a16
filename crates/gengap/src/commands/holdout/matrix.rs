//! The hold-out certificate of a completed matrix.

use super::losses::{scale_of, square, squares};
use gengap_measures::certificate::Units;
use std::collections::{HashMap, HashSet};
use std::path::Path;

use gengap_core::random::{Rng, stream};
use gengap_core::record::{Evaluation, Measurement, Scores, WarningKind};
use gengap_core::{bail, refuse};
use gengap_data::{DataOptions, Repeats};
use gengap_formats::ratings::Request;

use super::HoldoutOptions;
use super::claims::about_examples;
use super::independence::independence;
use super::squared::of_squared_error;
use crate::commands::completion::{HeldOut, Recommender};
use crate::run::{MODEL, tries};
use crate::{Error, Observer, Record, Result};

/// The options of networks' data that a table of ratings takes too.
const FOR_RATINGS: [&str; 4] = ["missing", "allow_repeats", "delimiter", "header"];

type Rating<'a> = (&'a str, &'a str, f64);

/// Fills `record`'s scores and warnings. `run` is the record of the run that fitted the model.
pub fn certify(
    path: &Path,
    run: Option<&Record>,
    options: &HoldoutOptions,
    record: &mut Record,
    observer: &dyn Observer,
) -> Result<Measurement> {
    let (data, mut options): (&DataOptions, _) = (&options.data, options.clone());
    if let Some(name) = data.idle(|name| FOR_RATINGS.contains(&name)) {
        bail!("--{name} is for networks, and this is a completed matrix");
    }
    let (file, dialect) = (options.holdout.to_string(), data.reading.table.dialect()?);
    let (typed, drop_missing) = (&options.columns[..], data.missing.is_some());
    let request = Request { typed, like: None, drop_missing, dialect };
    let HeldOut { model, ratings, fingerprint, notes, was_tested_on } =
        HeldOut::read((path, file.as_ref()), request, options.range, observer)?;
    record.warn(notes.into_iter().map(|note| (WarningKind::Reading, note)));
    let [least, most] = model.range();
    let is_narrower = options.range.is_some_and(|[low, high]| low > least || high < most);
    if is_narrower && !(path.is_dir() && run.is_some()) {
        refuse!(
            path,
            "the model predicts from {least} to {most}, and the bound would be for other \
             predictions; give a --range that holds those, or the run's folder"
        );
    }
    let folder = if path.ends_with(MODEL) { path.with_file_name(".") } else { path.to_owned() };
    let tries = tries(&folder);
    if was_tested_on && run.is_some_and(|run| run.test.is_some()) && tries > options.best_of {
        options.best_of = tries;
        record.spec["best_of"] = tries.into();
    }

    let mut held: Vec<Rating> = ratings.iter().collect();
    let trained = trained_pairs(&model);
    let repeats = Repeats::among(&trained, &Vec::from_iter(held.iter().map(|it| (it.0, it.1))));
    let kept = Repeats {
        count: repeats.count * usize::from(data.allow_repeats || repeats.beyond_chance),
        ..repeats
    };
    let mut assumptions = about_examples(&Default::default(), &record.spec);
    assumptions.extend(independence(Some(kept), held.len(), &options, record)?);
    if !data.allow_repeats {
        held = one_of_each_new_pair(&held, &trained);
    }
    if held.is_empty() {
        let cause = "each of its pairs repeats a training pair; if the ratings are independent \
                     draws, give --allow-repeats";
        return Err(Error::input(cause).in_file(file));
    }
    if held.len() < ratings.len() {
        assumptions.push("the examples of interest are distinct pairs that training lacks".into());
        record.warn([(WarningKind::Repeats, format!(
            "held-out ratings of a pair that training or another row has ({} of {}) are left out; \
             --allow-repeats counts them",
            ratings.len() - held.len(),
            ratings.len()
        ))]);
    }
    let users = held.iter().filter(|it| !model.knows_user(it.0)).count();
    let items = held.iter().filter(|it| !model.knows_item(it.1)).count();
    for (role, unseen) in [("user", users), ("item", items)].into_iter().filter(|it| it.1 > 0) {
        let all = held.len();
        let warning =
            format!("in {unseen} of {all} held-out ratings the {role} was unseen in training");
        record.warn([(WarningKind::Unseen, warning)]);
    }

    let pairs = held.iter().map(|&(user, item, rating)| (model.predict(user, item), rating));
    let pairs: Vec<(f64, f64)> = pairs.collect();
    let mean = |power: i32| {
        pairs.iter().map(|(a, b)| (a - b).abs().powi(power)).sum::<f64>() / pairs.len() as f64
    };
    let scores = Scores::regression(mean(2), mean(2).sqrt(), mean(1));
    (record.train, record.test) =
        (run.and_then(|run| run.train), Some(Evaluation::new(pairs.len(), scores)));
    let targets = pairs.iter().map(|pair| pair.1);
    let range = scale_of(targets.clone(), options.range)
        .map_err(|error| error.in_file(options.holdout.to_string()))?;
    let units = Units::new(
        pairs.iter().map(|it| square(it.0, it.1, range)).collect(),
        &[],
        squares(range),
    )?;
    let mut found = of_squared_error(&units, targets, &options, &assumptions)?;
    found.details.insert("repeats".to_owned(), repeats.count.into());
    found.details.insert("data_fingerprint".to_owned(), fingerprint.into());
    Ok(found)
}

fn trained_pairs(model: &Recommender) -> Vec<(&str, &str)> {
    let (items, rated) = (model.ids()[1], model.rated());
    let of_user = model.users().zip(rated.starts.windows(2)).flat_map(|(user, ends)| {
        let own = &rated.items[ends[0] as usize..ends[1] as usize];
        own.iter().map(move |&item| (user, items.get(item)))
    });
    of_user.collect()
}

/// The rating that stands for a pair is drawn at random, since the file may be sorted.
fn one_of_each_new_pair<'a>(held: &[Rating<'a>], trained: &[(&str, &str)]) -> Vec<Rating<'a>> {
    let (trained, mut random) = (HashSet::<_>::from_iter(trained), stream(0, "pairs", 0));
    let (mut kept, mut places) = (Vec::new(), HashMap::new());
    for &rating in held.iter().filter(|it| !trained.contains(&(it.0, it.1))) {
        let (place, count) = places.entry((rating.0, rating.1)).or_insert((kept.len(), 0_u32));
        *count += 1;
        match *count {
            1 => kept.push(rating),
            count if random.random_range(0..count) == 0 => kept[*place] = rating,
            _ => {}
        }
    }
    kept
}
