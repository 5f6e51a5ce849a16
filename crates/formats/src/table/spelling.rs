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

/// One key for the spellings of a value. Words lose their letter case, spaces, final period and
/// Unicode form. Numbers go by value, so `7.0` is `7`, but codes such as `07` stay as they are.
pub fn folded(text: &str) -> Cow<'_, str> {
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
