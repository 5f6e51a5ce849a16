//! Finding the model's tensors among all else that a checkpoint holds.

use std::collections::HashMap;

use gengap_core::memory::Gauge;
use gengap_core::{Error, Result, bail};

use super::pickle::{ADVICE, Id, Pickle, Value};
use super::tensors::{Storages, tensor};
use crate::weights::{Contents, Tensor, names, some_of};

const MAX_DEPTH: usize = 200;
/// Shared values are visited once for each way to them, which a small file can make endless. A
/// visit costs one, and a key or a tensor about its bytes. A pickle may cost the first of these,
/// and the second for each of its own bytes.
const MAX_WORK: [usize; 2] = [1 << 23, 64];
/// Where checkpoints keep their weights, the likeliest first.
const WEIGHT_KEYS: [&str; 10] = [
    "state_dict",
    "model_state_dict",
    "model_state",
    "model",
    "module",
    "net",
    "network",
    "weights",
    "model_weights",
    "params",
];
/// A pickled `nn.Module` keeps its parts in these, which a state dict's names leave out.
const MODULE_KEYS: [&str; 3] = ["_parameters", "_buffers", "_modules"];

/// A tensor with the keys that lead to it.
type Found = (Vec<String>, Tensor);

pub fn contents(pickle: &Pickle<'_>, storages: &Storages) -> Result<Contents> {
    let mut walk = Walk {
        pickle,
        storages,
        path: Vec::new(),
        open: Vec::new(),
        has_tensors: HashMap::new(),
        found: Vec::new(),
        work: 0,
        gauge: Gauge::default(),
    };
    walk.visit(pickle.root)?;
    let named = |(path, mut tensor): Found| {
        tensor.name = if path.is_empty() { "weight".to_owned() } else { path.join(".") };
        tensor
    };
    let (mut notes, everything) = (Vec::new(), walk.found.iter().cloned().map(named).collect());
    let found = the_model(walk.found, &mut notes);
    let is_in_state_dict = |(path, tensor): &&Found| {
        tensor.shape().len() > 1 && matches!(&path[..], [_, .., name] if name.contains('.'))
    };
    let mut state_dicts: Vec<String> =
        found.iter().filter(is_in_state_dict).map(|(path, _)| path[0].clone()).collect();
    state_dicts.dedup();
    let tensors: Vec<Tensor> = found.into_iter().map(named).collect();

    let is_plain = |(module, name): &(&str, &str)| match *module {
        "torch" | "torch._utils" | "torch._tensor" | "_codecs" => true,
        _ => *name == "OrderedDict" || module.starts_with("numpy"),
    };
    let foreign = pickle.globals().filter(|global| !is_plain(global));
    let foreign: Vec<String> = foreign.map(|(module, name)| format!("{module}.{name}")).collect();
    let foreign = some_of(foreign.iter().map(String::as_str), 3);
    if !tensors.iter().any(|tensor| tensor.shape().len() > 1) {
        let holds = match tensors.iter().find_map(Tensor::holds_instead) {
            _ if !foreign.is_empty() => format!(" (it names {foreign}, and nothing was run)"),
            Some(holds) => format!(" (it holds {holds})"),
            None => String::new(),
        };
        bail!(
            "there is no weight matrix in it that can be read{holds}; save the model with \
             torch.save(model.state_dict(), FILE)"
        );
    }
    if !foreign.is_empty() {
        notes
            .push(format!("the file names {foreign}; only its tensors were read, and nothing run"));
    }
    let activation = other_activation(pickle);
    Ok(Contents {
        tensors,
        ordered: true,
        notes,
        everything,
        state_dicts,
        activation,
        ..Contents::default()
    })
}

