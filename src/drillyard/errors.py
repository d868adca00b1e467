"""Faults that a user can fix. The command line prints their messages without a traceback."""


class DrillyardError(Exception):
    """A fault whose message names the cause and the fix."""


class ConfigError(DrillyardError):
    """A configuration file or flag is wrong."""


class WireError(DrillyardError):
    """A player sent something that breaks the protocol."""


class PlayerError(DrillyardError):
    """A player could not be found, started or reached."""


class PlayerLostError(PlayerError):
    """A player that was connected has crashed, hung or quit."""


class SceneError(DrillyardError):
    """A scene written in Python cannot be loaded, or has misused the SDK."""


class DemoError(DrillyardError):
    """A demonstration cannot be read, or does not fit its behavior."""


class ModelError(DrillyardError):
    """A model cannot be read or exported, or does not fit its behavior."""


class RunError(DrillyardError):
    """A run cannot start, go on or be saved."""
