"""What starhull raises and warns. Every message names the cause and the remedy."""


class InputError(ValueError):
    """The data or an argument cannot be used as given."""


class ModelFileError(InputError):
    """A model cannot be written to, or read from, a model file."""


class StarhullWarning(UserWarning):
    """The job finished, but something in the result deserves a look."""
