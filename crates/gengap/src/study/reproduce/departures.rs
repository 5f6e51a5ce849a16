//! How a study departs from its paper. It is worked out from the files and the records, so that
//! the list stays true when a study is edited.

use indexmap::{IndexMap, IndexSet};

use super::runs::Run;
use crate::study::sweep::Study;

/// The keys that choose the data or the measures, or only repeat a run.
const APART: &[&str] = &["data", "ratings", "range", "seed", "only"];
/// The training examples of the papers' sets, where a copy can have fewer.
const WHOLE_SETS: [(&str, usize); 3] =
    [("mnist", 60_000), ("fashion-mnist", 60_000), ("cifar-10", 50_000)];

/// For each data set, the values that each key takes.
type Settings = IndexMap<String, IndexMap<String, IndexSet<String>>>;

fn settings(study: &Study) -> Settings {
    let mut all = Settings::new();
    for combination in study.combinations() {
        let source = combination.iter().find(|s| s.key == "data" || s.key == "ratings");
        let of_data = all.entry(source.map(|s| s.shown()).unwrap_or_default()).or_default();
        for setting in combination.iter().filter(|s| !APART.contains(&s.key.as_str())) {
            let value = setting.shown();
            let value = value.parse().map_or(value, |number: f64| number.to_string());
            of_data.entry(setting.key.clone()).or_default().insert(value);
        }
        if combination.iter().all(|setting| setting.key != "optimizer") {
            of_data.entry("optimizer".to_owned()).or_default().insert("sgd".to_owned());
        }
    }
    all
}

/// A sentence for each difference between `study` and `paper`, the study at paper scale.
pub fn of_settings(study: &Study, paper: &Study) -> Vec<String> {
    let (ours, theirs) = (settings(study), settings(paper));
    let mut departures = Vec::new();
    if ours.keys().collect::<IndexSet<_>>() != theirs.keys().collect::<IndexSet<_>>() {
        let [ours, theirs] = [&ours, &theirs].map(|all| listed(all.keys()));
        departures.push(format!("The data is {ours}; the paper has {theirs}."));
    }
    let mut sets_by_difference: IndexMap<String, Vec<&String>> = IndexMap::new();
    for (data, keys) in &ours {
        let Some(published) = theirs.get(data).or(theirs.values().next()) else { continue };
        for key in keys.keys().chain(published.keys()).collect::<IndexSet<_>>() {
            if keys.get(key) != published.get(key) {
                let [ours, theirs] = [keys, published].map(|keys| keys.get(key).map(listed));
                let (ours, theirs) =
                    (ours.unwrap_or("unset".into()), theirs.unwrap_or("none".into()));
                let difference = format!("{key} is {ours}; the paper has {theirs}.");
                sets_by_difference.entry(difference).or_default().push(data);
            }
        }
    }
    let sentence = |(difference, sets): (String, Vec<&String>)| match sets.len() == ours.len() {
        true => difference,
        false => format!("On {}, {difference}", listed(sets)),
    };
    departures.extend(sets_by_difference.into_iter().map(sentence));
    departures
}

/// A sentence for each named set of which this machine has only a part, unless a setting cut it.
pub fn of_data(runs: &[Run]) -> Vec<String> {
    let is_uncut = |run: &&Run| !run.record.spec.contains_key("classes");
    let short = runs.iter().filter(is_uncut).filter_map(|run| {
        let (name, whole) = WHOLE_SETS.into_iter().find(|(name, _)| *name == run.data)?;
        let limit = run.record.spec.get("limit").and_then(|limit| limit.as_u64());
        let found = run.record.train?.examples;
        (found < whole && limit != Some(found as u64)).then(|| {
            format!("This copy of {name} has {found} training examples; the paper's has {whole}.")
        })
    });
    short.collect::<IndexSet<_>>().into_iter().collect()
}

fn listed<'a>(words: impl IntoIterator<Item = &'a String>) -> String {
    let words: Vec<&str> = words.into_iter().map(String::as_str).collect();
    match &words[..] {
        [first, .., last] if words.len() > 6 => {
            format!("{} values from {first} to {last}", words.len())
        }
        [others @ .., last] if !others.is_empty() => format!("{} and {last}", others.join(", ")),
        _ => words.concat(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::study::reproduce::papers::{RECIPES, Scale};

    fn study(text: &str) -> Study {
        Study::parse(text.to_owned(), "study.toml".as_ref()).unwrap()
    }

    #[test]
    fn each_changed_setting_is_named_with_the_sets_that_it_touches() {
        let paper = "run = { lr = 1.0, no_bias = true }\n\
                     grid = { data = ['a', 'b', 'c'], arch = ['mlp:1', 'mlp:2'], seed = [0, 1] }";
        let ours = "run = { lr = 1, limit = 9, optimizer = 'adam' }\n\
                    grid = [{ data = 'a', arch = ['mlp:2', 'mlp:1'] }, { data = 'b', arch = 'mlp:1' }]";
        assert_eq!(
            of_settings(&study(ours), &study(paper)),
            [
                "The data is a and b; the paper has a, b and c.",
                "limit is 9; the paper has none.",
                "optimizer is adam; the paper has sgd.",
                "no_bias is unset; the paper has true.",
                "On b, arch is mlp:1; the paper has mlp:1 and mlp:2.",
            ]
        );
    }

    #[test]
    fn the_quick_scale_departs_and_the_paper_scale_does_not() {
        for recipe in RECIPES {
            let [quick, paper] = [Scale::Quick, Scale::Paper].map(|s| study(recipe.study(s)));
            assert!(!of_settings(&quick, &paper).is_empty());
            assert!(of_settings(&paper, &paper).is_empty());
        }
    }
}
