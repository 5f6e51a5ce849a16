//! Sparse rows against a table of short vectors: the inner loops of matrix completion.
//!
//! Every table is rows of `width` values, a multiple of [`LINE`], and starts on a cache line, as a
//! [`Buffer`](crate::Buffer) does. Each row's result depends on no other row's.

mod row;
mod solve;
#[cfg(test)]
mod tests;

use row::{GROUP, Gathered, Row, RowJob, Unrolled, vectors, vectors_mut};
pub use solve::{Effort, Shrinkage, Solve};

use crate::Kernel;
use crate::lanes::Lanes;

/// The values in a cache line.
pub const LINE: usize = 16;

/// Some rows of a sparse matrix, each of whose entries names a row of `table`.
#[derive(Clone, Copy, Debug)]
pub struct Links<'a> {
    /// Where each row starts in `indices`, and where the last one ends.
    pub starts: &'a [u32],
    pub indices: &'a [u32],
    pub table: &'a [f32],
    pub width: usize,
}

impl Links<'_> {
    /// Sets each row of `sums` to the sum of the vectors that it links to.
    pub fn sum(self, sums: &mut [f32]) {
        self.run(Kernel::current(), Sum(sums));
    }

    /// Sets `products` to x·v for each link from a row x of `rows` to a vector v, and adds
    /// (x∘v)², lane by lane, to `squares`.
    pub fn multiply(self, rows: &[f32], products: &mut [f32], squares: &mut [f32]) {
        self.run(Kernel::current(), Multiply { rows, products, squares });
    }

    /// Moves each row towards the solution of its least-squares problem.
    pub fn solve(self, problem: Solve<'_>) {
        self.run(Kernel::current(), problem);
    }

    fn run(self, kernel: Kernel, job: impl RowJob) {
        assert!(self.width > 0 && self.width.is_multiple_of(LINE));
        kernel.run(Unrolled(self, job));
    }
}

struct Sum<'a>(&'a mut [f32]);

impl RowJob for Sum<'_> {
    #[inline(always)]
    fn run<L: Lanes, R: Row<L>>(self, links: Gathered<'_, L>) {
        let count = links.count;
        for (span, out) in links.spans().zip(vectors_mut::<L>(self.0).chunks_exact_mut(count)) {
            let mut sum = R::zeros(count);
            let (pairs, last) = links.indices[span.clone()].as_chunks();
            for (at, &[a, b]) in pairs.iter().enumerate() {
                links.prefetch::<2>(span.start + 2 * at);
                let (a, b) = (links.vector(a), links.vector(b));
                for i in 0..count {
                    sum[i] = sum[i].add(a[i].add(b[i]));
                }
            }
            for &index in last {
                links.prefetch::<1>(span.end - 1);
                let vector = links.vector(index);
                for i in 0..count {
                    sum[i] = sum[i].add(vector[i]);
                }
            }
            for i in 0..count {
                out[i] = sum[i];
            }
        }
    }
}

struct Multiply<'a> {
    rows: &'a [f32],
    products: &'a mut [f32],
    squares: &'a mut [f32],
}

impl RowJob for Multiply<'_> {
    #[inline(always)]
    fn run<L: Lanes, R: Row<L>>(self, links: Gathered<'_, L>) {
        let (count, first) = (links.count, links.starts[0] as usize);
        let squares = &mut vectors_mut::<L>(self.squares)[..count];
        for (span, x) in links.spans().zip(vectors::<L>(self.rows).chunks_exact(count)) {
            let (x, mut diagonal) = (R::copy_of(x), R::zeros(count));
            let products = &mut self.products[span.start - first..span.end - first];
            for (at, products) in span.clone().step_by(GROUP).zip(products.chunks_mut(GROUP)) {
                links.prefetch::<GROUP>(at);
                let group = links.group(at, span.end);
                for (product, dot) in products.iter_mut().zip(group.dots(&x)) {
                    *product = dot;
                }
                group.add_squares(&mut diagonal);
            }
            for i in 0..count {
                squares[i] = x[i].mul(x[i]).mul_add(diagonal[i], squares[i]);
            }
        }
    }
}
