"""A large Bayesian classifier, distilled into small ones, with the cost of each prediction.

The tumours are those of the Breast Cancer Wisconsin (Diagnostic) data of Wolberg, Street and
Mangasarian (1995), as scikit-learn distributes them.
"""

import pickle
import timeit

from scipy.special import expit
from sklearn.datasets import load_breast_cancer
from sklearn.kernel_approximation import Nystroem
from sklearn.metrics import log_loss
from sklearn.model_selection import train_test_split
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.tree import DecisionTreeClassifier

import mpdfit as mpd
from mpdfit.regression import LogisticRegression

X, new_X, y, new_y = train_test_split(
    *load_breast_cancer(return_X_y=True), train_size=150, random_state=0
)

# The teacher averages over thousands of draws of a logistic model on 100 kernel features.
features = make_pipeline(StandardScaler(), Nystroem(gamma=0.005, random_state=0)).fit(X)
large = LogisticRegression().fit(features.transform(X), y)


def simulate(draws, w, rng):
    odds = draws["intercept"][:, 0] + (draws["coef"][:, 0] * features.transform(w)).sum(axis=1)
    return rng.binomial(1, expit(odds))


def future_rows(count, rng):
    """Training rows with a little noise, so that students also learn what lies between them."""
    return rng.choice(X, count) + 0.3 * X.std(axis=0) * rng.normal(size=(count, X.shape[1]))


def report(name, predict, model):
    seconds = min(timeit.repeat(lambda: predict(new_X), number=1, repeat=10))
    loss, size = log_loss(new_y, predict(new_X)), len(pickle.dumps(model)) / 1e3
    print(f"{name:28} {loss:8.3f} {1e6 * seconds / len(new_X):9.2f} {size:8.1f}")


teacher = mpd.Teacher(large.posterior_.sample(4000, 0), simulate, future_rows)
print(f"{'':28} log loss  µs a row       kB")
report("teacher", lambda X: large.predictive(features.transform(X)).mean, (features, large))
for name, small in [
    ("logistic", LogisticRegression()),
    ("depth-4 tree", DecisionTreeClassifier(max_depth=4)),
]:
    student = mpd.distill(teacher, small, max_rows=100_000, rng=0).student
    report(f"{name}, distilled", student.predict_proba, student)
tree = DecisionTreeClassifier(max_depth=4, random_state=0).fit(X, y)
report("depth-4 tree, on the data", tree.predict_proba, tree)
