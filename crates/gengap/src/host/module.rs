//! A module that lives in Python, and reaches gengap as a temporary file.

use std::path::{Path, PathBuf};

use gengap_core::record::Entry;
use gengap_measures::certificate::HOLDOUT;

use crate::certify::{Finished, certify_finished};
use crate::data::{DataOptions, Source};
use crate::measure::{StandIn, ends, measure_content};
use crate::stored::{self, Content};
use crate::{ErrorKind, HoldoutOptions, Loss, ModelOptions, Observer, Record, Result};

/// What is known of a module beyond its file.
pub struct Module {
    /// What the record calls it.
    pub name: String,
    /// What the record calls its initial weights, if they too were in memory.
    pub init_name: Option<String>,
    /// Why the file has weights alone.
    pub no_graph: Option<String>,
    /// For the record.
    pub warnings: Vec<String>,
    /// Set where the examples are not the module's inputs, but what PyTorch made of them.
    pub outputs: Option<Outputs>,
}

/// How each example is laid out once PyTorch has run it: `leading` values, then the outputs.
pub struct Outputs {
    /// The top hidden units, if there is a `head`, and then a hash of the input.
    pub leading: usize,
    /// The number of outputs.
    pub count: usize,
    /// The weights of the dense output layer, as `count` × hidden units.
    pub head: Option<Vec<f32>>,
}

/// The options that `gengap certify MODEL` has a use for.
#[derive(clap::Args)]
pub struct Holdout {
    #[arg(long)]
    holdout: Source,
    #[arg(long)]
    arch: Option<String>,
    #[arg(long, value_delimiter = ',')]
    columns: Vec<String>,
    #[arg(long)]
    delta: Option<f64>,
    #[arg(long)]
    best_of: Option<usize>,
    #[arg(long, value_parser = ends)]
    range: Option<[f64; 2]>,
    #[arg(long)]
    out: Option<PathBuf>,
    #[arg(long)]
    overwrite: bool,
    #[command(flatten)]
    data: DataOptions,
}

impl Holdout {
    /// The same options, with their defaults.
    pub fn into_options(self) -> HoldoutOptions {
        let Self { holdout, arch, columns, delta, best_of, range, out, overwrite, data } = self;
        let usual = HoldoutOptions::new(holdout);
        let (delta, best_of) = (delta.unwrap_or(usual.delta), best_of.unwrap_or(usual.best_of));
        HoldoutOptions { arch, columns, delta, best_of, range, out, overwrite, data, ..usual }
    }
}

impl Module {
    /// As [`measure`](crate::measure()). No bound in the catalog covers a network whose graph is
    /// unknown, so where PyTorch ran it, the test examples give it a hold-out certificate.
    pub fn measure(
        mut self,
        file: &Path,
        mut options: ModelOptions,
        observer: &dyn Observer,
    ) -> Result<Record> {
        let only = &mut options.measures.only;
        let is_certified = only.is_empty() || only.iter().any(|id| id == HOLDOUT);
        if self.outputs.is_some() && !only.is_empty() {
            only.retain(|id| id != HOLDOUT);
            // An empty list would ask for everything.
            only.extend(only.is_empty().then(|| "parameters".to_owned()));
        }
        options.measures.checked(options.dropout, 0)?;
        let mut opened = stored::open(file, None)?
            .with_init(options.init.as_deref())?
            .for_task(options.data.task)?;
        options.init = self.init_name.take().map(PathBuf::from).or(options.init);
        if let (Content::Weights { no_graph, .. }, Some(why)) =
            (&mut opened.content, &self.no_graph)
        {
            no_graph.clone_from(why);
        }
        let mut record = Record::new("measure");
        record.spec.insert("model".to_owned(), self.name.clone().into());
        record.warnings = [self.warnings.clone(), opened.warnings].concat();
        let mut stand_in = self.stand_in(options.loss, &options.data)?;
        if let Some(stand_in) = stand_in.as_mut().filter(|_| is_certified) {
            let entry = self.certificate(file, stand_in, &options, observer)?;
            stand_in.certificate = Some((HOLDOUT.to_owned(), entry));
        }
        measure_content((opened.content, stand_in.as_ref()), None, record, &options, observer)
    }

    /// As [`certify_holdout`](crate::certify_holdout()).
    pub fn certify(
        mut self,
        file: &Path,
        options: &HoldoutOptions,
        observer: &dyn Observer,
    ) -> Result<Record> {
        let stand_in = self.stand_in(None, &options.data)?.map(|stand_in| stand_in.model);
        let finished = Finished { file, name: self.name, stand_in };
        certify_finished(finished, options, observer)
    }

    fn stand_in(&mut self, loss: Option<Loss>, data: &DataOptions) -> Result<Option<StandIn>> {
        let made =
            |Outputs { leading, count, head }| StandIn::new([leading, count], head, loss, data);
        self.outputs.take().map(made).transpose()
    }

    fn certificate(
        &self,
        file: &Path,
        stand_in: &StandIn,
        options: &ModelOptions,
        observer: &dyn Observer,
    ) -> Result<Entry> {
        let Some(test) = options.data.test.clone() else {
            return Ok(Entry::Skipped {
                skipped: "needs examples that it never saw; give test".into(),
            });
        };
        let DataOptions { data, task, missing, classes, allow_repeats, .. } = options.data.clone();
        let holdout = HoldoutOptions {
            data: DataOptions {
                data,
                task,
                missing,
                classes,
                allow_repeats,
                ..DataOptions::default()
            },
            delta: options.measures.delta,
            range: options.measures.range,
            ..HoldoutOptions::new(test)
        };
        let (name, stand_in) = (self.name.clone(), Some(stand_in.model.clone()));
        let finished = Finished { file, name, stand_in };
        match certify_finished(finished, &holdout, observer) {
            Ok(record) => Ok(record.measures[HOLDOUT].clone()),
            Err(error) if error.kind() == ErrorKind::Input => {
                Ok(Entry::Skipped { skipped: error.cause().to_owned() })
            }
            Err(error) => Err(error),
        }
    }
}
