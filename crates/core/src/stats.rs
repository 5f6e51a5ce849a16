//! Summaries of a list of numbers.

/// The least and the greatest of `values`, passing over NaN.
pub fn ends(values: impl IntoIterator<Item = f64>) -> [f64; 2] {
    values.into_iter().fold([f64::MAX, f64::MIN], |[low, high], it| [low.min(it), high.max(it)])
}

/// The value below which `share` of `values` lie, interpolated as NumPy does by default. NaN where
/// there are none.
pub fn quantile(values: &[f64], share: f64) -> f64 {
    let Some(last) = values.len().checked_sub(1) else { return f64::NAN };
    let (position, mut values) = (share * last as f64, values.to_vec());
    let (_, &mut below, above) = values.select_nth_unstable_by(position as usize, f64::total_cmp);
    let above = above.iter().copied().reduce(f64::min).filter(|_| position.fract() > 0.0);
    above.map_or(below, |above| below + position.fract() * (above - below))
}

/// The code that people write for a missing value, if one is among `values` and lies far from the rest.
/// −1 does so where those start at a half or more.
pub fn placeholder(values: impl Iterator<Item = f64> + Clone) -> Option<f64> {
    const CODES: [f64; 9] =
        [-99.0, -100.0, -999.0, -9999.0, -99999.0, 99.0, 999.0, 9999.0, 99999.0];
    let [low, high] = ends(values.clone());
    [low, high].into_iter().filter(|it| CODES.contains(it) || *it == -1.0).find(|&code| {
        let [low, high] = ends(values.clone().filter(|&it| it != code));
        let is_far = (low - code).max(code - high) > 3.0 * (high - low);
        low < high && if code == -1.0 { low >= 0.5 } else { is_far }
    })
}
