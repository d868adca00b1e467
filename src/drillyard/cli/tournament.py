"""`drillyard tournament`."""

import argparse
from collections.abc import Sequence
from typing import TYPE_CHECKING

from drillyard.cli.evaluate import MODEL_HELP, add_game_flags, play_options, print_result
from drillyard.cli.wildcards import expand

if TYPE_CHECKING:
    from drillyard.evaluation.tournament import Tally, Tournament


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("models", metavar="MODEL", nargs="+", help=f"{MODEL_HELP}; two or more")
    parser.add_argument(
        "--games", metavar="N", type=int, default=100, help="for each pair, half on each side (default: %(default)s)"
    )
    parser.add_argument("--json", action="store_true", help="print the result as JSON")
    add_game_flags(parser)


def run(arguments: argparse.Namespace) -> None:
    from drillyard.evaluation.tournament import tournament

    models, options = expand(arguments.models), play_options(arguments)
    print_result(lambda: tournament(models, games=arguments.games, **options), _describe, arguments.json)


def _describe(result: "Tournament") -> str:
    ratings = [[r.model, f"{r.rating:.0f}", "{:.0f} to {:.0f}".format(*r.interval)] for r in result.ratings]
    pairs = [[p.model, p.opponent, *_rates(p), "{:.0%} to {:.0%}".format(*p.win_interval)] for p in result.pairs]
    won, drew, lost = _rates(result.first_team)
    return "\n\n".join(
        [
            _table([["Model", "Rating", "95% interval"], *ratings], names=1),
            _table([["Model", "Opponent", "Won", "Drawn", "Lost", "Won, 95% interval"], *pairs], names=2),
            f"{result.games} games a pair, half on each side, with seed {result.seed}.\n"
            f"Whoever played it, team {result.teams[0]} won {won}, drew {drew} and lost {lost}.",
        ]
    )


def _rates(tally: "Tally") -> list[str]:
    counts = tally.wins, tally.draws, tally.losses
    return [f"{count / sum(counts):.1%}" for count in counts]


def _table(rows: Sequence[Sequence[str]], names: int) -> str:
    """The first `names` columns are set to the left, and the others to the right."""
    formats = [
        f"{'<' if i < names else '>'}{max(map(len, column))}" for i, column in enumerate(zip(*rows, strict=True))
    ]
    return "\n".join("  ".join(map(format, row, formats)) for row in rows)
