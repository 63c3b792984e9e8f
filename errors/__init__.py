"""The one exception that every package raises for input that the user can mend."""


class InputError(ValueError):
    """Bad input. The message names the item, the numbers and the remedy; the command line exits with status 2."""
