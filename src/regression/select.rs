//! A forward search for the few columns that keep a teacher's predictions: projection predictive
//! selection (Piironen, Paasiniemi and Vehtari, 2020).

use faer::linalg::solvers::Solve;
use faer::{Col, Mat, Side};
use rand::seq::SliceRandom;

use super::fit::least_loss;
use super::{Basis, Conditioning, Estimate, Facts, Likelihood, Reduced, Row, Settings, Training};
use crate::linear::{Data, short_dot};
use crate::runtime::{Job, Result, stream};

pub struct Selection {
    /// The columns of the data, as they are added.
    pub order: Vec<usize>,
    /// For each size from 0: the nats a row that are lost against the student with all columns.
    pub discrepancies: Vec<f64>,
    /// For each size, the student on all raw coefficients, with 0 for those left out.
    pub students: Vec<Estimate>,
    /// For each size: the mean held-out log score less the full student's, and its standard error.
    pub scores: Vec<(f64, f64)>,
}

/// The students of one teacher. The last has all columns.
struct Path {
    order: Vec<usize>,
    students: Vec<Estimate>,
    losses: Vec<f64>,
}

pub fn select(
    job: &Job,
    data: Data,
    settings: &Settings,
    most: usize,
    folds: usize,
) -> Result<Selection> {
    let count = |i: usize| data.count(i);
    let mut rows: Vec<usize> = data.used().collect();
    rows.shuffle(&mut stream(settings.seed, 0));
    let Facts { conjugate, log_link, loss, .. } = settings.response.facts();
    if !conjugate {
        // Dealing the sorted responses in turn gives every fold its share of each class.
        rows.sort_by(|&a, &b| data.y[a].total_cmp(&data.y[b]));
    }
    let copies = |i: usize| count(i).ceil();
    let folds = folds.min(rows.iter().map(|&i| copies(i)).sum::<f64>() as usize);
    // The last task holds nothing out.
    let mut paths = job.map(0..=folds, |fold| {
        // A row's copies are dealt round the folds, and each fold holds out its share of them.
        let (mut dealt, mut held) = (0.0, Vec::new());
        let all = (0..data.y.len()).map(|i| (data.weight(i), count(i)));
        let (mut weights, mut counts): (Vec<f64>, Vec<f64>) = all.unzip();
        for &i in rows.iter().filter(|_| fold < folds) {
            let up_to = |end: f64| ((end - fold as f64) / folds as f64).ceil();
            let share = (up_to(dealt + copies(i)) - up_to(dealt)) / copies(i);
            dealt = (dealt + copies(i)) % folds as f64;
            (weights[i], counts[i]) = (weights[i] * (1.0 - share), counts[i] * (1.0 - share));
            held.extend((share > 0.0).then_some((i, share * count(i))));
        }
        // The folds trust the rounds: wholly for probabilities, which are bounded and cannot be far
        // off.
        let trusted = fold < folds && loss.is_some();
        let tol = if trusted { (!log_link).then_some(f64::INFINITY) } else { settings.tol };
        let data = Data { weights: Some(&weights), counts: Some(&counts), ..data };
        let settings = Settings { tol, ..settings.clone() };
        Ok((held, search(&Training::new(job, data, &settings)?, most)?))
    })?;
    let Path { order, mut students, losses } = paths.swap_remove(folds).1;
    let total: f64 = rows.iter().map(|&i| count(i)).sum();
    let score = |size: usize| {
        let (mut sum, mut squares) = (0.0, 0.0);
        let held = paths.iter().flat_map(|(held, path)| held.iter().map(move |i| (path, i)));
        for (path, &(i, cases)) in held {
            let [own, full] = [size, order.len() + 1]
                .map(|k| row_loss(settings, &path.students[k], data.row(i), data.y[i]));
            let gain = (full - own) * data.weight(i) / count(i);
            (sum, squares) = (sum + cases * gain, squares + cases * gain * gain);
        }
        (sum / total, (squares - sum * sum / total).max(0.0).sqrt() / total)
    };
    let (scores, full) = ((0..=order.len()).map(score).collect(), losses[order.len() + 1]);
    let per_case = rows.iter().map(|&i| data.weight(i)).sum::<f64>() / total;
    let discrepancies =
        losses[..=order.len()].iter().map(|loss| per_case * (loss - full).max(0.0)).collect();
    students.pop();
    Ok(Selection { order, discrepancies, students, scores })
}