/// A softmax can only come last, and so does a sigmoid beside ReLUs.
fn other_activation(pickle: &Pickle<'_>) -> Option<String> {
    let names =
        || pickle.globals().filter(|it| it.0 == "torch.nn.modules.activation").map(|it| it.1);
    let has_relu = names().any(|it| it == "ReLU");
    let is_usual = |name: &&str| {
        *name == "ReLU" || name.ends_with("Softmax") || *name == "Sigmoid" && has_relu
    };
    names().find(|it| !is_usual(it)).map(str::to_owned)
}

/// Descends to the entry that holds the model, and notes the matrices that stay behind.
fn the_model(mut found: Vec<Found>, notes: &mut Vec<String>) -> Vec<Found> {
    let is_matrix = |(_, tensor): &&Found| tensor.shape().len() > 1;
    while let Some(key) = wrapper(found.iter().filter(is_matrix).map(|(path, _)| &**path).collect())
    {
        // A head that was saved beside its network is a part of it.
        let is_a_part = |(path, _): &Found| path.len() > 1 && is_a_head(&path[0]);
        let is_inside = |(path, _): &Found| path.len() > 1 && path[0] == key;
        let (inside, outside): (Vec<_>, Vec<_>) = found.into_iter().partition(is_inside);
        let (heads, outside): (Vec<_>, Vec<_>) = outside.into_iter().partition(is_a_part);
        let mut others: Vec<_> =
            outside.iter().filter(is_matrix).map(|(path, _)| &*path[0]).collect();
        others.dedup();
        if !others.is_empty() {
            let others = some_of(others, 3);
            notes
                .push(format!("the weights under {key:?} were read, and not those under {others}; --select chooses"));
        }
        found = inside;
        found.iter_mut().for_each(|(path, _)| drop(path.remove(0)));
        found.extend(heads);
    }
    found
}

/// Whether a checkpoint's `key` is that of a head, as `head` and `classifier_state_dict` are.
fn is_a_head(key: &str) -> bool {
    let mut own = names::words(key).filter(|it| !["state", "dict"].contains(&&**it));
    own.next().is_some_and(|it| ["head", "classifier", "fc"].contains(&&*it))
        && own.next().is_none()
}

/// The first key of these paths that only wraps the model, if there is one.
fn wrapper(paths: Vec<&[String]>) -> Option<String> {
    let holds_weights = |key: &str| paths.iter().any(|path| path.len() > 1 && path[0] == key);
    if let Some(key) = WEIGHT_KEYS.into_iter().find(|key| holds_weights(key)) {
        return Some(key.to_owned());
    }
    // Any one key will do if what it holds has the dotted names of a state dict.
    let key = paths.first()?.first()?;
    let wraps =
        |path: &&[String]| matches!(path, [first, .., name] if first == key && name.contains('.'));
    paths.iter().all(wraps).then(|| key.clone())
}

struct Walk<'a> {
    pickle: &'a Pickle<'a>,
    storages: &'a Storages,
    path: Vec<String>,
    /// The values that are being visited, to which a cycle would lead back.
    open: Vec<Id>,
    /// For each container that has been visited.
    has_tensors: HashMap<Id, bool>,
    found: Vec<Found>,
    work: usize,
    gauge: Gauge,
}

impl<'a> Walk<'a> {
    fn spend(&mut self, work: usize) -> Result<()> {
        self.work += work;
        let most = MAX_WORK[0] + MAX_WORK[1] * self.pickle.length;
        if self.open.len() > MAX_DEPTH || self.work > most {
            let cause = "its pickle nests too deeply, or repeats its parts too often";
            bail!("{cause}; {ADVICE}");
        }
        Ok(())
    }

