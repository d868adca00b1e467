"""Users' own encoders."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from drillyard.config import NetworkSettings, PluginSettings, plugins
from drillyard.errors import ConfigError
from drillyard.graphs.operators import UnsupportedError
from drillyard.graphs.program import Program, agree
from drillyard.names import suggestion
from drillyard.nets.layers import measured
from drillyard.specs import ObservationSpec

KINDS = {1: "all_vectors", 2: "all_entities", 3: "all_images"}  # by rank
TRIAL_ROWS = 3


class CustomEncoder(nn.Module):
    """A plug-in's module, [n, *shape] floats -> [n, size], tried at once for all that training will ask of it."""

    def __init__(self, sensor: ObservationSpec, chosen: PluginSettings, hidden_units: int) -> None:
        super().__init__()
        self.module = plugins.make("encoders", chosen.type, chosen.options, sensor, hidden_units)
        title = f"The encoder {chosen.type!r}, for the sensor {sensor.name!r} of shape {list(sensor.shape)},"
        if not isinstance(self.module, nn.Module):
            raise ConfigError(f"{title} must be a torch.nn.Module, but is {type(self.module).__name__}.")
        _freeze_as_buffers(self.module)
        try:
            self.size = self._try(torch.rand(TRIAL_ROWS, *sensor.shape), title)
        except UnsupportedError as error:
            raise ConfigError(f"{title} cannot be exported for Unity: it uses {error}. Write it without.") from error
        except ConfigError:
            raise
        except Exception as error:  # It is someone else's code, and can fail in any way.
            raise ConfigError(f"{title} fails on a batch: {error!r}. --debug shows where.") from error

    @torch.no_grad()
    def _try(self, obs: Tensor, title: str) -> int:
        """Returns the size of the encoding."""
        acting = self.module.eval()(obs)
        if not isinstance(acting, Tensor) or acting.ndim != 2 or len(acting) != len(obs):
            found = list(acting.shape) if isinstance(acting, Tensor) else type(acting).__name__
            raise ConfigError(f"{title} must return [{len(obs)}, any size] for {len(obs)} rows, but returns {found}.")
        measured(self.module, obs[:1])
        self._trace(obs, acting)
        # An update compares the chances that it computes with those that the policy acted on.
        if not torch.allclose(self.module.train()(obs), acting, atol=1e-5):
            raise ConfigError(
                f"{title} gives other results in training than in acting. Leave out dropout, and use LayerNorm in "
                "place of BatchNorm."
            )
        return acting.shape[1]

    def _trace(self, obs: Tensor, expected: Tensor) -> None:
        """Runs the traced module on another number of rows than it was traced with."""
        try:
            program = Program(lambda batch: [self.module(batch["obs"])], (), {"obs": obs.numpy()}, batched=True)
            results = program({"obs": obs[1:].numpy()})
        except UnsupportedError:
            raise
        except Exception as error:  # ONNX Runtime's errors share no narrower base.
            raise UnsupportedError(f"types or sizes that ONNX Runtime refuses ({error})") from error
        if not agree(results, [expected[1:]]):
            raise UnsupportedError("more than each row's own values")

    def forward(self, obs: Tensor) -> Tensor:
        encoding: Tensor = self.module(obs / 255 if obs.dtype == torch.uint8 else obs)
        return encoding


def _freeze_as_buffers(module: nn.Module) -> None:
    """Optimisers take every parameter, so those that must not learn become buffers, under the same names."""
    for part in module.modules():
        for name, parameter in list(part.named_parameters(recurse=False)):
            if not parameter.requires_grad:
                delattr(part, name)
                part.register_buffer(name, parameter.data)


def custom_encoders(sensors: Sequence[ObservationSpec], settings: NetworkSettings) -> dict[int, CustomEncoder]:
    """By the sensor's index. What is chosen for its name comes before what is chosen for its kind."""
    chosen, names = settings.encoders, [sensor.name for sensor in sensors]
    for key in chosen:
        if chosen[key] and key not in (known := [*names, *KINDS.values()]):
            raise ConfigError(
                f"network_settings.encoders has {key!r}, which is neither a sensor of this behavior nor a kind of "
                f"sensor. Use one of: {', '.join(filter(None, known))}.{suggestion(key, known)}"
            )
    return {
        index: CustomEncoder(sensor, encoder, settings.hidden_units)
        for index, sensor in enumerate(sensors)
        if (encoder := chosen.get(sensor.name, chosen.get(KINDS[len(sensor.shape)])))
    }
