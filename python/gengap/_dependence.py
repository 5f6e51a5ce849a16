"""Checks that a module's output depends on its own example, and on nothing else."""

from contextlib import suppress
from typing import Any

import torch
from torch import Tensor, nn

from ._forward import MISFITS, Runner
from ._inputs import Parts, parts_of, tensors_in
from ._outputs import agree, rows, same

MIXES = (
    "the module's output for an example depends on the rest of its batch, as with "
    "track_running_stats=False, a missing batch_first=True, dynamic quantization or a branch on "
    "x.max(); mend that, or leave out the data"
)


def check_is_a_function(runner: Runner) -> None:
    """Refuses a module whose output for an example depends on chance or on other examples."""
    before = torch.get_rng_state()
    outputs = runner.outputs(runner.sample, runner.divisor)
    # A draw may change the outputs only now and then, as stochastic depth does, or never.
    for _ in range(2 if torch.equal(before, torch.get_rng_state()) else 16):
        if not agree(runner.outputs(runner.sample, runner.divisor), outputs, runner.rounding / 8):
            raise ValueError(
                "the module's outputs change from call to call in eval(), as with dropout that "
                "stays on or state that it keeps; make it deterministic, or leave out the data"
            )
    count, half = len(outputs), len(outputs) // 2
    norms = (
        it for it in runner.module.modules() if isinstance(it, nn.modules.batchnorm._BatchNorm)
    )
    is_mixing = any(it.training or it.running_mean is None for it in norms)
    # First the rest of the batch changes, and then its size.
    for places, kept in [([*range(half), *[0] * (count - half)], half), ([count - 1], 1)]:
        if half and (other := _rearranged(runner, places)):
            with suppress(*MISFITS):
                found = runner.outputs(other, runner.divisor)[:kept]
                change = (found - outputs[places[:kept]]).abs().max()
                is_mixing |= bool(change > runner.rounding * outputs.abs().max())
    if is_mixing:
        raise ValueError(MIXES)


def _rearranged(runner: Runner, places: list[int]) -> Parts | None:
    """The sample's rows at these places, unless its inputs are packed in some other way."""
    parts = parts_of(runner.sample)
    tensors = {k: it for k, it in tensors_in(parts).items() if k not in runner.feed.dropped}
    sizes = [len(it) for it in tensors.values() if it.ndim]
    if set(sizes) - {1, sizes[0]}:
        return None
    return parts | {k: it[places] for k, it in tensors.items() if it.shape[:1] == (sizes[0],)}


def check_alone(runner: Runner, inputs: Any, divisor: float, outputs: Tensor) -> None:
    """Refuses a module that branches on its batch, where this batch's faintest example gets
    other `outputs` by itself."""
    if not runner.has_branches or not hasattr(inputs, "shape") or len(outputs) < 2:
        return
    found = outputs.clone()
    with suppress(*MISFITS):
        at = int(rows(parts_of(inputs)[0]).abs().amax(1).argmin())
        found[at] = runner.outputs(inputs[at : at + 1], divisor)
    if not agree(found, outputs, runner.rounding):
        raise ValueError(MIXES)


def check_is_causal(runner: Runner, key: int | str, axis: int) -> None:
    """Refuses a model that can see the next tokens of this input. `axis` has its classes."""
    parts = parts_of(runner.sample)
    ids, half = parts[key].clone(), parts[key].shape[1] // 2
    ids[:, half:] = (ids[:, half:] - 1).abs()
    is_real = torch.ones(ids.shape, dtype=torch.bool)
    is_real = parts.get("attention_mask", is_real).cpu() != 0 if key == "input_ids" else is_real
    is_real[:, half:] = False
    one, other = (
        runner.prediction(it, runner.divisor).movedim(axis, -1).cpu().float()
        for it in (parts, parts | {key: ids})
    )
    if one.shape[:-1] != ids.shape:
        raise ValueError(
            f"the module must give logits for each of {ids.shape[1]} tokens, and gave shape "
            f"{tuple(one.shape)}"
        )
    if is_real.any() and not agree(one[is_real], other[is_real], runner.rounding):
        raise ValueError(
            "the module's output for a token depends on later tokens, so it sees what it is to "
            "predict; give it a causal mask, or is_decoder=True in its configuration"
        )


def idle_inputs(runner: Runner) -> set[int | str]:
    """The inputs that number the sample's examples, and make no difference to the outputs."""
    parts, idle = parts_of(runner.sample), set()
    for key, it in tensors_in(parts).items():
        if len(parts) > 1 and it.ndim == 1 and len(set(it.tolist())) == len(it) > 1:
            with suppress(*MISFITS):
                found = runner.outputs(parts | {key: it.roll(1)}, runner.divisor)
                idle |= {key} if same(found, runner.outputs(parts, runner.divisor)) else set()
    return idle
