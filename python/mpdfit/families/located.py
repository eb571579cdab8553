"""The families with a `loc` and a `scale`. Their default prior is 1/scale."""

import numbers
from typing import Any

from mpdfit import priors
from mpdfit.families.scalar import REALS, ScalarFamily

# At the upper limit, the family is all but the Normal.
MIN_DF, MAX_DF = 0.5, 1e6


class LocatedFamily(ScalarFamily):
    _declared = {"loc": "real", "scale": "positive"}
    _support = REALS


class Gumbel(LocatedFamily):
    """The distribution of a maximum, with `loc` and `scale`. The default prior is 1/scale.

    Unless the scale is known, the posterior is trimmed to its 99% region before it is projected,
    since no estimate exists otherwise.

    See Also
    --------
    Family : What `prior` takes, known parameters, and `fit`.

    Examples
    --------
    >>> import mpdfit as mpd
    >>> fit = mpd.Gumbel().fit([9.1, 10.4, 9.8, 12.2, 10.0])
    >>> {name: round(value, 1) for name, value in fit.params.items()}
    {'loc': 9.7, 'scale': 1.3}
    """

    def _twin(self, stats: Any, loc: Any, scale: Any) -> Any:
        return stats.gumbel_r(loc=loc, scale=scale)


class Logistic(LocatedFamily):
    """The logistic distribution, with `loc` and `scale`. The default prior is 1/scale.

    See Also
    --------
    Family : What `prior` takes, known parameters, and `fit`.

    Examples
    --------
    >>> import mpdfit as mpd
    >>> fit = mpd.Logistic().fit([9.1, 10.4, 9.8, 11.2, 10.0])
    >>> {name: round(value, 1) for name, value in fit.params.items()}
    {'loc': 10.1, 'scale': 0.6}
    """

    def _twin(self, stats: Any, loc: Any, scale: Any) -> Any:
        return stats.logistic(loc=loc, scale=scale)


class Laplace(LocatedFamily):
    """The double exponential distribution, with `loc` and `scale`. The default prior is 1/scale.

    See Also
    --------
    Family : What `prior` takes, known parameters, and `fit`.

    Examples
    --------
    >>> import mpdfit as mpd
    >>> fit = mpd.Laplace().fit([9.1, 10.4, 9.8, 11.2, 10.0])
    >>> {name: round(value, 1) for name, value in fit.params.items()}
    {'loc': 10.1, 'scale': 0.9}
    """

    def _twin(self, stats: Any, loc: Any, scale: Any) -> Any:
        return stats.laplace(loc=loc, scale=scale)


class StudentT(LocatedFamily):
    """Student's t with a fixed `df`, and `loc` and `scale`. The default prior is 1/scale.

    Parameters
    ----------
    df
        The degrees of freedom, from 0.5 to 1,000,000.

    See Also
    --------
    Family : What `prior` takes, known parameters, and `fit`.

    Examples
    --------
    >>> import mpdfit as mpd
    >>> fit = mpd.StudentT(df=3).fit([9.1, 10.4, 9.8, 25.0, 10.0])
    >>> {name: round(value, 1) for name, value in fit.params.items()}
    {'loc': 10.2, 'scale': 3.0}
    """

    def __init__(self, df: float = 4, prior: priors.PriorLike = None, **known: float) -> None:
        if not (isinstance(df, numbers.Real) and MIN_DF <= df <= MAX_DF):
            raise ValueError(
                f"df must be from {MIN_DF} to {MAX_DF:g}, not {df!r}; beyond that, use Normal"
            )
        self.df: float = float(df)
        super().__init__(prior, **known)

    def _shown_arguments(self) -> list[str]:
        return [f"df={self.df:g}", *super()._shown_arguments()]

    def _state(self) -> dict[str, Any]:
        return super()._state() | {"df": self.df}

    def _restore(self, state: dict[str, Any]) -> None:
        super()._restore(state)
        self.df = float(state["df"])

    def _twin(self, stats: Any, loc: Any, scale: Any) -> Any:
        return stats.t(self.df, loc=loc, scale=scale)
