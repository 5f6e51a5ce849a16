"""The rules of docs/architecture.md about what may import what, held against the Rust source."""

import re
from collections import defaultdict
from graphlib import CycleError, TopologicalSorter
from itertools import pairwise
from pathlib import Path

import pytest

CRATES = sorted((Path(__file__).parents[1] / "crates").iterdir())
NOISE = re.compile(r'r#".*?"#|"(?:\\.|[^"\\])*"|\'(?:\\.|[^\'\\])\'|//[^\n]*', re.S)
TESTS = re.compile(r"#\[cfg\((?:all\()?test[^\]]*\]\s*mod tests \{.*", re.S)
USE = re.compile(r"\buse ([^;]*);")
ITEM = r"\b(?:struct|enum|trait|type|fn|const|static|macro_rules!) {}\b"


def modules(crate):
    """The code of each module, without its comments, its strings and its tests."""
    found = {}
    for file in (crate / "src").rglob("*.rs"):
        path = file.relative_to(crate / "src").with_suffix("").parts
        path = path[:-1] if path[-1] in ("mod", "lib") else path
        if not {"tests", "cases", "main"} & set(path):
            found[path] = TESTS.sub("", NOISE.sub("", file.read_text(encoding="utf-8")))
    return found


def leaves(tree):
    """The paths in `a::{b, c::{self, d as e}}`, each with the name that it brings in."""
    stack, path = [()], ()
    for word in re.findall(r"\w+ as \w+|\w+|[{},]", tree + ","):
        if word == "{":
            stack.append(stack[-1] + path)
        elif word in "}," and path:
            *whole, last = (it for it in stack[-1] + path if it != "self")
            yield (*whole, last.split()[0]), last.split()[-1]
        if word == "}":
            stack.pop()
        path = () if word in "{}," else (*path, word)


def home(code, module, path):
    """The module that defines what `path` names in `module`; None if another crate does."""
    for step, name in enumerate(path):
        if name in ("crate", "super"):
            module = () if name == "crate" else module[:-1]
        elif (*module, name) in code:
            module = (*module, name)
        elif re.search(ITEM.format(name), code[module]):
            return module
        else:
            uses = (it for tree in USE.findall(code[module]) for it in leaves(tree))
            source = next((source for source, alias in uses if alias == name), None)
            is_own = source and (source[0] in ("crate", "super") or (*module, source[0]) in code)
            return home(code, module, (*source, *path[step + 1 :])) if is_own else None
    return module


def imports(code):
    """For each module or folder, those beside it that it uses, and a name that it takes."""
    edges = defaultdict(dict)
    for module, text in code.items():
        inline = re.findall(r"\b(?:crate|super)(?:::\w+)+", USE.sub("", text))
        for path, name in (it for tree in USE.findall(text) + inline for it in leaves(tree)):
            other = home(code, module, path) or ()
            fork = next(
                (at for at, (a, b) in enumerate(zip(module, other, strict=False)) if a != b), None
            )
            if fork is not None:
                edges[module[: fork + 1]][other[: fork + 1]] = f"{'::'.join(module)} uses {name}"
    return edges


def circle(code):
    edges = imports(code)
    try:
        TopologicalSorter(edges).prepare()
    except CycleError as error:
        ring = error.args[1]
        return [edges[user][used] for used, user in pairwise(ring)]
    return []


@pytest.mark.parametrize("crate", CRATES, ids=lambda it: it.name)
def test_modules_import_one_way(crate):
    assert circle(modules(crate)) == []


def test_a_circle_is_found_through_a_re_export():
    code = {
        (): "pub use a::{inner::A};",
        ("a",): "",
        ("a", "inner"): "use crate::b::B; struct A;",
        ("b",): "struct B(crate::A);",
    }
    assert sorted(circle(code)) == ["a::inner uses B", "b uses A"]
    assert circle(code | {("b",): "struct B;"}) == []


@pytest.mark.parametrize("crate", CRATES, ids=lambda it: it.name)
def test_only_the_command_line_parses_or_prints(crate):
    for module, text in modules(crate).items():
        if (crate.name, *module[:1]) != ("gengap", "cli"):
            text = re.sub(r"#\[derive\(.*?\)\]", "", text, flags=re.S)
            assert not re.search(r"\bclap\w*::|\be?print(ln)?!", text), module


def test_the_top_crate_is_under_a_quarter_of_the_source():
    def lines(crate):
        return sum(it.read_bytes().count(b"\n") for it in (crate / "src").rglob("*.rs"))

    assert 4 * lines(CRATES[0].with_name("gengap")) < sum(map(lines, CRATES))
