//! `gengap export`.

use std::path::PathBuf;

use itertools::Itertools;

use super::terminal::Common;
use crate::{ExportOptions, Exported, Result, export};

const SHOWN: usize = 12;

/// Write a run's network as ONNX, with its normalization
#[derive(clap::Args)]
#[command(after_help = "Examples:
  gengap export run --to model.onnx
  gengap export trained.pt --arch mlp --to model.onnx")]
pub struct Export {
    /// A run folder, or a file of weights with --arch
    #[arg(value_name = "DIR")]
    model: PathBuf,
    /// The file to write
    #[arg(long, value_name = "FILE.onnx")]
    to: PathBuf,
    #[command(flatten)]
    options: ExportOptions,
    #[command(flatten)]
    common: Common,
}

impl Export {
    pub fn run(self) -> Result<()> {
        let exported = self.common.run(|_| export(&self.model, &self.to, &self.options))?;
        self.common.show(&exported, &exported.warnings, || summary(&exported))
    }
}

fn summary(exported: &Exported) -> String {
    let Exported { files, input_shape, inputs, outputs, classes, .. } = exported;
    let files: Vec<String> = files.iter().map(|file| file.display().to_string()).collect();
    let shape: Vec<String> = input_shape.iter().map(usize::to_string).collect();
    let columns = match (&inputs[..], &input_shape[..]) {
        ([], [(2..), _, _]) => ", with the channels first".to_owned(),
        ([], _) => String::new(),
        _ => format!(": {}", listed(inputs)),
    };
    let meaning = match (&classes[..], outputs) {
        ([], _) => String::new(),
        ([negative, positive], 1) => format!(", positive for {positive:?} and else {negative:?}"),
        _ => format!(", a score for each of {}", listed(classes)),
    };
    format!(
        "Wrote {}\ninput   float32, batch × {}, the values as the training data had them{columns}\n\
         output  float32, batch × {outputs}{meaning}\n",
        files.join(" and "),
        shape.join(" × "),
    )
}

fn listed(names: &[String]) -> String {
    let quoted = names.iter().take(SHOWN).map(|name| format!("{name:?}")).join(", ");
    quoted + if names.len() > SHOWN { ", … (--json lists all)" } else { "" }
}
