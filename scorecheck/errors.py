"""The one exception that means "the call was wrong or the tool could not run" (exit code 2)."""


class ScorecheckError(Exception):
    """Bad input or a missing requirement. The message names the cause and is shown without a traceback."""
