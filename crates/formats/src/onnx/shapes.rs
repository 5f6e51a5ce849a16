//! Operators that change a value's shape or type, and those that make and cut constants.

use gengap_core::model::Operation;

use super::data::float;
use super::draft::Draft;
use super::proto::data_type;
use super::step::{Step, axes, axis};
use super::value::{Constant, Signal, Translated, Value, broadcast, check_size, unsupported};
use crate::weights::tensor::{count, row_major};

/// `Identity`, and `Dropout`, which does nothing at inference.
pub fn identity(_: &mut Draft, step: &Step<'_>) -> Translated<Value> {
    step.ignore(&["ratio", "seed"]);
    // The TorchScript exporter stores equal weights once, and names each copy by an Identity.
    Ok(match step.input(0)? {
        Value::Stored(tensor) => Value::Stored(tensor.renamed(step.node.output[0].clone())),
        value => value.clone(),
    })
}

/// `Cast` and `CastLike`. All floats are `f32` here, so a cast between them changes nothing.
pub fn cast(_: &mut Draft, step: &Step<'_>) -> Translated<Value> {
    step.ignore(&["saturate", "round_mode"]);
    let could_be_flags = |all: &Constant| all.values.iter().all(|&it| it == 0.0 || it == 1.0);
    let to = match step.optional(1) {
        // A constant does not remember which kind of integer it is.
        Some(Value::Constant(like)) if like.is_integer => match step.input(0)? {
            _ if !could_be_flags(like) => data_type::INT64,
            Value::Constant(own) if could_be_flags(own) => data_type::INT64,
            _ => return unsupported("it is unclear whether it casts to integers or to flags"),
        },
        Some(Value::Stored(like)) if like.holds_instead().is_some() => {
            return unsupported("it casts to a type that gengap does not implement");
        }
        Some(_) => data_type::FLOAT,
        None => step.integer("to").unwrap_or(0) as i32,
    };
    let input = step.input(0)?;
    let convert: fn(f64) -> f64 = match (to, input) {
        (_, Value::Constant(constant)) if float(to).is_some() => {
            return Ok(Value::Constant(Constant { is_integer: false, ..constant.clone() }));
        }
        _ if float(to).is_some() => return Ok(input.clone()),
        (data_type::INT64 | data_type::INT32, _) => f64::trunc,
        (data_type::BOOL, _) => |value| (value != 0.0).into(),
        _ => return unsupported(format!("gengap does not implement its type {to}")),
    };
    let Constant { shape, values, .. } = input.constant()?;
    let values = values.iter().copied().map(convert).collect();
    Ok(Value::Constant(Constant { shape, values, is_integer: true }))
}

/// A position in a list, counted from the back if it is negative.
fn position(index: i64, length: usize) -> i64 {
    if index < 0 { index + length as i64 } else { index }
}

pub fn shape(_: &mut Draft, step: &Step<'_>) -> Translated<Value> {
    let shape = step.input(0)?.shape()?;
    let end = |name, default| {
        position(step.integer(name).unwrap_or(default), shape.len()).clamp(0, shape.len() as i64)
    };
    let sizes = (end("start", 0)..end("end", i64::MAX)).map(|axis| shape[axis as usize] as i64);
    Ok(Value::Constant(Constant::integers(sizes)))
}

/// `Reshape`, `Flatten`, `Squeeze` and `Unsqueeze`.
pub fn reshape(draft: &mut Draft, step: &Step<'_>) -> Translated<Value> {
    let input = step.input(0)?;
    let old = match input {
        Value::Probabilities(logits) => &logits.shape,
        _ => input.shape()?,
    };
    let new = match step.operator() {
        "Flatten" => {
            let split = position(step.integer("axis").unwrap_or(1), old.len());
            let (front, back) = old.split_at(split.clamp(0, old.len() as i64) as usize);
            vec![front.iter().product(), back.iter().product()]
        }
        "Squeeze" => {
            let listed =
                step.list("axes", 1)?.map(|listed| axes(&listed, old.len())).transpose()?;
            // The batch's axis has size 1 only here.
            let first = usize::from(!input.is_constant() && draft.batch != Some(1));
            let goes = |axis| match listed.as_ref().filter(|listed| !listed.is_empty()) {
                Some(listed) => listed.contains(&axis),
                None => old[axis] == 1 && axis >= first,
            };
            (0..old.len()).filter(|&axis| !goes(axis)).map(|axis| old[axis]).collect()
        }
        "Unsqueeze" => {
            let listed = step.list("axes", 1)?.unwrap_or_default();
            check_size(&vec![1; old.len() + listed.len()])?;
            let (rank, mut sizes) = (old.len() + listed.len(), old.iter().copied());
            let added = axes(&listed, rank)?;
            let size = |axis| if added.contains(&axis) { Some(1) } else { sizes.next() };
            (0..rank).filter_map(size).collect()
        }
        _ => {
            let mut asked = step.list("shape", 1)?.unwrap_or_default();
            // A fixed batch size is written into the graph's shapes too.
            if !input.is_constant()
                && old.first() == Some(&1)
                && draft.batch.is_some_and(|batch| asked.first() == Some(&(batch as i64)))
            {
                asked[0] = 1;
            }
            resolved(&asked, old, step.flag("allowzero"))?
        }
    };
    input.reshaped(new)
}

