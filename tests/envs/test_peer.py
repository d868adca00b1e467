"""The real `mlagents_envs` and drillyard, given the same player, must see the same steps."""

import os
import pickle
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from players import free_port

pytestmark = pytest.mark.skipif("DRILLYARD_PEER" not in os.environ, reason="DRILLYARD_PEER is not set")

# Only the imports differ. The steps are saved as lists, since the two Pythons have different NumPys.
SCRIPT = """
import pickle, sys
import numpy as np
np.random.seed(0)
env, seen = UnityEnvironment(sys.argv[1], base_port=int(sys.argv[2]), seed=1, timeout_wait=30), []
for _ in range(8):
    env.step()
    for name, spec in sorted(env.behavior_specs.items()):
        decisions, endings = env.get_steps(name)
        seen += [sensor.shape for sensor in spec.observation_specs]
        for steps in decisions, endings:
            seen += [steps.agent_id, steps.reward, steps.group_id, steps.group_reward, *steps.obs]
            seen += [steps[agent].reward for agent in steps]
        seen += [endings.interrupted, *(decisions.action_mask if len(decisions) else ())]
        env.set_actions(name, spec.action_spec.random_action(len(decisions)))
env.close()
pickle.dump([np.asarray(each).tolist() for each in seen], open(sys.argv[3], "wb"))
"""

# A player made of our encoders, which plays back a recording.
PLAYER = """#!{python}
import sys
sys.path.insert(0, {tests!r})
from wire_samples import Client, read_capture
from drillyard.wire.messages import *
from drillyard.wire.observations import ImageLayout
call = Client(sys.argv[-1]).call
decoder, encoder = ExchangeDecoder(ImageLayout.of_package("3.0.0")), ExchangeEncoder()
assert decode_trainer_hello(call(encode_player_hello())).seed == 1
assert decode_reply(call(READY), {{}}).reset
for request in read_capture({capture!r})[0][2:]:
    if decode_reply(call(encoder.encode(decoder.decode(request), decoder.specs)), decoder.specs) is None:
        break
"""


@pytest.mark.skipif(sys.platform != "linux", reason="mlagents_envs can launch a script only on Linux")
@pytest.mark.parametrize("capture", ["3.0.0-squads.bin", "3.0.0-visual-png.bin"])
def test_a_script_changes_only_its_imports(tmp_path, capture):
    build = tmp_path / "game"
    build.write_text(PLAYER.format(python=sys.executable, tests=str(Path(__file__).parents[1]), capture=capture))
    build.chmod(0o755)
    peer = Path(os.environ["DRILLYARD_PEER"], "bin", "python")
    seen = []
    for python, module in (peer, "mlagents_envs.environment"), (sys.executable, "drillyard.envs"):
        source, output = f"from {module} import UnityEnvironment{SCRIPT}", tmp_path / module
        subprocess.run([python, "-c", source, build, str(free_port()), output], check=True)
        seen.append(pickle.loads(output.read_bytes()))
    for theirs, ours in zip(*seen, strict=True):
        assert np.shape(ours) == np.shape(theirs)
        np.testing.assert_allclose(ours, theirs, atol=1e-6)
