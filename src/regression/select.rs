//! A forward search for the few columns that keep a teacher's predictions.

use faer::linalg::solvers::Solve;
use faer::{Col, Mat, Side};
use rand::seq::SliceRandom;

use super::conditioning::Reduced;
use super::likelihood::Likelihood;
use super::turn::Turn;
use super::{Estimate, Future, Link, Outcome, Settings, fit_standard, is_faint, least_loss};
use crate::linear::Data;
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

/// The students of one teacher, in standardised coordinates. The last has all columns.
struct Path {
    order: Vec<usize>,
    students: Vec<Estimate>,
    losses: Vec<f64>,
}

/// `counts` has each row's frequency, where the weights also hold exposures.
pub fn select(
    job: &Job,
    data: Data,
    counts: Option<&[f64]>,
    settings: &Settings,
    most: usize,
    folds: usize,
) -> Outcome<Selection> {
    let count = |i: usize| counts.map_or(data.weight(i), |counts| counts[i]);
    let mut rows: Vec<usize> = (0..data.y.len()).filter(|&i| data.weight(i) > 0.0).collect();
    rows.shuffle(&mut stream(settings.seed, 0));
    if settings.link != Link::Identity {
        // Dealing the sorted responses in turn gives every fold its share of each class.
        rows.sort_by(|&a, &b| data.y[a].total_cmp(&data.y[b]));
    }
    let copies = |i: usize| count(i).ceil();
    let folds = folds.min(rows.iter().map(|&i| copies(i)).sum::<f64>() as usize);
    // The last task holds nothing out.
    let tasks = job.map(0..=folds, |fold| {
        // A row's copies are dealt round the folds, and each fold holds out its share of them.
        let (mut dealt, mut held) = (0.0, Vec::new());
        let mut weights: Vec<f64> = (0..data.y.len()).map(|i| data.weight(i)).collect();
        for &i in rows.iter().filter(|_| fold < folds) {
            let up_to = |end: f64| ((end - fold as f64) / folds as f64).ceil();
            let share = (up_to(dealt + copies(i)) - up_to(dealt)) / copies(i);
            dealt = (dealt + copies(i)) % folds as f64;
            weights[i] *= 1.0 - share;
            held.extend((share > 0.0).then_some((i, share * count(i))));
        }
        let future =
            Future::new(job, Data { weights: Some(&weights), ..data }, settings.intercept)?;
        let cases = rows.iter().map(|&i| weights[i] / data.weight(i) * count(i)).sum();
        let tol = match settings.link {
            // Two classes' probabilities are bounded, so the rounds cannot be far off.
            Link::Logit if fold < folds => Some(f64::INFINITY),
            Link::Log if fold < folds => None,
            _ => settings.tol,
        };
        Ok(search(job, &future, cases, &Settings { tol, ..settings.clone() }, most)?.map(
            |mut path| {
                path.students
                    .iter_mut()
                    .for_each(|student| future.scaling.restore(&mut student.coefficients));
                (held, path)
            },
        ))
    })?;
    let mut paths = match tasks.into_iter().collect::<Result<Vec<_>, _>>() {
        Ok(paths) => paths,
        Err(failure) => return Ok(Err(failure)),
    };
    let Path { order, mut students, losses } = paths.swap_remove(folds).1;
    let total: f64 = rows.iter().map(|&i| count(i)).sum();
    let score = |size: usize| {
        let (mut sum, mut squares) = (0.0, 0.0);
        for (path, &(i, cases)) in
            paths.iter().flat_map(|(held, path)| held.iter().map(move |i| (path, i)))
        {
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
    Ok(Ok(Selection { order, discrepancies, students, scores }))
}

/// Up to a term that no student changes.
fn row_loss(settings: &Settings, student: &Estimate, x: &[f64], y: f64) -> f64 {
    let (link, first) = (settings.link, usize::from(settings.intercept));
    let predictor = |own: &[f64]| {
        own[..first].iter().sum::<f64>()
            + own[first..].iter().zip(x).map(|(a, b)| a * b).sum::<f64>()
    };
    let f: Vec<f64> = student.coefficients.chunks(first + x.len()).map(predictor).collect();
    if link == Link::Identity {
        return student.sd.ln() + 0.5 * ((y - f[0]) / student.sd).powi(2);
    }
    let (mut eta, mut level) = (vec![0.0; link.width()], [0.0]);
    link.expand(&f, &mut eta);
    let fit: f64 = eta.iter().zip(link.targets(&[y])).map(|(eta, y)| eta * y).sum();
    link.activate(&mut eta, &mut level);
    level[0] - fit
}

fn search(
    job: &Job,
    future: &Future,
    count: f64,
    settings: &Settings,
    most: usize,
) -> Outcome<Path> {
    let teacher = match fit_standard(job, future, count, settings)? {
        Ok(teacher) => teacher,
        Err(failure) => return Ok(Err(failure)),
    };
    let (link, rng) = (settings.link, &mut stream(settings.seed, 1));
    let design =
        &*future.rows(job, settings.predictors, teacher.spread, future.enough(settings), rng)?;
    let targets = &teacher.posterior.means(job, link, design)?.0;
    let (whole, first) = (Likelihood { job, link, design, targets }, usize::from(design.intercept));
    let mut path = Path { order: Vec::new(), students: Vec::new(), losses: Vec::new() };
    let mut record = |coefficients: Vec<f64>| -> Result<()> {
        let sd = (teacher.estimate.sd.powi(2) + whole.mean_square(&coefficients)).sqrt();
        let loss = if link == Link::Identity {
            sd.ln()
        } else {
            whole.evaluate(&coefficients, &mut [], &mut [])? / design.total_weight()
        };
        path.students.push(Estimate { coefficients, sd });
        path.losses.push(loss);
        Ok(())
    };
    let faint = teacher.faint || is_faint(job, design)?;
    let reduced =
        faint.then(|| Reduced::new(job, design, &design.y, &future.scaling)).transpose()?;
    let (mut chosen, mut point): (Vec<usize>, _) = ((0..first).collect(), whole.start());
    loop {
        let span = reduced.as_ref().map(|reduced| Turn::span(reduced, &chosen)).transpose()?;
        let found = match &span {
            Some(span) => span.project(whole, point)?,
            None => project_onto(whole, &chosen, point)?,
        };
        point = match found {
            Ok(point) => point,
            Err(failure) => return Ok(Err(failure)),
        };
        record(point.clone())?;
        if chosen.len() == (first + most).min(design.size) {
            break;
        }
        chosen.push(match span.zip(reduced.as_ref()) {
            Some((span, reduced)) => best_faint_addition(whole, &point, &chosen, span, reduced)?,
            None => best_addition(&whole, &point, &chosen)?,
        });
    }
    if chosen.len() < design.size {
        let start = teacher.estimate.coefficients.clone();
        point = match least_loss(whole, faint.then_some(&future.scaling), start)? {
            Ok(point) => point,
            Err(failure) => return Ok(Err(failure)),
        };
    }
    record(point)?;
    Ok(Ok(Path { order: chosen[first..].iter().map(|j| j - first).collect(), ..path }))
}

/// The least loss that moving the coefficients of these columns reaches.
fn project_onto(whole: Likelihood, columns: &[usize], mut point: Vec<f64>) -> Outcome<Vec<f64>> {
    if columns.is_empty() {
        return Ok(Ok(point));
    }
    let cut = |x: &Mat<f64>| Mat::from_fn(x.nrows(), columns.len(), |i, j| x[(i, columns[j])]);
    let part = Likelihood { design: &whole.design.map_blocks(columns.len(), cut), ..whole };
    let places = coefficients_of(columns, &whole);
    Ok(part.project(places.iter().map(|&j| point[j]).collect())?.map(|found| {
        places.iter().zip(found).for_each(|(&j, value)| point[j] = value);
        point
    }))
}

fn coefficients_of(columns: &[usize], whole: &Likelihood) -> Vec<usize> {
    (0..whole.size())
        .step_by(whole.design.size)
        .flat_map(|at| columns.iter().map(move |j| at + j))
        .collect()
}

/// `best_addition`, after each column has lost its part in the `span` of the chosen ones.
fn best_faint_addition(
    whole: Likelihood,
    point: &[f64],
    chosen: &[usize],
    span: Turn,
    reduced: &Reduced,
) -> Result<usize> {
    let others: Vec<usize> = (0..whole.design.size).filter(|j| !chosen.contains(j)).collect();
    let (spanned, turn) = ((0..span.size()).collect::<Vec<_>>(), span.extend(reduced, &others));
    let turned = Likelihood { design: &turn.design(whole.design), ..whole };
    Ok(others[best_addition(&turned, &turn.forward(point), &spanned)? - spanned.len()])
}

/// The column for which one Newton step gains most, with the chosen ones free to move as well.
fn best_addition(whole: &Likelihood, point: &[f64], chosen: &[usize]) -> Result<usize> {
    let size = whole.size();
    let (mut gradient, mut hessian) = (vec![0.0; size], vec![0.0; size * size]);
    whole.evaluate(point, &mut gradient, &mut hessian)?;
    let padding = 1e-10 * (0..size).map(|j| hessian[j * (size + 1)]).fold(0.0, f64::max);
    let part = |rows: &[usize], columns: &[usize]| {
        let entry = |i: usize, j: usize| hessian[i * size + j] + if i == j { padding } else { 0.0 };
        Mat::from_fn(rows.len(), columns.len(), |i, j| entry(rows[i], columns[j]))
    };
    let old = coefficients_of(chosen, whole);
    let root = part(&old, &old).llt(Side::Lower).ok();
    let gain = |column: usize| {
        let new = coefficients_of(&[column], whole);
        let cross = part(&old, &new);
        let left = part(&new, &new) - cross.transpose() * root.as_ref()?.solve(&cross);
        let slopes = Col::from_fn(new.len(), |i| gradient[new[i]]);
        Some(slopes.transpose() * left.llt(Side::Lower).ok()?.solve(&slopes))
    };
    let gains = (0..whole.design.size)
        .rev()
        .filter(|j| !chosen.contains(j))
        .map(|j| (gain(j).unwrap_or(0.0), j));
    Ok(gains.max_by(|a, b| a.0.total_cmp(&b.0)).map_or(0, |best| best.1))
}
