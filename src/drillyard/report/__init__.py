"""One HTML page about one or more runs. Nothing here needs torch."""

from collections.abc import Iterable
from importlib.util import find_spec
from pathlib import Path

from drillyard.errors import RunError
from drillyard.report.runs import read_runs

__all__ = ["write_report"]


def write_report(runs: Iterable[str | Path], output: str | Path = "report.html") -> Path:
    """Each of `runs` is a run's folder, or a folder of runs. They are only read, so they may still be training."""
    for library in "matplotlib", "jinja2":
        if find_spec(library) is None:
            raise RunError(f'A report needs {library}. Get it with: pip install "drillyard[report]"')
    from drillyard.report.page import render

    output = Path(output)
    if output.suffix.lower() not in (".html", ".htm"):  # So that a slip cannot replace a model or a configuration.
        raise RunError(f"The report is a web page, but {output} does not end in .html. Try -o report.html.")
    page = render(read_runs(map(Path, runs)))
    try:
        output.parent.mkdir(parents=True, exist_ok=True)
        output.write_bytes(page.encode(errors="replace"))
    except OSError as error:
        raise RunError(f"Cannot write {output}: {error.strerror}. Choose another file with -o.") from error
    return output
