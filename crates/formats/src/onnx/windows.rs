//! Operators that slide a window: padding and pooling, and the geometry of convolutions.

use gengap_core::model::{Activation, Operation, Pooling, Window};

use super::draft::Draft;
use super::step::{Step, axes};
use super::value::{Constant, Padding, Signal, Translated, Value, unsupported};

/// The largest kernel, stride, dilation or padding.
const MAX_EXTENT: i64 = 1 << 14;

/// A window over a signal.
pub struct Sliding<'a> {
    signal: &'a Signal,
    /// Its padding includes that of `outer`.
    pub window: Window,
    /// What a `Pad` before the operator adds.
    pub outer: Padding,
}

/// Sizes along one or two axes as (down, across), with `down` for a sequence's missing axis.
fn pair(name: &str, sizes: &[i64], axes: usize, down: usize) -> Translated<[usize; 2]> {
    let is_sound =
        sizes.len() == axes && sizes.iter().all(|&s| (down as i64..=MAX_EXTENT).contains(&s));
    match *sizes {
        [across] if is_sound => Ok([down, across as usize]),
        [down, across] if is_sound => Ok([down as usize, across as usize]),
        _ => unsupported(format!("gengap does not implement its {name} {sizes:?}")),
    }
}

impl<'a> Sliding<'a> {
    /// Reads the attributes that `Conv` and the poolings share. `kernel` is that of the weights.
    pub fn read(step: &Step<'a>, kernel: Option<&[usize]>) -> Translated<Self> {
        let (signal, outer) = match step.input(0)? {
            Value::Padded(signal, padding) => (signal, *padding),
            input => (input.signal()?, Padding::default()),
        };
        let [_, size @ ..] = signal.image()?;
        let rank = signal.shape.len() - 2;
        let own: Vec<i64> = kernel.unwrap_or_default().iter().map(|&size| size as i64).collect();
        let read =
            |name, default: &[i64]| pair(name, step.integers(name).unwrap_or(default), rank, 1);
        let ones = vec![1; rank];
        let (kernel, stride) = (read("kernel_shape", &own)?, read("strides", &ones)?);
        let dilation = read("dilations", &ones)?;
        let zeros = vec![0; 2 * rank];
        let pads = step.integers("pads").unwrap_or(&zeros);
        let (before, after) = pads.split_at(pads.len() / 2);
        let (mut before, mut after) =
            (pair("pads", before, rank, 0)?, pair("pads", after, rank, 0)?);
        let mode = step.choice("auto_pad", &["NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER"])?;
        for axis in 0..2 {
            // "Same" pads so that there are ⌈size / stride⌉ outputs.
            let size = size[axis] + outer.before[axis] + outer.after[axis];
            let last = (size.div_ceil(stride[axis]) - 1) * stride[axis];
            let total = (last + (kernel[axis] - 1) * dilation[axis] + 1).saturating_sub(size);
            (before[axis], after[axis]) = match mode {
                "VALID" => (0, 0),
                "SAME_UPPER" => (total / 2, total - total / 2),
                "SAME_LOWER" => (total - total / 2, total / 2),
                _ => (before[axis], after[axis]),
            };
            before[axis] += outer.before[axis];
            after[axis] += outer.after[axis];
        }
        Ok(Self { signal, window: Window { kernel, stride, dilation, before, after }, outer })
    }

    pub fn apply(&self, draft: &mut Draft, operation: Operation) -> Translated<Signal> {
        let input = draft.shaped(self.signal.node, &self.signal.image()?)?;
        let node = draft.push(operation, &[input])?;
        let mut shape = [&[1], draft.shape(node)].concat();
        if self.signal.shape.len() == 3 {
            shape.remove(2);
        }
        Ok(Signal { node, shape })
    }
}

