//! Whether examples come in small, tight groups, as jittered copies and one patient's rows do.

mod anchors;
mod cells;
mod distance;
mod mirrored;
mod probes;
mod rounded;
mod sparse;
#[cfg(test)]
mod tests;
mod thumbnails;

use anchors::share_anchored;
use cells::{differ_in_few, share_codes};
use distance::{differ_by_gain, lie_close, lie_close_as_given, lie_loosely, look_alike};
use gengap_core::Dataset;
use mirrored::{has_mirror_image, negated};
use probes::{are_suspect, drawn, is_much};
use rounded::are_rounded;
use sparse::share_rare_inputs;

/// Whether many of `probes` lie much nearer to a few of `others` than to all the rest. Without
/// `others`, the probes are compared with one another.
pub fn have_twins(probes: &Dataset, others: Option<&Dataset>) -> bool {
    let among = others.unwrap_or(probes);
    lie_close(probes, others)
        || lie_close_as_given(probes, others)
        || lie_loosely(probes, others)
        || negated(probes, among).is_some_and(|it| lie_close(&it, Some(among)))
        || differ_by_gain(probes, others)
        || differ_in_few(probes, others)
        || share_codes(probes, others)
        || share_rare_inputs(probes, others)
        || look_alike(probes, others)
        || others.is_some_and(|it| is_much(probes, share_anchored(probes, &drawn(probes), it)))
        || others.is_some_and(|it| are_rounded(probes, it))
        || are_suspect(probes, has_mirror_image(probes, others))
}
