//! Loops over values one at a time, compiled for the CPU's vectors.

use crate::vectorized;

/// Defines a function whose body runs under [`vectorized`].
macro_rules! vectorize {
    ($($(#[$doc:meta])* pub fn $name:ident($($parameter:tt)*) $body:block)*) => {$(
        $(#[$doc])*
        pub fn $name($($parameter)*) {
            vectorized(#[inline(always)] move || $body)
        }
    )*};
}

vectorize! {
    /// `out = bytes / divisor`.
    pub fn divide_bytes(bytes: &[u8], divisor: f32, out: &mut [f32]) {
        for (out, &byte) in out.iter_mut().zip(bytes) {
            *out = f32::from(byte) / divisor;
        }
    }

    /// `out += factor · values`.
    pub fn add_scaled(factor: f32, values: &[f32], out: &mut [f32]) {
        for (out, value) in out.iter_mut().zip(values) {
            *out += factor * value;
        }
    }

    /// Adds each row of `rows` to `sums`, which is one row long.
    pub fn add_rows(rows: &[f32], sums: &mut [f32]) {
        for row in rows.chunks_exact(sums.len()) {
            for (sum, value) in sums.iter_mut().zip(row) {
                *sum += value;
            }
        }
    }

    /// `out = max(values, 0)`. NaN stays NaN.
    pub fn relu(values: &[f32], out: &mut [f32]) {
        for (out, &value) in out.iter_mut().zip(values) {
            *out = if value < 0.0 { 0.0 } else { value };
        }
    }

    /// [`relu`] in place.
    pub fn rectify(values: &mut [f32]) {
        for value in values {
            // Adding zero keeps the compiler from a masked store, which is slow on AMD.
            *value = if *value < 0.0 { 0.0 } else { *value + 0.0 };
        }
    }

    /// [`gate`] in place.
    pub fn relu_backward(gates: &[f32], values: &mut [f32]) {
        for (value, &gate) in values.iter_mut().zip(gates) {
            // As in `rectify`.
            *value = if gate > 0.0 { *value + 0.0 } else { 0.0 };
        }
    }

    /// Replaces `gates` by `factor · values` where they are positive, and by 0 elsewhere.
    pub fn gate_in_place(factor: f32, values: &[f32], gates: &mut [f32]) {
        for (gate, &value) in gates.iter_mut().zip(values) {
            let scaled = factor * value;
            *gate = if *gate > 0.0 { scaled } else { 0.0 };
        }
    }

    /// `out = values` where `gates` is positive, and 0 elsewhere.
    pub fn gate(gates: &[f32], values: &[f32], out: &mut [f32]) {
        for ((out, &value), &gate) in out.iter_mut().zip(values).zip(gates) {
            *out = if gate > 0.0 { value } else { 0.0 };
        }
    }

    /// Where `values` beats `best`, or is NaN, takes it and raises `winners` to `index`.
    pub fn keep_greater(values: &[f32], index: u32, best: &mut [f32], winners: &mut [u32]) {
        for ((best, winner), &value) in best.iter_mut().zip(winners).zip(values) {
            let wins = (value > *best) | value.is_nan();
            // As in `rectify`.
            *best = if wins { value } else { *best + 0.0 };
            *winner = (*winner).max(if wins { index } else { 0 });
        }
    }

    /// `out += values` where `winners` is `index`.
    pub fn add_where(winners: &[u32], index: u32, values: &[f32], out: &mut [f32]) {
        for ((out, &value), &winner) in out.iter_mut().zip(values).zip(winners) {
            *out += if winner == index { value } else { 0.0 };
        }
    }
}
