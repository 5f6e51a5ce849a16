"""The peak memory of measuring a sharded checkpoint of 4 GiB, which is made for the purpose."""

import json
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from safetensors.numpy import save_file

SHARDS, MATRICES, SHAPE = 16, 4, (16384, 1024)


def main(binary: str) -> None:
    random, files = np.random.default_rng(0), dict[str, str]()
    with tempfile.TemporaryDirectory() as folder:
        for shard in range(SHARDS):
            file = f"model-{shard + 1:05}-of-{SHARDS:05}.safetensors"
            names = [f"layers.{shard}.fc{at}.weight" for at in range(MATRICES)]
            save_file(
                {it: random.standard_normal(SHAPE, np.float32) for it in names}, Path(folder, file)
            )
            files |= dict.fromkeys(names, file)
        Path(folder, "model.safetensors.index.json").write_text(json.dumps({"weight_map": files}))
        start = time.perf_counter()
        record = json.loads(subprocess.check_output([binary, "measure", folder, "--json"]))
    peak = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / 1024
    print(
        f"{len(record['layers'])} layers in {time.perf_counter() - start:.0f} s and {peak:.0f} MiB"
    )


if __name__ == "__main__":
    main(sys.argv[1] if sys.argv[1:] else "target/release/gengap")
