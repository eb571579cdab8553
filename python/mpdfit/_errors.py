class EstimateError(ValueError):
    """The data have no estimate. The message names the cause and the way out."""


class FitWarning(UserWarning):
    """Some groups of a batch have no estimate. All the others were fitted."""
