//! Helmert's orthonormal contrasts between classes, under which no class is special.

/// For so many scores. A single score is its own predictor.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Contrasts(pub usize);

impl Contrasts {
    /// The number of predictors of a row.
    pub fn predictors(self) -> usize {
        (self.0 - 1).max(1)
    }

    /// The weight of a class in a predictor. It is 0 for the classes beyond `predictor + 1`.
    pub fn weight(self, class: usize, predictor: usize) -> f64 {
        let rank = predictor as f64 + 1.0;
        let share =
            if class <= predictor { -1.0 } else { rank * f64::from(class == predictor + 1) };
        if self.0 == 1 { 1.0 } else { share / (rank * (rank + 1.0)).sqrt() }
    }

    /// Turns columns for the predictors into columns for the classes.
    pub fn expand(self, f: &[f64], out: &mut [f64]) {
        let count = f.len() / self.predictors();
        out.fill(0.0);
        for (class, out) in out.chunks_mut(count).enumerate() {
            for (predictor, f) in f.chunks(count).enumerate().skip(class.saturating_sub(1)) {
                let weight = self.weight(class, predictor);
                out.iter_mut().zip(f).for_each(|(out, f)| *out += weight * f);
            }
        }
    }

    /// The transpose of `expand`.
    pub fn contract(self, classes: &[f64], out: &mut [f64]) {
        let count = classes.len() / self.0;
        out.fill(0.0);
        for (predictor, out) in out.chunks_mut(count).enumerate() {
            for (class, values) in classes.chunks(count).enumerate().take(predictor + 2) {
                let weight = self.weight(class, predictor);
                out.iter_mut().zip(values).for_each(|(out, value)| *out += weight * value);
            }
        }
    }

    /// Rows of `size` coefficients for each predictor, as rows of as many for each class.
    pub fn by_class(self, size: usize, rows: &[f64]) -> Vec<f64> {
        let mut classes = vec![0.0; rows.len() / self.predictors() * self.0];
        let pairs = rows.chunks(size * self.predictors()).zip(classes.chunks_mut(size * self.0));
        pairs.for_each(|(row, classes)| self.expand(row, classes));
        classes
    }

    /// Observed responses as targets: the numbers of several classes become indicators.
    pub fn targets(self, y: &[f64]) -> Vec<f64> {
        let indicators = |class: usize| y.iter().map(move |&y| f64::from(y == class as f64));
        if self.0 == 1 { y.to_vec() } else { (0..self.0).flat_map(indicators).collect() }
    }
}
