//! Which of a checkpoint's tensors are one network's own.

use std::collections::BTreeSet;

use gengap_core::{Result, bail};

use super::contents::{Contents, LeftOut};
use super::names::{self, leaf, unwrapped, words};
use super::{Tensor, some_of};

/// Names that say that a part of a checkpoint is a whole network.
const NETWORKS: [&str; 14] = [
    "generator",
    "discriminator",
    "netg",
    "netd",
    "teacher",
    "student",
    "actor",
    "critic",
    "online",
    "target",
    "policy",
    "momentum",
    "gen",
    "disc",
];

/// Words in the name of a copy that follows a network, as in `target_net` and MoCo's `encoder_k`.
const FOLLOWERS: &str = "anchor backup best copy frozen init initial k last momentum old orig original \
    prev previous ref reference snapshot target teacher";
/// Words in the name of a loss that has weights of its own, as a perceptual one does.
const LOSSES: [&str; 4] = ["criterion", "loss", "lpips", "perceptual"];
/// A live module's note that a pass applied all its matrices, so that they are one network's.
pub const ALL_APPLIED: &str = "gengap.all_applied";
/// So many of a file's parts are compared with one another.
const MOST_PARTS: usize = 16;

/// Whether `prefix` is that of any tensor.
pub fn has(contents: &Contents, prefix: &str) -> bool {
    contents.tensors.iter().chain(&contents.everything).any(|it| under(it, prefix).is_some())
}

fn under(tensor: &Tensor, prefix: &str) -> Option<Tensor> {
    let prefix = prefix.trim_end_matches(['.', '/']);
    let rest = |name: &str| Some(name.strip_prefix(prefix)?.strip_prefix(['.', '/'])?.to_owned());
    rest(&tensor.name).or_else(|| rest(&unwrapped(&tensor.name))).map(|name| tensor.renamed(name))
}

/// The tensors under the prefixes in `select`, or else those of the file's only network.
pub fn choose(
    contents: &mut Contents,
    select: &[String],
    left_out: &mut LeftOut,
) -> Result<Vec<Tensor>> {
    let mut tensors = std::mem::take(&mut contents.tensors);
    if !select.is_empty() {
        let mut chosen = Vec::new();
        for prefix in select {
            let find =
                |all: &[Tensor]| Vec::from_iter(all.iter().filter_map(|it| under(it, prefix)));
            let found = Some(find(&tensors)).filter(|it| !it.is_empty());
            let found = found.unwrap_or_else(|| find(&contents.everything));
            if found.is_empty() {
                let all = [first_parts(&contents.everything), first_parts(&tensors)].concat();
                bail!(
                    "--select {prefix} names none of its parts, which are {}",
                    some_of(all.iter().map(String::as_str), 8)
                );
            }
            let name = |it: Tensor| {
                if select.len() > 1 { it.renamed(format!("{prefix}.{}", it.name)) } else { it }
            };
            chosen.extend(found.into_iter().map(name));
        }
        contents.notes.clear();
        contents.state_dicts.clear();
        tensors = chosen;
    }
    if tensors.extract_if(.., |it| it.name == ALL_APPLIED).count() > 0 {
        return Ok(tensors);
    }
    let shared = common_prefix(&tensors);
    let own_name = |it: &Tensor| it.name.get(shared..).unwrap_or(&it.name).to_owned();
    let has_average = mirror_the_rest(&tensors, |it| is_average(&own_name(it)));
    let mut leave_out = |is_named: &dyn Fn(&str) -> bool, why| {
        let is_other = |it: &Tensor| is_named(&own_name(it));
        if tensors.iter().any(|it| it.shape().len() > 1 && !is_other(it)) {
            tensors.extract_if(.., |it| is_other(it)).for_each(|it| left_out.add(it, why));
        }
    };
    leave_out(
        &|name| is_ones_average(name) || has_average && is_average(name),
        "they are a moving average of the weights, which --select can choose",
    );
    leave_out(&is_of_loss, "they belong to the loss, and --select can choose them");
    let parts = first_parts(&tensors);
    let is_network = |part: &&String| {
        let word = words(part).last().unwrap_or_default();
        let is_apart = contents.state_dicts.len() > 1 && contents.state_dicts.contains(part);
        NETWORKS.contains(&&*word) || (is_apart && !names::is_part(part))
    };
    let twins = followers(&tensors, &parts);
    let networks = parts.iter().filter(|it| is_network(it) || twins.contains(it));
    let networks: Vec<&str> = networks.map(String::as_str).collect();
    if networks.len() > 1 && select.len() < 2 {
        bail!(
            "it holds several networks, {}; choose one with --select, or list the parts of one, as in --select {},{}",
            some_of(networks.clone(), 6),
            networks[0],
            networks[1]
        );
    }
    Ok(tensors)
}

