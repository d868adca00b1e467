"""The project's own configs, written again as people and Windows tools save them."""

import contextlib
import functools
import json
import re
from pathlib import Path

import pytest
import yaml
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from drillyard.config import dump_settings, load_settings
from drillyard.config.reference import TITLES
from drillyard.errors import ConfigError

ROOT = Path(__file__).parents[2]
CONFIGS = sorted([*ROOT.glob("src/drillyard/examples/**/*.yaml"), *ROOT.glob("benchmarks/race/configs/*.yaml")])
reuses_one_file = settings(suppress_health_check=[HealthCheck.function_scoped_fixture])


def values(pattern, change):
    return functools.partial(re.compile(rf"(?<=: )({pattern})$", re.M).sub, lambda match: change(match[1]))


REWRITES = {
    "underscores": values(r"\d+", lambda text: f"{int(text):_}"),
    "exponents": values(r"\d+0", lambda text: f"{text[:-1]}e1"),
    "capital exponents": values(r"0\.\d+", lambda text: f"{float(text):E}"),
    "points": values(r"\d+", lambda text: f"{text}.0"),
    "no leading zero": values(r"0\.\d+", lambda text: text[1:]),
    "quotes": values(r"[\d.]+|true|false", lambda text: f'"{text}"'),
    "yes and no": values("true|false", {"true": "yes", "false": "No"}.get),
    "on and off": values("true|false", {"true": "ON", "false": "off"}.get),
    "capitals": values("true|false", str.title),
    "wide indents": lambda text: re.sub(r"(?m)^ +", lambda match: match[0] * 2, text) if "- " not in text else text,
    "trailing spaces": lambda text: text.replace("\n", "  \n"),
    "comments": lambda text: text.replace("\n", " # größer: 学习\n"),
    "blank lines": lambda text: text.replace("\n", "\n\n"),
    "no last newline": str.rstrip,
}


@pytest.mark.parametrize("path", CONFIGS, ids=lambda path: path.stem)
def test_our_configs_mean_the_same_as_json_and_when_dumped(load, path):
    clean = load_settings(path)
    assert load(json.dumps(yaml.safe_load(path.read_bytes()), indent=2)) == clean
    assert load(dump_settings(clean)) == clean


@settings(reuses_one_file, max_examples=150)
@given(
    st.sampled_from(CONFIGS),
    st.lists(st.sampled_from(list(REWRITES)), max_size=4),
    st.sampled_from(["{}", "---\n{}", "{}\n...\n", "{}\n---\n", "%YAML 1.1\n---\n{}"]),
    st.sampled_from(["\n", "\r\n", "\r"]),
    st.sampled_from([("", "utf-8"), ("\ufeff", "utf-8"), ("\ufeff", "utf-16-le"), ("\ufeff", "utf-16-be")]),
)
def test_our_configs_mean_the_same_however_they_are_saved(load, path, rewrites, frame, newline, saving):
    text = path.read_text(encoding="utf-8")
    for name in rewrites:
        text = REWRITES[name](text)
    mark, encoding = saving
    assert load((mark + frame.format(text).replace("\n", newline)).encode(encoding)) == load_settings(path)


@pytest.mark.parametrize("name", ["007", "1.10", "1e3", "on", "No", "2024-01-02", "1_000", "0x1F"])
def test_a_name_stays_as_it_was_typed(load, name):
    settings = load(f"behaviors:\n  {name}: {{}}\ncheckpoint_settings:\n  run_id: {name}")
    assert (list(settings.behaviors), settings.checkpoint_settings.run_id) == ([name], name)


def test_anchors_and_merge_keys_work(load):
    settings = load("behaviors:\n  A: &a {max_steps: 1e5, time_horizon: 5}\n  B: {time_horizon: 6, <<: *a}\n  C: *a")
    assert [(each.max_steps, each.time_horizon) for each in settings.behaviors.values()] == [
        (1e5, 5),
        (1e5, 6),
        (1e5, 5),
    ]


@settings(reuses_one_file, max_examples=200)
@given(st.sampled_from(CONFIGS), st.data())
def test_a_damaged_file_loads_or_is_refused_plainly(load, path, data):
    content = bytearray(path.read_bytes())
    for _ in range(data.draw(st.integers(1, 4))):
        at = data.draw(st.integers(0, len(content)))
        content[at : at + data.draw(st.integers(0, 9))] = data.draw(st.text("\t\n -:?[]{}&*!|>'\"%\\#,0a\0")).encode()
    with contextlib.suppress(ConfigError):
        loaded = load(bytes(content))
        assert load(dump_settings(loaded)) == loaded


OLD_KEYS = ["trainer", "default", "thresholds", "parameters", "sampler-type", "sampler_type", "sampler_parameters"]
KEYS = st.sampled_from(sorted({key for section in TITLES for key in section.model_fields}) + OLD_KEYS)
TREES = st.recursive(
    st.sampled_from([None, "", "1", "0", "-1", "true", "sac", "uniform", 1e300]),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(KEYS, inner, max_size=3),
    max_leaves=6,
)


@settings(max_examples=100)
@given(st.sampled_from(CONFIGS), st.data())
def test_any_value_in_any_place_loads_or_is_refused_plainly(path, data):
    content = place = yaml.safe_load(dump_settings(load_settings(path)))
    while True:
        key = data.draw(st.sampled_from(list(place) if isinstance(place, dict) else range(len(place))))
        if not (place[key] and isinstance(place[key], dict | list) and data.draw(st.integers(0, 3))):
            break
        place = place[key]
    place[key] = data.draw(TREES)
    with contextlib.suppress(ConfigError):
        loaded = load_settings(content)
        assert load_settings(yaml.safe_load(dump_settings(loaded))) == loaded
