//! A smooth estimate of the chance that Gaussian outputs name the wrong class.
//!
//! Given the label's output z, the others are independent, and all lie below it with chance
//! Π Φ((z − mean)/deviation). This is the error that the certificate counts, so there is no
//! temperature to tune.

/// The logistic function of this times t is within 0.01 of Φ(t). Its heavier tails leave a
/// gradient on examples that are far on the wrong side.
const SLOPE: f32 = 1.702;
/// The label's output is put at its mean plus these deviations: Gauss–Hermite with two nodes.
const NODES: [f32; 2] = [-1.0, 1.0];
/// Past this many deviations an example is settled, and its gradient would turn denormal.
const SETTLED: f32 = 12.0;

/// The chance of an error on one example. Writes the gradient of `(1 − right^power)/power`, times
/// `weight`: with `power` 1 that is the error, and near 0 it is −ln right, which has no plateau.
pub fn smooth_error(
    [mean, deviation]: [&[f32]; 2],
    label: usize,
    [power, weight]: [f32; 2],
    [d_mean, d_deviation]: [&mut [f32]; 2],
    scratch: &mut Vec<[f32; 2]>,
) -> f32 {
    let beaten = |t: f32| if t > SETTLED { 0.0 } else { 1.0 / (1.0 + (SLOPE * t).exp()) };
    let d_right =
        |right: f32| weight * SLOPE * if power == 1.0 { right } else { right.powf(power) };
    if let ([mean], [deviation]) = (mean, deviation) {
        let sign = if label == 0 { -1.0 } else { 1.0 };
        let t = sign * mean / deviation;
        let derivative = d_right(1.0 - beaten(t)) * beaten(t) / deviation;
        (d_mean[0], d_deviation[0]) = (-sign * derivative, t * derivative);
        return beaten(t);
    }
    d_mean.fill(0.0);
    d_deviation.fill(0.0);
    let (share, mut error) = (1.0 / NODES.len() as f32, 0.0);
    for node in NODES {
        let own = mean[label] + node * deviation[label];
        scratch.clear();
        scratch.extend(mean.iter().zip(deviation).enumerate().map(|(class, (mean, deviation))| {
            let t = (own - mean) / deviation;
            [t, if class == label { 0.0 } else { beaten(t) }]
        }));
        let right: f32 = scratch.iter().map(|[_, beaten]| 1.0 - beaten).product();
        error += share * (1.0 - right);
        let (d_right, mut total) = (share * d_right(right.max(1e-9)), 0.0);
        for (class, [t, beaten]) in scratch.iter().enumerate() {
            let derivative = d_right * beaten / deviation[class];
            d_mean[class] += derivative;
            d_deviation[class] += derivative * t;
            total += derivative;
        }
        d_mean[label] -= total;
        d_deviation[label] -= node * total;
    }
    error
}
