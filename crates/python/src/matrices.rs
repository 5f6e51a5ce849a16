//! Completed and sensed matrices, opened from their run folders.

use std::path::PathBuf;

use gengap::completion;
use pyo3::prelude::*;
use pyo3::types::PyByteArray;

use crate::errors::raised;
use crate::lend::{Ids, packed};

type Packed<'py> = Bound<'py, PyByteArray>;

/// The rank, and the left and the right factor.
#[pyfunction]
pub fn factors(py: Python<'_>, run: PathBuf) -> PyResult<(usize, Packed<'_>, Packed<'_>)> {
    let factors = py.detach(|| completion::open_factors(&run)).map_err(raised)?;
    let [left, right] =
        [factors.left(), factors.right()].map(|it| packed(py, it, f32::to_ne_bytes));
    Ok((factors.rank(), left?, right?))
}

#[pyclass(frozen, module = "gengap._native")]
pub struct Recommender(completion::Recommender);

#[pymethods]
impl Recommender {
    #[new]
    fn new(py: Python<'_>, run: PathBuf) -> PyResult<Self> {
        py.detach(|| completion::open(&run)).map(Self).map_err(raised)
    }

    /// The predictions, and how many of the pairs have a user or an item that training lacked.
    fn predict<'py>(
        &self,
        users: &Bound<'py, PyAny>,
        items: &Bound<'py, PyAny>,
    ) -> PyResult<(Packed<'py>, usize)> {
        let (py, count, model) = (users.py(), users.len()?.min(items.len()?), &self.0);
        let (mut users, mut items, mut unseen) = (Ids::of(users)?, Ids::of(items)?, 0);
        let predict = |index| {
            let (user, item) = (users.get(index), items.get(index));
            unseen += usize::from(!model.knows_user(user) || !model.knows_item(item));
            model.predict(user, item)
        };
        let found: Vec<f64> = py.detach(|| (0..count).map(predict).collect());
        Ok((packed(py, &found, f64::to_ne_bytes)?, unseen))
    }

    /// Refuses pairs whose ids are written or numbered otherwise than in training.
    fn check_pairs(&self, users: &Bound<PyAny>, items: &Bound<PyAny>) -> PyResult<()> {
        let (count, mut pairs) = (users.len()?.min(items.len()?), completion::Ratings::new());
        let (mut users, mut items) = (Ids::of(users)?, Ids::of(items)?);
        (0..count)
            .try_for_each(|at| pairs.push(users.get(at), items.get(at), 0.0))
            .and_then(|()| gengap::bindings::check_numbering(&pairs, self.0.ids()))
            .map_err(raised)
    }

    fn recommend(&self, user: &str, top: usize) -> Vec<(&str, f64)> {
        self.0.recommend(user, top)
    }

    fn knows_user(&self, user: &str) -> bool {
        self.0.knows_user(user)
    }

    fn users(&self) -> Vec<&str> {
        self.0.users().collect()
    }

    fn items(&self) -> Vec<&str> {
        self.0.items().collect()
    }
}
