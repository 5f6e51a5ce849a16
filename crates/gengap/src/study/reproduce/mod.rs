//! `reproduce`: a sweep of one of the papers' experiments, then its figures and the verdicts on its
//! claims.

mod departures;
mod options;
mod panels;
mod papers;
mod rules;
mod runs;

use std::fs;
use std::path::Path;

use gengap_core::record::DOCUMENT_FORMAT;
use gengap_core::study::reproduction::Reproduction;
pub use options::RecipeOptions;
use papers::Scale;
pub use papers::{RECIPES, Recipe};
use runs::Run;
use serde::Serialize;

use crate::run::{
    CLAIMS, Failure, Folder, RECORD, REPORT, RUNS_PAGE, SWEEP, read_record, write_html, write_own,
};
use crate::study::results::run_folders;
use crate::study::sweep::{self, Forecast, Study, duration};
use crate::{Error, Observer, Result, SweepOptions};

const FIGURES: &str = "figures";

/// What `--json` prints and `claims.json` holds.
#[derive(Serialize)]
pub struct Outcome {
    format: u32,
    recipe: &'static str,
    /// Absent for an edited study.
    #[serde(skip_serializing_if = "Option::is_none")]
    scale: Option<Scale>,
    pub trials: usize,
    reused: usize,
    pub failed: usize,
    /// While trials are with the cluster there are no results.
    pending: usize,
    report: String,
    figures: Vec<String>,
    #[serde(flatten)]
    pub found: Reproduction,
    #[serde(skip)]
    pub table: String,
}

/// Runs the trials that have not ended in `out`, and writes the page, the figures and the verdicts.
pub fn reproduce(
    recipe: &Recipe,
    choice: &RecipeOptions,
    options: &SweepOptions,
    out: &Path,
    observer: &dyn Observer,
) -> Result<Outcome> {
    let study = choice.study(recipe)?;
    let forecast = sweep::forecast(options, &study, Some(out), observer)?;
    if forecast.due > 0 {
        let outlook = forecast.outlook() + &sooner(recipe, &study, &forecast);
        observer.note(outlook.trim_end());
    }
    let swept = sweep::run(options, &study, None, out, observer)?;
    let mut outcome = Outcome {
        format: DOCUMENT_FORMAT,
        recipe: recipe.name,
        scale: choice.study.is_none().then_some(choice.scale),
        trials: swept.trials,
        reused: swept.reused,
        failed: swept.results.failed,
        pending: swept.pending,
        report: swept.results.report,
        figures: Vec::new(),
        found: Reproduction::default(),
        table: swept.results.table,
    };
    if outcome.pending == 0 {
        let _lock = Folder::claim(out, SWEEP, false)?;
        outcome.found = judge(recipe, &study, out)?;
        outcome.write(out, observer)?;
    }
    Ok(outcome)
}

/// A sentence to follow a forecast that counts epochs which will not run; often none.
pub fn sooner(recipe: &Recipe, study: &Study, forecast: &Forecast) -> String {
    let first = study.combinations().next().unwrap_or_default();
    let number = |key: &str| first.iter().find(|s| s.key == key)?.value.to_string().parse().ok();
    let planned: Option<f64> = number("stop_loss").and(number("epochs"));
    let sentence = recipe.usual_epochs.zip(planned).filter(|(usual, planned)| usual < planned);
    sentence.map_or_else(String::new, |(usual, planned)| {
        format!(
            "That is if all {planned} epochs run. On all of MNIST the wide networks stop after \
             about {usual},\nwhich would make it about {}.\n",
            duration(forecast.seconds * usual / planned)
        )
    })
}

fn judge(recipe: &Recipe, study: &Study, out: &Path) -> Result<Reproduction> {
    let folders = run_folders(&[out.to_owned()])?;
    let finished = folders.iter().filter(|folder| Failure::read(folder).is_none());
    let records = finished.map(|folder| read_record(&folder.join(RECORD)));
    let runs: Vec<Run> =
        records.filter_map(|r| r.map(Run::of).transpose()).collect::<Result<_>>()?;
    runs::check_distinct(&runs).map_err(|error| error.in_file(&study.path))?;

    let paper = Study::parse(recipe.study(Scale::Paper).to_owned(), Path::new(recipe.name))?;
    let mut departures = departures::of_settings(study, &paper);
    departures.extend(departures::of_data(&runs));
    departures.extend(recipe.assumptions.iter().map(|&text| text.to_owned()));
    let mut figures = (recipe.figures)(&runs);
    figures.retain(|figure| figure.panels.iter().any(|panel| !panel.traces.is_empty()));
    Ok(Reproduction {
        title: study.title.clone(),
        source: format!("{}: {}.", recipe.paper, recipe.part),
        claims: recipe.claims.iter().map(|(claim, rule)| rule.judge(claim, &runs)).collect(),
        departures,
        warnings: warnings(&runs, folders.len()),
        figures,
        study: study.shown(),
    })
}

fn warnings(runs: &[Run], trials: usize) -> Vec<String> {
    let is_guessing = |run: &&Run| {
        let error = run.record.train.and_then(|train| train.scores.error);
        error.zip(run.record.classes).is_some_and(|(error, c)| error > 0.9 * (1.0 - 1.0 / c as f64))
    };
    let counts = [
        (trials - runs.len(), "failed or have no hidden layer, and the verdicts are without them"),
        (runs.iter().filter(is_guessing).count(), "hardly beat guessing on their training data"),
    ];
    let met = counts.into_iter().filter(|&(count, _)| count > 0);
    met.map(|(count, what)| format!("{count} of {trials} trials {what}")).collect()
}

impl Outcome {
    fn write(&mut self, out: &Path, observer: &dyn Observer) -> Result<()> {
        let (folder, page) = (out.join(FIGURES), out.join(REPORT));
        fs::create_dir_all(&folder).map_err(|error| Error::writing(&folder, error))?;
        let mut names = Vec::new();
        for figure in &self.found.figures {
            let name = format!("{FIGURES}/{}-{}.svg", self.recipe, figure.name);
            write_own(out, &name, gengap_report::figure_file(figure).as_bytes(), observer)?;
            names.push(name);
        }
        let of_runs = fs::read(&page).map_err(|error| Error::reading(&page, error))?;
        write_html(&out.join(RUNS_PAGE), &of_runs, observer)?;
        let html = gengap_report::reproduction_page(&self.found, RUNS_PAGE);
        write_html(&page, html.as_bytes(), observer)?;
        self.table = format!(
            "{}\nThe figures are in {}, and as files in {}\n",
            gengap_report::reproduction_table(&self.found),
            page.display(),
            folder.display()
        );
        let place = |outcome: &mut Self, home: &Path| {
            outcome.report = home.join(REPORT).display().to_string();
            outcome.figures = names.iter().map(|it| home.join(it).display().to_string()).collect();
        };
        // The stored file is handed on, so it names no folder of this machine.
        place(self, if out.is_absolute() { Path::new("") } else { out });
        let claims = serde_json::to_string_pretty(self).map_err(Error::failed)? + "\n";
        place(self, out);
        write_own(out, CLAIMS, claims.as_bytes(), observer)
    }
}
