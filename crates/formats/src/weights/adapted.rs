//! An adapter's updates, alone or added to their base.

use std::collections::HashMap;

use gengap_core::{Result, bail, refuse};

use super::heads::Adapted;
use super::matrix::{Matrix, Update};
use super::{Weights, experts, init, layout, lora, some_of, ties};

impl Weights {
    /// Adds the updates to the file's own layers if it has them all, and else makes them its layers.
    pub(super) fn adapt(&mut self, updates: Vec<(String, Update)>) -> Result<()> {
        let places: HashMap<String, usize> =
            self.matrices.iter().map(|it| it.name.clone()).zip(0..).collect();
        if updates.is_empty() {
            return Ok(());
        }
        if lora::is_adapter_file(&self.file)
            || !updates.iter().all(|(name, _)| places.contains_key(name))
        {
            let alone = |(name, update): (String, Update)| Matrix {
                update: Some(update.clone()),
                ..Matrix::plain(name, update.applied(None), None)
            };
            let whole =
                std::mem::replace(&mut self.matrices, updates.into_iter().map(alone).collect());
            for matrix in &whole {
                self.left_out.add(
                    matrix.weight.clone(),
                    "they are whole layers and no updates; give the adapter's base as --init",
                );
            }
            self.replacements = Some(whole);
            return Ok(());
        }
        let mut matrices = Vec::new();
        for (name, update) in updates {
            let base = &mut self.matrices[places[&name]];
            matrices.push(base.clone());
            *base = merged(
                base,
                &Matrix {
                    update: Some(update.clone()),
                    ..Matrix::plain(name, update.applied(None), None)
                },
            )?;
        }
        experts::fuse(&mut matrices);
        self.start = Some(Box::new(Self { file: self.file.clone(), matrices, ..Self::default() }));
        Ok(())
    }

    /// The base's weights for the layers that an adapter inside this file changes.
    pub fn start(&self) -> Option<Self> {
        let start = self.start.as_deref()?;
        let places: HashMap<&str, usize> =
            start.matrices.iter().map(|it| &*it.name).zip(0..).collect();
        Some(start.select(
            &Vec::from_iter(self.matrices.iter().map(|it| places.get(&*it.name).copied())),
            self,
        ))
    }

    /// The model that this adapter makes of `base`, and its initial weights.
    pub fn onto(&self, base: &Self) -> Result<[Self; 2]> {
        if base.replacements.is_some() {
            refuse!(&base.file, "this is an adapter too; give the model that both adapt as --init");
        }
        let adapted = Adapted::of(&self.file)?;
        let is_tied =
            adapted.keeps_ties() && !base.matrices.iter().any(|it| ties::is_head(&it.name));
        let is_own = |it: &&Matrix| !(is_tied && ties::is_head(&it.name));
        let updates = Vec::from_iter(self.matrices.iter().filter(is_own));
        let whole = self.replacements.iter().flatten().filter(is_own);
        let all = Self {
            matrices: updates.iter().copied().chain(whole).cloned().collect(),
            ..Self::default()
        };
        let base = &base.as_adapted(&adapted, &all)?;
        let mut model = Self { start: None, ..base.clone() };
        let mut places: Vec<Option<usize>> = (0..base.matrices.len()).map(Some).collect();
        let mut lacking = Vec::new();
        for (at, (own, place)) in all.matrices.iter().zip(init::by_name(&all, base)).enumerate() {
            let is_update = at < updates.len();
            match place {
                Some(place) if is_update => {
                    model.matrices[place] = merged(&model.matrices[place], own)
                        .map_err(|error| error.in_file(&base.file))?;
                }
                None if is_update => lacking.push(&*own.name),
                // An adapted embedding is saved whole too, as it was.
                _ if self.matrices.iter().any(|it| it.name == own.name) => {}
                Some(place) => {
                    let own = &layout::turned_like(own, &base.matrices[place]);
                    places[place].take_if(|_| base.matrices[place].shape() != own.shape());
                    model.matrices[place] =
                        Matrix { name: base.matrices[place].name.clone(), ..own.clone() };
                }
                None => {
                    model.matrices.push(own.clone());
                    places.push(None);
                }
            }
        }
        if !lacking.is_empty() {
            refuse!(
                &base.file,
                "this is not the adapter's base: it has no weights for {}",
                some_of(lacking, 3)
            );
        }
        let new = model.matrices.iter().zip(&places).filter(|it| it.1.is_none());
        let new = some_of(new.map(|it| &*it.0.name), 6);
        model.notes.extend(
            (!new.is_empty()).then(|| {
                format!("the base has nothing for {new}, so those layers have no distance")
            }),
        );
        let start = base.select(&places, &model);
        Ok([model, start])
    }

    /// This base with the heads of the `adapted` model, in which the adapter's `layers` lie.
    fn as_adapted(&self, adapted: &Adapted, layers: &Self) -> Result<Self> {
        let mut own = Vec::from_iter(layers.matrices.iter().map(|it| &*it.name));
        // A change to the embedding parts it from the head.
        if own.iter().any(|it| ties::is_token_table(it))
            && !adapted.keeps_ties()
            && adapted.predicts_tokens(&self.file)?
        {
            own.push(ties::HEAD);
        }
        let mut base = self.clone().with_tied_head(own.iter().copied())?;
        let used = init::by_name(layers, &base);
        for (at, matrix) in std::mem::take(&mut base.matrices).into_iter().enumerate() {
            if adapted.lacks(&matrix.name, &own) && !used.contains(&Some(at)) {
                base.left_out
                    .add(matrix.weight, "they belong to a head that the adapter's model lacks");
            } else {
                base.matrices.push(matrix);
            }
        }
        Ok(base)
    }
}

/// `base` with the weights of `change` added.
fn merged(base: &Matrix, change: &Matrix) -> Result<Matrix> {
    if base.shape() != change.shape() {
        let (name, own, other) = (&base.name, base.shape(), change.shape());
        bail!(
            "this is not the adapter's base: {name:?} has shape {own:?}, and its update {other:?}"
        );
    }
    let (start, added) = (base.effective(), change.weight.clone());
    let weight = match &change.update {
        Some(update) => update.applied(Some(start)),
        None => change.weight.derive(base.shape().to_vec(), move || {
            Ok(start.values()?.iter().zip(added.values()?).map(|(a, b)| a + b).collect())
        }),
    };
    Ok(Matrix { weight, recipe: None, update: change.update.clone(), ..base.clone() })
}
