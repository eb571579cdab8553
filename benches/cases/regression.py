"""Logistic estimates, and regressions by group."""

import warnings

import numpy as np
from cases.gibbs import correlated
from scipy.special import expit, rel_entr
from timing import Race

import mpdfit as mpd
from mpdfit.regression import LinearRegression, LogisticRegression, fit_groups

PRIOR, GROUPS, SIZE, LOOPED = mpd.priors.Normal(0, 2.5), 10**5, 30, 500


def newton(x, targets, precision, point):
    for _ in range(30):
        means = expit(x @ point)
        scaled = x * np.sqrt(means * (1 - means))[:, None]
        hessian = scaled.T @ scaled + precision * np.eye(len(point))
        step = np.linalg.solve(hessian, x.T @ (targets - means) - precision * point)
        point = point + step
        if np.abs(step).max() < 1e-6:
            break
    return point, hessian


def laplace_importance(x, y, count):
    """Weighted draws of the Laplace approximation, projected through soft labels."""
    mode, hessian = newton(x, y, 0.16, np.zeros(x.shape[1]))
    noise = np.random.default_rng(0).normal(size=(count, len(mode)))
    draws = mode + noise @ np.linalg.inv(np.linalg.cholesky(hessian))
    logs = draws @ ((y - 1) @ x) - 0.08 * (draws**2).sum(1) + 0.5 * (noise**2).sum(1)
    negated, targets = -draws.T.copy(), np.empty(len(y))
    for start in range(0, len(y), 128):
        odds = x[start : start + 128] @ negated
        logs -= np.log1p(np.exp(odds, out=odds), out=odds).sum(0)
    weights = np.exp(logs - logs.max())
    weights /= weights.sum()
    for start in range(0, len(y), 128):
        odds = x[start : start + 128] @ negated
        np.exp(odds, out=odds)
        odds += 1
        targets[start : start + 128] = np.reciprocal(odds, out=odds) @ weights
    return newton(x, targets, 0, weights @ draws)[0]


def logistic_races(n, p, count):
    rng = np.random.default_rng(0)
    design, f = correlated(n, p, rng)
    x, y = design[:, 1:].copy(), (rng.random(n) < expit(f)).astype(float)
    exact = expit(design @ laplace_importance(design, y, 50_000 if n < 10**4 else count))

    def fit(prior):
        return LogisticRegression(prior).fit(x, y)

    def check(limit):
        def within(model):
            assert rel_entr(np.c_[1 - exact, exact], model.predict_proba(x)).sum(1).mean() < limit

        return within

    peer = {"NumPy Laplace with importance sampling": lambda: laplace_importance(design, y, count)}
    yield Race(f"Logistic, n = {n:,}, p = {p}", 2, lambda: fit(PRIOR), peer, check(1e-4), 3)
    own = {"our fixed prior": lambda: fit(PRIOR)}
    yield Race("The same, default prior", 1 / 3, lambda: fit(None), own, check(p / n), 3)


def group_races():
    import statsmodels.api as sm

    rng = np.random.default_rng(0)
    x, keys = rng.normal(size=(GROUPS * SIZE, 3)), np.arange(GROUPS).repeat(SIZE)
    f = (x * rng.normal(0, 0.5, (GROUPS, 3))[keys]).sum(1)
    designs = np.c_[np.ones(len(x)), x].reshape(GROUPS, SIZE, 4)[:LOOPED]
    for kind, goal, y, loop in [
        (LinearRegression, 100, f + rng.normal(size=len(f)), lambda x, y: sm.OLS(y, x).fit()),
        (
            LogisticRegression,
            10,
            1.0 * (f > rng.logistic(size=len(f))),
            lambda x, y: sm.Logit(y, x).fit(disp=0),
        ),
    ]:

        def peer(y=y, loop=loop):
            with warnings.catch_warnings(action="ignore"):
                return [
                    loop(*group).params
                    for group in zip(designs, y.reshape(GROUPS, SIZE), strict=False)
                ]

        def check(fit, kind=kind, y=y):
            assert fit.ok.all()
            own = kind(PRIOR, tol=1e-5).fit(x[:SIZE], y[:SIZE])
            np.testing.assert_allclose(fit.coef[0], own.coef_.ravel(), atol=0.03)

        yield Race(
            f"1e5 times {kind.__name__}, n = 30, p = 4",
            goal,
            lambda kind=kind, y=y: fit_groups(kind(PRIOR), x, y, by=keys, progress=False),
            {"statsmodels loop": peer},
            check,
            1 if kind is LogisticRegression else 5,
            peer_share=LOOPED / GROUPS,
        )


def races():
    yield from logistic_races(1000, 20, 2000)
    yield from logistic_races(100_000, 50, 1000)
    yield from group_races()
