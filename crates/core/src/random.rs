//! Random streams that depend on (seed, purpose, index) and nothing else.

pub use rand::Rng;
use rand::SeedableRng;
pub use rand::seq::SliceRandom;
use sha2::{Digest, Sha256};

pub type Stream = rand_xoshiro::Xoshiro256PlusPlus;

/// The stream for one purpose, such as `"shuffle"`, and one index, such as the epoch.
///
/// Work that draws from its own stream can be resumed, reordered or moved to another thread
/// without changing what it draws.
pub fn stream(seed: u64, purpose: &str, index: u64) -> Stream {
    let digest = Sha256::new()
        .chain_update(seed.to_le_bytes())
        .chain_update(index.to_le_bytes())
        .chain_update(purpose)
        .finalize();
    Stream::from_seed(digest.into())
}

/// One standard Gaussian draw.
#[inline]
pub fn normal(stream: &mut Stream) -> f64 {
    stream.sample(rand_distr::StandardNormal)
}

/// −1 or +1, with equal chances.
#[inline]
pub fn sign(stream: &mut Stream) -> f32 {
    if stream.random() { 1.0 } else { -1.0 }
}

/// `0..count` in a random order.
pub fn permutation(count: usize, stream: &mut Stream) -> Vec<usize> {
    let mut order: Vec<usize> = (0..count).collect();
    order.shuffle(stream);
    order
}
