"""The one exception that reaches users as a message instead of a traceback."""


class UserError(Exception):
    """Something the user can put right. The message names the cause and the next step, in a line or two."""
