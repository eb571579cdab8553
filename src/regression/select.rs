//! A forward search for the few columns that keep a teacher's predictions: projection predictive
//! selection (Piironen, Paasiniemi and Vehtari, 2020).

use faer::linalg::solvers::Solve;
use faer::{Col, ColRef, Mat, Side};

use super::fit::least_loss;
use super::folds::Folds;
use super::tuning::Variation;
use super::{
    Basis, Coefficients, Conditioning, Estimate, Facts, Likelihood, Reduced, Row, Settings,
    Training,
};
use crate::linear::{Data, short_dot};
use crate::project::divergence;
use crate::runtime::{Job, Result};

/// With all columns, the score and its error are 0 but for this.
const ROUNDING: f64 = 1e-9;
/// A mean over so many rows is good to a few percent, and each costs a sum or an integral.
const DIVERGENCE_ROWS: usize = 400;

pub struct Selection {
    /// The terms, as they are added: a numeric column is one, and so are a categorical one's
    /// levels.
    pub order: Vec<usize>,
    /// For each size from 0: the nats a row that are lost against the student with all columns.
    pub discrepancies: Vec<f64>,
    /// For each size, the student on all raw coefficients, with 0 for those left out.
    pub students: Vec<Estimate>,
    /// For each size: the mean held-out log score less the full student's, and its standard error.
    pub scores: Vec<(f64, f64)>,
    /// The least size that is good enough, or else the largest.
    pub suggested: usize,
}

/// The students of one teacher. The last has all columns.
struct Path {
    order: Vec<usize>,
    students: Vec<Estimate>,
    discrepancies: Vec<f64>,
    /// What a row is worth to the teacher.
    row_weight: f64,
}

pub fn select(
    job: &Job,
    data: Data,
    settings: &Settings,
    most: usize,
    folds: usize,
) -> Result<Selection> {
    let (folds, Facts { log_link, loss, .. }) =
        (Folds::new(data, settings, folds), settings.response.facts());
    // The last task holds nothing out.
    let mut paths = job.map(0..=folds.count, |fold| {
        let (split, is_whole) = (folds.split(fold), fold == folds.count);
        // The folds trust the rounds: wholly for probabilities, which are bounded and cannot be far
        // off.
        let trusted = !is_whole && loss.is_some();
        let tol = if trusted { (!log_link).then_some(f64::INFINITY) } else { settings.tol };
        let settings = Settings { tol, ..settings.clone() };
        let path = search(&Training::for_fit(job, split.kept(), &settings)?, most, is_whole)?;
        Ok((split.held, path))
    })?;
    let Path { order, mut students, discrepancies, row_weight } = paths.swap_remove(folds.count).1;
    let held = || paths.iter().flat_map(|(held, path)| held.iter().map(move |row| (path, row)));
    let cases: Vec<f64> = held().map(|(_, row)| row.1).collect();
    let losses = |size: usize| -> Vec<f64> {
        held().map(|(path, &(i, _))| row_loss(settings, &path.students[size], data, i)).collect()
    };
    let losses: Vec<Vec<f64>> = (0..order.len() + 2).map(losses).collect();
    // If the larger of two models is right, a row gains over c nats on it with a chance under e⁻ᶜ,
    // by Markov's inequality. A row that gains more is one to which the larger has extrapolated
    // badly. Unless it is capped, it inflates the error until any size passes.
    let cap = cases.iter().sum::<f64>().ln().max(1.0) / row_weight;
    let against = |size: usize, larger: usize| score(&cases, &losses[size], &losses[larger], cap);
    let scores: Vec<_> = (0..=order.len()).map(|size| against(size, order.len() + 1)).collect();
    let is_within = |errors: f64, (mean, error): (f64, f64)| mean + errors * error >= -ROUNDING;
    // With few rows the student with all columns is itself noisy, and so an easy mark. The other
    // sizes are many, so they must win by two errors.
    let is_enough = |&size: &usize| {
        is_within(1.0, scores[size])
            && (size + 1..=order.len()).all(|larger| is_within(2.0, against(size, larger)))
    };
    let suggested = (0..order.len()).find(is_enough).unwrap_or(order.len());
    students.pop();
    Ok(Selection { order, discrepancies, students, scores, suggested })
}

/// The mean of what the losses `own` gain on `other`, at most `cap` a case, and its standard error.
fn score(cases: &[f64], own: &[f64], other: &[f64], cap: f64) -> (f64, f64) {
    let (mut sum, mut squares, total) = (0.0, 0.0, cases.iter().sum::<f64>());
    for ((cases, own), other) in cases.iter().zip(own).zip(other) {
        let gain = (other - own).min(cap);
        (sum, squares) = (sum + cases * gain, squares + cases * gain * gain);
    }
    (sum / total, (squares - sum * sum / total).max(0.0).sqrt() / total)
}

