"""A loss with a prior, and the ways to fit it."""

import copy
import itertools
import math
import numbers
import operator
from collections.abc import Iterator
from typing import Any, Literal

from mpdfit._control import Progress, draw_seed, fixed_rng, thread_count
from mpdfit._types import Column, Seed
from mpdfit.gibbs.losses import BaseLoss
from mpdfit.gibbs.posterior import Diagnostics, Posterior
from mpdfit.priors import Default, PriorLike

type Rate = float | Literal["calibrate", "information"]
type Method = Literal["auto", "rounds", "sample"]


class Model:
    """A loss with a prior. Its posterior has the density exp(-rate · Σ loss) · prior.

    Parameters
    ----------
    loss
        One of this module's losses.
    prior
        A `priors.Normal` on θ, with one mean and sd or one for each entry. None is a weak prior
        that follows the data's units. `Loss` also takes any prior of one number, or a list of them,
        and `LogLoss` a dict of them by parameter name.
    intercept
        Whether a linear predictor has one. It comes first in θ.

    Examples
    --------
    >>> from mpdfit import gibbs
    >>> model = gibbs.Model(gibbs.Squared())
    >>> model.fit([1, 2, 3, 4], [3.1, 4.9, 6.9, 9.1], rate=10).mean.round(1)
    array([1., 2.])
    """

    def __init__(self, loss: BaseLoss, prior: PriorLike = None, intercept: bool = True) -> None:
        if not isinstance(loss, BaseLoss):
            raise TypeError(
                f"loss must be one such as gibbs.Squared() or gibbs.Loss(…), not {loss!r}"
            )
        if isinstance(prior, str):
            raise ValueError(
                f"prior={prior!r} may leave the posterior not proper: use None for a weak prior"
            )
        self.loss, self.intercept = loss, bool(intercept)
        self.prior = None if isinstance(prior, Default) else copy.deepcopy(prior)

    def __repr__(self) -> str:
        prior = "" if self.prior is None else f", prior={self.prior!r}"
        return f"Model({self.loss!r}{prior}{'' if self.intercept else ', intercept=False'})"

    def fit(
        self,
        *data: object,
        rate: Rate = "calibrate",
        method: Method = "auto",
        weights: Column | None = None,
        rng: Seed = None,
        threads: int | None = None,
        progress: bool | None = None,
    ) -> Posterior:
        """The posterior. A row with a missing value is skipped and counted.

        Parameters
        ----------
        *data
            `X` and `y`, or `y` alone, for a loss of a linear predictor; otherwise whatever the loss
            takes.
        rate
            A positive number; `"calibrate"`, so that 95% intervals cover in the bootstrap; or
            `"information"`, a cheaper rule that is right on average over the coordinates.
        method
            `"rounds"`, a fast Gaussian approximation; `"sample"`, NUTS or SMC; or `"auto"`, which
            checks the rounds and samples where they fail.
        weights
            Frequencies: a weight of 3 equals three copies of the row.
        rng
            The seed, as `numpy.random.default_rng` takes it. By default it is fixed.
        threads
            By default, one for each core. The result does not depend on it.
        progress
            Whether to show a bar. By default, slow calls do in a terminal or notebook.

        Raises
        ------
        EstimateError
            If no rate can be chosen, or the posterior is not proper.
        """
        options: dict[str, Any] = {"rng": rng, "threads": threads, "progress": progress}
        return next(self.iterate(*data, rate=rate, method=method, weights=weights, **options))

    def iterate(
        self,
        *data: object,
        rate: Rate = "calibrate",
        steps: int | None = None,
        method: Method = "auto",
        weights: Column | None = None,
        rng: Seed = None,
        threads: int | None = None,
        progress: bool | None = None,
    ) -> Iterator[Posterior]:
        """Yields `steps` posteriors, or no end of them, each the prior of the next.

        Item k is the posterior at k times the rate against the original prior. It starts from item
        k - 1, but inherits none of its error. The means tend to the empirical risk minimiser.
        The other arguments are those of `fit`.

        Examples
        --------
        >>> from mpdfit import gibbs
        >>> steps = gibbs.Model(gibbs.Squared()).iterate([3.1, 4.9, 6.9, 9.1], rate=0.5, steps=4)
        >>> [round(float(step.sd[0]), 2) for step in steps]
        [0.5, 0.35, 0.29, 0.25]
        """
        _check_options(rate, method, steps)
        workers, seed = thread_count(threads), draw_seed(fixed_rng(rng))
        with Progress(workers, progress, "choosing the rate") as control:
            core, layout = self.loss._bind(data, weights, self.prior, self.intercept, control)
            chosen = core.choose(rate, seed, control) if isinstance(rate, str) else None
        unit, start = chosen or (float(rate), None)
        title, rule = repr(self.loss), rate if isinstance(rate, str) else "given"

        def posteriors() -> Iterator[Posterior]:
            warm = start
            for step in itertools.islice(itertools.count(1), steps):
                with Progress(workers, progress, "fitting") as control:
                    belief, risk, report, warm = core.fit(step * unit, method, warm, seed, control)
                diagnostics = Diagnostics(rule=rule, **report)
                yield Posterior(title, belief, layout, step * unit, risk, diagnostics)

        return posteriors()


def _check_options(rate: Any, method: str, steps: int | None) -> None:
    named = isinstance(rate, str) and rate in ("calibrate", "information")
    if not (named or (isinstance(rate, numbers.Real) and 0 < float(rate) < math.inf)):
        raise ValueError(
            f'rate must be a positive number, "calibrate" or "information", not {rate!r}'
        )
    if method not in ("auto", "rounds", "sample"):
        raise ValueError(f'method must be "auto", "rounds" or "sample", not {method!r}')
    if steps is not None and operator.index(steps) < 0:
        raise ValueError(f"steps must be None or a count, not {steps}")
