//! Tables, charts and the HTML report for gengap. It draws records and measures nothing.

#[macro_use]
mod html;

mod chart;
mod comparison;
mod document;
mod history;
mod number;
mod reproduction;
mod run;
mod study;
mod text;

pub use comparison::{comparison_page, comparison_table};
pub use document::{FIGURE_START, figures, is_page};
pub use history::history_page;
pub use reproduction::{figure_file, reproduction_page, reproduction_table};
pub use run::{Titles, page, summary, table};
pub use study::{ranking_table, study_page, study_table};
pub use text::{hanging_within, list};
