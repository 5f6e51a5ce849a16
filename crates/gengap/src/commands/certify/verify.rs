//! Recomputing a certificate from its files and its data.

use super::agreement::{agree, as_recorded, detail, require, same_inputs};
use crate::commands::holdout::HoldoutOptions;
use std::path::{Path, PathBuf};

use gengap_core::model::{Architecture, Model};
use gengap_core::options::from_spec;
use gengap_core::record::{DOCUMENT_FORMAT, Entry, Evaluation, Status};
use gengap_data::{DataOptions, Loaded, Seen, Source, Split, own_examples, recorded};
use gengap_measures::certificate::{DISINTEGRATED, HOLDOUT, Units};
use serde::{Deserialize, Serialize};

use super::assess::assess;
use super::files::{Manifest, fingerprints};
use super::parts::data_free_mean;
use super::{DisagreementOptions, Terms, certify_disagreement};
use crate::commands::holdout::{Finished, certify_finished, certify_test};
use crate::run::{
    CERTIFICATE, LOSSES, MODEL, PRIOR, RECORD, check_weights, digest, read_record, run_id,
};
use crate::{Error, ErrorKind, MeasureOptions, Observer, Record, Result, stored};

/// Where to find what has moved since a certificate was made.
#[derive(clap::Args, Clone, Debug, Default, Deserialize)]
#[command(about = None, long_about = None)]
#[non_exhaustive]
#[serde(default)]
pub struct VerifyOptions {
    /// The training examples [default: where the record says]
    #[arg(long, value_name = "SRC")]
    pub data: Option<Source>,
    /// The test examples, if the run was given any
    #[arg(long, value_name = "SRC")]
    pub test: Option<Source>,
    /// For a hold-out or a disagreement certificate, the held-out examples
    #[arg(long, value_name = "SRC")]
    pub holdout: Option<Source>,
    /// For a hold-out certificate, the model
    #[arg(long)]
    pub model: Option<PathBuf>,
}

/// Whether a certificate stands, and how far that is known.
#[derive(Clone, Debug, Default, Serialize)]
#[non_exhaustive]
pub struct Verification {
    /// The version of this layout.
    pub format: u32,
    /// Whether every check passed.
    pub verified: bool,
    /// Why not.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub failure: Option<String>,
    /// The bounds that were recomputed.
    pub certificates: Vec<Recomputed>,
    /// The checks that passed.
    pub checked: Vec<String>,
    /// What no file can show.
    pub not_checked: Vec<String>,
}

/// One bound, as the record has it and as it was found again.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Recomputed {
    /// The measure's id.
    pub id: String,
    /// The record's value.
    pub recorded: f64,
    /// It can differ in its last digits on a CPU that rounds sums in another order.
    pub recomputed: f64,
    /// What the number is worth, as it was found again.
    pub status: Status,
    /// Its own share of the chance of failure.
    pub delta: f64,
    /// The predictor whose error it bounds.
    pub covers: String,
}

/// Recomputes the certificates in a folder that [`certify`](crate::certify()) or
/// [`certify_holdout`](crate::certify_holdout()) wrote.
///
/// A certificate that does not stand is no error: the result says so, with the reason. A folder
/// that holds none is.
pub fn verify(
    folder: &Path,
    options: &VerifyOptions,
    observer: &dyn Observer,
) -> Result<Verification> {
    let mut found = Verification { format: DOCUMENT_FORMAT, ..Verification::default() };
    let outcome = match read_record(&folder.join(RECORD)) {
        Ok(record) if record.command == "certify" && record.spec.contains_key("holdout") => {
            found.holdout(&record, options, observer)
        }
        Ok(record) if record.spec.contains_key("predictions") => found.losses(folder, &record),
        Ok(record) if record.spec.contains_key("via") => {
            found.disagreement(&record, options, observer)
        }
        Ok(record) if record.command == "train" && record.value(HOLDOUT).is_some() => {
            found.tested(folder, &record, options, observer)
        }
        Ok(record) if record.command == "certify" => found.run(folder, &record, options, observer),
        Err(error) if folder.join(CERTIFICATE).exists() => Err(error),
        _ => {
            let cause =
                "there is no certificate here; give a folder that `gengap certify` finished";
            return Err(Error::input(cause).in_file(folder));
        }
    };
    match outcome {
        Ok(()) => found.verified = true,
        Err(error) if error.kind() == ErrorKind::Interrupted => return Err(error),
        Err(error) => found.failure = Some(error.to_string()),
    }
    Ok(found)
}

