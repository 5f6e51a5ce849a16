//! Matrix sensing, from a file of measurements to a run folder.

use std::path::Path;
use std::sync::Arc;

use gengap_completion::{Repeats, Settings, settle};
use gengap_core::options::to_spec;
use gengap_core::record::Warning;
use gengap_core::refuse;
use gengap_data::places;
use gengap_formats::files::Partial;
use gengap_formats::npy::{Arrays, Entry};
use serde_json::json;

use super::input::Place;
use super::options::{identity, spec_of};
use super::{Factors, Input, Measurements, SenseOptions, fitting, stored};
use crate::run::{self, Attempt, Context, Cost, INIT, Job, MODEL, Outline, run_id};
use crate::{Error, Observer, Record, Result};

/// Recovers a matrix from linear measurements, measures it, and writes the run folder `out`, as
/// [`complete`](super::complete) does.
pub fn sense(
    options: &SenseOptions,
    out: &Path,
    overwrite: bool,
    observer: &dyn Observer,
) -> Result<Record> {
    run::start(options, out, overwrite, observer)
}

/// As [`sense`], but it gives the factors and writes nothing.
pub fn recover(options: &SenseOptions, observer: &dyn Observer) -> Result<(Factors, Record)> {
    options.check()?;
    Plan::new(options)?.fit(&mut |_| Ok(()), observer)
}

impl Job for SenseOptions {
    fn check(&self) -> Result<()> {
        self.factors.settings([1, 1]).map(drop)
    }

    fn plan(&self, _: &Context) -> Result<Box<dyn run::Plan>> {
        Ok(Box::new(Plan::new(self)?))
    }
}

impl run::Plan for Plan {
    fn outline(&self) -> &Outline {
        &self.outline
    }

    fn execute(&self, attempt: &Attempt) -> Result<(Record, Option<Partial>)> {
        let Attempt { folder, observer, .. } = *attempt;
        let save = |name, factors: &Factors| stored::save_factors(folder, name, factors);
        let fitted = self.fit(&mut |start| save(INIT, start), observer);
        let saved = fitted.and_then(|(factors, record)| save(MODEL, &factors).map(|()| record));
        fitting::executed(folder, saved)
    }
}

struct Plan {
    outline: Outline,
    warnings: Vec<Warning>,
    train: Arc<Measurements>,
    test: Option<Arc<Measurements>>,
    settings: Settings,
}

impl Plan {
    fn new(options: &SenseOptions) -> Result<Self> {
        let (mut train, own_test) = load(&options.measurements)?;
        let mut test = match &options.test {
            Some(input) => load(input).map(|(first, test)| Some(test.unwrap_or(first)))?,
            None => own_test,
        };
        let tested = options.test.as_ref().unwrap_or(&options.measurements);
        let own = train.shape();
        if let Some(shape) = test.as_ref().map(|test| test.shape()).filter(|&it| it != own) {
            refuse!(tested.to_string(), "the test matrices have shape {shape:?}, not {own:?}");
        }
        let mut warnings: Vec<_> = options.factors.warnings().collect();
        let repeats = match options.factors.allow_repeats {
            true => Repeats::Independent,
            false => settle(&mut train, test.as_mut(), &mut warnings)
                .map_err(|error| error.in_file(tested.to_string()))?,
        };
        let settings = Settings { repeats, ..options.factors.settings(train.shape())? };
        fitting::within_memory(train.bytes_needed(settings.rank))?;
        let data = [Some(train.fingerprint()), test.as_deref().map(Measurements::fingerprint)];
        let deciding = spec_of(&settings);
        let of = json!({"command": "sense", "settings": deciding, "data": data});
        let id = run_id(&identity(of, &settings, false))?;
        let test_name = options.test.as_ref().map(ToString::to_string);
        let mut spec =
            to_spec(json!({"measurements": options.measurements.to_string(), "test": test_name}));
        spec.extend(deciding);
        spec.extend(options.factors.allow_repeats.then(|| ("allow_repeats".into(), true.into())));
        places::conceal(&mut spec);
        let outline = Outline { id, spec, cost: Cost::default() };
        Ok(Self { outline, warnings, train, test, settings })
    }

    fn fit(
        &self,
        on_start: &mut dyn FnMut(&Factors) -> Result<()>,
        observer: &dyn Observer,
    ) -> Result<(Factors, Record)> {
        let parts = (&*self.train, self.test.as_deref());
        let (factors, mut record) =
            gengap_completion::sense(parts, &self.settings, on_start, observer)?;
        fitting::label(&mut record, &self.outline, &self.warnings);
        Ok((factors, record))
    }
}

/// The measurements, and those that a file keeps for testing.
fn load(input: &Input<Measurements>) -> Result<(Arc<Measurements>, Option<Arc<Measurements>>)> {
    let arrays = match &input.0 {
        Place::Memory(measurements) => return Ok((Arc::clone(measurements), None)),
        Place::Typed(path) => Arrays::open(path)?,
    };
    let suffix =
        if arrays.find("a").is_none() && arrays.find("a_train").is_some() { "_train" } else { "" };
    let train = read_pair(&arrays, suffix)?;
    let has_test = ["a_test", "y_test"].iter().any(|name| arrays.find(name).is_some());
    let test = has_test.then(|| read_pair(&arrays, "_test")).transpose()?;
    Ok((Arc::new(train), test.map(Arc::new)))
}

fn read_pair(arrays: &Arrays, suffix: &str) -> Result<Measurements> {
    let (a, y) = (arrays.get(&format!("a{suffix}"))?, arrays.get(&format!("y{suffix}"))?);
    let (count, shape) = matrices_in(arrays, a)?;
    if y.count() != count || y.shape.iter().filter(|&&size| size != 1).count() > 1 {
        let cause = format!("its shape is {:?}, but {} has {count} matrices", y.shape, a.name);
        return Err(arrays.about(y, Error::input(cause)));
    }
    Measurements::new(shape, arrays.finite_floats(a)?, arrays.doubles(y)?)
        .map_err(|error| arrays.about(y, error))
}

/// How many matrices `entry` holds, and their shape.
pub(super) fn matrices_in(arrays: &Arrays, entry: &Entry) -> Result<(usize, [usize; 2])> {
    match entry.shape[..] {
        [count, rows, columns] if entry.count() > 0 => Ok((count, [rows, columns])),
        ref shape => {
            let cause = format!("its shape is {shape:?}, but must be n × rows × columns, none 0");
            Err(arrays.about(entry, Error::input(cause)))
        }
    }
}