/// A `Reshape`'s target, in which 0 copies a size and −1 takes what is left.
fn resolved(asked: &[i64], old: &[usize], allows_zero: bool) -> Translated<Vec<usize>> {
    let size = |(axis, &size): (usize, &i64)| match size {
        -1 => Some(1),
        0 if !allows_zero => old.get(axis).copied(),
        _ => usize::try_from(size).ok(),
    };
    let resolve = || {
        let mut new: Vec<usize> = asked.iter().enumerate().map(size).collect::<Option<_>>()?;
        if let Some(free) = asked.iter().position(|&size| size == -1) {
            new[free] = count(old)?.checked_div(count(&new)?)?;
        }
        Some(new).filter(|new| new.len() <= 8)
    };
    resolve().map_or_else(|| unsupported(format!("{old:?} cannot be reshaped to {asked:?}")), Ok)
}

pub fn transpose(draft: &mut Draft, step: &Step<'_>) -> Translated<Value> {
    let input = step.input(0)?;
    let (shape, rank) = (input.shape()?, input.shape()?.len());
    let order =
        step.integers("perm").map_or(Ok((0..rank).rev().collect()), |perm| axes(perm, rank))?;
    if order.len() != rank || !(0..rank).all(|axis| order.contains(&axis)) {
        return unsupported("its perm is no permutation");
    }
    if input.is_constant() {
        return input.with_axes(&order);
    }
    if !order.iter().filter(|&&axis| shape[axis] > 1).is_sorted() {
        let is_rotation =
            order[0] == 0 && order[1..].windows(2).all(|it| it[1] == it[0] % (rank - 1) + 1);
        return match is_rotation && shape[0] == 1 {
            true => draft.rotated(input.signal()?, order[1]).map(Value::Signal),
            false => unsupported("it does more than move the channels"),
        };
    }
    input.reshaped(order.iter().map(|&axis| shape[axis]).collect())
}

pub fn concatenate(draft: &mut Draft, step: &Step<'_>) -> Translated<Value> {
    let mut shape = step.input(0)?.shape()?.to_vec();
    let axis = axis(step.integer("axis").unwrap_or(1), shape.len())?;
    shape[axis] = 0;
    for input in step.inputs() {
        let own = input.shape()?;
        if own.len() != shape.len() || (0..own.len()).any(|i| i != axis && own[i] != shape[i]) {
            return unsupported("its inputs' shapes differ");
        }
        shape[axis] = shape[axis].saturating_add(own[axis]);
    }
    check_size(&shape)?;
    let outer: usize = shape[..axis].iter().product();
    if step.inputs().all(Value::is_constant) {
        // Every row visits every input, even an empty one.
        draft.admit(&shape).and_then(|()| draft.admit(&[outer, step.inputs().count()]))?;
        let parts = step.inputs().map(Value::constant).collect::<Translated<Vec<_>>>()?;
        let rows = (0..outer).flat_map(|row| parts.iter().map(move |part| (row, &part.values)));
        let values =
            rows.flat_map(|(row, all)| &all[row * all.len() / outer..][..all.len() / outer]);
        let (values, is_integer) = (values.copied().collect(), parts[0].is_integer);
        return Ok(Value::Constant(Constant { shape, values, is_integer }));
    }
    if axis > 1 && axis + 1 == shape.len() && outer > 1 {
        let mut parts = Vec::new();
        for input in step.inputs() {
            let turned = draft.rotated(input.signal()?, axis)?;
            parts.push(draft.shaped(turned.node, &[turned.count()])?);
        }
        let node = if let [only] = parts[..] {
            only
        } else {
            draft.push(Operation::Concatenate, &parts)?
        };
        shape[1..].rotate_right(1);
        return draft.rotated(&Signal { node, shape }, 2).map(Value::Signal);
    }
    if axis == 0 || outer != 1 {
        return unsupported("gengap implements it only along the channels");
    }
    let mut inputs = Vec::new();
    for input in step.inputs() {
        let signal = input.signal()?;
        let image = signal.image().ok().filter(|_| axis == 1);
        inputs.push(draft.shaped(signal.node, &image.map_or(vec![signal.count()], Vec::from))?);
    }
    let node =
        if let [only] = inputs[..] { only } else { draft.push(Operation::Concatenate, &inputs)? };
    Ok(Value::Signal(Signal { node, shape }))
}