impl Verification {
    fn pass(&mut self, check: &str) {
        self.checked.push(check.to_owned());
    }

    fn run(
        &mut self,
        folder: &Path,
        record: &Record,
        options: &VerifyOptions,
        observer: &dyn Observer,
    ) -> Result<()> {
        let fault = |file: &str, cause: &str| Error::failed(cause).in_file(folder.join(file));
        let manifest = Manifest::read(folder)?;
        require(manifest.settings == run_id(&record.spec)?, || {
            fault(RECORD, "its settings have changed")
        })?;
        self.pass("the settings and the weight files are unchanged");

        let unreadable = |error: serde_json::Error| fault(RECORD, &error.to_string());
        let terms = Terms::deserialize(&record.spec).map_err(unreadable)?;
        terms.check()?;
        let mut given = DataOptions::default();
        (given.data, given.test) = (options.data.clone(), options.test.clone());
        let reading = given.or_recorded(&recorded(record))?;
        let (stack, selection) = manifest.load(folder, terms)?;
        let loaded = Loaded::read_through(&reading, stack.model.preprocessing.backbone(), observer)
            .map_err(|error| match error.kind() {
                ErrorKind::Input => {
                    Error::failed(format!("{error}; if the data has moved, give --data"))
                }
                _ => error,
            })?;
        let split = Split::new(loaded, &reading, terms.sharing())?;
        let (train, test) = fingerprints(&split);
        let changed = |which: &str| {
            Error::failed(format!(
                "the {which} data has changed: its fingerprint is not the stored one"
            ))
        };
        require(train == manifest.train, || match split.all.seen.copied && record.format == 1 {
            true => Error::failed("its examples are copies of one another, which voids its bounds"),
            false => changed("training"),
        })?;
        require(test == manifest.test, || changed("test"))?;
        require(split.bound_rows == manifest.bound_examples, || {
            fault(CERTIFICATE, "its split is not the random one that the seed gives")
        })?;
        self.pass("the data has the stored fingerprints, and the split is the seed's");

        let Model { graph, layers, preprocessing, .. } = &stack.model;
        let arch = record.spec.get("arch").unwrap_or(&serde_json::Value::Null);
        let arch = Architecture::deserialize(arch).map_err(unreadable)?;
        let built = arch.build(split.all.train.shape(), graph.outputs(), true, &|_| Ok(()))?.0;
        let fits = split.all.train.classes() == Some(graph.outputs().max(2)) && built == *graph;
        require(fits && preprocessing.applied() == split.all.preprocessing.applied(), || {
            fault(
                PRIOR,
                "its network or its preprocessing is not what the settings and the data give",
            )
        })?;
        if terms.is_learned() {
            self.pass("preprocessing was fitted on the prior's examples alone");
            self.not_checked.push(
                "that the prior was trained on its own examples alone; the same certify command \
                 with another --out trains it again"
                    .to_owned(),
            );
        } else {
            require(*layers == data_free_mean(layers, terms.seed), || {
                fault(PRIOR, "it is not the data-free prior that the seed gives")
            })?;
            self.pass("the prior follows from the seed, and preprocessing was fitted on nothing");
        }

        let (bound, mut again) = (split.bound()?, Record::new("certify"));
        again.spec = record.spec.clone();
        let lifted = stack.lift(&bound, observer)?;
        let drawn = assess(&stack, &selection, (&split, &lifted), &mut again, observer)?;
        let (kept, _) = stored::open(&folder.join(MODEL), None)?.into_network()?;
        // A product in f64 may end one bit apart on another CPU, and that bit may show in f32.
        let near = |(a, b): (&f32, &f32)| (a - b).abs() <= 2.0 * f32::EPSILON * a.abs();
        let is_drawn = kept.graph == *graph
            && kept.preprocessing == *preprocessing
            && kept.layers.iter().zip(&drawn).all(|(kept, drawn)| {
                kept.parameters() == drawn.parameters()
                    && kept.values().zip(drawn.values()).all(near)
            });
        require(is_drawn, || fault(MODEL, "it is not the network that the seed draws"))?;
        self.compare(record, &again).map_err(|error| error.in_file(folder.join(RECORD)))?;
        if manifest.format == 1 && record.measures.contains_key(DISINTEGRATED) {
            self.certificates.retain(|found| found.id != DISINTEGRATED);
            self.not_checked.push(format!(
                "{DISINTEGRATED}: its draw followed from the run's public seed, so the posterior \
                 could have been fitted to it; the certify command with --overwrite makes a new one"
            ));
        } else if !terms.has_no_posterior() {
            self.pass("model.safetensors is the network that the posterior's own hash draws");
            self.not_checked
                .push("that the author did not try other posteriors for luckier draws".to_owned());
        }
        require(!self.certificates.is_empty(), || fault(RECORD, "none of its bounds stands"))
    }

