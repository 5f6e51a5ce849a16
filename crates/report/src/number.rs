//! Numbers as a person reads them.

use gengap_core::record::{Measurement, Status};

/// Four significant digits; whole numbers in full up to a billion.
pub fn number(value: f64) -> String {
    let size = value.abs();
    if !value.is_finite() {
        "–".to_owned()
    } else if value.fract() == 0.0 && size < 1e9 {
        (value as i64).to_string()
    } else if (1e-3..1e5).contains(&size) {
        let decimals = (3.0 - size.log10().floor()).max(0.0) as usize;
        format!("{value:.decimals$}")
    } else {
        format!("{value:.3e}")
    }
}

/// The number whose logarithm is given, which an `f64` need not be able to hold.
pub fn power_of_ten(log10: f64) -> String {
    let exponent = log10.floor();
    match format!("{:.3}", 10f64.powf(log10 - exponent)).as_str() {
        "10.000" => format!("1.000e{}", exponent + 1.0),
        mantissa => format!("{mantissa}e{exponent}"),
    }
}

/// To four significant digits, so that what is printed of a bound is still one.
pub fn rounded_up(value: f64) -> f64 {
    let step = 10f64.powf(value.log10().floor() - 3.0);
    // The division's own rounding must not add a step.
    if step.is_normal() { (value / step - 1e-9).ceil() * step } else { value }
}

/// A measure's value, with its standard error where it has one.
pub fn measured(measurement: &Measurement) -> String {
    let is_guarantee = measurement.status == Status::Certified;
    let shown = |value| number(if is_guarantee { rounded_up(value) } else { value });
    let value = measurement.value.map(shown).or(measurement.log10.map(power_of_ten));
    let error = measurement.standard_error.map(|error| format!(" ± {}", number(error)));
    value.unwrap_or_default() + &error.unwrap_or_default()
}

/// Two decimals, or as many more as keep a share that is not zero from looking like it.
pub fn percent(share: f64) -> String {
    let value = 100.0 * share;
    let is_tiny = (1e-9..0.005).contains(&value.abs());
    let decimals = if is_tiny { -value.abs().log10().floor() as usize } else { 2 };
    format!("{value:.decimals$}%")
}

/// "1 layer", "2 layers".
pub fn count(how_many: usize, noun: &str) -> String {
    format!("{how_many} {noun}{}", if how_many == 1 { "" } else { "s" })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn numbers_keep_four_digits() {
        let cases = [
            (-0.0, "0"),
            (1_863_690.0, "1863690"),
            (0.012_345_6, "0.01235"),
            (-3.2, "-3.200"),
            (12_345.6, "12346"),
            (123_456.7, "1.235e5"),
            (2e-7, "2.000e-7"),
        ];
        for (value, text) in cases {
            assert_eq!(number(value), text);
        }
    }

    #[test]
    fn one_error_in_many_is_not_shown_as_none() {
        let shares = [1.0 / 30_000.0, -1.0 / 30_000.0, 0.0, 0.018_44];
        assert_eq!(shares.map(percent), ["0.003%", "-0.003%", "0.00%", "1.84%"]);
    }

    #[test]
    fn a_logarithm_is_shown_as_its_number() {
        assert_eq!(power_of_ten(400.0 + 2f64.log10()), "2.000e400");
        assert_eq!(power_of_ten(-400.0 + 2f64.log10()), "2.000e-400");
        assert_eq!(power_of_ten(399.999_999), "1.000e400");
    }
}
