//! Groups that nobody named, and that later examples share with the training examples.

use std::collections::HashSet;

use gengap_core::{Error, Result};
use gengap_formats::table::Cell;

use crate::Examples;
use crate::bookkeeping::names_owners;
use crate::group_ids::id_of;
use crate::hidden_groups::{are_groups, are_named_groups};
use crate::options::IF_NATURAL;

/// Each column that may name groups, with its name, and each example's value and label.
#[derive(Clone, Debug, Default)]
pub(crate) struct LabelledIds(Vec<(String, Vec<(f64, u64)>)>);

impl LabelledIds {
    /// There are none where the groups are named.
    pub fn of(examples: &Examples) -> Self {
        let is_kept = |at: &usize| examples.table.iter().any(|it| it.kept.contains(at));
        let inputs = examples.columns().iter().enumerate();
        let inputs =
            Vec::from_iter(inputs.filter(|it| names_owners(&it.1.name) && !is_kept(&it.0)));
        let has_any = examples.groups.is_empty() && !(inputs.is_empty() && examples.ids.is_empty());
        let Some(labels) = examples.labels.as_ref().filter(|it| has_any && it.width == 1) else {
            return Self::default();
        };
        let rows = examples.labelled_rows(labels, false);
        let cells = |id: &dyn Fn(usize) -> f64| rows.iter().map(|it| (id(it.0), it.1)).collect();
        let inputs = inputs.into_iter().map(|(at, column)| {
            let id = |row| {
                let number = examples.number(row, at);
                let text = column.categories.get(number as usize).filter(|_| !number.is_nan());
                text.map_or(number, |it| id_of(Cell::of(it), it))
            };
            (column.name.clone(), cells(&id))
        });
        let others = examples.ids.iter().map(|(name, ids)| (name.clone(), cells(&|row| ids[row])));
        Self(others.chain(inputs).collect())
    }

    /// Refuses these later examples if many have an id of `train`, and with it that id's label.
    pub fn check_new_to(&self, train: &Self) -> Result<()> {
        for (name, own) in &self.0 {
            let Some((_, trained)) = train.0.iter().find(|it| it.0 == *name) else { continue };
            let tested: HashSet<u64> = own.iter().map(|it| it.0.to_bits()).collect();
            let shared =
                Vec::from_iter(trained.iter().filter(|it| tested.contains(&it.0.to_bits())));
            let (count, is_much) = (own.len() + shared.len(), 10 * shared.len() > own.len());
            let cells = own.iter().chain(shared).copied();
            if is_much && (are_named_groups(name, cells.clone()) || are_groups(cells, count, false))
            {
                let cause = format!(
                    "many of its values are among the training examples, with their labels, as one patient's \
                     visits are, so these groups were trained on; name the groups with --group; {IF_NATURAL}"
                );
                return Err(Error::input(cause).at(format!("column {name:?}")));
            }
        }
        Ok(())
    }
}
