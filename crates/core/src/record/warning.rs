//! What a reader should know before trusting a record, with a kind for programs to act on.

use serde::{Deserialize, Serialize};

/// What a warning is about.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum WarningKind {
    /// How a file was read: what was inferred, merged or passed over.
    Reading,
    /// Values were missing, and their rows were dropped or filled.
    Missing,
    /// Some examples repeat others.
    Repeats,
    /// A class, category, user or item that training had seldom or never.
    Unseen,
    /// The file's layers have batch norm or constant scales folded in.
    Folded,
    /// The examples under `train` are not the model's training examples.
    OtherData,
    /// An option had no effect.
    NoEffect,
    /// How training went.
    Training,
    /// Something was not measured or not checked.
    Skipped,
}

/// A warning's kind and its sentence.
#[doc(hidden)]
pub type Warning = (WarningKind, String);

/// Adds to a list of warnings one of this kind, whose sentence is formatted from the arguments.
#[macro_export]
macro_rules! warn {
    ($warnings:expr, $kind:ident, $($message:tt)*) => {
        $warnings.push(($crate::record::WarningKind::$kind, format!($($message)*)))
    };
}

/// The distinct sentences, for a result that is no record.
#[doc(hidden)]
pub fn messages(warnings: impl IntoIterator<Item = Warning>) -> Vec<String> {
    indexmap::IndexSet::<_>::from_iter(warnings).into_iter().map(|(_, message)| message).collect()
}

/// Why a bound that the catalog calls certified is only an estimate in this record.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Demotion {
    /// Which assumption fails.
    pub kind: Assumption,
    /// How it fails.
    pub reason: String,
}

/// What a certified bound rests on.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Assumption {
    /// The examples are independent.
    Independence,
    /// The preprocessing was fixed before the examples were seen.
    FixedPreprocessing,
    /// So were the initial weights.
    FixedInit,
    /// So were the ends of the targets' scale.
    FixedRange,
    /// The record was written before demotions had kinds.
    Unknown,
}
