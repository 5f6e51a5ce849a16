//! Quantized weights. Those of a byte each get their scales, and packed ones are left out whole.

use std::collections::{HashMap, HashSet};
use std::path::Path;

use gengap_core::Result;
use serde_json::Value;

use super::contents::LeftOut;
use super::tensor::row_major;
use super::{Storage, Tensor, config};

/// What a scale is called, in place of `weight` or after a weight's own name, and its divisor.
const SCALES: [(&str, f32); 6] = [
    ("weight_scale", 1.0),
    ("weight_scale_inv", 1.0),
    ("weight._scale", 1.0),
    ("scale_weight", 1.0),
    ("scale", 1.0),
    ("SCB", 127.0),
];
/// What shows that a module's weights are packed several to a number, or coded otherwise.
const PACKED: [&str; 9] = [
    "qweight",
    "weight_packed",
    "weight.absmax",
    "W_q",
    "q_weight",
    "weight_g_idx",
    "codebooks",
    "weight._data._data",
    "_packed_params._packed_params.0",
];
/// The usual side of the blocks that share a float8 scale.
const BLOCK: usize = 128;

/// The tensors, with each quantized weight as the numbers that it stands for.
pub fn dequantize(
    file: &Path,
    tensors: Vec<Tensor>,
    left_out: &mut LeftOut,
) -> Result<Vec<Tensor>> {
    let named: HashMap<&str, &Tensor> = tensors.iter().map(|it| (&*it.name, it)).collect();
    let mut packed: HashSet<&str> = tensors.iter().filter_map(packed_module).collect();
    let (mut made, mut used, mut block) = (HashMap::new(), HashSet::new(), None);
    for tensor in tensors.iter().filter(|it| it.is_of_bytes() && it.shape().len() > 1) {
        let name = tensor.name.strip_suffix("._data").unwrap_or(&tensor.name);
        let beside = |ending: &str| {
            let own = name.strip_suffix("weight").map(|stem| format!("{stem}{ending}"));
            let name = own.or_else(|| Some(format!("{name}{}", ending.strip_prefix("weight")?)))?;
            named.get(&*name).copied()
        };
        let Some((scale, divisor)) = SCALES.iter().find_map(|it| Some((beside(it.0)?, it.1)))
        else {
            continue;
        };
        if block.is_none() {
            block = Some(stated_block(file)?);
        }
        let zero = beside("weight_zero_point");
        used.extend([scale].into_iter().chain(zero).map(|it| &*it.name));
        match scaled(tensor, (scale, divisor), zero, block.flatten()) {
            Some(weight) => drop(made.insert(&*tensor.name, weight.renamed(name.to_owned()))),
            None => drop(packed.insert(name.strip_suffix("weight").unwrap_or(name))),
        }
    }
    let mut kept = Vec::new();
    for tensor in &tensors {
        let name = &*tensor.name;
        let mut modules = name.match_indices(['.', '_']).map(|(at, _)| &name[..=at]).chain([name]);
        if modules.any(|module| packed.contains(module))
            || (packed.contains("") && !name.contains('.'))
        {
            left_out.add_layer(tensor.clone(), "they are quantized in a packed format");
        } else if !used.contains(name) {
            kept.push(made.remove(name).unwrap_or_else(|| tensor.clone()));
        }
    }
    Ok(kept)
}

/// What the names of a packed module's tensors start with, if this is one of them.
fn packed_module(tensor: &Tensor) -> Option<&str> {
    let stem = |ending| tensor.name.strip_suffix(ending);
    let module = |ending| stem(ending).filter(|it| it.is_empty() || it.ends_with('.'));
    let is_coded =
        tensor.shape().len() > 1 && tensor.holds_instead().is_some() && !tensor.is_of_bytes();
    let coded = || module("weight").or_else(|| stem("blocks").filter(|it| it.ends_with('_')));
    let is_number = matches!(tensor.holds_instead(), Some(Tensor::INTEGERS | Tensor::QUANTIZED));
    PACKED.into_iter().find_map(module).or_else(|| coded().filter(|_| is_coded && is_number))
}

fn stated_block(file: &Path) -> Result<Option<[usize; 2]>> {
    let config: Value = config::beside(file, "config.json")?.unwrap_or_default();
    let stated = &config["quantization_config"];
    let grouped = &stated["config_groups"]["group_0"]["weights"]["block_structure"];
    Ok([&stated["weight_block_size"], grouped]
        .into_iter()
        .find_map(|it| serde_json::from_value(it.clone()).ok()))
}

/// (stored − zero)·scale/divisor, where each scale serves a block of the stored values.
fn scaled(
    stored: &Tensor,
    (scale, divisor): (&Tensor, f32),
    zero: Option<&Tensor>,
    block: Option<[usize; 2]>,
) -> Option<Tensor> {
    let (shape, mut grid) = (stored.shape().to_vec(), scale.shape().to_vec());
    let is_readable = |it: &Tensor| it.holds_instead().is_none() || it.is_of_bytes();
    if scale.holds_instead().is_some()
        || grid.len() > shape.len()
        || shape.contains(&0)
        || zero.is_some_and(|zero| zero.count() != scale.count() || !is_readable(zero))
    {
        return None;
    }
    grid.resize(shape.len(), 1);
    let is_blocked = scale.name.ends_with("_inv");
    let side = |axis: usize| {
        let stated = block.and_then(|it| it.get((axis + 2).checked_sub(shape.len())?).copied());
        let likely =
            [stated, is_blocked.then_some(BLOCK), shape[axis].checked_div(grid[axis]), Some(BLOCK)];
        likely
            .into_iter()
            .flatten()
            .find(|&side| side > 0 && shape[axis].div_ceil(side) == grid[axis])
    };
    let sides: Vec<usize> = (0..shape.len()).map(side).collect::<Option<_>>()?;
    let (own, scale, zero) = (stored.clone(), scale.clone(), zero.cloned());
    let (strides, steps) = (row_major(&shape), row_major(&grid));
    let storage = Storage::derived(stored.file(), stored.count(), move |first, count| {
        let (mut values, scales) = (own.run(first, count)?, scale.values()?);
        let zeros = zero.as_ref().map(Tensor::values).transpose()?;
        let (last, mut at) = (shape.len() - 1, first);
        while at < first + count {
            let index = |axis: usize| at / strides[axis] % shape[axis];
            let place: usize = (0..=last).map(|axis| index(axis) / sides[axis] * steps[axis]).sum();
            let run = (sides[last] - index(last) % sides[last]).min(shape[last] - index(last));
            let (scale, zero) =
                (scales[place] / divisor, zeros.as_ref().map_or(0.0, |it| it[place]));
            values[at - first..].iter_mut().take(run).for_each(|it| *it = (*it - zero) * scale);
            at += run;
        }
        Ok(values)
    });
    Tensor::packed(stored.name.clone(), stored.shape().to_vec(), storage).ok()
}