/// The first of `parts` that is named as a network's slow copy is, and one with the same layers.
fn followers<'a>(tensors: &[Tensor], parts: &'a [String]) -> Vec<&'a String> {
    let layers = |part: &str| {
        let own = tensors.iter().filter(|it| it.shape().len() > 1).filter_map(|it| under(it, part));
        BTreeSet::from_iter(own.map(|it| (it.name.clone(), it.shape().to_vec())))
    };
    let is_follower =
        |part: &&String| words(part).any(|word| FOLLOWERS.split(' ').any(|it| it == word));
    let pair = parts.iter().take(MOST_PARTS).filter(is_follower).find_map(|part| {
        let own = Some(layers(part)).filter(|it| it.len() > 1)?;
        Some(vec![parts.iter().take(MOST_PARTS).find(|it| *it != part && layers(it) == own)?, part])
    });
    pair.unwrap_or_default()
}

/// The distinct first parts of the matrices' names.
fn first_parts(tensors: &[Tensor]) -> Vec<String> {
    let names = tensors.iter().filter(|it| it.shape().len() > 1).map(|it| unwrapped(&it.name));
    let parts = names.filter_map(|name| Some(name.split_once(['.', '/'])?.0.to_owned()));
    indexmap::IndexSet::<_>::from_iter(parts).into_iter().collect()
}

/// The length of the leading parts that all the matrices' names share.
fn common_prefix(tensors: &[Tensor]) -> usize {
    let names = || tensors.iter().filter(|it| it.shape().len() > 1).map(|it| &it.name);
    let first = names().next().map_or("", String::as_str);
    let ends = first.match_indices('.').map(|(at, _)| at + 1).take(8);
    ends.take_while(|&end| names().all(|name| name.starts_with(&first[..end]))).last().unwrap_or(0)
}

/// Whether the matrices that are `named` have the shapes of a good part of the others, as a network's
/// average has. An attention block may be called `ema` too, and a head `shadow`.
fn mirror_the_rest(tensors: &[Tensor], named: impl Fn(&Tensor) -> bool) -> bool {
    let (copies, rest): (Vec<_>, Vec<_>) =
        tensors.iter().filter(|it| it.shape().len() > 1).partition(|it| named(it));
    let shapes = BTreeSet::from_iter(rest.iter().map(|it| it.shape()));
    let alike = copies.iter().filter(|it| shapes.contains(it.shape())).count();
    2 * alike >= copies.len() && 4 * alike >= rest.len() && alike >= rest.len().min(2)
}

/// Whether a tensor may be taken for an average or a loss's, unless its state has `ALL_APPLIED`.
pub fn may_be_left_out(name: &str) -> bool {
    let starts = std::iter::once(0).chain(name.match_indices('.').map(|(at, _)| at + 1));
    is_ones_average(name) || starts.map(|at| &name[at..]).any(|it| is_average(it) || is_of_loss(it))
}

/// Whether it is the average of one tensor, and lies beside that.
fn is_ones_average(name: &str) -> bool {
    leaf(name).starts_with("ema_") || leaf(name) == "ExponentialMovingAverage"
}

fn is_average(name: &str) -> bool {
    let first = name.split(['.', '/']).next().unwrap_or(name);
    words(first).any(|word| matches!(&*word, "ema" | "swa" | "shadow" | "averaged"))
}

fn is_of_loss(name: &str) -> bool {
    name.split_once(['.', '/']).is_some_and(|(first, _)| {
        words(first).any(|word| LOSSES.contains(&&*word)) && !names::is_head(first)
    })
}
