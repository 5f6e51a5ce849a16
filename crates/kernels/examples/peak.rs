//! Prints the kernel in use, one core's peak f32 operations a second, and the bytes a second that it
//! reads and writes when it updates memory in place. The benchmarks are judged against these.

use std::time::Instant;

use gengap_kernels::{Buffer, Kernel, Update, peak_flops};

/// Far more than any cache holds.
const VALUES: usize = 1 << 26;

fn main() {
    let [mut gradient, mut weights, mut moments] = [0; 3].map(|_| Buffer::zeros(VALUES));
    gradient.fill(1.0);
    let update = Update::Momentum { rate: 0.1, decay: 0.0, momentum: 0.9 };
    let pass = |_| {
        let started = Instant::now();
        update.apply(&gradient, &mut weights, &mut moments);
        // Three are read, and two written.
        (5 * size_of_val(&*weights)) as f64 / started.elapsed().as_secs_f64()
    };
    let bandwidth = (0..8).map(pass).fold(0.0, f64::max);
    println!("{} {:.0} {bandwidth:.0}", Kernel::current().name(), peak_flops());
}
