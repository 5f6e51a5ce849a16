//! Mixtures of experts. Files keep them stacked or one by one, and their gate and up projections
//! fused or apart. Here each expert has its own `gate_up_proj` and `down_proj`, as models apply them.

use std::collections::HashMap;

use super::Tensor;
use super::matrix::Matrix;
use super::names::leaf;

/// Other names for the projections, after an expert's number.
const SPELLINGS: [(&str, &str); 8] = [
    ("w1", "gate_proj"),
    ("w2", "down_proj"),
    ("w3", "up_proj"),
    ("ffn_gate_exps", "gate_proj"),
    ("ffn_down_exps", "down_proj"),
    ("ffn_up_exps", "up_proj"),
    ("input_linear", "gate_up_proj"),
    ("output_linear", "down_proj"),
];

fn spelt(role: &str) -> &str {
    SPELLINGS.iter().find(|(other, _)| *other == role).map_or(role, |(_, own)| own)
}

/// A stack's name up to its experts, and the projection that it holds.
fn stack(tensor: &Tensor) -> Option<(&str, &str)> {
    let name = tensor.name.strip_suffix(".weight").unwrap_or(&tensor.name);
    if tensor.shape().len() != 3 || tensor.holds_instead().is_some() || tensor.count() == 0 {
        return None;
    }
    match name.rfind("experts").filter(|&at| !name[..at].ends_with("shared_")) {
        Some(at) => {
            let role = name[at + "experts".len()..].strip_prefix(['.', '/', '_'])?;
            (!role.starts_with(|c: char| c.is_ascii_digit())).then_some((&name[..at], role))
        }
        None => {
            let role = leaf(name);
            let is_known =
                role.ends_with("_exps") || (role.ends_with("_linear") && spelt(role) != role);
            is_known.then(|| (&name[..name.len() - role.len()], role))
        }
    }
}

/// The tensors, with a matrix and a bias for each expert in place of each stack.
pub fn unstack(tensors: Vec<Tensor>) -> Vec<Tensor> {
    let stacks: HashMap<_, _> = tensors
        .iter()
        .filter_map(|it| stack(it).map(|(stem, role)| ((stem, spelt(role)), it.shape())))
        .collect();
    let mut biases: HashMap<&str, &Tensor> = HashMap::new();
    for tensor in tensors.iter().filter(|it| it.shape().len() == 2) {
        let stem = ["_bias", ".bias"].iter().find_map(|it| tensor.name.strip_suffix(it));
        biases.extend(stem.map(|stem| (stem, tensor)));
    }
    let (mut all, mut used) = (Vec::new(), Vec::new());
    for tensor in &tensors {
        let Some((stem, role)) = stack(tensor) else {
            all.push(tensor.clone());
            continue;
        };
        // Some models multiply from the right. The gate and the up projection have twice as many
        // outputs as the down projection has inputs, which tells.
        let is_turned =
            match (stacks.get(&(stem, "gate_up_proj")), stacks.get(&(stem, "down_proj"))) {
                (Some(up), Some(down)) => up[2] == 2 * down[1] && up[1] == down[2],
                _ => false,
            };
        let bias = biases.get(tensor.name.trim_end_matches(".weight"));
        let bias = bias.filter(|bias| bias.shape()[0] == tensor.shape()[0]);
        used.extend(bias.map(|bias| &bias.name));
        for expert in 0..tensor.shape()[0] {
            let (name, weight) =
                (format!("{stem}experts.{expert}.{}", spelt(role)), tensor.row(expert));
            let weight = if is_turned { weight.with_axes(&[1, 0]) } else { weight };
            all.push(weight.renamed(if leaf(role) == "kernel" {
                name.clone()
            } else {
                format!("{name}.weight")
            }));
            all.extend(bias.map(|bias| bias.row(expert).renamed(format!("{name}.bias"))));
        }
    }
    let used: std::collections::HashSet<_> = used.into_iter().collect();
    all.retain(|tensor| !used.contains(&tensor.name));
    all
}

/// A matrix's name up to its projection, if it is an expert's.
fn expert(name: &str) -> Option<(&str, &str)> {
    let (stem, role) = name.rsplit_once('.')?;
    let (before, number) = stem.rsplit_once('.')?;
    (before.ends_with("experts") && number.parse::<u32>().is_ok()).then_some((stem, role))
}

/// Puts each expert's up projection under its gate.
pub fn fuse(matrices: &mut Vec<Matrix>) {
    let places: HashMap<(String, String), usize> = (0..matrices.len())
        .filter_map(|at| {
            expert(&matrices[at].name).map(|(stem, role)| ((stem.into(), spelt(role).into()), at))
        })
        .collect();
    let mut is_fused = vec![false; matrices.len()];
    for ((stem, _), &gate) in places.iter().filter(|((_, role), _)| role == "gate_proj") {
        let place = |role: &str| places.get(&(stem.clone(), role.to_owned())).copied();
        let is_plain = |at: usize| {
            matrices[at].shape().len() == 2 && matrices[at].shape() == matrices[gate].shape()
        };
        let Some(up) = place("up_proj").filter(|&up| is_plain(up)) else { continue };
        let [top, bottom] = [gate, up].map(|at| matrices[at].clone());
        let bias = top.bias.clone().zip(bottom.bias.clone()).map(|(a, b)| stacked(a, b));
        let name = format!("{stem}.gate_up_proj");
        matrices[gate] = Matrix::plain(name, stacked(top.effective(), bottom.effective()), bias);
        place("down_proj")
            .into_iter()
            .for_each(|at| matrices[at].name = format!("{stem}.down_proj"));
        is_fused[up] = true;
    }
    let mut is_fused = is_fused.into_iter();
    matrices.retain(|_| is_fused.next() == Some(false));
}

fn stacked(top: Tensor, bottom: Tensor) -> Tensor {
    let shape = match top.shape() {
        &[rows, columns] => vec![2 * rows, columns],
        _ => vec![top.count() + bottom.count()],
    };
    top.clone().derive(shape, move || Ok([top.values()?, bottom.values()?].concat()))
}