/// Up to a term that no student changes.
fn row_loss(settings: &Settings, student: &Estimate, x: &[f64], y: f64) -> f64 {
    let (response, first) = (settings.response, usize::from(settings.intercept));
    let predictor = |own: &[f64]| own[..first].iter().sum::<f64>() + short_dot(&own[first..], x);
    let f: Vec<f64> = student.coefficients.chunks(first + x.len()).map(predictor).collect();
    let scores = &response.facts().contrasts().by_class(1, &f);
    response.log_loss(Row { scores, dispersion: student.dispersion, exposure: 1.0 }, y)
}

fn search(training: &Training, most: usize) -> Result<Path> {
    let &Training { job, settings: &Settings { response, .. }, ref scaling, .. } = training;
    let teacher = training.fit()?;
    let design = &*training.future_rows(teacher.spread, training.enough(), 1)?;
    let targets = &teacher.posterior.under(response).means(job, design)?.0;
    let whole = Likelihood { job, response, design, targets };
    let (first, mut students, mut losses) = (usize::from(design.intercept), vec![], vec![]);
    let mut record = |coefficients: Vec<f64>| -> Result<()> {
        let mut student = whole.estimate(coefficients, teacher.estimate.dispersion.powi(2));
        // At its best sd, a normal's mean log loss is the log of that sd and a constant.
        let total = || whole.evaluate(&student.coefficients, &mut [], &mut []);
        let normal = response.facts().conjugate;
        losses.push(if normal {
            student.dispersion.ln()
        } else {
            total()? / design.total_weight()
        });
        scaling.restore(&mut student.coefficients);
        students.push(student);
        Ok(())
    };
    let ill = teacher.ill_conditioned || Conditioning::is_ill(job, design)?;
    let reduced = ill.then(|| Reduced::new(job, design, &design.y, scaling)).transpose()?;
    let (mut chosen, mut point): (Vec<usize>, _) = ((0..first).collect(), whole.start());
    loop {
        let span = match &reduced {
            Some(reduced) => Basis::span(reduced, &chosen)?,
            None => Basis::subset(design.size, &chosen),
        };
        point = span.project(whole, point)?;
        record(point.clone())?;
        if chosen.len() == (first + most).min(design.size) {
            break;
        }
        chosen.push(match &reduced {
            Some(reduced) => best_orthogonal_addition(whole, &point, &chosen, span, reduced)?,
            None => best_addition(&whole, &point, &chosen)?,
        });
    }
    if chosen.len() < design.size {
        point = least_loss(whole, ill.then_some(scaling), teacher.estimate.coefficients.clone())?;
    }
    record(point)?;
    Ok(Path { order: chosen[first..].iter().map(|j| j - first).collect(), students, losses })
}

/// `best_addition`, after each column has lost its part in the `span` of the chosen ones.
fn best_orthogonal_addition(
    whole: Likelihood,
    point: &[f64],
    chosen: &[usize],
    span: Basis,
    reduced: &Reduced,
) -> Result<usize> {
    let others: Vec<usize> = (0..whole.design.size).filter(|j| !chosen.contains(j)).collect();
    let (spanned, basis) = ((0..span.size()).collect::<Vec<_>>(), span.extend(reduced, &others));
    let changed = Likelihood { design: &basis.design(whole.design), ..whole };
    Ok(others[best_addition(&changed, &basis.forward(point), &spanned)? - spanned.len()])
}

/// The column for which one Newton step gains most, with the chosen ones free to move as well:
/// Rao's score statistic.
fn best_addition(whole: &Likelihood, point: &[f64], chosen: &[usize]) -> Result<usize> {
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
    let gain = |column: usize| {
        let new = coefficients_of(&[column]);
        let cross = part(&old, &new);
        let left = part(&new, &new) - cross.transpose() * root.as_ref()?.solve(&cross);
        let slopes = Col::from_fn(new.len(), |i| gradient[new[i]]);
        Some(slopes.transpose() * left.llt(Side::Lower).ok()?.solve(&slopes))
    };
    let others = (0..whole.design.size).rev().filter(|j| !chosen.contains(j));
    let gains = others.map(|j| (gain(j).unwrap_or(0.0), j));
    Ok(gains.max_by(|a, b| a.0.total_cmp(&b.0)).map_or(0, |best| best.1))
}
