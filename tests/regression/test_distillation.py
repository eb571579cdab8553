"""Students, selection and decisions."""

import numpy as np
import pandas as pd
import pytest
from scipy import special, stats
from sklearn.feature_selection import SelectKBest
from sklearn.linear_model import QuantileRegressor, Ridge
from sklearn.mixture import GaussianMixture
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import PolynomialFeatures, StandardScaler
from sklearn.svm import LinearSVC
from sklearn.tree import DecisionTreeClassifier

import mpdfit as mpd
from mpdfit import gibbs
from mpdfit.regression import LinearRegression, LogisticRegression, PoissonRegression

RNG = np.random.default_rng(0)
X = RNG.normal(size=(250, 8))
F = X[:, [5, 2, 7]] @ [1.5, -1, 0.7]
RESPONSES = {
    "linear": (LinearRegression, F + RNG.normal(size=250)),
    "logistic": (LogisticRegression, np.where(RNG.logistic(size=250) < 1.5 * F, "yes", "no")),
    "three classes": (
        LogisticRegression,
        (np.outer(F, [-1, 0, 1]) + RNG.gumbel(size=(250, 3))).argmax(1),
    ),
    "poisson": (PoissonRegression, RNG.poisson(np.exp(F / 2))),
}
DEMAND = np.array([13.0, 41, 22, 79, 30, 55, 18, 36])


def fitted(name, rows=250):
    kind, y = RESPONSES[name]
    return kind().fit(X[:rows], y[:rows])


@pytest.mark.parametrize("name", RESPONSES)
def test_a_regression_is_its_own_student(name):
    teacher = fitted(name, 60)
    result = mpd.distill(teacher, type(teacher)(), tol=1e-4, rng=0)
    assert (result.soft, result.metric) == (True, "KL divergence")
    np.testing.assert_allclose(result.student.coef_, teacher.coef_, atol=0.01)
    assert getattr(result.student, "sd_", 1) == pytest.approx(getattr(teacher, "sd_", 1), rel=0.003)
    assert -3 * result.error < result.discrepancy < 0.05


@pytest.mark.parametrize("family", [mpd.Normal(), mpd.Gamma(), mpd.Poisson()], ids=repr)
def test_a_family_is_its_own_student(family):
    teacher = family.fit(DEMAND)
    result, draws = mpd.distill(teacher, family, rng=0), teacher.predictive.sample(400_000, 1)
    assert np.mean(teacher.logpdf(draws) - result.student.logpdf(draws)) < 1e-3
    assert result.discrepancy == pytest.approx(teacher.discrepancy, abs=4 * result.error + 1e-3)


def test_a_gibbs_log_loss_teaches():
    post = gibbs.Model(gibbs.LogLoss(mpd.Poisson())).fit(DEMAND, rate=1, rng=0)
    assert mpd.distill(post, mpd.Poisson(), rng=0).student.params["rate"] == pytest.approx(
        DEMAND.mean(), abs=0.4
    )


def test_a_gibbs_quantile_teaches_its_own_quantile():
    post = gibbs.Model(gibbs.Pinball(0.9)).fit(X[:, [5]], RESPONSES["linear"][1])
    best = mpd.decide(
        post, lambda w, p: p[0] + p[1] * w[:, 0], lambda a, x, w: 10 * np.minimum(a, x) - a, [0, 0]
    )
    np.testing.assert_array_less(np.abs(best.params - post.mean), post.sd)


@pytest.mark.parametrize("loss", [gibbs.Logistic(), gibbs.Hinge()], ids=repr)
def test_a_gibbs_classifier_teaches_its_labels_and_its_error_rate(loss):
    frame, labels = pd.DataFrame(X[:, [5, 2]], columns=["a", "b"]), RESPONSES["logistic"][1]
    post = gibbs.Model(loss).fit(frame, labels)
    result = mpd.distill(post, LinearSVC(), max_rows=8000)
    assert np.mean(result.student.predict(frame) == post.predict(frame)) > 0.95
    errors = np.mean(post.predict(frame) != labels)
    assert (result.metric, result.discrepancy) == ("error rate", pytest.approx(errors, abs=0.04))


