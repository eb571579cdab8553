"""Each continuous family's log likelihood in mpmath, where nothing underflows or cancels."""

import mpmath as mp
import numpy as np

DIGITS = 60


def located(log_density, below, above=None):
    """From the standard member's functions. Without `above`, it is symmetric."""
    above = above or (lambda z: below(-z))

    def member(loc, scale):
        return (
            lambda x: log_density((x - loc) / scale) - mp.log(scale),
            lambda x: below((x - loc) / scale),
            lambda x: above((x - loc) / scale),
        )

    return member


def of_logarithm(log_density, below, above):
    return (
        lambda x: log_density(mp.log(x)) - mp.log(x),
        lambda x: below(mp.log(x)),
        lambda x: above(mp.log(x)),
    )


def exp(x):
    """A double exponential could fill the memory, and is zero or infinite long before."""
    return mp.exp(max(min(x, 1e9), -1e300))


def normal_below(z):
    return mp.npdf(z) / -z if z < -1e30 else mp.ncdf(min(z, 100))


def student(df):
    def below(z):
        small = mp.betainc(df / 2, 0.5, 0, df / (df + z * z), regularized=True) / 2
        return small if z < 0 else 1 - small

    peak = -mp.log(mp.sqrt(df) * mp.beta(df / 2, 0.5))
    return located(lambda z: peak - (df + 1) / 2 * mp.log1p(z * z / df), below)


def gamma(shape, rate):
    return (
        lambda x: shape * mp.log(rate * x) - rate * x - mp.loggamma(shape) - mp.log(x),
        lambda x: mp.gammainc(shape, 0, rate * x, regularized=True),
        lambda x: mp.gammainc(shape, rate * x, regularized=True),
    )


def beta(a, b):
    def above(x):
        # The digits of a tiny x must survive in 1 - x.
        with mp.workdps(DIGITS - int(mp.log10(x))):
            return mp.betainc(b, a, 0, 1 - x, regularized=True)

    return (
        lambda x: (a - 1) * mp.log(x) + (b - 1) * mp.log1p(-x) - mp.log(mp.beta(a, b)),
        lambda x: mp.betainc(a, b, 0, x, regularized=True),
        above,
    )


normal = located(lambda z: -z * z / 2 - mp.log(2 * mp.pi) / 2, normal_below)
smallest = located(
    lambda z: z - exp(z), lambda z: -mp.expm1(-exp(min(z, 9))), lambda z: exp(-exp(z))
)
logistic = located(lambda z: -abs(z) - 2 * mp.log1p(exp(-abs(z))), lambda z: 1 / (1 + mp.exp(-z)))

# From the parameters to the log density and the two tails.
MEMBERS = {
    "Normal": normal,
    "LogNormal": lambda mu, sigma: of_logarithm(*normal(mu, sigma)),
    "Exponential": lambda rate: gamma(1, rate),
    "Gamma": gamma,
    "Beta": beta,
    "Weibull": lambda shape, scale: of_logarithm(*smallest(mp.log(scale), 1 / shape)),
    "LogLogistic": lambda shape, scale: of_logarithm(*logistic(mp.log(scale), 1 / shape)),
    "Gumbel": located(
        lambda z: -z - exp(-z), lambda z: exp(-exp(-z)), lambda z: -mp.expm1(-exp(min(-z, 9)))
    ),
    "Logistic": logistic,
    "Laplace": located(
        lambda z: -abs(z) - mp.log(2), lambda z: exp(z) / 2 if z < 0 else 1 - exp(-z) / 2
    ),
}


@mp.workdps(DIGITS)
def log_likelihood(family, params, x, upper=None):
    """Rows are exact where `upper` equals `x`, and open where an end is infinite."""
    name = type(family).__name__
    make = student(mp.mpf(family.df)) if name == "StudentT" else MEMBERS[name]
    log_density, below, above = make(*map(mp.mpf, params))

    def term(low, high):
        if low == high:
            return log_density(low)
        if mp.isinf(high) or mp.isinf(low):
            return mp.log(above(low) if mp.isinf(high) else below(high))
        if (mass := below(high)) < 0.5:
            return mp.log(mass - below(low))
        return mp.log(above(low) - above(high))

    rows = np.c_[x, x if upper is None else upper]
    return mp.fsum(term(mp.mpf(low), mp.mpf(high)) for low, high in rows.tolist())


def nearby(family, params, step):
    """Each parameter moved either way: a location by its scale, and all else by its own size."""
    for index, domain in enumerate(family._domains):
        for sign in (-1, 1):
            moved = list(params)
            moved[index] += sign * step * params[-1 if domain == "real" else index]
            yield moved


def assert_is_peak(family, params, x, upper=None, step=1e-4):
    params = list(params.values())
    height = log_likelihood(family, params, x, upper)
    gains = [log_likelihood(family, p, x, upper) - height for p in nearby(family, params, step)]
    assert max(gains) < 1e-11, params  # The Laplace has a flat top.
