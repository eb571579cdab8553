"""How food expenditure rises with income, at three quantiles: python examples/engel.py [picture].

The 235 Belgian households are Ernst Engel's (1857), as Koenker and Bassett (1982) published them
and statsmodels distributes them.
"""

import sys

from statsmodels.datasets import engel

from mpdfit import gibbs

households = engel.load_pandas().data
income, food = households[["income"]], households["foodexp"]

for tau in (0.1, 0.5, 0.9):
    print(gibbs.Model(gibbs.Pinball(tau)).fit(income, food, rng=0), end="\n\n")

steps = list(
    gibbs.Model(gibbs.Pinball(0.9)).iterate(income, food, rate=0.005, steps=200, method="rounds")
)
print("Each posterior as the next one's prior:")
for post in (steps[0], steps[9], steps[-1]):
    print(
        f"rate {post.rate:5.3f}: slope {post.mean[1]:.4f} ± {post.sd[1]:.4f}, risk {post.risk:.4f}"
    )

if len(sys.argv) > 1:
    gibbs.plot_iteration(steps).savefig(sys.argv[1], dpi=110)
