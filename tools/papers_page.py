"""Put the verdicts and figures of `gengap reproduce` folders into docs/papers.md.

Usage: python tools/papers_page.py DIR...
"""

import json
import re
import shutil
import sys
from pathlib import Path
from typing import Any

DOCS = Path(__file__).parent.parent / "docs"


def verdict(claim: dict[str, Any]) -> str:
    """With the verdict over the whole range, and the evidence against a claim that fails."""
    whole = claim.get("whole_range")
    aside = f" (overall: {whole})" if whole else ""
    evidence = f". {claim['evidence']}" if claim["verdict"] == "fails" else ""
    evidence = re.sub(r"; overall it goes [^;]*?\.(?= [A-Z]|$)", ".", evidence)
    return f"**{claim['verdict']}**{aside}{evidence}"


def study_of(folder: Path, recipe: str) -> str:
    """The committed study file that was run in `folder`."""
    text = json.loads((folder / "sweep.json").read_text(encoding="utf-8"))["study"]
    files = (DOCS.parent / "recipes" / recipe).glob("*.toml")
    (name,) = (file.name for file in files if file.read_text(encoding="utf-8") == text)
    return f"recipes/{recipe}/{name}"


def results(folder: Path) -> tuple[str, str]:
    """The folder's recipe, and its part of the page. Its figures are copied beside the page."""
    found = json.loads((folder / "claims.json").read_text(encoding="utf-8"))
    recipe = found["recipe"]
    which = (
        f"--scale {found['scale']}" if "scale" in found else f"--study {study_of(folder, recipe)}"
    )
    lines = [
        f"`gengap reproduce {recipe} {which} --out {recipe}`",
        "",
        f"| claim, from {found['trials']} runs | verdict |",
        "| --- | --- |",
        *(f"| {claim['claim']} | {verdict(claim)} |" for claim in found["claims"]),
    ]
    lines += [f"\nWarning: {warning}." for warning in found["warnings"]]
    (DOCS / "figures").mkdir(exist_ok=True)
    for old in (DOCS / "figures").glob(f"{recipe}-*.svg"):
        old.unlink()
    for name in (Path(figure).name for figure in found["figures"]):
        copy = Path(shutil.copy(folder / "figures" / name, DOCS / "figures"))
        title = re.findall("<title>(.*?)</title>", copy.read_text(encoding="utf-8"))[0]
        lines += ["", f"![{title}](figures/{name})"]
    lines += ["", " ".join(["Departures:", *found["departures"]])]
    return recipe, "\n".join(lines)


def main() -> None:
    page = DOCS / "papers.md"
    text = page.read_text(encoding="utf-8")
    for folder in sys.argv[1:]:
        recipe, part = results(Path(folder))
        start, end = f"<!-- {recipe} -->\n", f"<!-- /{recipe} -->"
        text = f"{text[: text.index(start)]}{start}{part}\n{text[text.index(end) :]}"
    page.write_text(text, encoding="utf-8")


if __name__ == "__main__":
    main()
