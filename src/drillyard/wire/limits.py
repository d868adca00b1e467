"""The most that a player may send or declare. Each limit is far above real use, and is checked before it costs."""

MESSAGE_BYTES = 512 << 20  # one exchange as it travels
DECODED_BYTES = 1 << 30  # one exchange as arrays, with its PNGs unpacked
REPLY_BYTES = 4 << 20  # gRPC's default, which a Unity player never raises
RECORDS = 1_000_000  # agents' reports in one exchange
BEHAVIORS = 10_000
SENSORS = 1_000  # for one agent
OBSERVATION_VALUES = 1 << 24  # for one sensor: a 2048 x 2048 image of four channels
ACTIONS = 1 << 20  # continuous actions plus the choices of all branches
