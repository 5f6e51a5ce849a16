//! The words in the names that people give to columns and folders.

/// What the training examples are called.
pub const TRAINING: &[&str] = &["train", "training"];
/// What the others are called, with the test examples first.
pub const HELD_OUT: &[&str] = &["test", "testing", "val", "valid", "validation", "dev", "holdout"];

/// The words of `valTest_error`, in lower case.
pub fn words(name: &str) -> Vec<String> {
    let (mut spaced, mut last) = (String::new(), ' ');
    for letter in name.chars() {
        spaced.extend((letter.is_uppercase() && last.is_lowercase()).then_some(' '));
        spaced.extend(letter.to_lowercase());
        last = letter;
    }
    spaced
        .split(|c: char| !c.is_alphanumeric())
        .filter(|it| !it.is_empty())
        .map(Into::into)
        .collect()
}

/// Whether a word of `name` is in one of these lists.
pub fn has_word(name: &str, lists: &[&[&str]]) -> bool {
    words(name).iter().any(|word| lists.iter().any(|list| list.contains(&word.as_str())))
}
