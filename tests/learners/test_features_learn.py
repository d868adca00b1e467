"""Each feature solves a small task that the same run without it does not."""

import pytest
from games import SCENES, record, score, train
from tasks import lock, mimic, mimic_expert, recall, sacrifice

pytestmark = pytest.mark.slow

PPO = {"batch_size": 128, "buffer_size": 512, "learning_rate": 0.003, "learning_rate_schedule": "constant"}
SAC = {"batch_size": 64, "learning_rate": 0.003, "steps_per_update": 8, "init_entcoef": 0.05}
SMALL = {"hidden_units": 32}


def behavior(max_steps, **settings):
    hyperparameters = SAC if settings.get("trainer_type") == "sac" else PPO
    common = {"trainer_type": "ppo", "hyperparameters": hyperparameters, "network_settings": SMALL}
    return common | {"max_steps": max_steps} | settings


@pytest.fixture
def learned(tmp_path):
    def model(scene, settings, **sections):
        return train(scene, {"behaviors": {"Task": settings}, **sections}, tmp_path, force=True).model("Task")

    return model


def test_sac_recalls_a_cue_only_with_memory(learned):
    plain, memory = behavior(8000, trainer_type="sac"), {"memory": {"sequence_length": 4, "memory_size": 16}}
    assert score(recall, learned(recall, plain | {"network_settings": SMALL | memory})) > 0.95
    assert score(recall, learned(recall, plain)) < 0.2


def test_an_agent_gives_its_life_for_its_group_only_with_poca(learned):
    assert score(sacrifice, learned(sacrifice, behavior(8000, trainer_type="poca"))) == pytest.approx(0.5)
    assert score(sacrifice, learned(sacrifice, behavior(8000))) == pytest.approx(0.05)


LOCK_STEPS = 60_000


def test_the_lock_stays_shut_for_the_games_reward_alone(learned):
    assert score(lock, learned(lock, behavior(LOCK_STEPS))) == 0


@pytest.mark.parametrize("signal", ["curiosity", "rnd"])
def test_the_lock_opens_with_an_intrinsic_reward(signal, learned):
    intrinsic = {"strength": 0.1, "gamma": 0.9, "learning_rate": 0.001, "network_settings": SMALL}
    settings = behavior(LOCK_STEPS, reward_signals={"extrinsic": {}, signal: intrinsic})
    assert score(lock, learned(lock, settings)) > 0.9


def test_the_lock_opens_by_lessons(learned):
    criteria = {"behavior": "Task", "threshold": 0.7, "min_lesson_length": 50}
    lessons = [{"value": length, "completion_criteria": criteria} for length in (2, 4, 6, 8)] + [{"value": 10}]
    model = learned(lock, behavior(LOCK_STEPS), environment_parameters={"length": {"curriculum": lessons}})
    assert score(lock, model) > 0.9


@pytest.mark.parametrize("algorithm", ["ppo", "sac"])
@pytest.mark.parametrize("feature", ["cloning", "gail", "vail", "nothing"])
def test_without_any_reward_only_demonstrations_teach(feature, algorithm, learned, tmp_path):
    demo = {"demo_path": record(mimic(paid=False), tmp_path / "expert.demo", mimic_expert, exchanges=150)}
    gail = demo | {"use_actions": True, "gamma": 0.5, "learning_rate": 0.003, "network_settings": SMALL}
    settings = {
        "cloning": {"behavioral_cloning": demo},
        "gail": {"reward_signals": {"gail": gail}},
        "vail": {"reward_signals": {"gail": gail | {"use_vail": True}}},
        "nothing": {},
    }[feature]
    steps = 30_000 if algorithm == "ppo" else 8000
    result = score(mimic(paid=True), learned(mimic(paid=False), behavior(steps, trainer_type=algorithm, **settings)))
    assert result < 0.3 if feature == "nothing" else result > 0.95


def test_a_self_play_policy_beats_its_early_snapshots(tmp_path):
    self_play = {"save_steps": 2000, "team_change": 5000, "swap_steps": 1000}
    settings = behavior(20_000, self_play=self_play, checkpoint_interval=2000, keep_checkpoints=0, summary_freq=2000)
    trained = train(SCENES["duel"], {"behaviors": {"Duel": settings}}, tmp_path)
    early = sorted((tmp_path / "run/Duel").glob("*.onnx"), key=lambda path: int(path.stem.partition("-")[2]))[:2]
    for snapshot in early:
        assert score(SCENES["duel"], trained.model("Duel"), snapshot, deterministic=False) > 0.6  # 80% of wins
    assert trained.curves["Duel"]["Self-play/ELO"][-1] > 1250
