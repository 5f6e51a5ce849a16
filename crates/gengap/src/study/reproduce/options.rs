//! Which study to run for a recipe.

use std::path::{Path, PathBuf};

use gengap_core::bail;
use gengap_data as data;

use super::papers::{Recipe, Scale};
use crate::Result;
use crate::study::sweep::{Setting, Study};

#[derive(clap::Args, Clone, Debug, Default)]
pub struct RecipeOptions {
    /// How much of the experiment to run
    #[arg(long, value_enum, default_value_t)]
    pub scale: Scale,
    /// The ratings of dropout-completion [default: the largest MovieLens set on this machine]
    #[arg(long, value_name = "RATINGS")]
    pub data: Option<String>,
    /// Add this to every seed
    #[arg(long, value_name = "N", default_value_t = 0)]
    pub seed: u32,
    /// Run and judge this edited copy of the recipe's study file
    #[arg(long, value_name = "STUDY.toml", conflicts_with_all = ["scale", "data", "seed"])]
    pub study: Option<PathBuf>,
}

impl RecipeOptions {
    pub fn study(&self, recipe: &Recipe) -> Result<Study> {
        let own = Study::parse(recipe.study(self.scale).to_owned(), Path::new(recipe.name))?;
        let has_ratings = own.settings().any(|setting| setting.key == "ratings");
        if self.data.is_some() && !has_ratings {
            bail!(
                "--data is for dropout-completion; to run {} on other data, --print its study, \
                 edit it, and give it as --study",
                recipe.name
            );
        }
        if let Some(file) = &self.study {
            return Study::read(file);
        }
        let ratings = self.data.as_deref().or_else(|| data::largest_movielens());
        let mut lines: Vec<_> = own.text.lines().map(|line| format!("{line}\n")).collect();
        for Setting { key, line, .. } in own.settings() {
            lines[line - 1] = match (&**key, ratings) {
                ("ratings", Some(ratings)) => format!("ratings = {}\n", toml::Value::from(ratings)),
                // Only MovieLens is known to keep to this scale.
                ("range", Some(ratings)) if !data::is_named(ratings) => String::new(),
                ("seed", _) => {
                    let seeds = own.settings().filter(|it| it.line == *line);
                    let seeds = seeds.filter_map(|it| it.value.to_string().parse::<u64>().ok());
                    format!(
                        "seed = {:?}\n",
                        Vec::from_iter(seeds.map(|it| it + u64::from(self.seed)))
                    )
                }
                _ => continue,
            };
        }
        Study::parse(lines.concat(), &own.path)
    }
}
