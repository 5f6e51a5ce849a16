//! Between PyTorch's order (example, channel, position) and the engine's (position, example,
//! channel). For vectors the two are the same.

use gengap_kernels::transpose;

/// Examples times channels, and positions.
fn sizes(shape: &[usize], len: usize) -> [usize; 2] {
    let positions: usize = shape[1..].iter().product();
    [len / positions, positions]
}

pub fn to_planes(shape: &[usize], examples: &[f32], planes: &mut [f32]) {
    match sizes(shape, examples.len()) {
        [_, 1] => planes[..examples.len()].copy_from_slice(examples),
        [rows, positions] => transpose([rows, positions], (examples, positions), (planes, rows)),
    }
}

pub fn from_planes(shape: &[usize], planes: &[f32], examples: &mut [f32]) {
    match sizes(shape, examples.len()) {
        [_, 1] => examples.copy_from_slice(&planes[..examples.len()]),
        [rows, positions] => transpose([positions, rows], (planes, rows), (examples, positions)),
    }
}

/// Planes of shape `from` as planes of shape `to`.
pub fn reshape(from: &[usize], to: &[usize], input: &[f32], out: &mut [f32]) {
    match (from, to) {
        (_, [_] | [_, 1, 1]) => from_planes(from, input, out),
        ([_] | [_, 1, 1], _) => to_planes(to, &input[..out.len()], out),
        _ => {
            let mut examples = vec![0.0; out.len()];
            from_planes(from, input, &mut examples);
            to_planes(to, &examples, out);
        }
    }
}

/// Transposes each example's matrix.
pub fn transpose_each([rows, columns]: [usize; 2], input: &[f32], out: &mut [f32]) {
    for (out, input) in out.chunks_mut(rows * columns).zip(input.chunks(rows * columns)) {
        transpose([rows, columns], (input, columns), (out, rows));
    }
}