    fn visit(&mut self, id: Id) -> Result<()> {
        self.spend(1)?;
        if let Some(tensor) = tensor(self.pickle, id, self.storages) {
            let name = self.path.join(".");
            self.work += name.len() + 100 + 10 * self.path.len();
            let place = |error: Error| Error::input(error.cause()).at(format!("tensor {name:?}"));
            self.found.push((self.path.clone(), tensor.map_err(place)?));
            if self.found.len().is_multiple_of(1024) {
                self.gauge.check(ADVICE)?;
            }
            return Ok(());
        }
        let is_container = matches!(
            self.pickle.get(id),
            Value::Sequence(_) | Value::Dictionary(_) | Value::Call(_)
        );
        if !is_container || self.open.contains(&id) || self.has_tensors.get(&id) == Some(&false) {
            return Ok(());
        }
        let before = self.found.len();
        self.open.push(id);
        self.visit_inside(id)?;
        self.open.pop();
        self.has_tensors.insert(id, self.found.len() > before);
        Ok(())
    }

    fn visit_inside(&mut self, id: Id) -> Result<()> {
        let pickle = self.pickle;
        match pickle.get(id) {
            Value::Sequence(items) => {
                let mut items = items.iter().enumerate();
                items.try_for_each(|(index, &item)| self.visit_under(index.to_string(), item))
            }
            Value::Dictionary(items) => self.visit_items(items),
            Value::Call(call) => {
                // Python 2 gave an OrderedDict its items as a list of pairs.
                if let Some(("collections", "OrderedDict")) = pickle.global(call.callee)
                    && let Some(&[pairs]) = pickle.sequence(call.arguments)
                {
                    let pairs = pickle.sequence(pairs).unwrap_or_default().iter();
                    self.work += pairs.len();
                    let pairs = pairs.filter_map(|&pair| pickle.sequence(pair)?.first_chunk::<2>());
                    self.visit_items(&pairs.flatten().copied().collect::<Vec<_>>())?;
                }
                self.visit_items(&call.items)?;
                call.state.map_or(Ok(()), |state| self.visit(state))
            }
            _ => Ok(()),
        }
    }

    fn visit_items(&mut self, items: &[Id]) -> Result<()> {
        let pickle = self.pickle;
        let pairs = items.as_chunks::<2>().0;
        let has = |name| pairs.iter().any(|&[key, _]| pickle.text(key) == Some(name));
        let bytes = |key| if let Value::Text(text) = pickle.get(key) { text.len() } else { 0 };
        self.spend(pairs.iter().map(|&[key, _]| 1 + bytes(key)).sum())?;
        // An optimizer's moments have the weights' own shapes, whatever key they are under.
        if has("param_groups") {
            return Ok(());
        }
        let (is_module, before) = (has("_parameters"), self.found.len());
        for &[key, value] in pairs {
            let is_tensor = || tensor(pickle, value, self.storages).is_some();
            // A module is an object with a state, and so is a state dict, for its `_metadata`.
            let is_object = matches!(pickle.get(value), Value::Call(call) if call.state.is_some());
            match (pickle.text(key), pickle.size(key)) {
                (Some(key), _) if is_module && MODULE_KEYS.contains(&key) => self.visit(value)?,
                (Some(key), _)
                    if !is_module && (!is_training_state(key) || is_object || is_tensor()) =>
                {
                    self.visit_under(key.to_owned(), value)?;
                }
                (None, index) => self.visit_under(index.unwrap_or(key).to_string(), value)?,
                _ => {}
            }
        }
        // A module's children are parts of it, even one called `model`, so their names are joined
        // as in its state dict. A TorchScript module has no `_parameters`.
        if is_module || has("training") && has("_is_full_backward_hook") {
            for (path, _) in &mut self.found[before..] {
                let name = path.split_off(self.path.len()).join(".");
                self.work += name.len();
                path.push(name);
            }
        }
        Ok(())
    }

    fn visit_under(&mut self, key: String, id: Id) -> Result<()> {
        self.path.push(key);
        self.visit(id)?;
        self.path.pop();
        Ok(())
    }
}

/// Whether a checkpoint's key holds what resumes training. A state dict's own keys have dots.
fn is_training_state(key: &str) -> bool {
    let key = key.to_lowercase();
    let is_telling = |word: &str| word.starts_with("optim") || matches!(word, "opt" | "rng");
    !key.contains('.') && key.split('_').any(is_telling)
}
