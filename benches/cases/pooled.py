"""Linear regressions that share a learned prior."""

import warnings

import numpy as np
from timing import Race

from mpdfit.regression import LinearRegression, fit_groups

GROUPS, SIZE, LOOPED = 10_000, 10, 500
MEANS, SDS = np.array([1, 2, -1]), np.array([1, 0.5, 0.3])


def races():
    from gpboost import GPModel
    from statsmodels.api import MixedLM

    rng = np.random.default_rng(0)
    x, keys = rng.normal(size=(GROUPS * SIZE, 2)), np.arange(GROUPS).repeat(SIZE)
    design = np.c_[np.ones(len(x)), x]
    y = rng.normal((design * rng.normal(MEANS, SDS, (GROUPS, 3))[keys]).sum(1))

    def gpboost():
        model = GPModel(group_data=keys, group_rand_coef_data=x, ind_effect_group_rand_coef=[1, 1])
        return model.fit(y=y, X=design)

    def mixed_lm():
        rows = slice(LOOPED * SIZE)
        with warnings.catch_warnings(action="ignore"):
            return MixedLM(y[rows], design[rows], keys[rows], exog_re=design[rows]).fit(
                method="lbfgs"
            )

    def check(fit):
        """Against each group's posterior mean under the true prior."""
        rows, gaps = design.reshape(GROUPS, SIZE, 3), (y - design @ MEANS).reshape(GROUPS, SIZE, 1)
        best = MEANS + np.linalg.solve(rows.mT @ rows + np.diag(SDS**-2), rows.mT @ gaps)[..., 0]
        assert np.sqrt(np.mean((np.c_[fit.intercept, fit.coef] - best) ** 2)) < 0.01
        np.testing.assert_allclose(fit.prior.sd[:3], SDS, rtol=0.05)

    def ours():
        return fit_groups(LinearRegression(prior="learn"), x, y, by=keys, progress=False)

    title = "Pooled linear regressions, 1e4 groups of 10, two slopes"
    yield Race(title, 20, ours, {"GPBoost with random slopes": gpboost}, check, 3)
    peer = {"statsmodels MixedLM": mixed_lm}
    yield Race("The same", 20, ours, peer, check, 1, peer_share=LOOPED / GROUPS)
