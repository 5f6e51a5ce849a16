//! What a tensor's name says: its parts, its place in a network, and the order of layers where a
//! file has lost it.

use std::collections::{HashMap, HashSet};

/// Words that say where in a network a layer lies, from the input to the output. Any other word
/// belongs at the empty entry.
const PLACES: [&[&str]; 7] = [
    &["embed", "embedding", "embeddings", "embd", "emb", "wte", "wpe", "shared"],
    &["in", "inp", "input", "first", "stem"],
    &["enc", "encoder", "features", "backbone"],
    &[],
    &["dec", "decoder", "fc"],
    &["proj", "pooler"],
    &["out", "output", "last", "final", "head", "lm", "classifier", "logits", "readout"],
];

/// The name without what `DataParallel`, `torch.compile` and PEFT put into it.
pub fn unwrapped(name: &str) -> String {
    let parts = name.split('.').filter(|&part| part != "_orig_mod");
    let parts: Vec<_> = parts.skip_while(|&part| part == "module").collect();
    let parts = parts.strip_prefix(&["base_model", "model"]).unwrap_or(&parts);
    if parts.is_empty() { name.to_owned() } else { parts.join(".") }
}

/// The last part of a name, such as `weight` or `running_mean`.
pub fn leaf(name: &str) -> &str {
    let name = name.strip_suffix(":0").unwrap_or(name);
    name.rsplit(['.', '/']).next().unwrap_or(name)
}

/// Its runs of letters, in lower case.
pub fn words(name: &str) -> impl Iterator<Item = String> {
    name.split(|c: char| !c.is_alphabetic()).filter(|it| !it.is_empty()).map(str::to_lowercase)
}

/// Whether it names a part of a network, such as an encoder or a head.
pub fn is_part(name: &str) -> bool {
    words(name).any(|word| PLACES.iter().any(|words| words.contains(&&*word)))
}

pub fn is_embedding(name: &str) -> bool {
    words(name).any(|word| PLACES[0].contains(&&*word))
}

pub fn is_head(name: &str) -> bool {
    let is_head = |word: String| word == "fc" || word == "score" || PLACES[6].contains(&&*word);
    name.split('.').count() <= 3 && words(name).any(is_head)
}

#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Part {
    /// Digits without leading zeros, after their count, which orders numbers of any size.
    Number(usize, String),
    Word(usize, String),
}

fn parts(name: &str) -> Vec<Part> {
    let characters: Vec<char> = name.to_lowercase().chars().collect();
    let kind = |c: &char| (c.is_ascii_digit(), c.is_alphabetic());
    let runs = characters.chunk_by(|a, b| kind(a) == kind(b));
    runs.filter_map(|run| match kind(&run[0]) {
        (true, _) => {
            let digits: String = run.iter().skip_while(|&&digit| digit == '0').collect();
            Some(Part::Number(digits.len(), digits))
        }
        (_, true) => {
            let word: String = run.iter().collect();
            let place = PLACES.iter().position(|words| words.contains(&&*word));
            Some(Part::Word(place.unwrap_or(3), word))
        }
        _ => None,
    })
    .collect()
}

/// A name without its numbers: the same for `blocks.2.fc` and `blocks.10.fc`.
pub fn family(name: &str) -> String {
    name.replace(|c: char| c.is_ascii_digit(), "")
}

/// Sorts by what the names suggest: `2` before `10`, and `input` before `hidden` before `head`.
pub fn by_name<T>(items: &mut [T], name: impl Fn(&T) -> &str) {
    items.sort_by_cached_key(|item| parts(name(item)));
}

/// Whether the numbers rise within each family, as they do unless the names were sorted as text.
pub fn numbers_rise<'a>(names: impl IntoIterator<Item = &'a str>) -> bool {
    let mut last = HashMap::new();
    names.into_iter().all(|name| {
        last.insert(family(name), name).is_none_or(|earlier| parts(earlier) <= parts(name))
    })
}

/// Whether a name such as `fc` stands beside `fc1`, before or after which it may belong.
pub fn lacks_a_number<'a>(names: impl IntoIterator<Item = &'a str>) -> bool {
    let names = HashSet::<&str>::from_iter(names);
    let bare = names.iter().filter_map(|it| it.strip_suffix('1'));
    bare.filter(|it| it.ends_with(char::is_alphabetic)).any(|it| names.contains(it))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_sort_from_input_to_output() {
        for expected in [
            &["0", "2", "10", "100000000000000000000000"][..],
            &["conv1", "layer1.0.conv2", "layer2.0.conv1", "layer10.0.conv1", "fc"],
            &["fc_in", "fc_hidden", "fc_out"],
            &["features.0", "features.10", "classifier.0"],
            &["fc", "fc2", "fc10", "classifier"],
            &["encoder.0", "encoder.2", "decoder.0"],
            &["wte", "h.0.attn.c_attn", "h.0.attn.c_proj", "h.0.mlp.c_fc", "h.0.mlp.c_proj"],
        ] {
            let mut names = expected.to_vec();
            names.sort_unstable();
            by_name(&mut names, |name| name);
            assert_eq!(names, expected);
        }
    }

    #[test]
    fn a_textual_sort_is_noticed() {
        assert!(numbers_rise(["out", "net.2", "net.10", "fc1"]));
        assert!(!numbers_rise(["net.0", "net.10", "net.2"]));
    }
}
