"""Checks that the Python package or the Rust crate offers what `tests/surface` lists.

    python tools/surface.py python
    cargo doc --workspace --all-features --no-deps && python tools/surface.py rust

With GENGAP_UPDATE=1 it writes the list anew. The Rust list is read from rustdoc's pages, which are
what a user sees, and which the stable toolchain makes.
"""

import ast
import html
import inspect
import os
import re
import sys
import typing
from collections.abc import Iterator
from pathlib import Path
from types import ModuleType
from typing import Any

ROOT = Path(__file__).resolve().parent.parent

# The command's parser is no part of the library's promise, and the last is the compiler's own.
UNLISTED = re.compile(r"\b(Args|FromArgMatches|ValueEnum|StructuralPartialEq) for ")


def _text(markup: str) -> str:
    markup = re.sub(r"<summary.*?</summary>|<a [^>]*tooltip.*?</a>", "", markup, flags=re.S)
    words = html.unescape(re.sub(r"<[^>]*>", "", re.sub("</?div", r" \g<0>", markup))).split()
    return re.sub(r"(?<=\() |,? (?=\))", "", " ".join(words)).rstrip(",")


def _rust_item(page: str) -> Iterator[str]:
    """An item's declaration, then its fields, variants, methods and traits."""
    declared = re.search(r'<pre class="rust item-decl">(.*?)</pre>', page, re.S)
    assert declared, "rustdoc's pages have changed"
    yield re.split(r" \{| //", _text(declared[1]))[0]
    if _text(declared[1]).startswith("pub type"):
        return
    sections = dict(re.findall(r'<h2 id="([\w-]+)"(.*?)(?=<h2 id=|$)', page, re.S))
    for field in re.findall(r'id="structfield\..*?<code>(.*?)</code>', sections.get("fields", "")):
        yield f"field {_text(field)}"
    for name in ("variants", "implementations", "required-methods", "provided-methods"):
        for level, header in re.findall(
            r'<h(\d) class="code-header">(.*?)</h\d>', sections.get(name, ""), re.S
        ):
            if name == "variants" or level == "4":
                yield f"{name.removesuffix('s').replace('implementation', 'own')} {_text(header)}"
    pattern = r'id="variant\.(\w+)\.field\..*?<code>(.*?)</code>'
    for variant, field in re.findall(pattern, sections.get("variants", "")):
        yield f"variant {variant} field {_text(field)}"
    for name in ("trait-implementations", "synthetic-implementations"):
        for header in re.findall(r'<h3 class="code-header">(.*?)</h3>', sections.get(name, "")):
            is_promised = name.startswith("trait") or re.search(r"\b(Send|Sync)</a> for", header)
            if is_promised and not UNLISTED.search(_text(header)):
                yield _text(header)


def rust() -> Iterator[str]:
    home = Path(os.environ.get("CARGO_TARGET_DIR", ROOT / "target"), "doc", "gengap")
    index = (home / "all.html").read_text(encoding="utf-8")
    for file, name in re.findall(r'<li><a href="([\w/.]+\.html)">([\w:]+)</a>', index):
        for line in _rust_item((home / file).read_text(encoding="utf-8")):
            yield f"{name}: {line}"


def _function(name: str, function: Any) -> Iterator[str]:
    """Its parameters with their defaults, and each keyword of a typed `**options`."""
    signature = inspect.signature(function)
    bare = [it.replace(annotation=it.empty) for it in signature.parameters.values()]
    yield f"{name}{inspect.Signature(bare)}"
    for parameter in signature.parameters.values():
        if typing.get_origin(parameter.annotation) is typing.Unpack:
            keywords = typing.get_args(parameter.annotation)[0].__annotations__
            yield from (f"{name}: {keyword}=" for keyword in keywords)


def _class(name: str, kind: type) -> Iterator[str]:
    own = [base for base in kind.__mro__ if base.__module__.startswith("gengap")]
    bases = {it.__name__ for base in own for it in base.__bases__ if it not in [*own, object]}
    bases |= {it.__name__ for it in own[1:] if it.__name__ in sys.modules["gengap"].__all__}
    yield f"class {name}({', '.join(sorted(bases))})"
    for base in own:
        yield from (f"{name}.{it}" for it in inspect.get_annotations(base) if it[0] != "_")
        written = ast.parse(inspect.getsource(base)).body[0]
        assert isinstance(written, ast.ClassDef)
        for method in (it.name for it in written.body if isinstance(it, ast.FunctionDef)):
            member = inspect.getattr_static(kind, method)
            # Results are made by the package's functions, and never by a user.
            if method == "__init__" and name == f"gengap.{kind.__name__}":
                continue
            if not method.startswith("_") or method in ("__init__", "__fspath__"):
                is_function = inspect.isfunction(member)
                full = f"{name}.{method}"
                yield from _function(full, member) if is_function else [full]


def _module(module: ModuleType) -> Iterator[str]:
    for name in module.__all__:
        member, full = getattr(module, name), f"{module.__name__}.{name}"
        if inspect.isclass(member):
            yield from _class(full, member)
        else:
            yield from _function(full, member) if callable(member) else [full]


def python() -> Iterator[str]:
    import gengap

    for module in (gengap, gengap.sklearn, gengap.torch):
        yield from _module(module)


def main() -> None:
    listings = {"python": python, "rust": rust}
    if len(sys.argv) != 2 or sys.argv[1] not in listings:
        sys.exit(__doc__)
    file, found = ROOT / "tests" / "surface" / f"{sys.argv[1]}.txt", set(listings[sys.argv[1]]())
    if "GENGAP_UPDATE" in os.environ:
        file.write_text("".join(f"{line}\n" for line in sorted(found)), encoding="utf-8")
    listed = set(file.read_text(encoding="utf-8").splitlines())
    changes = [f"gone: {line}" for line in sorted(listed - found)]
    changes += [f"new: {line}" for line in sorted(found - listed)]
    if changes:
        advice = "What is gone breaks users. If all is meant, run this with GENGAP_UPDATE=1."
        sys.exit("\n".join([f"{file.relative_to(ROOT)} is out of date.", *changes, advice]))


if __name__ == "__main__":
    main()