    fn holdout(
        &mut self,
        record: &Record,
        options: &VerifyOptions,
        observer: &dyn Observer,
    ) -> Result<()> {
        let spec = recorded(record);
        let mut own: HoldoutOptions = from_spec(&spec)?;
        // A record's settings say nothing of where this check may write.
        own.out = None;
        let model = Path::new(spec.get("model").and_then(|it| it.as_str()).unwrap_or_default());
        own.holdout = options.holdout.clone().unwrap_or(own.holdout);
        own.data.data = options.data.clone().or(own.data.data);
        let model = Finished::at(options.model.as_deref().unwrap_or(model));
        let again = certify_finished(model, &own, observer)?;
        same_inputs(record, &again)?;
        self.pass("the model and the held-out data have the stored fingerprints");
        match detail(&again, "repeats") {
            Some(_) => self
                .pass("the held-out examples repeat no more training examples than chance would"),
            None => {
                self.not_checked.push("that no held-out example is a training example".to_owned())
            }
        }
        self.compare(record, &again)
    }

    /// A run's certificate from its own test examples.
    fn tested(
        &mut self,
        folder: &Path,
        record: &Record,
        options: &VerifyOptions,
        observer: &dyn Observer,
    ) -> Result<()> {
        check_weights(folder, record)?;
        let (model, _) = stored::open(folder, None)?.into_network()?;
        let mut given = DataOptions::default();
        (given.data, given.test) = (options.data.clone(), options.test.clone());
        let seen = Seen::by(&model, folder)?;
        let data = own_examples(&given, &model, (record, seen.as_ref()), observer)?;
        require(seen.is_some_and(|it| it.test == data.seen.test), || {
            Error::failed("the test data has changed")
        })?;
        self.pass("the weights and the examples have the stored hashes");
        let measures = MeasureOptions { only: Vec::new(), ..from_spec(&record.spec)? };
        let (mut own, mut again) = (record.clone(), record.clone());
        own.measures.retain(|id, _| id == HOLDOUT);
        again.measures.clear();
        certify_test((&model, &data), &measures, None, &mut again, observer)?;
        self.compare(&own, &again)
    }

    fn disagreement(
        &mut self,
        record: &Record,
        options: &VerifyOptions,
        observer: &dyn Observer,
    ) -> Result<()> {
        let spec = recorded(record);
        let mut own: DisagreementOptions = from_spec(&spec)?;
        own.terms.out = None;
        own.unlabeled = options.holdout.clone().unwrap_or(own.unlabeled);
        let inner = verify(
            &own.via,
            &VerifyOptions { holdout: None, model: None, ..options.clone() },
            observer,
        )?;
        inner.failure.map_or(Ok(()), |why| Err(Error::failed(why).in_file(&own.via)))?;
        self.pass("the certificate that it rests on verifies");
        let model = Path::new(spec.get("model").and_then(|it| it.as_str()).unwrap_or_default());
        let again =
            certify_disagreement(options.model.as_deref().unwrap_or(model), &own, observer)?;
        same_inputs(record, &again)?;
        self.pass("both networks and the unlabelled inputs have the stored fingerprints");
        self.compare(record, &again)
    }

