//! A certificate for any classifier, from how often it differs from one that has its own.

use std::path::{Path, PathBuf};

use gengap_core::backend::Network;
use gengap_core::options::to_spec;
use gengap_core::record::{Entry, Measurement, Status};
use gengap_core::score::{decision, each};
use gengap_core::{bail, refuse};
use gengap_data::{DataOptions, Source, recorded};
use gengap_formats::table::{Cell, folded};
use gengap_measures::certificate::{DISAGREEMENT, DISINTEGRATED, Evidence, HOLDOUT, Scale, Units};
use serde::Deserialize;
use serde_json::{Value, json};

use super::files::Manifest;
use crate::commands::holdout::claims::{about_examples, about_groups, about_picking, measurement};
use crate::commands::holdout::{HoldoutOptions, Opened, conclude, weights_hash};
use crate::run::{CERTIFICATE, MODEL, PRIOR, RECORD, check_weights, read_record};
use crate::{Observer, Record, Result};

/// A certified network, and fresh inputs on which another is compared with it.
#[derive(Clone, Debug, Deserialize, smart_default::SmartDefault)]
#[non_exhaustive]
#[serde(default)]
pub struct DisagreementOptions {
    /// A folder that holds a certificate of one network's error.
    pub via: PathBuf,
    /// Inputs that played no part in making or choosing either network. Any labels are not read.
    #[default("".into())]
    pub unlabeled: Source,
    /// How to read them and the model, and where to write. Its `delta` is what the disagreement
    /// spends, beside the certificate's own.
    #[serde(rename = "+terms")]
    pub terms: HoldoutOptions,
    /// The model's class for each input, where gengap does not run it.
    #[doc(hidden)]
    #[serde(skip)]
    pub predictions: Option<Vec<String>>,
}

/// The tightest bound in a folder on one fixed network, and that network's file.
struct Certified {
    file: PathBuf,
    bound: Measurement,
    /// The folder's whole δ, since its tightest bound was picked.
    delta: f64,
}

impl Certified {
    fn read(folder: &Path) -> Result<Self> {
        let record = read_record(&folder.join(RECORD))?;
        check_weights(folder, &record)?;
        let is_trained = folder.join(CERTIFICATE).exists();
        let has_old_draw = is_trained && Manifest::read(folder)?.format == 1;
        let stands = |id: &'static str| {
            let bound = record
                .measures
                .get(id)?
                .measurement()
                .filter(|it| it.status == Status::Certified)?;
            let value = bound.value.filter(|&it| {
                Evidence::of(bound).is_some_and(|own| (own.bound() - it).abs() < 1e-12)
            })?;
            (id == HOLDOUT || !has_old_draw).then_some((value, id, bound))
        };
        let best = [HOLDOUT, DISINTEGRATED]
            .into_iter()
            .filter_map(stands)
            .min_by(|a, b| a.0.total_cmp(&b.0));
        let Some((_, id, bound)) =
            best.filter(|_| record.classes.is_some() && !record.spec.contains_key("predictions"))
        else {
            refuse!(
                folder,
                "it has no certificate of a stored classifier's error; make one with `gengap certify --data`"
            );
        };
        let named = recorded(&record).get("model").and_then(Value::as_str).map(PathBuf::from);
        let file = named.unwrap_or_else(|| {
            folder.join(if is_trained && id == HOLDOUT { PRIOR } else { MODEL })
        });
        if record.command == "measure"
            || bound
                .details
                .get("model_sha256")
                .is_some_and(|hash| weights_hash(&file).ok().is_none_or(|own| *hash != own))
        {
            refuse!(
                folder,
                "the network that it certifies is not at hand, or has changed; certify that again with --holdout"
            );
        }
        let delta = record
            .spec
            .get("delta")
            .and_then(Value::as_f64)
            .unwrap_or(HoldoutOptions::default().delta);
        Ok(Self { file, bound: bound.clone(), delta })
    }
}

/// A class's name, so that `1`, `1.0` and ` 1` are one, and so are `Cat` and `cat`.
pub fn class_key(text: &str) -> String {
    if let Cell::Number(number) = Cell::of(text) {
        (number + 0.0).to_string()
    } else {
        folded(text).into_owned()
    }
}

