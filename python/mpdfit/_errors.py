"""The error and the warning that users catch."""


class EstimateError(ValueError):
    """The data have no estimate. The message names the cause and the way out.

    Examples
    --------
    >>> import mpdfit as mpd
    >>> try:
    ...     mpd.Normal().fit([1.0, 2.0])
    ... except mpd.EstimateError as error:
    ...     print(str(error)[:25])
    no estimate: too few data
    """

    def __init__(self, *args: object) -> None:
        # A built-in exception has no signature to inherit.
        super().__init__(*args)


class FitWarning(UserWarning):
    """Some groups of a batch have no estimate. All the others were fitted.

    Examples
    --------
    >>> import warnings
    >>> import mpdfit as mpd
    >>> with warnings.catch_warnings(action="ignore", category=mpd.FitWarning):
    ...     fit = mpd.Poisson().fit([1, -2], by=["a", "b"])
    >>> fit.status.tolist()
    ['ok', 'outside_support']
    """

    def __init__(self, *args: object) -> None:
        super().__init__(*args)
