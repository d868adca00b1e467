"""Our errors, under the names by which `mlagents_envs` scripts catch them."""

from drillyard.errors import DrillyardError, PlayerError, PlayerLostError, WireError
from drillyard.wire.side_channel import SideChannelError

UnityException = DrillyardError
UnityEnvironmentException = PlayerError
UnityCommunicatorStoppedException = PlayerLostError
UnityCommunicationException = UnityObservationException = WireError
UnitySideChannelException = SideChannelError


class UnityActionException(DrillyardError):
    """An action does not fit its behavior, or names a behavior or an agent that is not there."""


class UnknownAgentError(UnityActionException, IndexError):
    """An action is for an agent that did not ask for one. `mlagents_envs` raises an `IndexError` for this."""


class UnityWorkerInUseException(PlayerError):
    """The port that a player needs is taken."""


class UnityTimeOutException(PlayerError):
    """A player did not connect, or did not report, in time."""


class PlayerHungError(UnityTimeOutException, PlayerLostError):
    """A player that was running has stopped reporting."""


class NonFiniteError(WireError, RuntimeError):
    """A reward or observation is NaN or infinite. `mlagents_envs` raises a `RuntimeError` for this."""
