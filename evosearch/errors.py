"""The exceptions that users are shown without a traceback."""


class UserError(ValueError):
    """Input that cannot work. The message names the cause and the fix."""


class MachineError(UserError):
    """No fault of the settings: the same command goes on once the cause is gone."""


MACHINE_FAULTS = (MachineError, MemoryError, OSError)
