"""The benchmark command and the fuzzer, at a tiny size. Nothing here depends on how long anything took."""

import re
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[1]
FIGURE = re.compile(r"[-+]?\d[\d,]*(\.\d+)?(e-\d+)?%?")
SHAPES = {  # the rows and columns of each table
    "race": [(1, 7)],
    "shapes": [(1, 5)],
    "players": [(1, 4)],
    "sb3": [(4, 3)],
    "api": [(7, 3), (1, 2), (3, 8)],
    "environments": [(5, 2), (9, 6)],
    "files": [(2, 2), (1, 5), (1, 4), (1, 4), (1, 3)],
}


def python(*words):
    return subprocess.run([sys.executable, *words], cwd=ROOT, capture_output=True, text=True)


def benchmarks(*words):
    done = python("-m", "benchmarks", *words, "--quick", "--peer=")
    assert done.returncode == 0, done.stderr
    return done.stdout


def tables(markdown):
    """Returns each table's rows of cells, without its header."""
    found = []
    for header, rule, *rows in (block.splitlines() for block in markdown.split("\n\n") if block.startswith("|")):
        assert set(rule) == set("|-:") and {line.count("|") for line in (header, *rows)} == {rule.count("|")}
        found.append([[cell.strip() for cell in row.split("|")[1:-1]] for row in rows])
    return found


@pytest.mark.slow
def test_a_quick_run_prints_every_table_under_the_machine():
    machine, *sections = benchmarks(*SHAPES).split("\n## ")
    assert re.search(r"\d+ logical cores.*drillyard \d.*torch \d", machine)
    assert "ML-Agents" not in "".join(sections)
    found = {section.split()[0]: tables(section) for section in sections}
    assert {name: [(len(rows), len(rows[0])) for rows in own] for name, own in found.items()} == SHAPES
    for _, *cells in (row for own in found.values() for rows in own for row in rows):
        assert cells[0] and all(FIGURE.fullmatch(cell) for cell in cells if cell), cells


@pytest.mark.slow
def test_only_leaves_out_the_other_rows_and_their_tables():
    (rows,) = tables(benchmarks("api", "--only", "1* agent*, 8 floats"))
    assert [row[0] for row in rows] == ["1 agent, 8 floats", "12 agents, 8 floats"]


@pytest.mark.parametrize(
    ("words", "complaint"),
    [(["apo"], "there is no section 'apo'"), (["--peer", "docs"], "has no bin/mlagents-learn")],
)
def test_a_mistake_is_refused_before_anything_runs(words, complaint):
    done = python("-m", "benchmarks", *words)
    assert (done.returncode, done.stdout) == (2, "")
    assert complaint in done.stderr


@pytest.mark.slow
def test_the_fuzzer_gets_both_results_and_refusals_from_each_decoder():
    done = python("tests/fuzz.py", "wire", "side-channel", "png", "demo", "--inputs=300")
    assert done.returncode == 0, done.stdout + done.stderr
    assert done.stdout.count("'decoded'") == done.stdout.count("'refused'") == 4