def test_a_family_student_keeps_labels_trials_and_components():
    rare = mpd.Categorical(["a", "b", "c"]).fit(["a", "b"], weights=10**6)
    assert -12 < mpd.distill(rare, mpd.Categorical()).student.logpdf("c") < -8
    shares = mpd.Binomial().fit([1, 3, 2], trials=[10, 10, 10])
    assert mpd.distill(shares, mpd.Binomial()).student.ppf(0.5) == 2
    pairs = mpd.MultivariateNormal().fit(pd.DataFrame(X[:, :2], columns=["a", "b"]))
    assert "cov[a, b]" in mpd.distill(pairs, mpd.MultivariateNormal()).student.to_frame()


def test_a_density_has_no_divergence_from_probabilities():
    assert mpd.distill(mpd.Poisson().fit([0, 1, 2]), mpd.Normal()).metric == "log loss"


@pytest.mark.parametrize("last", [LogisticRegression(), DecisionTreeClassifier(max_depth=2)])
def test_a_pipelines_earlier_steps_see_the_response(last):
    result = mpd.distill(fitted("logistic"), make_pipeline(SelectKBest(k=3), last), max_rows=2000)
    assert (result.soft, result.student[0].get_support(True).tolist()) == (True, [2, 5, 7])


def test_draws_may_be_a_frame_and_responses_a_column():
    teacher = mpd.Teacher(
        pd.DataFrame({"a": [2.0]}),
        lambda draws, w, rng: rng.normal(draws["a"][:, None] * w),
        pd.DataFrame(X[:, :1]),
    )
    student = mpd.distill(teacher, Ridge()).student
    assert student.predict(pd.DataFrame([[1.0]])) == pytest.approx([2], abs=0.05)


def test_tol_sets_the_rows_under_the_cap():
    teacher = mpd.Normal().fit(X[:, 0])
    loose, tight, capped = (
        mpd.distill(teacher, mpd.Normal(), tol=tol, max_rows=300_000, rng=0)
        for tol in (1e-2, 5e-5, 1e-7)
    )
    assert loose.rows < tight.rows < capped.rows == 300_000
    assert (tight.capped, capped.capped) == (False, True)


def test_foreign_draws_teach_a_gaussian_mixture():
    teacher = mpd.Teacher(
        {"mean": np.repeat([-3.0, 4], [300, 100])}, lambda draws, w, rng: rng.normal(draws["mean"])
    )
    result = mpd.distill(teacher, GaussianMixture(2), rng=0)
    np.testing.assert_allclose(np.sort(result.student.means_.ravel()), [-3, 4], atol=0.08)
    entropy = stats.norm.entropy() + stats.bernoulli.entropy(0.25)
    assert (result.metric, result.discrepancy) == (
        "log loss",
        pytest.approx(entropy, abs=4 * result.error),
    )


def test_foreign_draws_teach_a_pipeline():
    teacher = mpd.Teacher(
        {"a": RNG.normal(2, 0.1, 1000)},
        lambda draws, w, rng: rng.normal(draws["a"] * w[:, 0] ** 2, 0.5),
        lambda m, rng: rng.uniform(-1, 1, m),
    )
    student = mpd.distill(
        teacher, make_pipeline(PolynomialFeatures(2, include_bias=False), LinearRegression()), rng=0
    ).student
    np.testing.assert_allclose([*student[-1].coef_, student[-1].sd_], [0, 2, 0.502], atol=0.07)


def test_means_are_targets_only_where_the_loss_allows():
    teacher = fitted("linear")
    ridge = mpd.distill(teacher, Ridge(), rng=0)
    quantile = mpd.distill(teacher, QuantileRegressor(quantile=0.9, alpha=0), max_rows=1000, rng=0)
    assert (ridge.soft, quantile.soft) == (True, False)
    assert ridge.discrepancy < 1e-6
    assert quantile.student.intercept_ - teacher.intercept_ == pytest.approx(
        1.2816 * teacher.sd_, abs=0.22
    )


@pytest.mark.parametrize(
    ("student", "soft", "metric"),
    [
        (DecisionTreeClassifier(max_depth=5), True, "KL divergence"),
        (make_pipeline(StandardScaler(), LinearSVC()), True, "excess error rate"),
        (KNeighborsClassifier(50), False, "KL divergence"),
    ],
)
def test_any_classifier_learns_names_and_labels(student, soft, metric):
    frame = pd.DataFrame(X[:, [5, 2]], columns=["a", "b"])
    teacher = LogisticRegression(predictors="observed").fit(frame, RESPONSES["logistic"][1])
    result = mpd.distill(teacher, student, max_rows=10_000, rng=0)
    assert (result.soft, result.metric) == (soft, metric)
    assert np.mean(result.student.predict(frame) == teacher.predict(frame)) > 0.9
    if metric == "KL divergence" and soft:
        observed = special.rel_entr(
            teacher.predictive(frame).mean, result.student.predict_proba(frame)
        )
        assert result.discrepancy == pytest.approx(observed.sum(1).mean(), abs=4 * result.error)


