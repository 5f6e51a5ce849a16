//! Options whose few values are read by their own type, and yet offered by a shell's completions.

use std::ffi::OsStr;

use clap::builder::{PossibleValue, TypedValueParser};

use crate::Result;

/// The usual spellings of the values, and the function that reads any spelling.
#[derive(Clone)]
pub struct Choices<T>(pub &'static [&'static str], pub fn(&str) -> Result<T>);

impl<T: Clone + Send + Sync + 'static> TypedValueParser for Choices<T> {
    type Value = T;

    fn parse_ref(
        &self,
        command: &clap::Command,
        argument: Option<&clap::Arg>,
        typed: &OsStr,
    ) -> Result<T, clap::Error> {
        self.1.parse_ref(command, argument, typed)
    }

    fn possible_values(&self) -> Option<Box<dyn Iterator<Item = PossibleValue> + '_>> {
        Some(Box::new(self.0.iter().map(PossibleValue::new)))
    }
}
