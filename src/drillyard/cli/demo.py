"""`drillyard demo info` and `drillyard demo record`."""

import argparse
import json

from drillyard.cli.evaluate import MODEL_HELP, add_play_flags, play_options
from drillyard.demos import demo_info


def configure(parser: argparse.ArgumentParser) -> None:
    actions = parser.add_subparsers(dest="action", metavar="ACTION", required=True)
    info = actions.add_parser("info", help="say what a .demo file holds")
    info.add_argument("file", metavar="FILE")
    info.add_argument("--json", action="store_true", help="print it as JSON")
    record = actions.add_parser("record", help="record a model's play, or a Python scene's heuristic")
    record.add_argument("model", metavar="MODEL", nargs="?", help=f"{MODEL_HELP}; without it, the heuristic plays")
    record.add_argument("-o", "--output", dest="file", metavar="FILE", required=True, help="the .demo file to write")
    record.add_argument("--behavior", metavar="NAME", help="which to record, if the game has several")
    record.add_argument("--force", dest="overwrite", action="store_true", help="replace the file if it exists")
    add_play_flags(record, episodes=10)
    record.set_defaults(json=False)


def run(arguments: argparse.Namespace) -> None:
    if arguments.action == "record":
        from drillyard.evaluation import record_demo

        options = {"behavior": arguments.behavior, "overwrite": arguments.overwrite, **play_options(arguments)}
        record_demo(arguments.file, arguments.model, **options)
    info = demo_info(arguments.file)
    if arguments.json:
        print(json.dumps(info, indent=2))
        return
    print(f"{arguments.file}: {info['behavior']}")
    print(f"steps:        {info['steps']:,}")
    print(f"episodes:     {info['episodes']:,}")
    print(f"reward sum:   {info['reward_sum']:g}")
    print(f"actions:      {info['continuous']} continuous, branches {info['branches']}")
    for sensor in info["observations"]:
        print(f"observation:  {sensor['name'] or 'unnamed'} {sensor['shape']}{' as PNG' * sensor['png']}")
