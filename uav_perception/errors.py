"""The errors a user can mend."""


class InputError(Exception):
    """Bad input. The message is one line that names the cause and the fix."""


class BrokenMessageError(InputError):
    """One unusable picture or report; the stream it came from may go on."""
