//! Examples as their source holds them, before any preprocessing.

use crate::group_ids::Groups;
use std::fmt::Display;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use gengap_core::model::{Backbone, Column};
use gengap_core::{Error, Inputs, Result, memory, model, refuse};

use crate::labels::Labels;

/// What an example takes beside its inputs: its row, its label as read and as a target, its split.
const BYTES_PER_EXAMPLE: usize = 32;
/// What a record calls examples that were in memory. Names of data in memory stand in brackets.
pub(crate) const IN_MEMORY: &str = "(arrays in memory)";
pub(crate) const FEWER: &str = "give fewer examples";

/// Examples in memory, to use in place of a file. They are treated as those of an `.npz` file are.
///
/// ```
/// # use gengap_data as data;
/// use data::{DataOptions, Examples};
///
/// let examples = Examples::floats(&[3, 2], vec![0.0, 1.0, 1.0, 0.0, 1.0, 1.0])?;
/// let mut options = DataOptions::default();
/// options.data = Some(examples.with_labels(["cat", "dog", "cat"])?.into());
/// # Ok::<(), gengap_core::Error>(())
/// ```
#[derive(Clone, derive_more::Debug)]
#[debug("{} examples of shape {shape:?}", rows.len())]
pub struct Examples {
    /// What errors call them.
    pub(crate) origin: PathBuf,
    /// One example's.
    pub(crate) shape: Vec<usize>,
    /// Whether the source had the channels last, and they were put first.
    pub(crate) is_turned: bool,
    /// NaN is a missing value, and a text column holds indices into its categories. The divisor of
    /// bytes is the one that `--normalize auto` uses.
    pub(crate) inputs: Arc<Inputs>,
    pub(crate) labels: Option<Arc<Labels>>,
    /// The examples still in use, ascending.
    pub(crate) rows: Vec<usize>,
    pub(crate) table: Option<Arc<TableFacts>>,
    /// A hash of each example's group; none if they come in no groups.
    pub(crate) groups: Arc<[u64]>,
    /// Ignored columns and indices that may name groups, with a number for each example's value.
    pub(crate) ids: Arc<[(String, Vec<f64>)]>,
    /// How many of the last inputs are hashes that stand for a text.
    pub(crate) hashes: usize,
    /// Each example's one or two texts. Its inputs are then only a hash of those.
    pub(crate) texts: Arc<[Vec<String>]>,
    /// Each example's tokens or words, if it is a text.
    pub(crate) tokens: Arc<[Vec<u32>]>,
    /// What a backbone made of each example.
    pub(crate) embedded: Option<(Backbone, Arc<Inputs>)>,
}

/// What a table has that an array lacks.
#[derive(Clone)]
pub(crate) struct TableFacts {
    pub columns: Vec<Column>,
    /// `None` without a header.
    pub label: Option<String>,
    /// The classes that the label's numbers stand for, if the file names them.
    pub classes: Vec<String>,
    pub label_position: Option<usize>,
    pub ignored: Option<usize>,
    /// Each row's line in the file; empty for a data frame.
    pub lines: Vec<u64>,
    /// The lines that take a row's place in a spreadsheet and hold no example.
    pub gaps: Vec<u64>,
    /// The features that `keep` names.
    pub kept: Vec<usize>,
}

impl Examples {
    /// Inputs in C order. `shape` starts with the number of examples; images may have their
    /// channels first or last.
    pub fn floats(shape: &[usize], values: Vec<f32>) -> Result<Self> {
        Self::new(IN_MEMORY.as_ref(), shape, Inputs::Floats(values))
    }

    /// As [`Self::floats`], for pixels from 0 to 255.
    pub fn bytes(shape: &[usize], values: Vec<u8>) -> Result<Self> {
        Self::new(IN_MEMORY.as_ref(), shape, Inputs::Bytes { values, divisor: 255.0 })
    }

    /// Adds each example's class, as a word or a number.
    pub fn with_labels(self, labels: impl IntoIterator<Item = impl Display>) -> Result<Self> {
        self.labelled(Labels::of_texts(labels.into_iter().map(|label| label.to_string())))
    }

    /// Adds the same count of numbers for each example: targets, classes or one-hot rows.
    pub fn with_targets(self, values: Vec<f64>) -> Result<Self> {
        let width = (values.len() / self.rows.len()).max(1);
        self.labelled(Labels::of_numbers(values, width))
    }

    /// Adds each example's patient, user or document. A group stays on one side of every split.
    pub fn with_groups(self, groups: impl IntoIterator<Item = impl Display>) -> Result<Self> {
        let mut known = Groups::default();
        let groups = groups
            .into_iter()
            .map(|it| known.of(&it.to_string()))
            .collect::<Result<Arc<[u64]>, _>>();
        match groups {
            Ok(groups) if groups.len() == self.rows.len() => Ok(Self { groups, ..self }),
            Ok(groups) => Err(self.error(format!(
                "there are {} examples and {} groups",
                self.rows.len(),
                groups.len()
            ))),
            Err(cause) => Err(self.error(cause)),
        }
    }

