"""Every layer's spectrum and tail exponent on pretrained models, against WeightWatcher.

gengap's time is that of the whole command, from the file. WeightWatcher's is that of `analyze()`
alone, with the model already loaded. Memory is the peak of each process. Each model has a second
row, in which both also set every layer against its shuffled entries.
"""

import json
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import harness
from harness import Figure, Peer
from huggingface_hub import hf_hub_download

MODELS = {"resnet18": "timm/resnet18.a1_in1k", "distilgpt2": "distilbert/distilgpt2"}


def analyze(name: str, out: Path, shuffles: bool) -> None:
    """Writes WeightWatcher's seconds, each layer's exponent and tail size, and their means."""
    import weightwatcher

    if name == "resnet18":
        import timm

        model = timm.create_model(f"hf_hub:{MODELS[name]}", pretrained=True)
    else:
        import transformers

        model = transformers.AutoModelForCausalLM.from_pretrained(MODELS[name])
    watcher = weightwatcher.WeightWatcher(model=model)
    tables: list[Any] = []
    seconds = harness.seconds(lambda: tables.append(watcher.analyze(randomize=shuffles)))
    layers = {row.longname: [row.alpha, row.num_pl_spikes] for row in tables[0].itertuples()}
    means = {"power_law_alpha": tables[0].alpha, "weighted_alpha": tables[0].alpha_weighted}
    means = {measure: column.mean() for measure, column in means.items()}
    out.write_text(json.dumps({"seconds": seconds, "layers": layers, "means": means}))


def agreement(ours: list[Any], theirs: dict[str, list[float]]) -> str:
    """How far apart the exponents of the layers that both fit are. Prints the odd ones."""
    fits = {layer["name"]: layer for layer in ours if "power_law_alpha" in layer}
    apart = []
    for name, (alpha, tail) in theirs.items():
        if name not in fits:
            print(f"  {name}: only WeightWatcher has a fit, {alpha:.3f}")
            continue
        found, size = fits[name]["power_law_alpha"], fits[name]["power_law_tail"]
        apart.append(abs(found / alpha - 1))
        if apart[-1] > 0.02:
            print(f"  {name}: {found:.3f} from {size} eigenvalues, not {alpha:.3f} from {tail}")
    for name in sorted(fits.keys() - theirs.keys()):
        print(f"  {name}: only gengap has a fit, {fits[name]['power_law_alpha']:.3f}")
    return f"{len(apart)} exponents within {max(apart):.0e}"


def compare(name: str, rounds: int, shuffles: bool) -> Figure:
    only = [] if shuffles else ["--only", "power_law_alpha,weighted_alpha"]
    weights = hf_hub_download(MODELS[name], "model.safetensors")
    one_thread = {f"{pool}_NUM_THREADS": "1" for pool in ("OMP", "MKL", "OPENBLAS")}
    ours, theirs = [], []
    with tempfile.TemporaryDirectory() as folder:
        out = Path(folder) / "analysis.json"
        for _ in range(rounds):
            ours.append(harness.gengap("measure", weights, *only, "--threads", 1, "--json"))
            done = harness.run([sys.executable, __file__, name, out, int(shuffles)], one_thread)
            analysis = json.loads(out.read_text())
            theirs.append((analysis["seconds"], done.peak_bytes))
    best = min(ours, key=lambda done: done.seconds)
    record, peer = best.json(), Peer("WeightWatcher", *min(theirs))
    for measure, mean in analysis["means"].items():
        print(f"  {measure}: {record['measures'][measure]['value']:.4f}, against {mean:.4f}")
    remark = agreement(record["layers"], analysis["layers"])
    work = f"`{MODELS[name]}`" + (", with shuffles" if shuffles else "")
    return Figure(work, best.seconds, 1, peer, "", best.peak_bytes, remark)


def figures(rounds: int) -> Iterator[Figure]:
    return (compare(name, rounds, shuffles) for name in MODELS for shuffles in (False, True))


# WeightWatcher runs in a process of its own, which shows its memory.
if __name__ == "__main__":
    analyze(sys.argv[1], Path(sys.argv[2]), sys.argv[3] == "1")
