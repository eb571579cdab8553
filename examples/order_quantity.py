"""How much to order after eight days of demand, when a unit costs 1 and sells for 5.

The best order is known to be the predictive's 0.8 quantile, which `decide` has to find.
"""

import numpy as np

import mpdfit as mpd

COST, PRICE = 1, 5
demand = [13, 41, 22, 79, 30, 55, 18, 36]
fit = mpd.Gamma().fit(demand)


def profit(order, demand, _):
    return PRICE * np.minimum(order, demand) - COST * order


best = mpd.decide(fit, lambda _, order: order, profit, start=0, draws=10**6, rng=0)
print(f"best order {best.params:.2f}, expected profit {best.utility:.2f} ± {best.error:.2f}")
print(f"the predictive's quantile: {fit.predictive.ppf(1 - COST / PRICE):.2f}")
print(f"the maximum likelihood fit's: {mpd.Gamma().fit(demand, method='mle').ppf(0.8):.2f}")
