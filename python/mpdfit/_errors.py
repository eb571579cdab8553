"""The error and the warning that users catch."""


class EstimateError(ValueError):
    """The data have no estimate. The message names the cause and the way out."""

    def __init__(self, *args: object) -> None:
        # A built-in exception has no signature to inherit.
        super().__init__(*args)


class FitWarning(UserWarning):
    """Some groups of a batch have no estimate. All the others were fitted."""

    def __init__(self, *args: object) -> None:
        super().__init__(*args)
