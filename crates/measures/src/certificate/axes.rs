//! The principal axes of a layer's inputs.

use gengap_core::{Dataset, Inputs, Observer, Result};
use rayon::prelude::*;

use super::draws::times;
use crate::inputs::gram;

/// Wider inputs keep their own axes: finding better ones would take longer than training.
const WIDEST_TURNED: usize = 3072;
/// The axes are found on about this many examples.
const AXES_EXAMPLES: usize = 10_000;

/// The eigenvectors of the inputs' second moment as rows, and `data` in their coordinates.
///
/// A few directions carry most of a sum's noise. Along these axes a posterior can quieten just
/// those, and a prior with one deviation for all weights is the same along any.
pub fn principal_axes(
    data: &Dataset,
    observer: &dyn Observer,
) -> Result<Option<(Vec<f32>, Dataset)>> {
    let (count, width) = (data.examples(), data.width());
    if width > WIDEST_TURNED {
        return Ok(None);
    }
    let some: Vec<usize> = (0..count).step_by(count.div_ceil(AXES_EXAMPLES)).collect();
    let Ok(eigen) = gram(data, &some, false, observer)?.symmetric_eigen() else { return Ok(None) };
    let axes: Vec<f32> = eigen.vectors.transposed().values().iter().map(|&x| x as f32).collect();
    let mut turned = vec![0.0; count * width];
    turned.par_chunks_mut(256 * width).enumerate().try_for_each(|(index, rows)| {
        let mut out = Vec::new();
        data.gather(256 * index..count, rows);
        times(rows, &axes, width, None, &mut out);
        rows.copy_from_slice(&out);
        observer.check()
    })?;
    Ok(Some((axes, Dataset::new(vec![width], Inputs::Floats(turned), data.targets().clone())?)))
}
