//! The papers' four experiments: their study files, claims and figures.

mod completion;
mod networks;
mod three_layer;

use gengap_core::study::reproduction::Figure;
use gengap_core::unknown;
use serde::Serialize;

use super::rules::Rule;
use super::runs::Run;
use crate::{Error, Result};

pub const RECIPES: [&Recipe; 4] =
    [&completion::RECIPE, &networks::SHALLOW, &networks::DEEP, &three_layer::RECIPE];

const DROPOUT_PAPER: &str =
    "Arora, Bartlett, Mianjy and Srebro, \"Dropout: Explicit Forms and Capacity Control\"";

/// How much of an experiment to run.
#[derive(clap::ValueEnum, Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Scale {
    /// A small part, in under two minutes on two cores
    #[default]
    Quick,
    /// Enough to judge the claims, in about half an hour
    Laptop,
    /// The published settings in full
    Paper,
}

#[derive(Serialize)]
pub struct Recipe {
    pub name: &'static str,
    pub summary: &'static str,
    pub paper: &'static str,
    /// The paper's figures that it draws again.
    pub part: &'static str,
    /// One for each [`Scale`].
    #[serde(skip)]
    studies: [&'static str; 3],
    /// Where even the study at paper scale departs from the paper, or fills in what it leaves out.
    #[serde(skip)]
    pub assumptions: &'static [&'static str],
    /// About the epoch at which the costly runs stop, if they stop on reaching a loss.
    #[serde(skip)]
    pub usual_epochs: Option<f64>,
    #[serde(skip)]
    pub claims: &'static [(&'static str, Rule)],
    #[serde(skip)]
    pub figures: fn(&[Run]) -> Vec<Figure>,
}

/// The study files in the folder of `recipes` that is called `$name`.
macro_rules! studies {
    ($name:literal) => {
        studies!($name: "quick", "laptop", "paper")
    };
    ($name:literal: $($scale:literal),*) => {
        [$(include_str!(concat!("../../../../../../recipes/", $name, "/", $scale, ".toml"))),*]
    };
}
use studies;

impl Recipe {
    pub fn named(name: &str) -> Result<&'static Self> {
        RECIPES.into_iter().find(|recipe| recipe.name == name).ok_or_else(|| {
            let names = RECIPES.map(|recipe| recipe.name);
            let known = names.join(", ");
            Error::input(format!("{} The recipes are {known}", unknown("recipe", name, names)))
        })
    }

    pub fn study(&self, scale: Scale) -> &'static str {
        self.studies[scale as usize]
    }
}
