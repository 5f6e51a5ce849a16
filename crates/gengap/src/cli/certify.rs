//! `gengap certify`, which trains a network or takes a finished model.

use std::path::PathBuf;

use clap::error::ErrorKind;
use clap::parser::ValueSource;
use clap::{ArgMatches, Args, Command, FromArgMatches};
use gengap_data::{DataOptions, Source};

use super::terminal::Common;
use crate::{
    Architecture, CertifyOptions, DisagreementOptions, Error, HoldoutOptions, MeasureOptions,
    PredictionsOptions, Result, certify, certify_disagreement, certify_holdout,
    certify_predictions,
};

const USAGE: &str = "\
gengap certify --data <SRC> --arch <ARCH> --out <DIR> [OPTIONS]
       gengap certify <MODEL> --holdout <SRC> [OPTIONS]
       gengap certify <MODEL> --via <DIR> --unlabeled <SRC> [OPTIONS]
       gengap certify <TABLE> [--label <COLUMN>] [OPTIONS]";

const EXAMPLES: &str = "\
The options under Training are for the mean of a learned prior.

Examples:
  gengap certify --data digits --arch mlp:100 --out certified
  gengap certify --data mnist --arch linear --features edges --prior-fraction 0 --out certified
  gengap certify run --holdout fresh.csv
  gengap certify model.onnx --holdout fresh.npz --data training.npz --out certified
  gengap certify run --holdout fresh.csv --range 0,100
  gengap certify run --via certified --unlabeled fresh.npz
  gengap certify predictions.csv --label y --group patient
  gengap certify --data reviews.csv --text text --features owner/name --arch linear --out certified";

/// What a finished model's certificate has a use for, beside the data's options.
const FOR_MODELS: &[&str] = &["arch", "delta", "best_of", "range"];

#[derive(Args)]
struct Own {
    /// A finished model to certify: a run folder, or a safetensors, ONNX or PyTorch file. Or a table
    /// of any predictor's results on examples that it never saw: its predictions if there is a
    /// --label, and else its losses
    model: Option<PathBuf>,
    /// Examples that MODEL never saw. --data then names its training examples, to compare with
    #[arg(long, value_name = "SRC", requires = "model")]
    holdout: Option<Source>,
    /// A folder with another network's certificate, through which MODEL gets its own
    #[arg(long, value_name = "DIR", requires_all = ["model", "unlabeled"], conflicts_with = "holdout")]
    via: Option<PathBuf>,
    /// Inputs that neither network saw, on which --via compares them. Any labels are not read
    #[arg(long, value_name = "SRC", requires = "via")]
    unlabeled: Option<Source>,
    /// For a completed matrix, the user, item and rating columns of --holdout [default: as in
    /// training]; for a table of results, the predictor's column
    #[arg(long, value_name = "COLUMNS", value_delimiter = ',', requires = "model")]
    columns: Vec<String>,
    /// The run folder. If it holds the same run, that is resumed or reused
    #[arg(long, value_name = "DIR", required_unless_present_any = ["model", "holdout"])]
    out: Option<PathBuf>,
    /// Replace gengap's own files in a folder that already holds something
    #[arg(long, requires = "out")]
    overwrite: bool,
}

enum Work {
    Train(Box<CertifyOptions>),
    Holdout(PathBuf, Box<HoldoutOptions>),
}

/// The two forms share most options but differ in what they need, so this is parsed by hand.
pub struct Certify {
    work: Work,
    own: Own,
    common: Common,
}

impl Args for Certify {
    fn augment_args(command: Command) -> Command {
        // Plain `mlp` describes a weight file. It is read from the typed text, not from this value.
        let arch =
            |text: &str| (if is_bare(text) { "linear" } else { text }).parse::<Architecture>();
        let hidden = [
            "init",
            "symmetrize",
            "control",
            "margin",
            "only",
            "all",
            "trust_init",
            "tolerance",
            "eigenvalues",
        ];
        let command =
            Common::augment_args(CertifyOptions::augment_args(Own::augment_args(command)));
        let command = command.mut_args(|arg| match arg.get_id().as_str() {
            "arch" => arg
                .required(false)
                .required_unless_present_any(["model", "holdout"])
                .value_parser(arch),
            "delta" | "range" => arg.help_heading("Certificate"),
            id if hidden.contains(&id) => arg.hide(true),
            _ => arg,
        });
        let about = "Train a network together with its certificate, or certify a finished model";
        command.about(about).long_about(None).override_usage(USAGE).after_help(EXAMPLES)
    }

