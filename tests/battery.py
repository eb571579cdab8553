"""One row for each family. `test_battery.py` and `test_properties.py` run over them all."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace

import numpy as np
from scipy import special, stats

import mpdfit as mpd
from mpdfit import priors


@dataclass
class Case:
    name: str
    family: mpd.Family
    # (rng, shape) -> data.
    draw: Callable
    # The same distribution in SciPy, from the parameters by name.
    oracle: Callable
    extras: dict = field(default_factory=dict)
    # (params, factor) -> the parameters for data times that factor.
    rescale: Callable | None = None
    # For an exponential family, the statistics of each row, and θ from the parameters.
    statistics: Callable | None = None
    theta: Callable | None = None
    discrete: bool = False
    vector: bool = False
    # "closed" form, "quadrature" or "sampling".
    engine: str = "closed"

    def tolerance(self, closed):
        """Quadrature promises 1e-3, and sampling 1e-4 nats, which is about 2% of a parameter."""
        return {"closed": closed, "quadrature": 1e-3, "sampling": 0.03}[self.engine]

    @property
    def trimmed(self):
        return isinstance(self.family, mpd.Weibull | mpd.Gumbel)

    def fit(self, x, **options):
        return self.family.fit(x, **self.extras, **options)

    def sample(self, size=12, seed=0):
        return self.draw(np.random.default_rng(seed), size)

    def log_density(self, params, x):
        law = self.oracle(**params)
        x = np.transpose(x) if self.name.startswith("Dirichlet") else x
        return law.logpmf(x) if self.discrete else law.logpdf(x)


def normal_theta(mean, sd):
    return np.array([0.5, -mean]) / sd**2


def multivariate_theta(mean, cov):
    precision = np.linalg.inv(cov)
    halved = precision - np.diag(np.diag(precision)) / 2
    return np.r_[halved[np.triu_indices(len(mean))], -precision @ mean]


def column(x):
    return np.asarray(x, dtype=float)[:, None]


def located(name, family, law):
    return Case(
        name,
        family,
        lambda rng, shape: law(loc=3, scale=2).rvs(shape, rng),
        law,
        rescale=lambda p, c: {"loc": c * p["loc"], "scale": c * p["scale"]},
        engine="quadrature",
    )


CASES = [
    Case(
        "Normal",
        mpd.Normal(),
        lambda rng, shape: rng.normal(3, 2, shape),
        lambda mean, sd: stats.norm(mean, sd),
        rescale=lambda p, c: {"mean": c * p["mean"], "sd": c * p["sd"]},
        statistics=lambda x: np.c_[x**2, x],
        theta=normal_theta,
    ),
    Case(
        "LogNormal",
        mpd.LogNormal(),
        lambda rng, shape: rng.lognormal(1, 0.5, shape),
        lambda mu, sigma: stats.lognorm(sigma, scale=np.exp(mu)),
        rescale=lambda p, c: {"mu": p["mu"] + np.log(c), "sigma": p["sigma"]},
        statistics=lambda x: np.c_[np.log(x) ** 2, np.log(x)],
        theta=lambda mu, sigma: normal_theta(mu, sigma),
    ),
    Case(
        "Exponential",
        mpd.Exponential(),
        lambda rng, shape: rng.exponential(3, shape),
        lambda rate: stats.expon(scale=1 / rate),
        rescale=lambda p, c: {"rate": p["rate"] / c},
        statistics=column,
        theta=lambda rate: [rate],
    ),
    Case(
        "Gamma",
        mpd.Gamma(),
        lambda rng, shape: rng.gamma(2, 3, shape),
        lambda shape, rate: stats.gamma(shape, scale=1 / rate),
        rescale=lambda p, c: {"shape": p["shape"], "rate": p["rate"] / c},
        statistics=lambda x: np.c_[np.log(x), x],
        theta=lambda shape, rate: [-shape, rate],
    ),
    Case(
        "Poisson",
        mpd.Poisson(),
        lambda rng, shape: rng.poisson(4, shape),
        lambda rate: stats.poisson(rate),
        statistics=column,
        theta=lambda rate: [-np.log(rate)],
        discrete=True,
    ),
    Case(
        "Bernoulli",
        mpd.Bernoulli(),
        lambda rng, shape: rng.binomial(1, 0.4, shape),
        lambda p: stats.bernoulli(p),
        statistics=column,
        theta=lambda p: [-special.logit(p)],
        discrete=True,
    ),
    Case(
        "Binomial",
        mpd.Binomial(),
        lambda rng, shape: rng.binomial(9, 0.3, shape),
        lambda p: stats.binom(9, p),
        extras={"trials": 9},
        statistics=lambda x: column(x) / 9,
        theta=lambda p: [-special.logit(p)],
        discrete=True,
    ),
    Case(
        "Geometric",
        mpd.Geometric(),
        lambda rng, shape: rng.geometric(0.3, shape) - 1,
        lambda p: stats.geom(p, loc=-1),
        statistics=column,
        theta=lambda p: [-np.log1p(-p)],
        discrete=True,
    ),
    Case(
        "Categorical",
        mpd.Categorical([0, 1, 2]),
        lambda rng, shape: rng.choice(3, shape, p=[0.3, 0.4, 0.3]),
        lambda p: stats.rv_discrete(values=([0, 1, 2], p / np.sum(p))),
        statistics=lambda x: np.c_[x == 0, x == 1].astype(float),
        theta=lambda p: np.log(p[-1] / p[:-1]),
        discrete=True,
    ),
    Case(
        "MultivariateNormal",
        mpd.MultivariateNormal(),
        lambda rng, shape: rng.multivariate_normal([1, -2], [[2, 1], [1, 3]], shape),
        lambda mean, cov: stats.multivariate_normal(mean, (cov + cov.T) / 2),
        rescale=lambda p, c: {"mean": c * p["mean"], "cov": c * c * p["cov"]},
        statistics=lambda x: np.c_[x[:, 0] ** 2, x[:, 0] * x[:, 1], x[:, 1] ** 2, x],
        theta=multivariate_theta,
        vector=True,
    ),
    Case(
        "Beta",
        mpd.Beta(),
        lambda rng, shape: rng.beta(3, 6, shape),
        lambda a, b: stats.beta(a, b),
        statistics=lambda x: np.c_[np.log(x), np.log1p(-x)],
        theta=lambda a, b: [-a, -b],
        engine="quadrature",
    ),
    Case(
        "VonMises",
        mpd.VonMises(),
        lambda rng, shape: rng.vonmises(1, 6, shape),
        lambda mu, kappa: stats.vonmises(kappa, mu),
        statistics=lambda x: np.c_[np.cos(x), np.sin(x)],
        theta=lambda mu, kappa: [-kappa * np.cos(mu), -kappa * np.sin(mu)],
        engine="quadrature",
    ),
    Case(
        "Weibull",
        mpd.Weibull(),
        lambda rng, shape: 3 * rng.weibull(1.5, shape),
        lambda shape, scale: stats.weibull_min(shape, scale=scale),
        rescale=lambda p, c: {"shape": p["shape"], "scale": c * p["scale"]},
        engine="quadrature",
    ),
    Case(
        "LogLogistic",
        mpd.LogLogistic(),
        lambda rng, shape: stats.fisk(3, scale=2).rvs(shape, rng),
        lambda shape, scale: stats.fisk(shape, scale=scale),
        rescale=lambda p, c: {"shape": p["shape"], "scale": c * p["scale"]},
        engine="quadrature",
    ),
    located("Gumbel", mpd.Gumbel(), stats.gumbel_r),
    located("Logistic", mpd.Logistic(), stats.logistic),
    located("Laplace", mpd.Laplace(), stats.laplace),
    located("StudentT", mpd.StudentT(), lambda loc, scale: stats.t(4, loc, scale)),
    located("StudentT, df 2.5", mpd.StudentT(2.5), lambda loc, scale: stats.t(2.5, loc, scale)),
    Case(
        "NegativeBinomial",
        mpd.NegativeBinomial(),
        lambda rng, shape: rng.negative_binomial(2, 0.1, shape),
        lambda mean, dispersion: stats.nbinom(1 / dispersion, 1 / (1 + dispersion * mean)),
        discrete=True,
        engine="quadrature",
    ),
    Case(
        "Dirichlet",
        mpd.Dirichlet(),
        lambda rng, shape: rng.dirichlet([2, 3, 6], shape),
        lambda alpha: stats.dirichlet(alpha),
        statistics=np.log,
        theta=lambda alpha: -alpha,
        vector=True,
        engine="sampling",
    ),
    Case(
        "ExponentialFamily",
        mpd.ExponentialFamily(lambda x: np.c_[np.log(x), x], (0, np.inf), lambda x: 1 / x),
        lambda rng, shape: rng.gamma(3, 2, shape),
        lambda theta: stats.gamma(-theta[..., 0], scale=1 / theta[..., 1]),
        statistics=lambda x: np.c_[np.log(x), x],
        theta=lambda theta: theta,
        engine="sampling",
    ),
]
BY_NAME = {case.name: case for case in CASES}


def with_prior(name, engine="quadrature", **prior):
    case = BY_NAME[name]
    return replace(
        case,
        name=f"{name}, own prior",
        family=type(case.family)(prior=prior),
        rescale=None,
        engine=engine,
    )


CASES += [
    with_prior("Normal", mean=priors.Normal(1, 2), sd=priors.HalfNormal(3)),
    with_prior("LogNormal", mu=priors.Normal(0, 1)),
    with_prior("Exponential", rate=priors.LogNormal(-1, 1)),
    with_prior("Gamma", shape=priors.Gamma(2, 1), rate=priors.InverseGamma(3, 1)),
    with_prior("Poisson", rate=priors.Normal(3, 2)),
    with_prior("Binomial", p=priors.Normal(0.5, 0.2)),
    with_prior("Geometric", p=priors.LogNormal(-1, 0.5)),
    with_prior("Beta", a=priors.Gamma(2, 1)),
    with_prior("VonMises", mu=priors.VonMises(0, 2), kappa=priors.Gamma(2, 0.5)),
    with_prior("Weibull", shape=priors.LogNormal(0, 0.5), scale=priors.Gamma(2, 1)),
    with_prior("NegativeBinomial", dispersion=priors.Gamma(2, 4)),
    with_prior("Dirichlet", "sampling", alpha=priors.Gamma(2, 0.5)),
    with_prior(
        "MultivariateNormal",
        "sampling",
        mean=priors.Normal([0, -1], 1),
        cov=priors.InverseWishart(5, np.eye(2)),
    ),
]


def assert_same(params, expected, rtol=1e-9):
    assert params.keys() == expected.keys()
    for name, value in expected.items():
        np.testing.assert_allclose(params[name], value, rtol=rtol, err_msg=name)