    pub(crate) fn new(origin: &Path, shape: &[usize], inputs: Inputs) -> Result<Self> {
        let (count, example) = match *shape {
            _ if shape.contains(&0) => refuse!(origin, "there are no examples or features"),
            [count] => (count, vec![1]),
            [count, height, width] => (count, vec![1, height, width]),
            [count, _] | [count, _, _, _] => (count, shape[1..].to_vec()),
            _ => refuse!(origin, "inputs of shape {shape:?} are not vectors or images"),
        };
        let values = inputs.count();
        if model::count(shape) != Some(values) {
            refuse!(origin, "{values} values do not make an array of shape {shape:?}");
        }
        memory::check_more(count * BYTES_PER_EXAMPLE, FEWER)
            .map_err(|error| error.in_file(origin))?;
        Ok(Self {
            origin: origin.to_owned(),
            shape: example,
            is_turned: false,
            inputs: Arc::new(inputs),
            labels: None,
            rows: (0..count).collect(),
            table: None,
            groups: Arc::default(),
            ids: Arc::default(),
            hashes: 0,
            texts: Arc::default(),
            tokens: Arc::default(),
            embedded: None,
        })
    }

    pub(crate) fn labelled(self, labels: Labels) -> Result<Self> {
        self.check_labels(labels.values.len(), labels.width)?;
        Ok(Self { labels: Some(Arc::new(labels)), ..self })
    }

    /// Refuses `found` numbers unless they are `width` for each example.
    pub(crate) fn check_labels(&self, found: usize, width: usize) -> Result<()> {
        let examples = self.rows.len();
        if examples.checked_mul(width) != Some(found) {
            let found = if found.is_multiple_of(width) { found / width } else { found };
            return Err(self.error(format!("there are {examples} examples and {found} labels")));
        }
        Ok(())
    }

    pub(crate) fn labels(&self) -> Result<&Labels> {
        self.labels.as_deref().ok_or_else(|| self.error("these examples have no labels"))
    }

    pub(crate) fn width(&self) -> usize {
        self.shape.iter().product()
    }

    pub(crate) fn columns(&self) -> &[Column] {
        self.table.as_ref().map_or(&[], |table| &table.columns)
    }

    /// One example's values; none if they are bytes, which are never missing or text.
    pub(crate) fn floats_of(&self, row: usize) -> &[f32] {
        match &*self.inputs {
            Inputs::Floats(values) => &values[row * self.width()..][..self.width()],
            Inputs::Bytes { .. } => &[],
        }
    }

    /// One example's value in a column of numbers, as its source has it.
    pub(crate) fn number(&self, row: usize, column: usize) -> f64 {
        let offset = self.columns().get(column).and_then(|it| it.offset).unwrap_or(0.0);
        match &*self.inputs {
            Inputs::Floats(values) => f64::from(values[row * self.width() + column]) + offset,
            Inputs::Bytes { values, .. } => values[row * self.width() + column].into(),
        }
    }

    /// The origin's last part, for warnings.
    pub(crate) fn name(&self) -> impl Display {
        self.origin.file_name().unwrap_or(self.origin.as_os_str()).display()
    }

    pub(crate) fn error(&self, cause: impl Display) -> Error {
        Error::input(cause).in_file(&self.origin)
    }

    pub(crate) fn error_at(&self, row: usize, cause: impl Display) -> Error {
        self.error(cause).at(match self.table.as_ref().and_then(|table| table.lines.get(row)) {
            Some(line) => format!("line {line}"),
            None => format!("example {row} (counting from 0)"),
        })
    }

    /// Puts the channels first where the shape shows them to be last, and says whether that moved
    /// any value.
    pub(crate) fn put_channels_first(&mut self) -> bool {
        let [a, b, c] = self.shape[..] else { return false };
        if b == c || !((a == b && c < a) || (c <= 4 && a > 4)) {
            return false;
        }
        (self.shape, self.is_turned) = (vec![c, a, b], c > 1);
        if c > 1 {
            match Arc::make_mut(&mut self.inputs) {
                Inputs::Bytes { values, .. } => transpose_each(values, a * b, c),
                Inputs::Floats(values) => transpose_each(values, a * b, c),
            }
        }
        c > 1
    }

    /// The inputs of the rows in use. Where no other examples share them, they are moved up in
    /// place, so that a large file is never in memory twice.
    pub(crate) fn into_inputs(self) -> Inputs {
        let (width, rows) = (self.width(), &self.rows);
        match Arc::try_unwrap(self.inputs) {
            Ok(Inputs::Floats(values)) => Inputs::Floats(moved_up(values, width, rows)),
            Ok(Inputs::Bytes { values, divisor }) => {
                Inputs::Bytes { values: moved_up(values, width, rows), divisor }
            }
            Err(shared) => shared.select(width, rows),
        }
    }
}

fn transpose_each<T: Copy>(values: &mut [T], pixels: usize, channels: usize) {
    let mut before = Vec::new();
    for image in values.chunks_exact_mut(pixels * channels) {
        image.clone_into(&mut before);
        for (at, value) in image.iter_mut().enumerate() {
            *value = before[at % pixels * channels + at / pixels];
        }
    }
}

fn moved_up<T: Copy>(mut values: Vec<T>, width: usize, rows: &[usize]) -> Vec<T> {
    for (to, &from) in rows.iter().enumerate().filter(|(to, from)| to != *from) {
        values.copy_within(from * width..(from + 1) * width, to * width);
    }
    values.truncate(rows.len() * width);
    values.shrink_to_fit();
    values
}
