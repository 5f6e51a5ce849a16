"""A Hugging Face folder or name, with a table or a text, as a live module and its batches.

Only the classes that transformers itself ships are loaded, so no code in a model's folder is run.
"""

import os
import random
import re
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import Any

from ._batches import Batches
from ._call import call, is_path
from ._errors import MissingFileError, needed
from ._ids import read_ids
from ._loaders import Settled

TABLES = (".csv", ".tsv", ".parquet", ".xlsx", ".jsonl", ".json", ".arff")
FILES = (".onnx", ".pt", ".pth", ".bin", ".ckpt", ".safetensors", ".npz", ".json")
# The options that say how a table of texts is read.
READING = ("text", "label", "group", "missing", "delimiter", "header", "na")
LONGEST, BATCH = 1024, 32


def is_pretrained(model: Any, options: dict[str, Any]) -> bool:
    """Whether transformers is to run `model`: a folder of its, or an owner/name that is no path."""
    if not is_path(model) or options.get("data") is None or options.get("arch"):
        return False
    path = Path(model)
    if path.is_dir():
        return (path / "config.json").exists() and not (path / "model.onnx").exists()
    is_name = isinstance(model, str) and re.fullmatch(r"\w[\w.-]*/\w[\w.-]*", model)
    return bool(is_name) and not path.parent.exists() and path.suffix not in FILES


def examine_pretrained(model: Any, options: dict[str, Any]) -> Any:
    transformers = needed("transformers", "transformers")
    from ._module import Facts, examine

    module, source = load_module(transformers, str(model)), hub_options()
    facts = Facts(Path(model).resolve().name if Path(model).exists() else model)
    if files := [role for role in ("data", "test") if is_path(options.get(role))]:
        tokenizer = transformers.AutoTokenizer.from_pretrained(str(model), **source)
        if len(tokenizer) <= len(tokenizer.all_special_ids):
            raise ValueError(f"{model}: it has no tokenizer; save that into the same folder")
        reader = Reader(module, tokenizer, options, facts.warnings)
        read = {role: reader.read(Path(options[role]), role) for role in files}
        options = {name: it for name, it in options.items() if name not in READING} | read
    return examine("measure", module, {"engine": "torch"} | options, facts)


def hub_options() -> dict[str, bool]:
    is_offline = os.environ.get("GENGAP_OFFLINE", "0") not in ("", "0")
    return {"trust_remote_code": False, "local_files_only": is_offline}


def load_module(transformers: Any, name: str) -> Any:
    source = hub_options()
    try:
        config = transformers.AutoConfig.from_pretrained(name, **source)
    except OSError as error:
        cause = str(error).partition("\n")[0]
        raise MissingFileError(f"{name}: it is no path, and no model on the hub: {cause}") from None
    kind = getattr(transformers, (config.architectures or [""])[0], None)
    if not (isinstance(kind, type) and issubclass(kind, transformers.PreTrainedModel)):
        raise ValueError(
            f"{name}: transformers has no {config.architectures}, and gengap runs no other code"
        )
    transformers.utils.logging.disable_progress_bar()
    module, report = list[Any]([kind])[0].from_pretrained(name, output_loading_info=True, **source)
    if missing := sorted(report["missing_keys"]):
        raise ValueError(f"{name}: it lacks {missing[0]!r}, which would be drawn at random")
    return module


