//! Rows that are dealt into folds, each of which is held out in turn.

use rand::seq::SliceRandom;

use super::Settings;
use crate::linear::Data;
use crate::runtime::stream;

pub struct Folds<'a> {
    data: Data<'a>,
    /// The rows that have any weight, as they are dealt.
    rows: Vec<usize>,
    pub count: usize,
}

/// The rows without one fold.
pub struct Split<'a> {
    data: Data<'a>,
    weights: Vec<f64>,
    counts: Vec<f64>,
    /// Each row that is held out, with the number of its cases that are.
    pub held: Vec<(usize, f64)>,
}

impl<'a> Folds<'a> {
    /// So many folds, or one for each case if that is fewer.
    pub fn new(data: Data<'a>, settings: &Settings, most: usize) -> Self {
        let mut rows: Vec<usize> = data.used().collect();
        rows.shuffle(&mut stream(settings.seed, 0));
        if !settings.response.facts().conjugate {
            // Dealing the sorted responses in turn gives every fold its share of each class.
            rows.sort_by(|&a, &b| data.y[a].total_cmp(&data.y[b]));
        }
        let count = most.min(rows.iter().map(|&i| data.count(i).ceil()).sum::<f64>() as usize);
        Self { data, rows, count }
    }

    /// A fold beyond the last holds nothing out.
    pub fn split(&self, fold: usize) -> Split<'a> {
        let (data, folds) = (self.data, self.count as f64);
        // A row's copies are dealt round the folds, and each fold holds out its share of them.
        let (mut dealt, mut held) = (0.0, Vec::new());
        let all = (0..data.y.len()).map(|i| (data.weight(i), data.count(i)));
        let (mut weights, mut counts): (Vec<f64>, Vec<f64>) = all.unzip();
        for &i in self.rows.iter().filter(|_| fold < self.count) {
            let (copies, up_to) =
                (data.count(i).ceil(), |end: f64| ((end - fold as f64) / folds).ceil());
            let share = (up_to(dealt + copies) - up_to(dealt)) / copies;
            dealt = (dealt + copies) % folds;
            (weights[i], counts[i]) = (weights[i] * (1.0 - share), counts[i] * (1.0 - share));
            held.extend((share > 0.0).then_some((i, share * data.count(i))));
        }
        Split { data, weights, counts, held }
    }
}

impl Split<'_> {
    pub fn kept(&self) -> Data<'_> {
        Data { weights: Some(&self.weights), counts: Some(&self.counts), ..self.data }
    }
}
