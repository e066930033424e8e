"""The one exception that users are shown without a traceback."""


class UserError(ValueError):
    """Input that cannot work. The message names the cause and the fix."""
