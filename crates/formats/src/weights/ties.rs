//! Tied weights, which count once.

use std::collections::HashMap;

use gengap_core::Result;

use super::matrix::Matrix;
use super::{Weights, config, names};

#[derive(serde::Deserialize)]
struct Tying {
    /// transformers leaves it out where it is true.
    tie_word_embeddings: Option<bool>,
}

pub const HEAD: &str = "lm_head";
/// How many embeddings of one shape a later matrix is compared with.
const MOST_COMPARED: usize = 8;

impl Weights {
    /// Keeps only the first of each set of tied matrices: those that are one stored tensor, and the
    /// copies of an embedding or of the first. Other equal matrices may be layers that started alike.
    pub fn without_ties(self) -> Result<Self> {
        self.without_ties_but(&[])
    }

    /// With the embedding once more as a language model's head, if one of `layers` is that and the file
    /// lacks it for being tied.
    pub fn with_tied_head<'a>(mut self, mut layers: impl Iterator<Item = &'a str>) -> Result<Self> {
        let mut tokens = self.matrices.iter().filter(|it| is_token_table(&it.name));
        if let Some((name, table)) = layers.find(|it| is_head(it)).zip(tokens.next())
            && !self.matrices.iter().any(|it| is_head(&it.name))
            && config::beside::<Tying>(&self.file, "config.json")?
                .is_some_and(|it| it.tie_word_embeddings != Some(false))
        {
            let head = Matrix { name: name.to_owned(), ..table.clone() };
            self.matrices.push(head);
        }
        Ok(self)
    }

    /// As [`Self::without_ties`], but the `untied` layers stay, whatever prefix their names have.
    pub fn without_ties_but(mut self, untied: &[&str]) -> Result<Self> {
        let is_within = |short: &str, long: &str| {
            long.strip_suffix(short).is_some_and(|rest| rest.is_empty() || rest.ends_with('.'))
        };
        let stays = |own: &str| untied.iter().any(|it| is_within(own, it) || is_within(it, own));
        let all = std::mem::take(&mut self.matrices);
        let mut embeddings: HashMap<&[usize], Vec<usize>> = HashMap::new();
        for (at, matrix) in all.iter().enumerate().filter(|it| names::is_embedding(&it.1.name)) {
            embeddings.entry(matrix.shape()).or_default().push(at);
        }
        let mut seen = HashMap::new();
        for (at, matrix) in all.iter().enumerate() {
            let mut first = matrix.weight.identity().map_or(at, |it| *seen.entry(it).or_insert(at));
            let is_table = names::is_embedding(&matrix.name);
            for &other in embeddings.get(matrix.shape()).into_iter().flatten().take(MOST_COMPARED) {
                if first == at && (other < at || !is_table) && is_copy(matrix, &all[other])? {
                    first = other;
                }
            }
            // A model's last layer may be tied to its first, whatever that is called.
            let is_end =
                at + 1 == all.len() || names::is_head(&matrix.name) || matrix.name == "decoder";
            if first == at
                && at > 0
                && is_end
                && matrix.shape() == all[0].shape()
                && is_copy(matrix, &all[0])?
            {
                first = 0;
            }
            if first == at || stays(&matrix.name) {
                self.matrices.push(matrix.clone());
            } else {
                let reason = format!("they are tied to {:?}, which counts once", all[first].name);
                self.left_out.add(matrix.weight.clone(), &reason);
            }
        }
        Ok(self)
    }
}

pub fn is_head(name: &str) -> bool {
    names::leaf(name) == HEAD
}

pub fn is_token_table(name: &str) -> bool {
    names::is_embedding(name) && !["wpe", "pos", "type"].iter().any(|word| name.contains(word))
}

fn is_copy(one: &Matrix, other: &Matrix) -> Result<bool> {
    let (count, [a, b]) = (one.weight.count(), [&one.weight, &other.weight]);
    let same = |first: usize, most: usize| {
        let most = most.min(count - first);
        a.run(first, most).and_then(|own| Ok(own == b.run(first, most)?))
    };
    if names::family(&one.name) == names::family(&other.name) || !same(count / 2, 64)? {
        return Ok(false);
    }
    (0..count).step_by(1 << 24).try_fold(true, |all, first| Ok(all && same(first, 1 << 24)?))
}
