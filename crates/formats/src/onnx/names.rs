//! The names that layers had in PyTorch, which its exporters lose when they fold constants.

use itertools::Itertools;

use super::proto::{Node, lookup};
use crate::weights::{family, unwrapped};

/// The name of the layer in which `node` uses the weights called `tensor`.
pub fn layer_name(node: &Node, tensor: &str) -> String {
    let own = tensor.strip_suffix(".weight").map(str::to_owned);
    let name = own.or_else(|| traced_module(node)).or_else(|| captured_module(node));
    unwrapped(&name.filter(|name| !name.is_empty()).unwrap_or_else(|| tensor.to_owned()))
}

/// As [`layer_name`], where `tensor` is called after another layer, as exporters do with equal ones.
pub fn sharer_name(node: &Node, tensor: &str) -> String {
    let (module, first) = (layer_name(node, ""), layer_name(node, tensor));
    if module.is_empty() {
        first
    } else if family(&first).starts_with(&family(&module)) {
        // Attention applies the weights of its part `out_proj` itself.
        module.split('.').chain(first.split('.').skip(module.split('.').count())).join(".")
    } else {
        module
    }
}

/// The TorchScript exporter calls a node of `layer1.0.conv1` `/layer1/layer1.0/conv1/Conv`.
fn traced_module(node: &Node) -> Option<String> {
    let scopes: Vec<&str> = node.name.strip_prefix('/')?.rsplit_once('/')?.0.split('/').collect();
    let is_repeated = |index: usize| {
        let rest = scopes.get(index + 1).and_then(|next| next.strip_prefix(scopes[index]));
        rest.is_some_and(|rest| rest.starts_with('.'))
    };
    let kept = (0..scopes.len()).filter(|&index| !is_repeated(index)).map(|index| scopes[index]);
    Some(kept.collect::<Vec<_>>().join("."))
}

/// The `torch.export` exporter lists a node's modules, and then the call: `['', 'fc', 'linear']`.
fn captured_module(node: &Node) -> Option<String> {
    let scopes = lookup(&node.metadata_props, "pkg.torch.onnx.name_scopes")?;
    Some(scopes.rsplit(", ").nth(1)?.trim_matches(['[', '\'']).to_owned())
}