/// Bounds the error of the classifier in a run folder or a model file, which may have been trained
/// on every labelled example, as the measure `disagreement_certificate`.
pub fn certify_disagreement(
    model: &Path,
    options: &DisagreementOptions,
    observer: &dyn Observer,
) -> Result<Record> {
    let mut terms = HoldoutOptions { holdout: options.unlabeled.clone(), ..options.terms.clone() };
    terms.confidence().check()?;
    terms.data.test_is_unlabeled = true;
    let certified = Certified::read(&options.via)?;
    let mut plain = HoldoutOptions { data: DataOptions::default(), arch: None, ..terms.clone() };
    let given = terms.data.clone();
    (plain.data.group, plain.data.limit, plain.data.allow_repeats) =
        (given.group, given.limit, given.allow_repeats);
    (plain.data.reading, plain.data.missing, plain.data.test_is_unlabeled) =
        (given.reading, given.missing, true);
    plain.data.data = given.data;
    let other = Opened::new(&certified.file, &plain, observer)?;
    let decisions = |it: &Opened| {
        each(&*it.model.on(&it.held.examples), observer, |_, outputs| decision(outputs))
    };
    let classes = Vec::from_iter(other.classes(&plain.data).iter().map(|it| class_key(it)));
    let place = |class: &String| classes.iter().position(|it| *it == class_key(class));
    let differ = |own: &dyn std::fmt::Debug| {
        crate::Error::input(format!(
            "its classes {own:?} are not those of the certified network, {classes:?}; see --classes"
        ))
        .in_file(model)
    };

    let mut record = Record::new("certify");
    let own: Vec<Option<usize>> = match &options.predictions {
        Some(all) => {
            let class = |&row: &usize| {
                all.get(row).and_then(place).map(Some).ok_or_else(|| differ(&all.get(row)))
            };
            other.held.rows.iter().map(class).collect::<Result<_>>()?
        }
        None => {
            let own = Opened::new(model, &terms, observer)?;
            let names = own.classes(&terms.data);
            let places = names
                .iter()
                .map(place)
                .collect::<Option<Vec<_>>>()
                .filter(|it| it.len() == classes.len());
            let places = places.ok_or_else(|| differ(&names))?;
            if let [Some(own), Some(other)] = [&own, &other].map(|it| &it.model.preprocessing.label)
                && folded(own) != folded(other)
            {
                refuse!(
                    model,
                    "it predicts the column {own:?}, and the certified network predicts {other:?}"
                );
            }
            if own.held.rows != other.held.rows {
                bail!(
                    "the two networks keep different rows of --unlabeled; give rows that are complete and distinct for both"
                );
            }
            terms.best_of = terms.best_of.max(own.tries);
            record.warn(own.warnings.clone());
            decisions(&own)?.into_iter().map(|class| Some(places[class?])).collect()
        }
    };
    let (held, is_grouped) = (&other.held, certified.bound.details.contains_key("unit"));
    if is_grouped == held.groups.is_empty() {
        bail!(
            "only one of the certificate and --unlabeled counts groups; give both the same --group"
        );
    }
    let losses = own
        .iter()
        .zip(decisions(&other)?)
        .map(|(own, other)| f64::from(own.is_none() || *own != other));
    let (units, delta) =
        (Units::new(losses.collect(), &held.groups, Scale::ZeroOrOne)?, terms.confidence().each());
    let evidence = Evidence::Disagreement {
        examples: units.count(),
        mean: units.mean(),
        limit: units.evidence(delta).bound(),
        certified: certified.bound.value.unwrap_or(1.0),
        delta,
    };
    let fresh = "the unlabelled inputs are of the same distribution as the certificate's examples, and played no part in making or choosing either network";
    let mut assumptions = [
        about_examples(&held.sampling, &held.spec),
        vec![fresh.to_owned(), about_picking(terms.confidence())],
    ]
    .concat();
    let inherited =
        Vec::from_iter(certified.bound.assumptions.iter().filter(|it| !assumptions.contains(it)));
    assumptions.extend(inherited.into_iter().map(|it| format!("for the certified network, {it}")));
    let mut found =
        measurement(evidence, "this model", 1.0 - 1.0 / classes.len() as f64, &assumptions)?;
    about_groups(&mut found, is_grouped);
    let identity = json!({
        "model_sha256": weights_hash(model).ok(),
        "via_sha256": weights_hash(&certified.file)?,
        "data_fingerprint": held.examples.fingerprint(),
    });
    found.details.extend(to_spec(&identity));
    found.details.insert("total_delta".to_owned(), (certified.delta + terms.delta).into());

    record.warn(other.warnings.clone());
    record.classes = Some(classes.len());
    record.spec = to_spec(
        json!({"model": model.display().to_string(), "via": options.via.display().to_string(), "unlabeled": options.unlabeled, "arch": terms.arch}),
    );
    record.spec.extend(terms.data.spec().into_iter().chain(to_spec(terms.confidence())));
    record.measures.insert(DISAGREEMENT.to_owned(), Entry::Measured(found));
    conclude(&mut record, &identity, (terms.out.as_deref(), terms.overwrite), |_| Ok(()))?;
    Ok(record)
}
