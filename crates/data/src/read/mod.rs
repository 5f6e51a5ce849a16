//! From a source's name to its examples.

mod columns;
mod feature;
mod from_arrays;
mod from_frame;
mod from_images;
mod from_table;
mod request;

use crate::backbone::ONLY_TEXT;
use crate::texts::texts;
use gengap_core::bail;
use gengap_core::model::Column;
use std::path::{Path, PathBuf};

pub use from_images::image_files;
use gengap_core::record::Warning;
use gengap_core::{Error, Fault, Result, nearest, warn};
use gengap_formats::data_file::DataFile;
use gengap_formats::{cifar, idx, images};
pub(crate) use request::Request;

use crate::source::Place;
use crate::{Examples, Source, named};

/// The first of the wanted splits, and the second if both are wanted and there.
pub(crate) type Splits = (Examples, Option<Examples>);

impl Request<'_> {
    pub fn read(&self, source: &Source, warnings: &mut Vec<Warning>) -> Result<Splits> {
        let text = self.backbone.map(|it| &it.text[..]).unwrap_or_default();
        if text.is_empty() && !self.options.text.is_empty() {
            bail!(
                "--text is for a Hugging Face model: the one to measure, or --features of certify"
            );
        }
        let (mut first, mut second) = match &source.0 {
            _ if !text.is_empty() => {
                let own = Some(&self.options.text[..]).filter(|it| !it.is_empty());
                let columns = own.unwrap_or(if text == [ONLY_TEXT] { &[] } else { text });
                let texts = texts(source, (columns, false), self.options, self.observer)?;
                (texts.into_examples(source, self.labelled, warnings)?, None)
            }
            Place::Memory(examples) => (self.checked(examples)?, None),
            Place::Borrowed(borrowed) => (borrowed.read(self, warnings)?, None),
            Place::Typed(typed) => self.read_typed(typed, warnings)?,
        };
        for examples in std::iter::once(&mut first).chain(&mut second) {
            let stays = self.as_stored || Some(&examples.shape[..]) == self.input_shape;
            if !stays && examples.put_channels_first() {
                let (name, shape) = (examples.name(), &examples.shape);
                let is_imported = self.known.is_some_and(|known| known.is_imported());
                if is_imported && matches!(self.input_shape, Some([_])) {
                    return Err(examples.error(
                        "these images have their channels last, and the model takes flat vectors in \
                         an order that it does not tell; save them flat, as its training had them",
                    ));
                }
                warn!(warnings, Reading, "{name}: images were turned to channels first, {shape:?}");
            }
            if let Place::Borrowed(own) = &source.0
                && !own.groups.is_empty()
            {
                examples.groups = examples.clone().with_groups(&own.groups)?.groups;
            }
            if self.options.group.is_some() && examples.groups.is_empty() {
                return Err(examples.error("--group needs a table's column or an npz file's array, and these examples have none"));
            }
            self.backbone
                .iter()
                .try_for_each(|backbone| examples.embed(backbone, self.observer))?;
        }
        Ok((first, second))
    }

    fn read_typed(&self, typed: &Path, warnings: &mut Vec<Warning>) -> Result<Splits> {
        let name = typed.to_str().unwrap_or_default();
        if name == named::DIGITS {
            return self.each(from_arrays::DIGITS.map(Some), typed, from_arrays::digits);
        }
        if let Some(folder) = named::images_folder(name, self.observer)? {
            return self.read_folder(&folder, warnings);
        }
        if typed.is_dir() {
            return self.read_folder(typed, warnings);
        }
        if !typed.exists() {
            return Err(absent(typed));
        }
        let known = self.known.iter().flat_map(|known| &known.columns).take(50);
        let typed_names =
            self.options.label.iter().chain(&self.options.ignore).chain(&self.options.group);
        let names = known.map(|column| &column.name).chain(typed_names);
        let only = |examples| (examples, None);
        let names = Vec::from_iter(names.map(String::as_str));
        let mut dialect = self.options.reading.table.dialect()?;
        let columns = self.known.map_or(&[][..], |known| &known.columns);
        let index = |column: Option<&Column>| column?.name.parse::<usize>().ok();
        dialect.features = index(columns.first())
            .zip(index(columns.last()))
            .map(|(first, last)| [first.min(1), last]);
        match DataFile::open(typed, dialect, &names)? {
            DataFile::Table(table) => from_table::read(*table, self, warnings).map(only),
            DataFile::Idx => from_arrays::idx(&idx::Pair::of(typed), self).map(only),
            DataFile::Cifar => from_arrays::cifar(typed, &[typed.to_owned()]).map(only),
            DataFile::Arrays(arrays) => self.each(from_arrays::find_in(&arrays)?, typed, |found| {
                from_arrays::numpy(&arrays, found, self, warnings)
            }),
        }
    }

    fn read_folder(&self, folder: &Path, warnings: &mut Vec<Warning>) -> Result<Splits> {
        let batches = cifar::find(folder);
        if batches.iter().all(Option::is_none) {
            return match idx::find(folder)? {
                [None, None] => {
                    self.each(images::splits(folder)?, folder, |it| from_images::read(&it, self))
                }
                pairs => self.each(pairs, folder, |pair| from_arrays::idx(&pair, self)),
            };
        }
        let absent = cifar::BATCHES.iter().zip(&batches).filter(|(_, found)| found.is_none());
        let absent: Vec<&str> = absent.map(|(name, _)| *name).collect();
        if !absent.is_empty() && self.splits[0] {
            warn!(
                warnings,
                Reading,
                "this is only a part of CIFAR-10: it lacks {}",
                absent.join(", ")
            );
        }
        let splits = [&batches[..5], &batches[5..]].map(|split| {
            Some(split.iter().flatten().cloned().collect::<Vec<PathBuf>>())
                .filter(|s| !s.is_empty())
        });
        self.each(splits, folder, |batches| from_arrays::cifar(folder, &batches))
    }

    /// Reads those of a source's training and test split that are wanted.
    fn each<T>(
        &self,
        splits: [Option<T>; 2],
        origin: &Path,
        mut read: impl FnMut(T) -> Result<Examples>,
    ) -> Result<Splits> {
        match (splits, self.splits) {
            ([Some(train), Some(test)], [true, true]) => Ok((read(train)?, Some(read(test)?))),
            ([_, Some(only)], [false, _]) | ([Some(only), _] | [_, Some(only)], _) => {
                Ok((read(only)?, None))
            }
            ([None, None], _) => Err(Error::input("there are no examples").in_file(origin)),
        }
    }
}

fn absent(typed: &Path) -> Error {
    let name = typed.to_string_lossy();
    let cause = if name.starts_with('(') && name.ends_with(')') {
        "the run's examples were in no file, so they must be given again".to_owned()
    } else if name.contains(['.', '/', '\\']) {
        "no such file or folder".to_owned()
    } else {
        let near = nearest(&name, named::image_sets()).unwrap_or_default();
        format!("no such file, folder or named set; did you mean {near}?")
    };
    Error::input(cause).because(Fault::NotFound).in_file(typed)
}
