//! A study's runs as one table, read from their folders or from anybody's CSV.

mod folders;
mod row;
mod rows;
mod scores;
mod table;

pub use folders::{gather, rows, run_folders};
pub use rows::{tabulate, write_csv};
pub use scores::{is_from_test_data, training_accuracy};
pub use table::read_table;