def test_discrete_columns_keep_their_values():
    x, seen = np.c_[X[:30, :5], X[:30, 5] > 0, np.arange(30) % 4], []
    teacher = LinearRegression().fit(x, RESPONSES["linear"][1][:30])
    mpd.decide(
        teacher,
        lambda w, a: seen.append(w) or a,
        lambda a, x, w: -((a - x) ** 2),
        0,
        draws=500,
        rng=0,
    )
    assert [len(np.unique(column)) for column in seen[0].T] == [500] * 5 + [2, 4]


@pytest.mark.parametrize("name", RESPONSES)
def test_selection_finds_the_active_predictors(name):
    teacher = fitted(name)
    path = mpd.select(teacher, rng=0)
    assert (path.order[:3].tolist(), path.suggested) == ([5, 2, 7], 3)
    assert (np.diff(path.discrepancy) <= 1e-9).all()
    assert np.flatnonzero(np.atleast_2d(path.student().coef_)[0]).tolist() == [2, 5, 7]
    np.testing.assert_allclose(path.student(8).coef_, teacher.coef_, atol=0.03)


def test_the_linear_path_is_greedy_least_squares_on_the_teachers_means():
    x = X + X[:, :1]
    teacher = LinearRegression(predictors="observed").fit(x, RESPONSES["linear"][1])
    path, means, chosen = mpd.select(teacher, max_size=5, rng=0), teacher.predict(x), []
    for size in range(1, 6):
        left = {
            j: np.linalg.lstsq(np.c_[np.ones(250), x[:, [*chosen, j]]], means)[1][0] / 250
            for j in range(8)
            if j not in chosen
        }
        chosen.append(min(left, key=left.get))
        assert path.discrepancy[size] == pytest.approx(
            np.log1p(left[chosen[-1]] / teacher.sd_**2) / 2
        )
    assert path.order.tolist() == chosen


def test_the_search_is_validated_so_noise_selects_nothing():
    rng = np.random.default_rng(0)
    paths = [
        mpd.select(
            LinearRegression().fit(rng.normal(size=(40, 60)), rng.normal(size=40)),
            max_size=5,
            rng=0,
        )
        for _ in range(5)
    ]
    assert np.median([path.suggested for path in paths]) == 0


def test_the_plot_shows_names_as_text():
    pyplot = pytest.importorskip("matplotlib.pyplot")
    pyplot.switch_backend("agg")
    frame = pd.DataFrame(X[:, [5, 0]], columns=["$\\b$", "c"])
    figure = mpd.select(LinearRegression().fit(frame, RESPONSES["linear"][1]), rng=0).plot()
    figure.canvas.draw()
    assert [label.get_text() for label in figure.axes[1].get_xticklabels()] == ["none", *frame]
    pyplot.close(figure)


@pytest.mark.parametrize("unit", [1e-6, 1, 1e6])
def test_the_order_quantity_is_the_predictives_quantile(unit):
    fit = mpd.Normal().fit(DEMAND * unit)
    best = mpd.decide(fit, lambda w, q: q, lambda a, x, w: 5 * np.minimum(a, x) - a, 0, rng=0)
    assert fit.predictive.cdf(best.params) == pytest.approx(0.8, abs=4 * 0.4 / np.sqrt(1e5))
    exact = stats.t(7, DEMAND.mean(), DEMAND.std() * np.sqrt(9 / 7))
    expected = exact.expect(lambda x: 5 * min(best.params / unit, x)) * unit - best.params
    assert best.utility == pytest.approx(expected, abs=4 * best.error)


@pytest.mark.parametrize(("unit", "baseline"), [(1e-20, 0), (1e30, 0), (1, 1e8)])
def test_neither_units_nor_a_baseline_move_the_decision(unit, baseline):
    def best(unit, baseline):
        def utility(a, x, w):
            return baseline - (a - x) ** 2

        fit = mpd.Normal().fit(DEMAND * unit)
        return mpd.decide(fit, lambda w, q: q, utility, 0, draws=5000).params / unit

    assert best(unit, baseline) == pytest.approx(best(1, 0), abs=0.05)


