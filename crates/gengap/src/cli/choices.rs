//! Options whose few values are read by their own type, and yet offered by a shell's completions.

use std::ffi::OsStr;
use std::str::FromStr;

use clap::builder::{PossibleValue, TypedValueParser};
use clap::{Arg, Command};

use crate::{DropoutForm, Loss, Optimizer, Result};

/// The usual spellings of the values, and the function that reads any spelling.
#[derive(Clone)]
struct Choices<T>(&'static [&'static str], fn(&str) -> Result<T>);

impl<T: Clone + Send + Sync + 'static> TypedValueParser for Choices<T> {
    type Value = T;

    fn parse_ref(
        &self,
        command: &Command,
        argument: Option<&Arg>,
        typed: &OsStr,
    ) -> Result<T, clap::Error> {
        self.1.parse_ref(command, argument, typed)
    }

    fn possible_values(&self) -> Option<Box<dyn Iterator<Item = PossibleValue> + '_>> {
        Some(Box::new(self.0.iter().map(PossibleValue::new)))
    }
}

/// `command`, with the usual values of those options listed. Any other value may be negative, so that its
/// own check can say what is wrong.
pub fn with_choices(command: Command) -> Command {
    command.mut_args(|option| match option.get_id().as_str() {
        "loss" => option.value_parser(Choices(&["cross-entropy", "squared"], Loss::from_str)),
        "optimizer" => option.value_parser(Choices(&["sgd", "adam"], Optimizer::from_str)),
        "dropout_form" => {
            option.value_parser(Choices(&["sampled", "explicit"], DropoutForm::from_str))
        }
        _ if option.get_long().is_some() && option.get_action().takes_values() => {
            option.allow_negative_numbers(true)
        }
        _ => option,
    })
}