/// `MaxPool` and `AveragePool`.
pub fn pool(draft: &mut Draft, step: &Step<'_>) -> Translated<Value> {
    let sliding = Sliding::read(step, None)?;
    let ([_, size @ ..], outer, asked) = (sliding.signal.image()?, sliding.outer, sliding.window);
    let mut window = asked;
    // Rounding the output's size up adds a window, unless that would start in the padding.
    for axis in (0..2).filter(|_| step.flag("ceil_mode")) {
        let reach = (window.kernel[axis] - 1) * window.dilation[axis] + 1;
        let end = window.before[axis] + size[axis];
        let padded = end + window.after[axis];
        let mut last = padded.saturating_sub(reach).next_multiple_of(window.stride[axis]);
        if last >= end + outer.after[axis] {
            last = last.saturating_sub(window.stride[axis]);
        }
        window.after[axis] = (last + reach).saturating_sub(end);
    }
    let is_padded = (outer.before, outer.after) != ([0; 2], [0; 2]);
    if step.operator() == "MaxPool" {
        step.ignore(&["storage_order"]);
        let least = if draft.is_never_negative(sliding.signal.node) { 0.0 } else { f32::MIN };
        let most = sliding.apply(draft, Operation::Pool { pooling: Pooling::Max, window })?;
        if !is_padded || outer.value <= least.into() {
            return Ok(Value::Signal(most));
        }
        // A window that reaches into the Pad gives max(m, v) = m + ReLU(v − m).
        let reaches = |axis: usize, at: usize| {
            let (start, end) = (window.before[axis], window.before[axis] + size[axis]);
            let taps = |span| window.taps_within(axis, at, span);
            taps(start - outer.before[axis]..end + outer.after[axis]) > taps(start..end)
        };
        let [_, height, width] = most.image()?;
        draft.admit(&[height, width])?;
        let at_rim = |value: f64| {
            let is_rim = |at: usize| reaches(0, at / width) || reaches(1, at % width);
            let values =
                (0..height * width).map(|at| if is_rim(at) { value } else { 0.0 }).collect();
            Constant { shape: most.shape[2..].to_vec(), values, is_integer: false }
        };
        let short = draft.affine(&most, &at_rim(-1.0), &at_rim(outer.value))?.node;
        let raise = draft.push(Operation::Activation(Activation::Relu), &[short])?;
        let raise = draft.shaped(raise, &most.image()?)?;
        return Ok(Value::Signal(Signal {
            node: draft.push(Operation::Add, &[most.node, raise])?,
            ..most
        }));
    }
    if outer.value != 0.0 {
        return unsupported("it follows a Pad with a value other than zero");
    }
    // The padding that counts towards the divisor. What rounding up added never does.
    let (before, after) = match step.flag("count_include_pad") {
        true => (asked.before, asked.after),
        false => (outer.before, outer.after),
    };
    let counts_all = (0..2).all(|i| before[i] == window.before[i] && after[i] >= window.after[i]);
    let pooling = if counts_all { Pooling::Mean } else { Pooling::MeanWithin { before, after } };
    sliding.apply(draft, Operation::Pool { pooling, window }).map(Value::Signal)
}

/// Global pooling, and a mean or maximum over the axes of space.
pub fn reduce(draft: &mut Draft, step: &Step<'_>) -> Translated<Value> {
    let signal = step.signal()?;
    let ([_, size @ ..], rank) = (signal.image()?, signal.shape.len());
    let pooling = if step.operator().contains("Max") { Pooling::Max } else { Pooling::Mean };
    let (reduced, keeps_axes) = if step.operator().starts_with("Global") {
        ((2..rank).collect(), true)
    } else {
        step.ignore(&["noop_with_empty_axes"]);
        let listed = step.list("axes", 1)?.unwrap_or_default();
        (axes(&listed, rank)?, step.integer("keepdims") != Some(0))
    };
    if rank > 2 && reduced.iter().copied().eq(1..rank - 1) {
        let turned = draft.rotated(signal, rank - 1)?;
        let [channels, kernel @ ..] = turned.image()?;
        let window = Window { kernel, ..Window::square(1, 1, 0) };
        let sliding = Sliding { signal: &turned, window, outer: Padding::default() };
        let node = sliding.apply(draft, Operation::Pool { pooling, window })?.node;
        let shape = [vec![1; if keeps_axes { rank - 1 } else { 1 }], vec![channels]].concat();
        return Ok(Value::Signal(Signal { node, shape }));
    }
    if reduced.is_empty() || reduced.iter().any(|&axis| axis < 2) {
        return unsupported("gengap implements it only over height and width");
    }
    let kernel =
        [0, 1].map(|axis| if reduced.contains(&(rank - 2 + axis)) { size[axis] } else { 1 });
    let window = Window { kernel, ..Window::square(1, 1, 0) };

    let sliding = Sliding { signal, window, outer: Padding::default() };
    let Signal { node, shape } = sliding.apply(draft, Operation::Pool { pooling, window })?;
    let kept = (0..rank).filter(|axis| keeps_axes || !reduced.contains(axis));
    Ok(Value::Signal(Signal { node, shape: kept.map(|axis| shape[axis]).collect() }))
}

pub fn pad(_: &mut Draft, step: &Step<'_>) -> Translated<Value> {
    step.choice("mode", &["constant"])?;
    let (signal, value) = (step.signal()?, step.number("value", 2)?.unwrap_or(0.0));
    let rank = signal.shape.len();
    let listed = step.list("pads", 1)?.unwrap_or_default();
    let padded =
        step.list("axes", 3)?.map_or(Ok((0..rank).collect()), |listed| axes(&listed, rank))?;
    if listed.len() != 2 * padded.len() {
        return unsupported("its pads do not fit its input");
    }
    let (mut before, mut after) = (vec![0; rank], vec![0; rank]);
    for (index, &axis) in padded.iter().enumerate() {
        (before[axis], after[axis]) = (listed[index], listed[padded.len() + index]);
    }
    if listed.iter().all(|&pad| pad == 0) {
        return Ok(Value::Signal(signal.clone()));
    }
    signal.image()?;
    if before[..2] != [0, 0] || after[..2] != [0, 0] {
        return unsupported("it pads the batch or the channels");
    }
    let (before, after) =
        (pair("pads", &before[2..], rank - 2, 0)?, pair("pads", &after[2..], rank - 2, 0)?);
    Ok(Value::Padded(signal.clone(), Padding { before, after, value }))
}