pub fn gather(draft: &mut Draft, step: &Step<'_>) -> Translated<Value> {
    let (data, indices) = (step.input(0)?.constant()?, step.input(1)?.constant()?);
    let along = axis(step.integer("axis").unwrap_or(0), data.shape.len())?;
    let (size, inner) = (data.shape[along], row_major(&data.shape)[along]);
    let shape = [&data.shape[..along], &indices.shape, &data.shape[along + 1..]].concat();
    check_size(&shape).and_then(|()| draft.admit(&shape))?;
    let picked: Vec<i64> = indices.values.iter().map(|&index| index as i64).collect();
    let picked = axes(&picked, size)?;
    let blocks = data.values.chunks((size * inner).max(1));
    let values =
        blocks.flat_map(|block| picked.iter().flat_map(|at| &block[at * inner..][..inner]));
    Ok(Value::Constant(Constant { shape, values: values.copied().collect(), ..data.clone() }))
}

pub fn slice(_: &mut Draft, step: &Step<'_>) -> Translated<Value> {
    let mut data = step.input(0)?.constant()?;
    let starts = step.list("starts", 1)?.unwrap_or_default();
    let ends = step.list("ends", 2)?.unwrap_or_default();
    let listed = step.list("axes", 3)?.unwrap_or_else(|| (0..starts.len() as i64).collect());
    let strides = step.list("steps", 4)?.unwrap_or_else(|| vec![1; starts.len()]);
    if [ends.len(), listed.len(), strides.len()] != [starts.len(); 3]
        || starts.len() > data.shape.len()
        || strides.contains(&0)
    {
        return unsupported("its starts, ends, axes and steps do not fit together");
    }
    for (index, along) in axes(&listed, data.shape.len())?.into_iter().enumerate() {
        let (size, inner) = (data.shape[along], row_major(&data.shape)[along]);
        let (start, end) = (position(starts[index], size), position(ends[index], size));
        let (last, stride) = (size as i64 - 1, strides[index].unsigned_abs() as usize);
        let picked: Vec<i64> = match strides[index] > 0 {
            _ if data.values.is_empty() => return unsupported("it slices an empty constant"),
            true => (start.max(0)..end.min(last + 1)).step_by(stride).collect(),
            false => {
                (end.clamp(-1, last) + 1..=start.clamp(0, last)).rev().step_by(stride).collect()
            }
        };
        let rows = data.values.chunks(size * inner).flat_map(|block| {
            picked.iter().flat_map(move |&at| &block[at as usize * inner..][..inner])
        });
        data.values = rows.copied().collect();
        data.shape[along] = picked.len();
    }
    Ok(Value::Constant(data))
}

/// `Expand`, or `ConstantOfShape` with the `filling` that it repeats.
pub fn expand(
    draft: &mut Draft,
    step: &Step<'_>,
    filling: &Value,
    sizes: usize,
) -> Translated<Value> {
    let sizes = step.list("shape", sizes)?.unwrap_or_default();
    let shape: Vec<usize> = sizes.iter().map(|&size| size as usize).collect();
    let filling = filling.constant()?;
    let shape = broadcast(&filling.shape, &shape)?;
    draft.admit(&shape)?;
    filling.expanded(&shape).map(Value::Constant)
}