class Reader:
    """Makes batches of files, for one model and its tokenizer."""

    def __init__(
        self, module: Any, tokenizer: Any, options: dict[str, Any], warnings: list[str]
    ) -> None:
        self.module, self.tokenizer, self.options, self.warnings = (
            module,
            tokenizer,
            options,
            warnings,
        )
        # A model without a limit may give −1.
        positions = max(0, getattr(module.config, "max_position_embeddings", None) or 0)
        self.longest = min(positions or LONGEST, tokenizer.model_max_length)

    def read(self, file: Path, role: str) -> Batches:
        from ._tasks import is_language_model

        if not file.is_file():
            raise MissingFileError(f"{file}: there is no such file")
        limit = int(self.options.get("limit") or 0) if role == "data" else 0
        if is_language_model(self.module):
            is_table = self.options.get("text") or _is_table(file)
            rows = self._table(file)["texts"] if is_table else None
            blocks = Blocks(file, rows, self.tokenizer, min(self.longest, LONGEST), limit or None)
            return Batches(Settled(blocks, is_repeatable=True), file.name)
        if not type(self.module).__name__.endswith("ForSequenceClassification"):
            raise ValueError(
                f"a file suits a text classifier or a causal language model, and this is a "
                f"{type(self.module).__name__}; give gengap.measure the module and its batches"
            )
        return self._labelled(file, limit)

    def _table(self, file: Path) -> Any:
        options = {name: self.options.get(name) for name in READING}
        table = call("texts", options | {"data": file, "quiet": True})[0]
        self.warnings += table["warnings"]
        return table

    def _labelled(self, file: Path, limit: int) -> Batches:
        import torch

        table = self._table(file)
        if not table["labels"]:
            raise ValueError(f"{file}: it has no column of labels; name one with label")
        rows = list(zip(table["texts"], self._labels(file, table), strict=True))
        places = [*range(len(rows))]
        if 0 < limit < len(rows):
            places = random.Random(int(self.options.get("seed") or 0)).sample(places, limit)
        rows = [rows[at] for at in places]
        columns = [list(it) for it in zip(*(texts for texts, _ in rows), strict=True)]
        lengths = [len(it) for it in self.tokenizer(*columns, verbose=False)["input_ids"]]
        if long := sum(it > self.longest for it in lengths):
            self.warnings.append(
                f"{file.name}: {long} texts were cut to the model's {self.longest} tokens"
            )
        # Texts of one length go together, in few widths, so that little is spent on padding.
        order, batches = sorted(range(len(rows)), key=lengths.__getitem__), []
        self.tokenizer.padding_side = "right"
        size = BATCH if self._may_pad([it[order[0]] for it in columns], lengths[order[0]]) else 1
        for picks in (order[at : at + size] for at in range(0, len(order), size)):
            width = min(-(-lengths[picks[-1]] // 16) * 16, self.longest)
            batch = self.tokenizer(
                *([column[at] for at in picks] for column in columns),
                padding="max_length" if size > 1 else False,
                truncation=True,
                max_length=width,
                return_tensors="pt",
            )
            batches.append({**batch, "labels": torch.tensor([rows[at][1] for at in picks])})
        found, places = Batches(batches, file.name), [places[at] for at in order]
        found.groups = [table["groups"][at] for at in places] if table["groups"] else []
        found.ids = {column: ids[places] for column, ids in read_ids(table).items()}
        return found

    def _may_pad(self, texts: list[str], length: int) -> bool:
        """Whether padding leaves this example's outputs alone. Some models read it all the same."""
        import torch

        from ._outputs import agree

        # A decoder finds a text's end by its own padding token.
        padding = self.tokenizer.pad_token_id
        if padding is None or padding != self.module.config.pad_token_id:
            return False
        widths = (min(it, self.longest) for it in (length, length + 16))
        options = {"padding": "max_length", "truncation": True, "return_tensors": "pt"}
        with torch.no_grad():
            alone, padded = (
                self.module(**self.tokenizer(*texts, max_length=it, **options)).logits
                for it in widths
            )
        return agree(padded, alone, max(1e-5, 4 * torch.finfo(alone.dtype).eps))

    def _labels(self, file: Path, table: dict[str, Any]) -> list[float]:
        """By the model's names for its classes, or else by their indices."""
        config = self.module.config
        if config.problem_type == "multi_label_classification":
            raise ValueError("this model has several labels; give gengap.measure its batches")
        names = {_spelt(str(name)): int(at) for at, name in config.id2label.items()}
        others = {_spelt(str(name)): int(at) for name, at in (config.label2id or {}).items()}
        if any(names.get(name, at) != at for name, at in others.items()):
            raise ValueError("the model's id2label and label2id disagree; mend its config.json")
        cells, own = table["labels"], {at: _spelt(it) for at, it in enumerate(table["classes"])}
        labels = [_spelt(text) for _, text in cells]
        if any(names.get(name, at) != at for at, name in own.items()):
            # The file numbers the model's classes otherwise.
            named: dict[Any, str | float] = {**own}
            labels = [named.get(it, it) for it in labels]
        starts = {_spelt(str(name).partition(" ")[0]): at for name, at in names.items()}
        numbers = {it for it in starts.keys() - names.keys() if isinstance(it, float)}
        if {*labels} <= numbers and any(starts[it] != it for it in labels):
            raise ValueError(
                f"{file}: its labels could be indices, or the numbers in the model's classes, "
                f"{[*config.id2label.values()][:10]}; give them by those names"
            )
        is_named = labels[0] in names or any(isinstance(it, float) for it in names)
        known = names if is_named else {_spelt(str(at)): at for at in names.values()}
        found: list[float] = []
        for (line, text), label in zip(cells, labels, strict=True):
            if config.num_labels == 1 and isinstance(label, float):
                found.append(label)
            elif config.num_labels > 1 and label in known:
                found.append(known[label])
            else:
                raise ValueError(
                    f"{file}: line {line}: the label {text!r} is none of the model's classes, "
                    f"{[*config.id2label.values()][:10]}; give all by name, or all by index"
                )
        return found


def _is_table(file: Path) -> bool:
    """Prose with commas would pass for one, so only its name or JSON's syntax can say so."""
    with file.open("rb") as opened:
        is_json = re.match(rb'(\xef\xbb\xbf)?[\s[]*\{\s*"', opened.read(1024))
    return bool(is_json) or any(it.lower() in TABLES for it in file.suffixes)


def _spelt(label: str) -> str | float:
    with suppress(ValueError):
        return float(label)
    return label.casefold()


class Blocks:
    """A text's tokens in blocks that do not overlap. A table's rows are texts in a row."""

    def __init__(
        self, file: Path, rows: list[list[str]] | None, tokenizer: Any, size: int, most: int | None
    ) -> None:
        self.file, self.rows, self.tokenizer, self.size, self.most = (
            file,
            rows,
            tokenizer,
            size,
            most,
        )

    def __iter__(self) -> Iterator[dict[str, Any]]:
        import torch

        for block in islice(self._blocks(), self.most):
            yield {"input_ids": torch.tensor([block])}

    def _blocks(self) -> Iterator[list[int]]:
        start = [
            it for it in self.tokenizer("a")["input_ids"][:1] if it == self.tokenizer.bos_token_id
        ]
        size, tokens = self.size - len(start), []
        for text in self._texts():
            tokens += self.tokenizer(text, add_special_tokens=False, verbose=False)["input_ids"]
            while len(tokens) >= size:
                yield start + tokens[:size]
                del tokens[:size]
        if len(start + tokens) > 1:
            yield start + tokens

    def _texts(self) -> Iterator[str]:
        if self.rows is not None:
            yield from (" ".join(row) + (self.tokenizer.eos_token or "\n") for row in self.rows)
            return
        rest = ""
        try:
            with self.file.open(encoding="utf-8-sig") as file:
                while more := file.read(1 << 16):
                    # No token spans the end of one word and the space before the next.
                    found = re.match(r".*\w(?= \w)", text := rest + more, re.DOTALL)
                    end = found.end() if found else len(text)
                    yield text[:end]
                    rest = text[end:]
        except UnicodeDecodeError as error:
            raise ValueError(f"{self.file}: it is not UTF-8 text: {error.reason}") from None
        yield rest
