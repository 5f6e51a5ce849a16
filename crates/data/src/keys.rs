//! Short hashes by which an example is known again, in any file and at any place.

use gengap_core::{Inputs, Targets};
use gengap_formats::table::folded;
use rayon::prelude::*;
use xxhash_rust::xxh3::{xxh3_64, xxh3_64_with_seed};

use crate::Examples;

/// 48 bits of a hash of an example's input as its source has it, then 16 of one with its target.
/// Stored runs depend on this staying as it is.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Key(pub u64);

impl Key {
    /// The part that the target has no say in.
    pub fn input(self) -> u64 {
        self.0 >> 16
    }
}

pub fn inputs_of(keys: &[Key]) -> Vec<u64> {
    keys.iter().map(|key| key.input()).collect()
}

impl Examples {
    /// The key of each row in use, whose `targets` these are.
    pub(crate) fn keys(&self, targets: &Targets) -> Vec<Key> {
        let hashed = |text: &String| xxh3_64(folded(text).as_bytes());
        let categories: Vec<Vec<u64>> =
            self.columns().iter().map(|it| it.categories.iter().map(hashed).collect()).collect();
        let key = |bytes: &mut Vec<u8>, (place, &row): (usize, &usize)| {
            let input = self.hash(row, &categories, bytes);
            bytes.clear();
            match targets {
                Targets::Classes { labels, .. } => bytes.extend(labels[place].to_le_bytes()),
                Targets::Values { values, width } => {
                    bytes.extend(values[place * width..][..*width].iter().flat_map(float_bytes));
                }
            }
            Key(input << 16 | xxh3_64_with_seed(bytes, input) >> 48)
        };
        self.rows.par_iter().enumerate().map_init(Vec::new, key).collect()
    }

    /// The same for a table's row and an array's, and for pixels as bytes, as floats and over 255.
    fn hash(&self, row: usize, categories: &[Vec<u64>], bytes: &mut Vec<u8>) -> u64 {
        let (width, values) = (self.width(), self.floats_of(row));
        bytes.clear();
        if let Inputs::Bytes { values, .. } = &*self.inputs {
            return xxh3_64(&values[row * width..][..width]);
        }
        let is_plain = |(column, own): (usize, &Vec<u64>)| {
            own.is_empty() && self.number(row, column) == f64::from(values[column])
        };
        if !categories.iter().enumerate().all(is_plain) {
            for (column, own) in categories.iter().enumerate() {
                let cell = match own.get(values[column] as usize) {
                    _ if values[column].is_nan() => 0,
                    Some(&category) => category,
                    None => (self.number(row, column) + 0.0).to_bits(),
                };
                bytes.extend(cell.to_le_bytes());
            }
            return xxh3_64(bytes);
        }
        let byte = |value: f32, scale: f32| (value * scale + 0.5) as u8;
        let are_bytes = |&scale: &f32| {
            let is_byte = |&it: &f32| (f32::from(byte(it, scale)) / scale - it).abs() <= 2e-7 * it;
            values.chunks(64).all(|some| some.iter().fold(true, |all, it| all & is_byte(it)))
        };
        match [1.0, 255.0].into_iter().find(are_bytes) {
            Some(scale) => bytes.extend(values.iter().map(|&value| byte(value, scale))),
            None => bytes.extend(values.iter().flat_map(float_bytes)),
        }
        xxh3_64(bytes)
    }
}

/// Adding zero turns −0 into 0.
fn float_bytes(value: &f32) -> [u8; 4] {
    (value + 0.0).to_le_bytes()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_image_has_one_key_however_its_pixels_are_stored() {
        let pixels = [0_u8, 7, 128, 255, 0, 7, 129, 255];
        let labels = |labels: [u32; 2]| Targets::Classes { labels: labels.to_vec(), count: 2 };
        let bytes = Examples::bytes(&[2, 4], pixels.to_vec()).unwrap();
        let keys = bytes.keys(&labels([0, 1]));
        for scale in [1.0, 255.0] {
            let floats = Examples::floats(&[2, 4], pixels.map(|it| f32::from(it) / scale).to_vec());
            assert_eq!(floats.unwrap().keys(&labels([0, 1])), keys);
        }
        let relabelled = bytes.keys(&labels([1, 0]));
        assert!(inputs_of(&relabelled) == inputs_of(&keys) && relabelled[0] != keys[0]);
        assert_ne!(keys[0].input(), keys[1].input());
    }
}
