//! GGUF's quantizations. Each block has a few scales, and a small whole number for each weight.

use half::f16;

#[derive(Clone, Copy)]
pub struct Kind {
    /// The weights and the bytes of a block.
    pub values: usize,
    pub bytes: usize,
    /// Appends a block's weights.
    pub decode: fn(&[u8], &mut Vec<f32>),
}

/// The sixteen levels of IQ4_NL and IQ4_XS.
const LEVELS: [i8; 16] = [-127, -104, -83, -65, -49, -35, -22, -10, 1, 13, 25, 38, 53, 69, 89, 113];
/// Twice the sizes of a 4-bit float.
const FOUR_BITS: [u8; 8] = [0, 1, 2, 3, 4, 6, 8, 12];

fn half(block: &[u8], at: usize) -> f32 {
    f16::from_le_bytes([block[at], block[at + 1]]).to_f32()
}

/// Field `index` of `BITS` bits. Each `LANE` bytes hold a run of fields in their lowest bits, the
/// next run in the bits above, and so on.
fn field<const BITS: usize, const LANE: usize>(bytes: &[u8], index: usize) -> u8 {
    let (run, runs) = (index / LANE, 8 / BITS);
    (bytes[run / runs * LANE + index % LANE] >> (run % runs * BITS)) & ((1 << BITS) - 1)
}

/// Five bits: a nibble in `low`, under a bit in `high`.
fn five(high: &[u8], low: &[u8], index: usize) -> f32 {
    f32::from(field::<1, 1>(high, index) << 4 | field::<4, 16>(low, index))
}

/// In Q4_K and Q5_K, a weight from its level and the 6-bit scale and minimum of its run of 32.
fn with_minimum(block: &[u8], index: usize, level: u8) -> f32 {
    let (packed, run) = (&block[4..16], index / 32);
    let six = |which: usize| match run {
        ..4 => packed[4 * which + run] & 63,
        _ => (packed[4 * which + run - 4] >> 6) << 4 | (packed[run + 4] >> (4 * which)) & 15,
    };
    half(block, 0) * f32::from(six(0)) * f32::from(level) - half(block, 2) * f32::from(six(1))
}

impl Kind {
    /// By GGML's number for it.
    pub fn of(number: u64) -> Option<Self> {
        macro_rules! kind {
            ($values:literal in $bytes:literal, |$block:ident, $index:ident| $weight:expr) => {
                Self {
                    values: $values,
                    bytes: $bytes,
                    decode: |$block, out| out.extend((0..$values).map(|$index: usize| $weight)),
                }
            };
        }
        Some(match number {
            // Q4_0, Q4_1, Q5_0, Q5_1 and Q8_0
            2 => kind!(32 in 18, |b, i| half(b, 0) * (f32::from(field::<4, 16>(&b[2..], i)) - 8.0)),
            3 => {
                kind!(32 in 20, |b, i| half(b, 0) * f32::from(field::<4, 16>(&b[4..], i)) + half(b, 2))
            }
            6 => kind!(32 in 22, |b, i| half(b, 0) * (five(&b[2..], &b[6..], i) - 16.0)),
            7 => kind!(32 in 24, |b, i| half(b, 0) * five(&b[4..], &b[8..], i) + half(b, 2)),
            8 => kind!(32 in 34, |b, i| half(b, 0) * f32::from(b[2 + i] as i8)),
            // Q2_K to Q6_K
            10 => kind!(256 in 84, |b, i| {
                let (scale, level) = (b[i / 16], f32::from(field::<2, 32>(&b[16..], i)));
                half(b, 80) * f32::from(scale & 15) * level - half(b, 82) * f32::from(scale >> 4)
            }),
            11 => kind!(256 in 110, |b, i| {
                let scale = field::<2, 4>(&b[104..], i / 16) << 4 | field::<4, 8>(&b[96..], i / 16);
                let level = field::<1, 32>(b, i) << 2 | field::<2, 32>(&b[32..], i);
                half(b, 108) * (f32::from(scale) - 32.0) * (f32::from(level) - 4.0)
            }),
            12 => kind!(256 in 144, |b, i| with_minimum(b, i, field::<4, 32>(&b[16..], i))),
            13 => kind!(256 in 176, |b, i| {
                with_minimum(b, i, field::<1, 32>(&b[16..], i) << 4 | field::<4, 32>(&b[48..], i))
            }),
            14 => kind!(256 in 210, |b, i| {
                let level = field::<2, 32>(&b[128..], i) << 4 | field::<4, 64>(b, i);
                half(b, 208) * f32::from(b[192 + i / 16] as i8) * (f32::from(level) - 32.0)
            }),
            // IQ4_NL and IQ4_XS
            20 => kind!(32 in 18, |b, i| half(b, 0) * uneven(field::<4, 16>(&b[2..], i))),
            23 => kind!(256 in 136, |b, i| {
                let scale = field::<2, 1>(&b[2..], i / 32) << 4 | field::<4, 1>(&b[4..], i / 32);
                half(b, 0) * (f32::from(scale) - 32.0) * uneven(field::<4, 16>(&b[8..], i))
            }),
            // MXFP4
            39 => kind!(32 in 17, |b, i| {
                let code = usize::from(field::<4, 16>(&b[1..], i));
                let size = libm::scalbnf(FOUR_BITS[code % 8].into(), i32::from(b[0]) - 128);
                if code < 8 { size } else { -size }
            }),
            _ => return None,
        })
    }
}

fn uneven(code: u8) -> f32 {
    LEVELS[usize::from(code)].into()
}
