"""The examples in the README and the docs run, and their links lead somewhere."""

import os
import re
import subprocess
import sys
from pathlib import Path
from urllib.parse import unquote, urlsplit

import pytest

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted(ROOT.glob("docs/*.md"))]
FENCE = re.compile(r"^```(\w*)\n(.*?)^```$", re.MULTILINE | re.DOTALL)


def examples(text):
    """A page's Python blocks as one script, each line at the number it has in the page."""
    script = ""
    for block in FENCE.finditer(text):
        if block[1] == "python":
            script += "\n" * (text.count("\n", 0, block.start(2)) - script.count("\n")) + block[2]
    return script


def prose(page):
    return FENCE.sub("", page.read_text("utf-8"))


def anchors(page):
    headings = re.findall(r"^#+ (.+)", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def broken_links(page):
    text = re.sub(r"`[^`\n]*`", "", prose(page))
    for link in re.findall(r"(?:\]\(|\b(?:src|href)=\")([^)\"\s]+)", text):
        url = urlsplit(link)
        if not url.scheme:
            target = page.parent / unquote(url.path) if url.path else page
            if not target.exists() or (url.fragment and url.fragment not in anchors(target)):
                yield link


@pytest.mark.parametrize(
    "page",
    [  # each starts a Python of its own
        pytest.param(page, id=page.name, marks=[pytest.mark.slow] * (page.parent != ROOT))
        for page in PAGES
        if "```python" in page.read_text("utf-8")
    ],
)
def test_examples_run(page, tmp_path, tmp_path_factory):
    text = page.read_text("utf-8")
    found = [block[1] for block in FENCE.finditer(text)].count("python")
    assert found == text.count("```python"), "a Python block is indented or unclosed"
    script = tmp_path_factory.mktemp("page") / f"{page.stem}_examples.py"
    script.write_text(examples(text), "utf-8")
    environment = os.environ | {"MPLBACKEND": "agg", "PYTHONUTF8": "1"}
    subprocess.run([sys.executable, script], cwd=tmp_path, env=environment, check=True, timeout=600)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_relative_links_lead_somewhere(page):
    assert list(broken_links(page)) == []


def test_the_checks_themselves(tmp_path):
    page = tmp_path / "page.md"
    page.write_text(
        "# A `b`, c\n```python\nx = f[0](1)\n```\n```sh\nls\n```\n```python\ny\n```\n"
        "[1](page.md#a-b-c) [2](#other) ![3](gone.png) [4](https://example.org)\n"
    )
    assert examples(page.read_text()) == "\n\nx = f[0](1)\n\n\n\n\n\ny\n"
    assert list(broken_links(page)) == ["#other", "gone.png"]