def test_a_step_utility_is_climbed_from_a_plateau():
    teacher = LogisticRegression().fit(X[:, [5]], RESPONSES["logistic"][1])

    def gain(accept, x, w):
        return accept * np.where(x == "yes", 1, -3)

    best = mpd.decide(teacher, lambda w, p: w[:, 0] > p["cut"], gain, {"cut": 50}, rng=0)
    assert teacher.predictive([[best.params["cut"]]]).mean[0, 1] == pytest.approx(0.75, abs=0.04)


def test_a_linear_rule_finds_the_conditional_quantile():
    teacher = LinearRegression().fit(X[:, [5, 2]] * [100, 0.01], RESPONSES["linear"][1])
    best = mpd.decide(
        teacher,
        lambda w, p: p[0] + w @ p[1:],
        lambda a, x, w: 5 * np.minimum(a, x) - a,
        np.zeros(3),
        rng=0,
    )
    expected = np.r_[teacher.intercept_ + 0.8416 * teacher.sd_, teacher.coef_]
    np.testing.assert_allclose((best.params - expected) * [1, 100, 0.01], 0, atol=0.03)


FIT = mpd.Normal().fit(DEMAND)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: mpd.distill(Ridge(), Ridge()), "teacher must be"),
        (lambda: mpd.distill(LinearRegression(), Ridge()), "not fitted"),
        (lambda: mpd.distill(FIT, StandardScaler()), "student must be"),
        (lambda: mpd.distill(FIT, Ridge()), "needs predictors"),
        (lambda: mpd.distill(FIT, mpd.Gamma(), rng=0), "outside the support"),
        (lambda: mpd.distill(fitted("linear"), LinearSVC()), "is no class"),
        (lambda: mpd.distill(fitted("logistic"), Ridge()), "is no classifier"),
        (lambda: mpd.distill(mpd.Normal().fit(X, axis=0), mpd.Normal()), "batch"),
        (lambda: mpd.distill(FIT, mpd.Normal(), max_rows=10**9), "max_rows"),
        (
            lambda: mpd.distill(mpd.Teacher({"a": [1]}, lambda *_: 0), mpd.Normal()),
            "simulate must return",
        ),
        (lambda: mpd.Teacher({"a": [1], "b": [1, 2]}, print), "same number of draws"),
        (lambda: mpd.distill(FIT, mpd.MultivariateNormal()), "takes vectors"),
        (lambda: mpd.distill(FIT, mpd.Binomial()), "from a Binomial teacher"),
        (lambda: mpd.distill(fitted("linear"), PoissonRegression()), "negative values"),
        (lambda: mpd.distill(make_pipeline(fitted("linear")), Ridge()), r"pipeline\[-1\]"),
        (
            lambda: mpd.distill(
                mpd.Teacher({"a": [1]}, lambda draws, *_: draws["a"], X), LogisticRegression()
            ),
            "one class only",
        ),
        (lambda: mpd.select(fitted("linear", 4)), "with a fold of its rows held out"),
        (lambda: mpd.decide(FIT, lambda w, q: q, lambda a, x, w: np.abs(x, x), 0), "read-only"),
        (lambda: mpd.select(FIT), "takes a regression"),
        (lambda: mpd.decide(FIT, lambda w, q: q, lambda a, x, w: a + x, 0), "without limit"),
        (lambda: mpd.decide(FIT, lambda w, q: q, lambda a, x, w: a, 0), "must return the shape"),
        (lambda: mpd.decide(FIT, lambda w, q: q, lambda a, x, w: x * np.nan, 0), "NaN"),
    ],
)
def test_bad_input_is_named(call, message):
    with pytest.raises((ValueError, TypeError), match=message):
        call()


def test_selection_takes_weights_as_copies():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(6, 2))
    y = x @ [1, -1] + rng.normal(size=6)
    weighted = mpd.select(LinearRegression().fit(x, y, np.full(6, 100)))
    repeated = mpd.select(LinearRegression().fit(x.repeat(100, 0), y.repeat(100)))
    assert weighted.suggested == repeated.suggested
    np.testing.assert_allclose(weighted.score, repeated.score, atol=0.02)


def test_a_search_that_is_still_climbing_is_refused():
    def rosenbrock(p, x, w):
        return np.full(len(x), -np.sum(1e8 * (p[1:] - p[:-1] ** 2) ** 2 + (1 - p[:-1]) ** 2))

    with pytest.raises(mpd.EstimateError, match="still rising"):
        mpd.decide(FIT, lambda w, p: p, rosenbrock, np.zeros(6), draws=100)
