"""The quick check of one agent's action, against the full one."""

import numpy as np
import pytest

from drillyard.adapters.spaces import action_space, plain_check, to_actions
from drillyard.specs import ActionSpec

SCALARS = [-1, 0, 1, 2, 3, True, 0.5, np.int64(2), np.int64(3), np.nan, np.inf, 1e300]
ARRAYS = [np.array([a, b]) for a in SCALARS for b in SCALARS] + [np.zeros(shape, int) for shape in (0, 1, 3, (1, 2))]
FLOATS = [np.array([value, 0], np.float32) for value in (0.5, np.nan, np.inf)]


@pytest.mark.parametrize("spec", [ActionSpec(2, ()), ActionSpec(0, (3,)), ActionSpec(0, (3, 2)), ActionSpec(2, (3,))])
def test_only_valid_actions_are_plain(spec):
    is_plain = plain_check(spec)
    assert is_plain(action_space(spec).sample()) != bool(spec.continuous_size and spec.discrete_branches)
    for action in [None, "1", *SCALARS, *ARRAYS, *FLOATS]:
        if is_plain(action):
            checked = to_actions(spec, action, ())
            assert [*checked.continuous[0], *checked.discrete[0]] == np.ravel(action).tolist()