/// Up to a term that no student changes.
fn row_loss(settings: &Settings, student: &Estimate, data: Data, i: usize) -> f64 {
    let (response, first) = (settings.response, usize::from(settings.intercept));
    let (x, (y, exposure)) = (data.row(i), data.case(i));
    let predictor = |own: &[f64]| own[..first].iter().sum::<f64>() + short_dot(&own[first..], x);
    let f: Vec<f64> = student.coefficients.chunks(first + x.len()).map(predictor).collect();
    let scores = &response.facts().contrasts().by_class(1, &f);
    response.log_loss(Row { scores, dispersion: student.dispersion, exposure }, y)
}

/// The design's columns of each term: a numeric column, or all levels of a categorical one.
fn terms(settings: &Settings, size: usize) -> Vec<Vec<usize>> {
    let first = usize::from(settings.intercept);
    let term = |j: usize| match settings.factors.iter().find(|levels| levels.contains(&j)) {
        Some(levels) => (j == levels.start).then(|| levels.clone().map(|j| first + j).collect()),
        None => Some(vec![first + j]),
    };
    (0..size - first).filter_map(term).collect()
}

/// The nats a case that each student but the last loses against that one.
fn discrepancies(
    training: &Training,
    whole: Likelihood,
    students: &[Estimate],
) -> Result<Vec<f64>> {
    let Likelihood { job, response, design, .. } = whole;
    let Some((full, others)) = students.split_last() else { return Ok(Vec::new()) };
    if response.facts().always_dispersed().is_some() {
        return job.map(others, |own| Ok(mean_divergence(whole, full, own)));
    }
    let loss = |student: &Estimate| match response.facts().conjugate {
        // At its best sd, a normal's mean log loss is the log of that sd and a constant.
        true => Ok(student.dispersion.ln()),
        false => Likelihood { response: training.settings.response, ..whole }
            .evaluate(&student.coefficients, &mut [], &mut [])
            .map(|total| total / design.total_weight()),
    };
    let (least, per_case) = (loss(full)?, training.design.total_weight() / training.count);
    others.iter().map(|own| Ok(per_case * (loss(own)? - least).max(0.0))).collect()
}

/// The KL divergence from one student to another, over evenly spaced rows. It serves where students
/// differ in their dispersions, so that the means alone do not tell their losses.
fn mean_divergence(
    Likelihood { response, design, .. }: Likelihood,
    from: &Estimate,
    to: &Estimate,
) -> f64 {
    let member = |student: &Estimate, i: usize| {
        let scores = &[design.row(i) * ColRef::from_slice(&student.coefficients)];
        let exposure = design.offsets.get(i).map_or(1.0, |offset| offset.exp());
        let row = Row { scores, dispersion: student.dispersion, exposure };
        response.mixture(&mut [(1.0, row)].into_iter())
    };
    let at = |i: usize| {
        let (from, to) = (member(from, i)?, member(to, i)?);
        Some(divergence(from.univariate()?, to.univariate()?, f64::NEG_INFINITY, f64::INFINITY))
    };
    // An odd stride meets both rows of the antithetic pairs.
    let rows = (0..design.rows()).step_by((design.rows() / DIVERGENCE_ROWS) | 1);
    let sum: f64 = rows.clone().map(|i| design.weights[i] * at(i).unwrap_or(f64::NAN)).sum();
    sum / rows.map(|i| design.weights[i]).sum::<f64>()
}

