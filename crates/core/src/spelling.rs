//! Guessing what a misspelt name meant.

/// What other libraries call some options. Their spelling would suggest quite different ones.
const ELSEWHERE: [(&str, &str); 5] = [
    ("learning_rate", "lr"),
    ("random_state", "seed"),
    ("max_iter", "epochs"),
    ("hidden_layer_sizes", "arch"),
    ("n_jobs", "threads"),
];

/// The valid name most like a misspelt one, for "did you mean".
pub fn nearest<'a>(typed: &str, valid: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    // The comparison takes the product of the lengths, in time and in memory.
    let start = |name: &str| name.chars().take(64).collect::<String>().to_lowercase();
    let typed = start(typed);
    let likeness = |name: &str| {
        let name = start(name);
        if ELSEWHERE.contains(&(&typed, &name)) {
            return f64::INFINITY;
        }
        strsim::jaro_winkler(&typed, &name) + strsim::normalized_damerau_levenshtein(&typed, &name)
    };
    valid.into_iter().max_by(|a, b| likeness(a).total_cmp(&likeness(b)))
}
