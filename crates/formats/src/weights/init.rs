//! Matching a file of initial weights to a model's layers.

use std::collections::HashMap;

use gengap_core::model::LayerStore;
use gengap_core::{Error, Result, bail};

use super::{names, some_of};

/// How many leading parts of a name may be a wrapper's, such as Lightning's `model.`.
const PREFIX_PARTS: usize = 3;
/// An ending that more layers share says nothing of the prefix.
const MOST_ALIKE: usize = 64;
/// What transformers' files call the parts that its modules call otherwise.
const RENAMED: [(&str, &str); 14] = [
    ("interpolation.mid_", "mid_"),
    ("embed_out", "lm_head"),
    ("router.layer", "router"),
    ("attention.self.", "attention."),
    ("block_sparse_moe.", "mlp."),
    ("encoder.layer.", "layers."),
    ("attention.attention.", "attention."),
    ("attention.query", "attention.q_proj"),
    ("attention.key", "attention.k_proj"),
    ("attention.value", "attention.v_proj"),
    ("attention.output.dense", "attention.o_proj"),
    (".intermediate.dense", ".mlp.fc1"),
    (".output.dense", ".mlp.fc2"),
    ("/", "."),
];

/// For each of `layers`, the index of its counterpart in `init`, or `None` if it is new, as a
/// fine-tune's head is. Layers are matched by name; failing that by position, where no two could
/// have changed places.
pub fn counterparts(
    layers: &dyn LayerStore,
    init: &dyn LayerStore,
    notes: &mut Vec<String>,
) -> Result<Vec<Option<usize>>> {
    let (own, other) = (all_names(layers), all_names(init));
    let fits = |at: usize, place: usize| layers.shape(at) == init.shape(place);
    let mut places = by_name(layers, init);
    let named = places.iter().flatten().count();
    let in_place = places.iter().enumerate().all(|(at, place)| place.is_none_or(|it| it == at));
    if own.len() == other.len()
        && named < own.len()
        && (named == 0 || (0..own.len()).all(|at| fits(at, at)))
        && !(in_place && 2 * named > own.len())
    {
        if let Some([one, another]) = look_alikes(layers).or_else(|| look_alikes(init)) {
            bail!(
                "its layers have other names than the model's, and {one:?} and {another:?} \
                 have one shape, so their order is unknown; give both files the same names"
            );
        }
        notes.push("the initial weights have other names, and were matched by position".into());
        places = (0..own.len()).map(Some).collect();
    }
    for (at, place) in places.iter_mut().enumerate() {
        let Some(counterpart) = place.filter(|&place| !fits(at, place)) else { continue };
        let (expected, found) = (layers.shape(at), init.shape(counterpart));
        // A fine-tune may have other classes or more tokens, and nothing else of another shape.
        let is_end = at + 1 == own.len() || names::is_head(own[at]) || names::is_embedding(own[at]);
        if !is_end || own.len() == 1 || expected[1..] != found[1..] {
            let cause = format!(
                "the initial weights have shape {found:?}, but the model's layer {:?} has {expected:?}",
                own[at]
            );
            return Err(Error::input(cause).at(format!("tensor \"{}.weight\"", other[counterpart])));
        }
        *place = None;
    }
    let new: Vec<usize> = (0..own.len()).filter(|&at| places[at].is_none()).collect();
    let new_names = some_of(new.iter().map(|&at| own[at]), 6);
    let shared: std::collections::HashSet<_> = (0..own.len())
        .filter(|&at| places[at].is_some())
        .map(|at| names::family(own[at]))
        .collect();
    let is_in_block = |at: &&usize| {
        own[**at].contains('.')
            && !names::is_head(own[**at])
            && shared.contains(&names::family(own[**at]))
    };
    if 2 * new.len() > own.len() || new.iter().filter(is_in_block).count() > 1 {
        let list = |names: &[&str]| format!("{} ({})", names.len(), some_of(names.to_vec(), 6));
        let (other, own) = (list(&other), list(&own));
        bail!(
            "it is not this model's start, as it lacks {new_names}: its weight matrices number {other}, but the model's number {own}"
        );
    }
    if !new.is_empty() {
        notes.push(format!(
            "the initial weights have nothing for {new_names}, so those layers have no distance"
        ));
    }
    let mut unused: Vec<Option<&str>> = other.iter().copied().map(Some).collect();
    places.iter().flatten().for_each(|&place| unused[place] = None);
    let digits = |name: &str| name.replace(|c: char| !c.is_ascii_digit(), "");
    let is_index = |name: &str| digits(name) == name;
    let twin = |&at: &usize| {
        let is_twin = |&place: &usize| {
            // A step that is put into a sequence moves the layers after it.
            let is_near = digits(other[place]) == digits(own[at])
                || is_index(own[at]) && is_index(other[place]);
            unused[place].is_some() && fits(at, place) && is_near
        };
        Some((own[at], other[(0..other.len()).find(is_twin)?]))
    };
    let in_blocks = new
        .iter()
        .filter(|&&at| own[at].contains('.') && !digits(own[at]).is_empty() || is_index(own[at]));
    if let Some((own, other)) = in_blocks.filter(|&&at| !names::is_head(own[at])).find_map(twin) {
        bail!(
            "it lacks {own:?}, and its {other:?} may be that layer under another name; give both the \
             same names, as by saving both or loading both"
        );
    }
    if unused.iter().any(Option::is_some) {
        let unused = some_of(unused.into_iter().flatten(), 3);
        notes.push(format!("the model has no layer for the initial weights of {unused}"));
    }
    Ok(places)
}