    /// The certificates of a predictor that gengap did not run.
    fn losses(&mut self, folder: &Path, record: &Record) -> Result<()> {
        let file = folder.join(LOSSES);
        let text = std::fs::read(&file).map_err(|error| Error::reading(&file, error))?;
        let all: Vec<Units> =
            serde_json::from_slice(&text).map_err(|error| Error::failed(error).in_file(&file))?;
        let confidence = from_spec::<HoldoutOptions>(&record.spec)?.confidence();
        let mut again = record.clone();
        require(all.len() == again.measures.len(), || {
            Error::failed("it lacks some losses").in_file(&file)
        })?;
        for (entry, units) in again.measures.values_mut().zip(&all) {
            let Entry::Measured(found) = entry else { continue };
            require(found.details.get("losses") == Some(&run_id(units)?.into()), || {
                Error::failed("it has changed").in_file(&file)
            })?;
            let evidence = units.evidence(confidence.each() / all.len() as f64);
            found.details.extend(gengap_core::options::to_spec(evidence));
            found.value = Some(evidence.bound());
        }
        self.pass("the stored losses have their hash");
        let table =
            recorded(record).get("predictions").and_then(|it| digest(Path::new(it.as_str()?)).ok());
        if let Some((own, stored)) = table.zip(detail(record, "table_sha256")) {
            require(*stored == own, || Error::failed("the table of predictions has changed"))?;
            self.pass("the table of predictions has its hash");
        }
        self.not_checked
            .push("that the losses are the predictor's, which gengap did not run".to_owned());
        self.compare(record, &again)
    }

    fn compare(&mut self, record: &Record, again: &Record) -> Result<()> {
        require(record.measures.keys().eq(again.measures.keys()), || {
            Error::failed("it does not list the certificates that its settings give")
        })?;
        let pairs = record.measures.iter().zip(again.measures.values());
        for ((id, recorded), found) in pairs {
            let (recorded, found) = match (recorded, found) {
                (Entry::Measured(recorded), Entry::Measured(found)) => (recorded, found),
                (Entry::Measured(recorded), Entry::Skipped { skipped })
                    if recorded.status == Status::Certified =>
                {
                    return Err(Error::failed(format!("{id} is no guarantee: {skipped}")));
                }
                (Entry::Skipped { skipped }, _) | (_, Entry::Skipped { skipped }) => {
                    self.not_checked.push(format!("{id}, which is no guarantee: {skipped}"));
                    continue;
                }
            };
            let found = &as_recorded(recorded, found);
            let [claimed, recomputed] = [recorded, found].map(|it| it.value.unwrap_or(f64::NAN));
            let shares = ["delta", "delta_draws"].map(|name| found.details.get(name)?.as_f64());
            self.certificates.push(Recomputed {
                id: id.clone(),
                recorded: claimed,
                recomputed,
                status: found.status,
                delta: found
                    .details
                    .get("total_delta")
                    .and_then(|it| it.as_f64())
                    .unwrap_or(shares.into_iter().flatten().sum()),
                covers: found
                    .details
                    .get("covers")
                    .and_then(|it| it.as_str())
                    .unwrap_or_default()
                    .to_owned(),
            });
            // Format 1 had more than one wording. Those that are printed are made anew.
            let assumes_alike = match record.format {
                1 => recorded.assumptions.len() == found.assumptions.len(),
                _ => recorded.assumptions == found.assumptions,
            };
            require(assumes_alike && agree(recorded, found), || {
                Error::failed(format!(
                    "{id} is recorded as {claimed}, and recomputing gives {recomputed}; its value, \
                     its counts, its status or its terms are not what the files give"
                ))
            })?;
            for assumption in found.assumptions.iter().map(|text| format!("that {text}")) {
                if !self.not_checked.contains(&assumption) {
                    self.not_checked.push(assumption);
                }
            }
        }
        let alike = |a: Option<Evaluation>, b: Option<Evaluation>| match (a, b) {
            (Some(a), Some(b)) => {
                let main = |it: Evaluation| it.scores.error.or(it.scores.rmse).unwrap_or(f64::NAN);
                let slack = a.scores.error.map_or(0.0, |_| 1.0 / a.examples as f64);
                a.examples == b.examples && (main(a) - main(b)).abs() <= slack + 1e-4 * main(b)
            }
            (a, b) => a.is_none() && b.is_none(),
        };
        let has_train = again.train.is_some();
        require(
            alike(record.test, again.test) && (!has_train || alike(record.train, again.train)),
            || Error::failed("its train or test error is not what the files give"),
        )?;
        self.pass("the errors were counted again, and each bound follows from its counts");
        Ok(())
    }
}
