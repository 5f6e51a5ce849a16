//! From values to positions, and where the ticks go.

use gengap_core::stats::ends;
/// What an axis shows, before its range is known.
#[derive(Clone, Debug)]
pub struct Axis {
    pub(super) label: String,
    spacing: Spacing,
    included: Vec<f64>,
    ticks: Option<Vec<Tick>>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Spacing {
    Linear,
    Whole,
    Log,
    /// Logarithmic, for values that are given as their logarithms.
    Exponents,
    Categories(usize),
}

/// A value and its label.
pub(super) type Tick = (f64, String);

impl Axis {
    fn new(label: &str, spacing: Spacing) -> Self {
        Self { label: label.to_owned(), spacing, included: Vec::new(), ticks: None }
    }

    pub fn linear(label: &str) -> Self {
        Self::new(label, Spacing::Linear)
    }

    /// Linear, with ticks at whole numbers only.
    pub fn whole(label: &str) -> Self {
        Self::new(label, Spacing::Whole)
    }

    /// Values that are not positive are left out.
    pub fn log(label: &str) -> Self {
        Self::new(label, Spacing::Log)
    }

    /// A log axis that takes log₁₀ of each value, which may then be beyond an `f64`.
    pub fn exponents(label: &str) -> Self {
        Self::new(label, Spacing::Exponents)
    }

    /// Logarithmic if `values` are positive and span more than a factor of 20.
    pub fn suiting(label: &str, values: impl IntoIterator<Item = f64>) -> Self {
        let [low, high] = ends(values.into_iter().filter(|value| value.is_finite()));
        if low > 0.0 && high > 20.0 * low { Self::log(label) } else { Self::linear(label) }
    }

    /// The names stand at 0, 1, 2, …
    pub fn categories(label: &str, names: impl IntoIterator<Item = String>) -> Self {
        let ticks: Vec<Tick> = names.into_iter().enumerate().map(|(i, n)| (i as f64, n)).collect();
        Self::new(label, Spacing::Categories(ticks.len())).ticked(ticks)
    }

    pub fn including(mut self, value: f64) -> Self {
        self.included.push(value);
        self
    }

    /// Puts the ticks at these values in place of round ones.
    pub fn ticked(mut self, ticks: Vec<(f64, String)>) -> Self {
        self.ticks = Some(ticks);
        self
    }

    pub(super) fn category_count(&self) -> Option<usize> {
        if let Spacing::Categories(count) = self.spacing { Some(count) } else { None }
    }

    /// Where `value` lies along the axis; not finite if it has no place there.
    pub(super) fn place(&self, value: f64) -> f64 {
        if self.spacing == Spacing::Log { value.log10() } else { value }
    }