/// Two layers of one shape whose names differ in more than their numbers, or whose numbers fall.
fn look_alikes(store: &dyn LayerStore) -> Option<[&str; 2]> {
    let mut lasts = HashMap::new();
    (0..store.count()).find_map(|index| {
        let name = store.name(index);
        let pair = [lasts.insert(store.shape(index), name)?, name];
        (names::family(pair[0]) != names::family(name) || !names::numbers_rise(pair))
            .then_some(pair)
    })
}

fn all_names(store: &dyn LayerStore) -> Vec<&str> {
    (0..store.count()).map(|index| store.name(index)).collect()
}

/// Each way to cut a name into a prefix and the rest.
fn cuts(name: &str) -> impl Iterator<Item = (&str, &str)> {
    let ends = name.match_indices('.').map(|(at, _)| at + 1).take(PREFIX_PARTS);
    [0].into_iter().chain(ends).map(|end| name.split_at(end))
}

/// The counterparts under the two prefixes that match the most layers, and then by whole names.
pub fn by_name(layers: &dyn LayerStore, init: &dyn LayerStore) -> Vec<Option<usize>> {
    let spelt = |name: &str| {
        RENAMED.iter().fold(name.to_owned(), |name, (old, new)| name.replace(old, new))
    };
    let [own, other] =
        [layers, init].map(|it| Vec::from_iter(all_names(it).into_iter().map(spelt)));
    let mut endings: HashMap<&str, Vec<(&str, usize)>> = HashMap::new();
    for (place, name) in other.iter().enumerate() {
        cuts(name)
            .for_each(|(prefix, rest)| endings.entry(rest).or_default().push((prefix, place)));
    }
    let mut matches: HashMap<[&str; 2], Vec<[usize; 2]>> = HashMap::new();
    for (at, name) in own.iter().enumerate() {
        for (prefix, rest) in cuts(name) {
            let alike = endings.get(rest).into_iter().flatten();
            for &(theirs, place) in
                alike.filter(|it| endings[rest].len() <= MOST_ALIKE || it.0 == prefix)
            {
                matches.entry([prefix, theirs]).or_default().push([at, place]);
            }
        }
    }
    // Numbers in a prefix would match one block with another.
    let numbers =
        |prefix: &str| prefix.split('.').skip(1).filter(|it| it.parse::<u32>().is_ok()).count();
    matches.retain(|[own, theirs], _| numbers(own) + numbers(theirs) == 0);
    let best = matches.iter().max_by_key(|(prefixes, pairs)| {
        (pairs.len(), prefixes[0] == prefixes[1], std::cmp::Reverse(*prefixes))
    });
    let (mut places, mut taken) = (vec![None; own.len()], vec![false; other.len()]);
    for &[at, place] in best.map(|it| it.1).into_iter().chain(matches.get(&["", ""])).flatten() {
        if places[at].is_none() && !std::mem::replace(&mut taken[place], true) {
            places[at] = Some(place);
        }
    }
    places
}
