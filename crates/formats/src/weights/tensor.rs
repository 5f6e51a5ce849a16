//! A tensor that still lies in its file.

use std::collections::{HashMap, HashSet};
use std::path::Path;

use gengap_core::{Error, Result, bail};
use gengap_kernels::transpose;

use super::{Float, Storage};
use crate::source::room_for;

/// The most values that a view may have beyond those stored for it, as `expand` makes them.
pub const MAX_REPEATED_VALUES: usize = 1 << 22;
/// How many times over a file may use the values that it stores.
pub const MAX_USES: usize = 16;
pub const MAX_AXES: usize = 64;

#[derive(Clone)]
struct View {
    storage: Storage,
    first: usize,
    strides: Vec<usize>,
}

/// A named tensor of a model file.
#[derive(Clone)]
pub struct Tensor {
    pub name: String,
    shape: Vec<usize>,
    /// The error says what the tensor holds in place of floats.
    view: Result<View, &'static str>,
}

impl Tensor {
    pub(crate) const INTEGERS: &str = "integers";
    pub(crate) const QUANTIZED: &str = "quantized values";
    pub(crate) const COMPLEX: &str = "complex numbers";

    /// All of `storage`, in row-major order.
    pub(crate) fn packed(name: String, shape: Vec<usize>, storage: Storage) -> Result<Self> {
        if count(&shape) != Some(storage.count()) {
            return Err(misfit(&name, &shape, &storage));
        }
        let strides = row_major(&shape);
        Self::strided(name, shape, storage, 0, strides)
    }

    /// Checks that every value lies inside the storage.
    pub(crate) fn strided(
        name: String,
        shape: Vec<usize>,
        storage: Storage,
        first: usize,
        strides: Vec<usize>,
    ) -> Result<Self> {
        let stored = storage.count().saturating_sub(first);
        let fits = shape.len() <= MAX_AXES
            && strides.len() == shape.len()
            && count(&shape).is_some_and(|count| count <= stored.max(MAX_REPEATED_VALUES))
            && span(&shape, &strides).is_some_and(|span| span <= stored);
        if !fits {
            return Err(misfit(&name, &shape, &storage));
        }
        Ok(Self { name, shape, view: Ok(View { storage, first, strides }) })
    }

    /// A tensor that is listed but never read, because it holds something other than floats.
    pub(crate) fn unreadable(name: String, shape: Vec<usize>, holds: &'static str) -> Self {
        Self { name, shape, view: Err(holds) }
    }

    pub fn shape(&self) -> &[usize] {
        &self.shape
    }

    /// What it holds, if that is not floats.
    pub fn holds_instead(&self) -> Option<&'static str> {
        match &self.view {
            Ok(View { storage: Storage::Raw { float: Float::I8, .. }, .. }) => {
                Some(Self::QUANTIZED)
            }
            view => view.as_ref().err().copied(),
        }
    }

    /// Whether it holds float8 or int8, which a scale may turn into weights.
    pub(crate) fn is_of_bytes(&self) -> bool {
        matches!(&self.view, Ok(View { storage: Storage::Raw { float, .. }, .. }) if float.bytes() == 1)
    }

    pub(crate) fn count(&self) -> usize {
        count(&self.shape).unwrap_or(usize::MAX)
    }

    pub(crate) fn file(&self) -> &Path {
        self.view.as_ref().map_or(Path::new(""), |view| view.storage.file())
    }

    /// A tensor of this one's name and file, whose values `make` gives in row-major order.
    pub(crate) fn derive(
        &self,
        shape: Vec<usize>,
        make: impl Fn() -> Result<Vec<f32>> + Send + Sync + 'static,
    ) -> Self {
        let storage = Storage::whole(self.file(), count(&shape).unwrap_or(usize::MAX), make);
        let view = View { storage, first: 0, strides: row_major(&shape) };
        Self { name: self.name.clone(), shape, view: Ok(view) }
    }

    /// The same values in another shape of the same size.
    pub(crate) fn reshaped(&self, shape: Vec<usize>) -> Self {
        let own = self.clone();
        self.derive(shape, move || own.any_values())
    }

    /// The values from `first` on in row-major order, with no more read than they need.
    pub(crate) fn run(&self, first: usize, count: usize) -> Result<Vec<f32>> {
        match &self.view {
            Ok(view) if view.strides == row_major(&self.shape) => {
                view.storage.read(view.first + first, count)
            }
            _ => Ok(self.any_values()?[first..][..count].to_vec()),
        }
    }

    /// The view of these axes, in this order. An axis of length 1 may be left out.
    pub(crate) fn with_axes(&self, axes: &[usize]) -> Self {
        let pick = |all: &[usize]| axes.iter().map(|&axis| all[axis]).collect();
        let view = self.view.clone().map(|view| View { strides: pick(&view.strides), ..view });
        Self { name: self.name.clone(), shape: pick(&self.shape), view }
    }

    /// The view at `index` along the first axis.
    pub(crate) fn row(&self, index: usize) -> Self {
        let view = self.view.clone().map(|View { storage, first, strides }| View {
            storage,
            first: first + index * strides[0],
            strides: strides[1..].to_vec(),
        });
        Self { name: self.name.clone(), shape: self.shape[1..].to_vec(), view }
    }

    pub(crate) fn renamed(&self, name: String) -> Self {
        Self { name, ..self.clone() }
    }

    /// Equal for two tensors just when they are the same stored values, transposed or not.
    pub(crate) fn identity(&self) -> Option<impl Eq + std::hash::Hash + use<>> {
        let view = self.view.as_ref().ok()?;
        let axes = self.shape.iter().copied().zip(view.strides.iter().copied());
        let mut axes: Vec<_> = axes.filter(|&(size, _)| size != 1).collect();
        axes.sort_unstable();
        Some((view.storage.address(), view.first, axes))
    }

    /// An error that names this tensor and its file.
    pub fn error(&self, cause: impl std::fmt::Display) -> Error {
        let error = Error::input(cause).at(format!("tensor {:?}", self.name));
        match &self.view {
            Ok(view) => error.in_file(view.storage.file()),
            Err(_) => error,
        }
    }

    /// The values in row-major order. NaN and infinity are refused.
    pub fn values(&self) -> Result<Vec<f32>> {
        let values = self.any_values()?;
        // The fold has no early exit, so it is vectorized.
        if values.iter().fold(true, |finite, value| finite & value.is_finite()) {
            return Ok(values);
        }
        let at = values.iter().position(|value| !value.is_finite()).unwrap_or(0);
        let axes = row_major(&self.shape).into_iter().zip(&self.shape);
        let index: Vec<usize> = axes.map(|(stride, size)| at / stride % size).collect();
        let what = if values[at].is_nan() { "NaN" } else { "infinite as a 32-bit float" };
        Err(self.error(format!("the value at {index:?} is {what}; weights must be finite")))
    }

    /// The values in row-major order, finite or not.
    pub(crate) fn any_values(&self) -> Result<Vec<f32>> {
        let View { storage, first, strides } =
            self.view.as_ref().map_err(|holds| self.error(format!("it holds {holds}")))?;
        let (shape, packed) = (&self.shape, row_major(&self.shape));
        let read = || {
            let stored = match span(shape, strides) {
                Some(span @ 1..) => storage.read(*first, span)?,
                _ => return Ok(Vec::new()),
            };
            if (0..shape.len()).all(|axis| shape[axis] == 1 || strides[axis] == packed[axis]) {
                return Ok(stored);
            }
            let mut values = room_for(shape.iter().product())?;
            if let (&[rows, columns], &[1, stride]) = (&shape[..], &strides[..]) {
                values.resize(rows * columns, 0.0);
                transpose([columns, rows], (&stored, stride), (&mut values, columns));
            } else {
                gather(&stored, shape, strides, &mut values);
            }
            Ok(values)
        };
        read().map_err(|error: Error| self.error(error.cause()))
    }
}

