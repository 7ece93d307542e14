"""The manual's examples run, and the links in the top-level pages resolve.

The Python blocks of a page, and the `saddlecut` lines of its sh blocks, run in order in one directory. A comment on the
line above a block changes that:

    <!-- needs: integrations -->   run only by `make integrations`
    <!-- needs: gpu -->            or cluster, your files, time: only its syntax and options are checked
    <!-- prints -->                each line of this text block must be in what the block before it printed
"""

import re
import shlex
from itertools import takewhile
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from commands import run_command as run_command
from samples import generate_blobs

ROOT = Path(__file__).parents[1]
TOP_LEVEL_PAGES = [ROOT / "README.md", ROOT / "CONTRIBUTING.md"]
PAGES = [*TOP_LEVEL_PAGES, *sorted((ROOT / "docs").glob("*.md"))]
CODE_BLOCK_PATTERN = re.compile(r"(?:^<!-- ([^\n]*) -->\n)?^```(\w*)\n(.*?)^```", re.DOTALL | re.MULTILINE)
INTEGRATION_MARKER = "needs: integrations"
SYNTAX_ONLY_MARKERS = {f"needs: {reason}" for reason in ("gpu", "cluster", "your files", "time")}


def parse_code_blocks(page):
    return CODE_BLOCK_PATTERN.findall(page.read_text(encoding="utf-8"))


def generate_cases():
    for page in PAGES:
        if parse_code_blocks(page):
            yield pytest.param(page, False, id=page.name)
        if any(marker == INTEGRATION_MARKER for marker, *_ in parse_code_blocks(page)):
            yield pytest.param(page, True, id=f"{page.name} with integrations", marks=pytest.mark.integrations)


def parse_commands(script):
    """Yield the arguments of each line that starts with `saddlecut`, up to any pipe or redirection."""
    for line in script.replace("\\\n", " ").splitlines():
        if line.startswith("saddlecut "):
            yield list(takewhile(lambda word: word not in ("|", ">", "<"), shlex.split(line, comments=True)[1:]))


@pytest.fixture
def sample_files(tmp_path):
    """The files that the manual's commands assume to exist."""
    X, _ = generate_blobs(10 * np.eye(3) + 20, 100)
    table = pl.DataFrame(X * [1, 1000, 0.1], ["age", "income", "visits"]).with_columns(name=pl.lit("A. Customer"))
    for name in "customers", "new_customers", "points", "rows":
        table.write_csv(tmp_path / f"{name}.csv")
    np.save(tmp_path / "vectors.npy", generate_blobs(10 * np.eye(25), 20)[0])


@pytest.mark.parametrize(("page", "run_integrations"), list(generate_cases()))
@pytest.mark.usefixtures("sample_files")
def test_examples_run(page, run_integrations, run_command, capsys, monkeypatch):
    monkeypatch.setenv("MPLBACKEND", "agg")
    namespace = {"__name__": "__main__"}
    stdout = ""
    for marker, language, text in parse_code_blocks(page):
        assert marker in {"", "prints", INTEGRATION_MARKER, *SYNTAX_ONLY_MARKERS}
        can_run = marker not in SYNTAX_ONLY_MARKERS and (run_integrations or marker != INTEGRATION_MARKER)
        if marker == "prints":
            assert [line for line in text.splitlines() if line not in stdout] == [], stdout
        elif language == "python":
            code = compile(text, page.name, "exec")
            if can_run:
                exec(code, namespace)
            stdout = capsys.readouterr().out
        elif language == "sh":
            stdout = ""
            for arguments in parse_commands(text):
                status, output = run_command(*arguments) if can_run else run_command(*arguments, "--help")
                assert status == 0, arguments
                stdout += output


@pytest.mark.parametrize("page", TOP_LEVEL_PAGES, ids=lambda page: page.name)
def test_links_resolve(page):
    """`make docs` checks those inside the manual."""
    targets = re.findall(r"\]\(([^)#:]+)[)#]", page.read_text(encoding="utf-8"))
    assert [target for target in targets if not (page.parent / target).exists()] == []
