"""The one exception that reaches users as a sentence instead of a traceback."""


class UserError(Exception):
    """A usage or input error. Its message names the cause and the way out; the exit status is 2."""