/// The tensors that can be read, without those tied to an earlier one. Views cost a file only a
/// few bytes each, so they are refused if together they have far more values than it stores.
pub fn distinct(tensors: &[Tensor]) -> Result<Vec<&Tensor>> {
    let mut seen = HashSet::new();
    let distinct: Vec<&Tensor> =
        tensors.iter().filter(|each| each.identity().is_some_and(|it| seen.insert(it))).collect();
    let views = distinct.iter().filter_map(|tensor| tensor.view.as_ref().ok());
    let storages: HashMap<_, _> =
        views.map(|view| (view.storage.address(), view.storage.count())).collect();
    let stored: usize = storages.values().sum();
    let viewed: usize = distinct.iter().map(|each| each.shape.iter().product::<usize>()).sum();
    if viewed > MAX_REPEATED_VALUES + MAX_USES * stored {
        let cause = format!("its tensors repeat {stored} stored values to make {viewed}");
        bail!("{cause}; clone them before saving");
    }
    Ok(distinct)
}

fn misfit(name: &str, shape: &[usize], storage: &Storage) -> Error {
    let cause = format!("its shape {shape:?} does not fit the {} values stored", storage.count());
    Error::input(cause).at(format!("tensor {name:?}"))
}

/// Appends, in row-major order, the values of a strided view of `stored`.
pub fn gather<T: Clone>(stored: &[T], shape: &[usize], strides: &[usize], values: &mut Vec<T>) {
    match shape {
        [] => values.push(stored[0].clone()),
        _ if shape.contains(&0) => {}
        [size] => values.extend((0..*size).map(|index| stored[index * strides[0]].clone())),
        [size, rest @ ..] => (0..*size)
            .for_each(|index| gather(&stored[index * strides[0]..], rest, &strides[1..], values)),
    }
}

pub fn row_major(shape: &[usize]) -> Vec<usize> {
    let mut strides = vec![1_usize; shape.len()];
    for axis in (1..shape.len()).rev() {
        strides[axis - 1] = strides[axis].saturating_mul(shape[axis]);
    }
    strides
}

/// The number of values, unless the product of any of the sizes overflows.
pub fn count(shape: &[usize]) -> Option<usize> {
    let most = shape.iter().try_fold(1_usize, |count, &size| count.checked_mul(size.max(1)))?;
    Some(if shape.contains(&0) { 0 } else { most })
}

/// How many stored values lie from a view's first to its last.
fn span(shape: &[usize], strides: &[usize]) -> Option<usize> {
    if shape.contains(&0) {
        return Some(0);
    }
    let mut axes = shape.iter().zip(strides);
    axes.try_fold(1_usize, |span, (size, &stride)| {
        span.checked_add((size - 1).checked_mul(stride)?)
    })
}
