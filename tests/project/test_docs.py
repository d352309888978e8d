"""The examples in the README and the docs run and print what is shown, and links lead somewhere.

A `text` block shows an example's output if it stands right below that `python` block, or right
below the comment in `AHEAD`. To bring those blocks up to date, run this file with the pages' paths.
"""

import os
import platform
import re
import subprocess
import sys
from importlib.metadata import version
from pathlib import Path
from tempfile import TemporaryDirectory
from urllib.parse import unquote, urlsplit

import pytest

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted(ROOT.glob("docs/*.md"))]
FENCE = re.compile(r"^```(\w*)\n(.*?)^```$", re.MULTILINE | re.DOTALL)
AHEAD = "<!-- the output of the next example -->"
# Other releases fit other trees, or print a frame otherwise.
SHOWN_WITH = {"scikit-learn": "1.9", "numpy": "2.4", "pandas": "3.1"}


def examples(text):
    """A page's Python blocks as one script, each line at the number it has in the page."""
    script = ""
    for block in FENCE.finditer(text):
        if block[1] == "python":
            script += "\n" * (text.count("\n", 0, block.start(2)) - script.count("\n")) + block[2]
            script += 'print(end="\\f")\n'
    return script


def printed_by(text):
    """What each of a page's Python blocks prints."""
    environment = os.environ | {"MPLBACKEND": "agg", "PYTHONUTF8": "1", "COLUMNS": "100"}
    with TemporaryDirectory() as folder:
        Path(folder, "page_examples.py").write_text(examples(text), "utf-8")
        command = [sys.executable, "-u", "page_examples.py"]
        printed = subprocess.check_output(
            command, cwd=folder, env=environment, encoding="utf-8", timeout=600
        )
    return re.sub(r" +$", "", printed, flags=re.MULTILINE).split("\f")[:-1]


def with_outputs(text, printed):
    """The page, with what its examples print in the blocks that show it."""
    pieces, done, n_examples, last_language = [], 0, 0, None
    for block in FENCE.finditer(text):
        between, content = text[done : block.start()], block[2]
        if block[1] == "text" and between.rstrip().endswith(AHEAD):
            content = printed[n_examples]
        elif block[1] == "text" and last_language == "python" and between.isspace():
            content = printed[n_examples - 1]
        pieces += [between, f"```{block[1]}\n{content}```"]
        done, last_language = block.end(), block[1]
        n_examples += block[1] == "python"
    return "".join(pieces) + text[done:]


def can_compare():
    releases = {name: version(name).rsplit(".", 1)[0] for name in SHOWN_WITH}
    return releases == SHOWN_WITH and platform.machine() == "x86_64"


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
def test_examples_run_and_print_what_is_shown(page):
    text = page.read_text("utf-8")
    printed = printed_by(text)
    assert len(printed) == text.count("```python"), "a Python block is indented or unclosed"
    if not can_compare():
        pytest.skip(f"The examples ran. Their output is compared on x86-64 with {SHOWN_WITH}.")
    assert text == with_outputs(text, printed), f"To update it: python {__file__} {page}"


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_relative_links_lead_somewhere(page):
    assert list(broken_links(page)) == []


def test_the_checks_themselves(tmp_path):
    page = tmp_path / "page.md"
    page.write_text(
        "# A `b`, c\n```python\nx = f[0](1)\n```\n```sh\nls\n```\n```python\ny\n```\n"
        "[1](page.md#a-b-c) [2](#other) ![3](gone.png) [4](https://example.org)\n"
    )
    lines = examples(page.read_text()).splitlines()
    assert (lines[2], lines[8]) == ("x = f[0](1)", "y")
    assert list(broken_links(page)) == ["#other", "gone.png"]


def test_only_a_block_of_output_is_compared():
    def page(first, second):
        return (
            f"{AHEAD}\n```text\n{first}\n```\n```python\nprint(1)\n```\nA grammar:\n"
            f"```text\nkept\n```\n```python\nprint(2)\n```\n\n```text\n{second}\n```\nThe end."
        )

    stale = page("old", "older")
    assert with_outputs(stale, printed_by(stale)) == page(1, 2)


if __name__ == "__main__":
    for path in map(Path, sys.argv[1:]):
        shown = path.read_text("utf-8")
        path.write_text(with_outputs(shown, printed_by(shown)), "utf-8")
