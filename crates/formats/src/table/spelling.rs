//! When two texts are spellings of one value.

use std::borrow::Cow;

use unicode_normalization::UnicodeNormalization;

use super::Cell;

/// Whether `text` is digits that their number would not give back: with a leading zero, or more of
/// them than 64-bit floats hold.
#[inline]
pub fn is_code(text: &str) -> bool {
    (text.len() > 15 || text.len() > 1 && text.starts_with('0'))
        && text.bytes().all(|byte| byte.is_ascii_digit())
}

/// Whether two names differ in nothing but the case of ASCII letters, spaces and underscores.
#[inline]
pub(super) fn is_spelt_like(one: &str, other: &str) -> bool {
    let [one, other] = [one, other]
        .map(|it| it.bytes().filter(|it| !b" _".contains(it)).map(|it| it.to_ascii_lowercase()));
    one.eq(other)
}

/// Whether a spreadsheet would run `text`. Numbers and bare signs, which are common labels, are safe.
pub fn is_formula(text: &str) -> bool {
    text.trim_start().starts_with(['=', '+', '-', '@', '＝', '＋', '－', '＠'])
        && text.contains(|c: char| c.is_alphanumeric() || c == '"')
        && !text.replace(',', ".").parse().is_ok_and(f64::is_finite)
}

/// One key for the spellings of a value. Words lose their letter case, spaces, final period and
/// Unicode form, and the apostrophe that guards a formula. Numbers go by value, so `7.0` is `7`, but
/// codes such as `07` stay as they are.
pub fn folded(text: &str) -> Cow<'_, str> {
    let text = text.strip_prefix('\'').filter(|rest| is_formula(rest)).unwrap_or(text);
    let is_all = |test: fn(&u8) -> bool| text.as_bytes().iter().all(test);
    if is_all(u8::is_ascii_digit) || is_all(u8::is_ascii_lowercase) {
        return text.into();
    }
    match Cell::of(text) {
        // Adding zero turns −0 into 0.
        Cell::Number(number) if number.abs() < 1e15 => (number + 0.0).to_string().into(),
        _ => {
            let plain = text.nfkc().collect::<String>().to_lowercase();
            let bare = plain.strip_suffix('.').filter(|bare| !bare.is_empty()).unwrap_or(&plain);
            bare.split_whitespace().collect::<String>().into()
        }
    }
}