    fn augment_args_for_update(command: Command) -> Command {
        Self::augment_args(command)
    }
}

fn is_bare(arch: &str) -> bool {
    arch.trim().eq_ignore_ascii_case("mlp")
}

impl FromArgMatches for Certify {
    fn from_arg_matches(given: &ArgMatches) -> Result<Self, clap::Error> {
        let (own, common) = (Own::from_arg_matches(given)?, Common::from_arg_matches(given)?);
        let refuse = |cause: String| Err(clap::Error::raw(ErrorKind::ArgumentConflict, cause));
        let typed = given.get_raw("arch").and_then(|mut values| values.next_back());
        let arch = typed.map(|text| text.to_string_lossy().into_owned());
        let Some(model) = own.model.clone() else {
            if arch.is_some_and(|arch| is_bare(&arch)) {
                return refuse("--arch mlp needs its hidden widths, as in mlp:100".to_owned());
            }
            let work = Work::Train(Box::new(CertifyOptions::from_arg_matches(given)?));
            return Ok(Self { work, own, common });
        };
        let all = CertifyOptions::augment_args(Command::new("certify"));
        let for_data = DataOptions::augment_args(Command::new("data"));
        for arg in all.get_arguments() {
            let id = arg.get_id().as_str();
            let has_use = id == "seed"
                || FOR_MODELS.contains(&id)
                || for_data.get_arguments().any(|it| it.get_id() == id);
            if !has_use && given.value_source(id) == Some(ValueSource::CommandLine) {
                let name = arg.get_long().unwrap_or(id);
                return refuse(format!("--{name} is for training, and MODEL is already trained"));
            }
        }
        let MeasureOptions { delta, range, .. } = MeasureOptions::from_arg_matches(given)?;
        let options = HoldoutOptions {
            holdout: own.holdout.clone().unwrap_or("".into()),
            data: DataOptions::from_arg_matches(given)?,
            arch,
            columns: own.columns.clone(),
            delta,
            best_of: given.get_one("best_of").copied().unwrap_or(1),
            range,
            out: own.out.clone(),
            overwrite: own.overwrite,
        };
        Ok(Self { work: Work::Holdout(model, Box::new(options)), own, common })
    }

    fn update_from_arg_matches(&mut self, given: &ArgMatches) -> Result<(), clap::Error> {
        Self::from_arg_matches(given).map(|new| *self = new)
    }
}

impl Certify {
    pub fn run(self) -> Result<()> {
        let Own { out, overwrite, .. } = &self.own;
        let record = self.common.run(|observer| match &self.work {
            Work::Train(options) => {
                certify(options, &out.clone().unwrap_or_default(), *overwrite, observer)
            }
            Work::Holdout(model, options) => {
                match (self.own.via.clone().zip(self.own.unlabeled.clone()), (**options).clone()) {
                    (Some((via, unlabeled)), terms) => certify_disagreement(
                        model,
                        &DisagreementOptions { via, unlabeled, terms, predictions: None },
                        observer,
                    ),
                    _ if self.own.holdout.is_some() => certify_holdout(model, options, observer),
                    _ if model.is_dir() || gengap_formats::import::open(model).is_ok() => {
                        Err(Error::input("a model needs --holdout, or --via with --unlabeled")
                            .in_file(model))
                    }
                    (_, terms) => certify_predictions(
                        &**model,
                        &PredictionsOptions { terms, ..Default::default() },
                        observer,
                    ),
                }
            }
        })?;
        self.common.show_record(&record, out.as_deref())
    }
}
