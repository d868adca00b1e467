"""`drillyard report`."""

import argparse

from drillyard.cli.wildcards import expand


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "runs", metavar="RUN", nargs="+", help="a run's folder such as results/ppo, or a folder of runs"
    )
    parser.add_argument(
        "-o", "--output", metavar="FILE", default="report.html", help="the page to write (default: %(default)s)"
    )


def run(arguments: argparse.Namespace) -> None:
    from drillyard.report import write_report

    print(f"Wrote {write_report(expand(arguments.runs), arguments.output).absolute()}")
