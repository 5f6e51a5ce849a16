//! The `gengap` command and library, used as their users use them.

mod bounds;
mod cases;
mod certify;
mod command;
mod completion;
mod examples;
mod explain;
mod export;
mod fetch;
mod fuzz;
mod help;
mod holdout;
mod kept;
#[cfg(target_os = "linux")]
mod limits;
mod measure;
mod plain_build;
mod predictors;
mod rank;
mod ratings;
mod reproduce;
mod resume;
mod run_folder;
#[cfg(unix)]
mod slurm;
mod soundness;
mod stored;
mod surface;
mod sweep;
mod tables;
mod train;
mod verify;
