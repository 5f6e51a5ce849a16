//! A row of a table as whole vectors, in registers where it fits.

use std::ops::{IndexMut, Range};

use super::{LINE, Links};
use crate::dispatch::Job;
use crate::lanes::Lanes;

/// Links are taken this many at a time, so that they share the shuffles that add up their lanes.
pub const GROUP: usize = 4;
/// How many links ahead a vector is asked for.
const AHEAD: usize = 64;
/// A smaller table stays in the second-level cache, and needs no asking.
const CACHED_BYTES: usize = 1 << 20;

pub trait Row<L: Lanes>: IndexMut<usize, Output = L> + Sized {
    fn zeros(count: usize) -> Self;

    #[inline(always)]
    fn copy_of(vectors: &[L]) -> Self {
        let mut row = Self::zeros(vectors.len());
        for (i, &vector) in vectors.iter().enumerate() {
            row[i] = vector;
        }
        row
    }
}

impl<L: Lanes, const COUNT: usize> Row<L> for [L; COUNT] {
    #[inline(always)]
    fn zeros(_: usize) -> Self {
        [L::zero(); COUNT]
    }
}

impl<L: Lanes> Row<L> for Vec<L> {
    #[inline(always)]
    fn zeros(count: usize) -> Self {
        vec![L::zero(); count]
    }
}

/// Work that is written once for every width of vector and length of row.
pub trait RowJob {
    /// Must be `#[inline(always)]`, so that the loops over `links.count` unroll.
    fn run<L: Lanes, R: Row<L>>(self, links: Gathered<'_, L>);
}

/// Runs a job with rows of a constant length, where the length is a common one.
pub struct Unrolled<'a, J>(pub Links<'a>, pub J);

impl<J: RowJob> Job for Unrolled<'_, J> {
    type Output = ();

    #[inline(always)]
    fn run<L: Lanes>(self) {
        let Self(links, job) = self;
        let zeros = vec![L::zero(); links.width / L::WIDTH];
        macro_rules! with_count {
            ($($count:literal)*) => {
                match links.width / LINE * (LINE / L::WIDTH) {
                    $($count => job.run::<L, [L; $count]>(Gathered::new(links, &zeros, $count)),)*
                    count => job.run::<L, Vec<L>>(Gathered::new(links, &zeros, count)),
                }
            };
        }
        with_count!(1 2 3 4 5 6 8 10)
    }
}

#[inline(always)]
pub fn vectors<L: Lanes>(values: &[f32]) -> &[L] {
    // SAFETY: a vector is nothing but f32 values.
    let (before, vectors, _) = unsafe { values.align_to() };
    assert!(before.is_empty(), "a table must start on a cache line");
    vectors
}

#[inline(always)]
pub fn vectors_mut<L: Lanes>(values: &mut [f32]) -> &mut [L] {
    // SAFETY: as above.
    let (before, vectors, _) = unsafe { values.align_to_mut() };
    assert!(before.is_empty(), "a table must start on a cache line");
    vectors
}

/// [`Links`] with its table as vectors.
#[derive(Clone, Copy)]
pub struct Gathered<'a, L> {
    pub starts: &'a [u32],
    pub indices: &'a [u32],
    /// The vectors in a row.
    pub count: usize,
    table: &'a [L],
    zeros: &'a [L],
}

impl<'a, L: Lanes> Gathered<'a, L> {
    #[inline(always)]
    fn new(links: Links<'a>, zeros: &'a [L], count: usize) -> Self {
        let Links { starts, indices, table, .. } = links;
        Self { starts, indices, count, table: vectors(table), zeros: &zeros[..count] }
    }

    /// Each row's part of `indices`.
    #[inline(always)]
    pub fn spans(self) -> impl Iterator<Item = Range<usize>> {
        self.starts.windows(2).map(|ends| ends[0] as usize..ends[1] as usize)
    }

    #[inline(always)]
    pub fn vector(self, index: u32) -> &'a [L] {
        let start = index as usize * self.count;
        &self.table[start..start + self.count]
    }

    /// The links from `at` on, made up with zeros if `end` comes too soon.
    #[inline(always)]
    pub fn group(self, at: usize, end: usize) -> Group<'a, L> {
        let mut group = [self.zeros; GROUP];
        if let Some(indices) = self.indices[at..end].first_chunk::<GROUP>() {
            for member in 0..GROUP {
                group[member] = self.vector(indices[member]);
            }
        } else {
            for (member, place) in group[..GROUP - 1].iter_mut().enumerate() {
                let vector = self.vector(self.indices[(at + member).min(end - 1)]);
                *place = std::hint::select_unpredictable(at + member < end, vector, self.zeros);
            }
        }
        Group(group, self.count)
    }

    /// Asks for the vectors that are as far ahead of the `LINKS` links from `at` on.
    #[inline(always)]
    pub fn prefetch<const LINKS: usize>(self, at: usize) {
        let coming = self.indices.get(at + AHEAD..).and_then(<[u32]>::first_chunk::<LINKS>);
        if let Some(coming) = coming.filter(|_| size_of_val(self.table) > CACHED_BYTES) {
            let width = self.count * L::WIDTH;
            for &index in coming {
                let start = self.table.as_ptr().cast::<f32>().wrapping_add(index as usize * width);
                for line in 0..width / LINE {
                    L::prefetch(start.wrapping_add(line * LINE));
                }
            }
        }
    }
}

/// The vectors of a few links, and their length.
pub struct Group<'a, L>([&'a [L]; GROUP], usize);

impl<L: Lanes> Group<'_, L> {
    #[inline(always)]
    pub fn dots(&self, x: &impl Row<L>) -> [f32; GROUP] {
        let mut sums = [L::zero(); GROUP];
        for i in 0..self.1 {
            for (sum, vector) in sums.iter_mut().zip(self.0) {
                *sum = vector[..self.1][i].mul_add(x[i], *sum);
            }
        }
        L::four_totals(sums)
    }

    /// `sum += Σ weight · vector`.
    #[inline(always)]
    pub fn add_weighted(&self, weights: [f32; GROUP], sum: &mut impl Row<L>) {
        for i in 0..self.1 {
            for (weight, vector) in weights.into_iter().zip(self.0) {
                sum[i] = vector[..self.1][i].mul_add(L::splat(weight), sum[i]);
            }
        }
    }

    /// `sum += Σ vector²`, lane by lane.
    #[inline(always)]
    pub fn add_squares(&self, sum: &mut impl Row<L>) {
        for i in 0..self.1 {
            for vector in self.0 {
                let vector = vector[..self.1][i];
                sum[i] = vector.mul_add(vector, sum[i]);
            }
        }
    }
}
