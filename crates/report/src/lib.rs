//! Tables, charts and the HTML report for gengap. It draws records and measures nothing.

#[macro_use]
mod html;

mod chart;
mod document;
mod number;
mod reproduction;
mod run;
mod study;
mod text;

pub use document::is_page;
pub use reproduction::{figure_file, reproduction_page, reproduction_table};
pub use run::{page, table};
pub use study::{ranking_table, study_page, study_table};
pub use text::{hanging_within, list};
