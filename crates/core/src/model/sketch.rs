//! What a model's file remembers of its training examples.

use serde::{Deserialize, Serialize};

/// The most examples that a sketch holds. Of more it holds a share, chosen by their hashes.
const MOST: usize = 1 << 18;

/// A Bloom filter with four bits for each example. A fifth of all other examples pass it too, so it
/// shows that a set overlaps the training examples and says little of any one.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Sketch {
    /// It holds the hashes that this divides.
    stride: u64,
    /// One hexadecimal digit for each example.
    bits: String,
}

impl Sketch {
    /// The sketch of these hashes of distinct examples.
    pub fn of(hashes: &[u64]) -> Self {
        let stride = hashes.len().div_ceil(MOST).max(1) as u64;
        let mut digits = vec![0; (hashes.len() / stride as usize).max(1)];
        let size = digits.len();
        places(hashes, stride, size).for_each(|bit| digits[bit / 4] |= 1 << (bit % 4));
        let bits = digits.into_iter().filter_map(|digit| char::from_digit(digit, 16)).collect();
        Self { stride, bits }
    }

    /// Whether so many of these hashes pass that some must be the sketch's own. Hashes of other,
    /// distinct examples pass so often with a chance below 10⁻⁴.
    pub fn overlaps(&self, hashes: &[u64]) -> bool {
        let digits: Vec<u32> = self.bits.chars().filter_map(|digit| digit.to_digit(16)).collect();
        let set: u32 = digits.iter().map(|digit| digit.count_ones()).sum();
        let (mut asked, mut passed) = (0.0, 0.0);
        for bit in places(hashes, self.stride, digits.len()) {
            asked += 1.0;
            passed += f64::from(digits[bit / 4] >> (bit % 4) & 1);
        }
        let by_luck = f64::from(set) / (4 * digits.len()) as f64;
        asked > 0.0 && passed / asked > crate::confidence::kl_inverse(by_luck, 10.0 / asked) + 0.02
    }
}

fn places(hashes: &[u64], stride: u64, digits: usize) -> impl Iterator<Item = usize> {
    let sampled = hashes.iter().filter(move |hash| hash.checked_rem(stride) == Some(0));
    sampled.filter_map(move |hash| Some((hash / stride).checked_rem(4 * digits as u64)? as usize))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::random::{Rng, stream};

    #[test]
    fn a_quarter_of_overlap_shows_and_fresh_examples_do_not() {
        for count in [800, 60_000, 600_000] {
            let mut stream = stream(0, "hashes", count as u64);
            let hashes: Vec<u64> = (0..count + 4000).map(|_| stream.random()).collect();
            let sketch = Sketch::of(&hashes[..count]);
            let asked = 400 * count.div_ceil(MOST);
            assert!(sketch.overlaps(&hashes[count - asked / 4..][..asked]));
            assert!(!sketch.overlaps(&hashes[count..]));
            assert!(!sketch.overlaps(&[]));
        }
    }
}
