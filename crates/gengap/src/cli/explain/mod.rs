//! `gengap explain`.

mod reference;

use itertools::Itertools;
use serde::Serialize;

use super::terminal::print;
use crate::record::{DOCUMENT_FORMAT, Status};
use crate::{Explanation, Result, catalog, explain};

const WIDTH: usize = 100;

const STATUSES: [(Status, &str); 4] = [
    (Status::Measure, "A quantity. No guarantee is claimed."),
    (
        Status::Estimate,
        "A bound's formula with sample values for population ones, a dropped term, or radii chosen \
         after training. It guarantees nothing.",
    ),
    (Status::Refuted, "A published formula that is not a bound, kept to reproduce its paper."),
    (
        Status::Certified,
        "Holds with probability at least 1 − δ under the assumptions that the record lists. Where \
         one is known to fail, the record says estimate, and why.",
    ),
];

const NOTATION: &str = "Layer l = 1…L has h_l units, weights W_l that started at W_l⁰, spectral \
    norm s_l, Frobenius norm F_l and distance D_l = ‖W_l − W_l⁰‖_F. The n training inputs x_i, of d \
    features, are the columns of X. The network f has c outputs and margin γ, and σ is ReLU. Norms \
    ignore biases.";
const GRID_NOTATION: &str = "z⁺ is z rounded up to a point 2^(k/8), and pen(z⁺) = ln(1.5·(|k| + \
    1)·(|k| + 2)) pays for choosing that point after seeing the data.";

/// List the measures and bounds, or show one's formula, source and status
#[derive(clap::Args)]
#[command(after_help = "Examples:
  gengap explain
  gengap explain three_layer_bound
  gengap explain path_norm_l2 --json")]
pub struct Explain {
    /// An id, as a record spells it [default: list them all]
    id: Option<String>,
    /// Print one JSON document and nothing else
    #[arg(long)]
    json: bool,
    /// Print the whole catalog as a reference page
    #[arg(long, conflicts_with_all = ["id", "json"])]
    markdown: bool,
}

#[derive(Serialize)]
#[serde(untagged)]
enum Document<'a> {
    Catalog {
        format: u32,
        measures: &'a [Explanation],
    },
    One {
        format: u32,
        #[serde(flatten)]
        entry: &'a Explanation,
        #[serde(skip_serializing_if = "<[_]>::is_empty")]
        namesakes: &'a [Explanation],
    },
}

impl Explain {
    pub fn run(self) -> Result<()> {
        let entries = self.id.as_deref().map_or_else(|| Ok(catalog()), explain)?;
        let document = match (&self.id, &entries[..]) {
            (Some(_), [entry, namesakes @ ..]) => {
                Document::One { format: DOCUMENT_FORMAT, entry, namesakes }
            }
            _ => Document::Catalog { format: DOCUMENT_FORMAT, measures: &entries },
        };
        print(|out| match document {
            _ if self.json => writeln!(out, "{}", serde_json::to_string_pretty(&document)?),
            _ if self.markdown => write!(out, "{}", reference::page(&entries)),
            Document::Catalog { .. } => write!(out, "{}", list(&entries)),
            Document::One { .. } => {
                write!(out, "{}", entries.iter().map(card).join("\n"))
            }
        })
    }
}

fn families(entries: &[Explanation]) -> impl Iterator<Item = (&'static str, &[Explanation])> {
    let families = entries.chunk_by(|a, b| a.about.family == b.about.family);
    families.map(|family| (family[0].about.family, family))
}

fn hanging(label: &str, text: &str) -> String {
    gengap_report::hanging_within(WIDTH, label, text)
}

fn list(entries: &[Explanation]) -> String {
    let mut text = String::new();
    for (name, family) in families(entries) {
        text += &format!("{name}\n");
        let width = family.iter().map(|entry| entry.about.id.len()).max().unwrap_or(0);
        for Explanation { about, costly, .. } in family {
            let lead = format!("  {:width$}  {:9}  ", about.id, about.status);
            text += &hanging(
                &lead,
                &format!("{}{}", about.summary, if *costly { " (--all)" } else { "" }),
            );
        }
        text.push('\n');
    }
    for (status, meaning) in STATUSES {
        text += &hanging(&format!("{status:11}"), meaning);
    }
    text + "\n`gengap explain ID` gives one entry's formula and source.\n"
}

/// What there is to say of an entry beside its id, summary and status.
fn fields(entry: &Explanation) -> impl Iterator<Item = (&'static str, String)> {
    let cost = if entry.costly { "Computed only with --all or --only." } else { "" };
    let fields = [
        ("Formula", entry.about.formula.to_owned()),
        ("Source", entry.about.source.to_owned()),
        ("Needs", entry.needs.join("; ")),
        ("Unchanged by", entry.invariances.join("; ")),
        ("Cost", cost.to_owned()),
        ("Notes", entry.about.notes.to_owned()),
    ];
    fields.into_iter().filter(|(_, text)| !text.is_empty())
}

fn card(entry: &Explanation) -> String {
    let about = &entry.about;
    let row = |label: &str, text: &str| hanging(&format!("  {label:14}"), text);
    let mut text = format!("{} ({})\n{}\n", about.id, about.family, hanging("", about.summary));
    for (status, meaning) in STATUSES.into_iter().filter(|(status, _)| *status == about.status) {
        text += &row("Status", &format!("{status}. {meaning}"));
    }
    text.extend(fields(entry).map(|(label, field)| row(label, &field)));
    if entry.networks {
        let grid = if about.formula.contains("pen(") { GRID_NOTATION } else { "" };
        text += &row("Notation", format!("{NOTATION} {grid}").trim_end());
    }
    text
}