    /// The range that holds `places`, with a little room at each end.
    pub(super) fn fit(&self, places: impl Iterator<Item = f64>) -> Scale {
        let included = self.included.iter().map(|&value| self.place(value));
        let found = ends(places.chain(included).filter(|place| place.is_finite()));
        let [least, most] = if found[0] <= found[1] { found } else { [0.0, 1.0] };
        let size = least.abs().max(most.abs());
        let room = match self.spacing {
            _ if most - least > 1e-9 * size => 0.04 * most - 0.04 * least,
            Spacing::Linear if size > 0.0 => 0.1 * size,
            _ => 0.5,
        };
        let (low, high) = match self.spacing {
            Spacing::Categories(count) => (-0.6, count as f64 - 0.4),
            Spacing::Linear if least == 0.0 && self.included.contains(&0.0) => (0.0, most + room),
            _ => (least - room, most + room),
        };
        let ticks = match (&self.ticks, self.spacing) {
            (Some(ticks), _) => {
                ticks.iter().map(|(v, text)| (self.place(*v), text.clone())).collect()
            }
            (None, Spacing::Log | Spacing::Exponents) => log_ticks(low, high),
            (None, Spacing::Whole) => round_ticks(low, high, 1.0),
            (None, _) => round_ticks(low, high, 0.0),
        };
        let inside = |tick: &Tick| (low..=high).contains(&tick.0);
        Scale { low, high, ticks: ticks.into_iter().filter(inside).collect() }
    }
}

/// An axis fitted to its data.
pub(super) struct Scale {
    low: f64,
    high: f64,
    pub ticks: Vec<Tick>,
}

impl Scale {
    /// From 0 at the low end to 1 at the high end.
    pub fn share(&self, place: f64) -> f64 {
        (place - self.low) / (self.high - self.low)
    }
}

/// Up to seven multiples of 1, 2 or 5 times a power of ten, at least `least_step` apart.
fn round_ticks(low: f64, high: f64, least_step: f64) -> Vec<Tick> {
    let rough = ((high - low) / 6.5).max(least_step);
    let unit = 10f64.powf(rough.log10().floor());
    let step = unit * [1.0, 2.0, 5.0].into_iter().find(|m| m * unit >= rough).unwrap_or(10.0);
    let (size, exponent) = (low.abs().max(high.abs()), (step.log10() + 1e-9).floor());
    let label = |value: f64| match value {
        0.0 => "0".to_owned(),
        _ if (1e-3..1e6).contains(&size) => format!("{value:.*}", (-exponent) as usize),
        _ => format!("{value:.*e}", (value.abs().log10().floor() - exponent) as usize),
    };
    let values = (0..8).map(|i| ((low / step).ceil() + f64::from(i)) * step);
    values.filter(|&value| value <= high).map(|v| (v, label(v).replace('-', "−"))).collect()
}

/// Ticks between two logarithms: powers of ten, with more between them in a short range.
fn log_ticks(low: f64, high: f64) -> Vec<Tick> {
    if high - low < 0.8 && high.abs() < 300.0 {
        let ticks = round_ticks(10f64.powf(low), 10f64.powf(high), 0.0);
        return ticks.into_iter().map(|(value, label)| (value.log10(), label)).collect();
    }
    let label = |mantissa: u8, exponent: f64| match mantissa {
        _ if low > -4.0 && high < 5.0 => {
            format!("{:.*}", (-exponent) as usize, f64::from(mantissa) * 10f64.powf(exponent))
        }
        1 => format!("10{}", superscript(exponent)),
        _ => format!("{mantissa}×10{}", superscript(exponent)),
    };
    let tick = |mantissa: u8, exponent: f64| {
        (exponent + f64::from(mantissa).log10(), label(mantissa, exponent))
    };
    if high - low > 2.2 {
        return round_ticks(low, high, 1.0)
            .iter()
            .map(|(exponent, _)| tick(1, *exponent))
            .collect();
    }
    (0..4).flat_map(|i| [1, 2, 5].map(|m| tick(m, low.floor() + f64::from(i)))).collect()
}

fn superscript(exponent: f64) -> String {
    let raised = |c: char| c.to_digit(10).and_then(|d| "⁰¹²³⁴⁵⁶⁷⁸⁹".chars().nth(d as usize));
    (exponent as i64).to_string().chars().map(|c| raised(c).unwrap_or('⁻')).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn labels(axis: Axis, values: [f64; 2]) -> String {
        let scale = axis.fit(values.into_iter().map(|value| axis.place(value)));
        scale.ticks.into_iter().map(|tick| tick.1).collect::<Vec<_>>().join(" ")
    }

    #[test]
    fn ticks_are_round() {
        assert_eq!(labels(Axis::linear(""), [-0.21, 0.65]), "−0.2 0 0.2 0.4 0.6");
        assert_eq!(labels(Axis::linear(""), [1e7, 2.6e7]), "1.0e7 1.5e7 2.0e7 2.5e7");
        assert_eq!(labels(Axis::whole(""), [1.0, 3.0]), "1 2 3");
        assert_eq!(labels(Axis::log(""), [0.03, 1.1]), "0.05 0.1 0.2 0.5 1");
        assert_eq!(labels(Axis::log(""), [1e-5, 0.01]), "10⁻⁵ 10⁻⁴ 10⁻³ 10⁻²");
        assert_eq!(labels(Axis::exponents(""), [-2.0, 900.0]), "10⁰ 10²⁰⁰ 10⁴⁰⁰ 10⁶⁰⁰ 10⁸⁰⁰");
    }

    #[test]
    fn every_value_lands_inside_its_axis() {
        let values = [-1e300, -3.0, 0.0, 1e-300, 1.0, 1.0 + 1e-15, 7.5, 1e300];
        for axis in [Axis::linear(""), Axis::linear("").including(0.0), Axis::log("")] {
            for pair in values.iter().flat_map(|&a| values.map(|b| [a, b])) {
                let places = pair.map(|value| axis.place(value));
                let scale = axis.fit(places.into_iter());
                for place in places.into_iter().filter(|place| place.is_finite()) {
                    assert!((0.0..=1.0).contains(&scale.share(place)), "{axis:?} {pair:?}");
                }
                assert!(!scale.ticks.is_empty(), "{axis:?} {pair:?}");
            }
        }
    }
}
