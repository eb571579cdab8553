"""More coefficients than rows, without overfitting: python examples/polynomial.py [picture].

Twelve noisy points are fitted by polynomials of rising degree: once by least squares, and once by
distilling a Bayesian teacher, whose predictive gives the student as many rows as it needs.
"""

import sys

import numpy as np
from numpy.polynomial.legendre import legvander
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

import mpdfit as mpd
from mpdfit import gibbs
from mpdfit.regression import LinearRegression

NOISE = 0.2
rng = np.random.default_rng(0)
w, grid = rng.uniform(-1, 1, 12), np.linspace(-1, 1, 401)
x, truth = np.sin(3 * w) + rng.normal(0, NOISE, 12), np.sin(3 * grid)

# The teacher has degree 30, knows the noise, and believes that high degrees matter less.
prior = mpd.priors.Normal(0, 2 * 0.6 ** np.arange(31))
model = gibbs.Model(gibbs.Squared(), prior, intercept=False)
posterior = model.fit(legvander(w, 30), x, rate=0.5 / NOISE**2, rng=rng)
teacher = mpd.Teacher(
    {"theta": posterior.sample(4000, rng)},
    lambda draws, w, rng: rng.normal((legvander(w[:, 0], 30) * draws["theta"]).sum(axis=1), NOISE),
    lambda count, rng: rng.uniform(-1, 1, count),
)

print("Root mean squared error against the true curve\ndegree  least squares  distilled")
curves = {}
for degree in (1, 3, 5, 8, 11, 15, 20):
    powers = FunctionTransformer(lambda w, degree=degree: legvander(w[:, 0], degree)[:, 1:])
    student = mpd.distill(teacher, make_pipeline(powers, LinearRegression()), rng=rng).student
    # From degree 11 on, many polynomials pass through all points. This is the one of least norm.
    fitted = np.polyval(np.linalg.lstsq(np.vander(w, degree + 1), x)[0], grid)
    curves[degree] = fitted, student.predict(grid[:, None])
    errors = [np.sqrt(np.mean((curve - truth) ** 2)) for curve in curves[degree]]
    print(f"{degree:6} {errors[0]:14.3f} {errors[1]:10.3f}")

if len(sys.argv) > 1:
    import matplotlib.pyplot as plt

    figure, panels = plt.subplots(1, 3, figsize=(10, 3.3), sharey=True, layout="constrained")
    for degree, panel in zip((3, 11, 20), panels, strict=True):
        panel.plot(grid, truth, color="0.6", linestyle="--", label="truth")
        panel.plot(grid, curves[degree][0], color="C3", label="least squares")
        panel.plot(grid, curves[degree][1], color="C0", label="distilled")
        panel.plot(w, x, "k.")
        panel.set(title=f"degree {degree}", ylim=(-2.5, 2.5))
    panels[0].legend(frameon=False)
    figure.savefig(sys.argv[1], dpi=110)