/// Only the search on all rows `is_reported`, and needs its discrepancies.
fn search(training: &Training, most: usize, is_reported: bool) -> Result<Path> {
    let &Training { job, settings, ref scaling, .. } = training;
    let teacher = training.fit()?;
    let design = &*training.future_rows(teacher.spread, training.enough(), 1)?;
    let targets = &training.targets(&teacher.posterior, teacher.narrowing, design)?;
    let given = Variation::apply(teacher.variation.as_ref(), settings.response);
    let response = given.as_deref().unwrap_or(settings.response);
    let whole = Likelihood { job, response, design, targets };
    let student = |coefficients: Vec<f64>| match &teacher.posterior {
        Coefficients::Exact(_) => whole.estimate(coefficients, teacher.estimate.dispersion.powi(2)),
        Coefficients::Approximate(own) => {
            Variation::estimate(teacher.variation.as_ref(), whole, &own.mean(), coefficients)
        }
    };
    let (first, mut students, mut order) = (usize::from(design.intercept), vec![], vec![]);
    let mut left: Vec<(usize, Vec<usize>)> =
        terms(settings, design.size).into_iter().enumerate().collect();
    // A column's levels sum to the intercept's column, so they too are fitted in what they span.
    let ill = teacher.ill_conditioned
        || !settings.factors.is_empty()
        || Conditioning::is_ill(job, design)?;
    let reduced = ill.then(|| Reduced::new(job, design, &design.y, scaling)).transpose()?;
    let (mut chosen, mut point): (Vec<usize>, _) = ((0..first).collect(), whole.start());
    loop {
        let span = match &reduced {
            Some(reduced) => Basis::span(reduced, &chosen)?,
            None => Basis::subset(design.size, &chosen),
        };
        point = span.project(whole, point)?;
        students.push(student(point.clone()));
        if order.len() == most || left.is_empty() {
            break;
        }
        let others: Vec<Vec<usize>> = left.iter().map(|term| term.1.clone()).collect();
        let (term, columns) = left.remove(match &reduced {
            Some(reduced) => best_orthogonal_addition(whole, &point, &others, span, reduced)?,
            None => best_addition(&whole, &point, &chosen, &others)?,
        });
        order.push(term);
        chosen.extend(columns);
    }
    if !left.is_empty() {
        point = least_loss(whole, scaling, ill, teacher.estimate.coefficients.clone())?;
    }
    students.push(student(point));
    let discrepancies =
        if is_reported { discrepancies(training, whole, &students)? } else { vec![] };
    students.iter_mut().for_each(|student| scaling.restore(&mut student.coefficients));
    let row_weight = teacher.variation.map_or(1.0, |own| own.row_weight);
    Ok(Path { order, students, discrepancies, row_weight })
}

/// `best_addition`, after each column has lost its part in the `span` of the chosen ones.
fn best_orthogonal_addition(
    whole: Likelihood,
    point: &[f64],
    others: &[Vec<usize>],
    span: Basis,
    reduced: &Reduced,
) -> Result<usize> {
    let (spanned, mut places) = ((0..span.size()).collect::<Vec<_>>(), span.size()..);
    let moved: Vec<Vec<usize>> =
        others.iter().map(|term| places.by_ref().take(term.len()).collect()).collect();
    let basis = span.extend(reduced, &others.concat());
    let changed = Likelihood { design: &basis.design(whole.design), ..whole };
    best_addition(&changed, &basis.forward(point), &spanned, &moved)
}

/// The place among `others` of the term for which one Newton step gains most, with the chosen
/// columns free to move as well: Rao's score statistic.
fn best_addition(
    whole: &Likelihood,
    point: &[f64],
    chosen: &[usize],
    others: &[Vec<usize>],
) -> Result<usize> {
    let size = whole.size();
    let (mut gradient, mut hessian) = (vec![0.0; size], vec![0.0; size * size]);
    whole.evaluate(point, &mut gradient, &mut hessian)?;
    // It keeps redundant columns from breaking the factorisation.
    let padding = 1e-10 * (0..size).map(|j| hessian[j * (size + 1)]).fold(0.0, f64::max);
    let part = |rows: &[usize], columns: &[usize]| {
        let entry = |i: usize, j: usize| hessian[i * size + j] + if i == j { padding } else { 0.0 };
        Mat::from_fn(rows.len(), columns.len(), |i, j| entry(rows[i], columns[j]))
    };
    let coefficients_of = |columns: &[usize]| -> Vec<usize> {
        let starts = (0..size).step_by(whole.design.size);
        starts.flat_map(|at| columns.iter().map(move |j| at + j)).collect()
    };
    let old = coefficients_of(chosen);
    let root = part(&old, &old).llt(Side::Lower).ok();
    let gain = |columns: &[usize]| {
        let new = coefficients_of(columns);
        let cross = part(&old, &new);
        let left = part(&new, &new) - cross.transpose() * root.as_ref()?.solve(&cross);
        let slopes = Col::from_fn(new.len(), |i| gradient[new[i]]);
        Some(slopes.transpose() * left.llt(Side::Lower).ok()?.solve(&slopes))
    };
    let gains = others.iter().enumerate().rev().map(|(k, term)| (gain(term).unwrap_or(0.0), k));
    Ok(gains.max_by(|a, b| a.0.total_cmp(&b.0)).map_or(0, |best| best.1))
}
