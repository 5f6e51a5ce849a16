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

/// Where a message names options. It writes each as `--long-name`, which a caller that spells options
/// otherwise replaces. What stands in quotes is a user's text or a command line, and does not count.
pub fn options_in(message: &str) -> impl Iterator<Item = std::ops::Range<usize>> {
    let (bytes, mut quote) = (message.as_bytes(), None);
    (0..bytes.len()).filter_map(move |at| {
        let before = at.checked_sub(1).map_or(b' ', |before| bytes[before]);
        match (quote, &bytes[at..]) {
            (None, [mark @ (b'"' | b'`'), ..]) => quote = Some(*mark),
            (Some(mark), [end, ..]) if *end == mark && before != b'\\' => quote = None,
            (None, [b'-', b'-', b'a'..=b'z', ..]) if b" (\n".contains(&before) => {
                let is_in_name = |byte: &&u8| byte.is_ascii_lowercase() || **byte == b'-';
                return Some(at..at + bytes[at..].iter().take_while(is_in_name).count());
            }
            _ => {}
        }
        None
    })
}

/// Says that there is no `kind` called `name`, and suggests the nearest of the `known` ones.
pub fn unknown<'a>(kind: &str, name: &str, known: impl IntoIterator<Item = &'a str>) -> String {
    let hint = nearest(name, known).map(|near| format!("; did you mean {near}?"));
    format!("there is no {kind} {name:?}{}", hint.unwrap_or_default())
}
