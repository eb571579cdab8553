//! Iterative refinement of least squares on the raw rows, in twice the working precision.

use faer::{Col, Mat};

use crate::linear::Data;
use crate::runtime::{Job, Result, chunks};

/// Each shrinks the error by ε times the raw condition number, at worst by a tenth.
const STEPS: usize = 4;

/// A sum of products, with its rounding errors: Dot2 of Ogita, Rump and Oishi (2005).
#[derive(Clone, Copy, Default)]
struct Compensated {
    sum: f64,
    error: f64,
}

impl Compensated {
    fn add(self, (a, b): (f64, f64)) -> Self {
        let product = a * b;
        let sum = self.sum + product;
        let part = sum - self.sum;
        let lost = (self.sum - (sum - part)) + (product - part);
        Self { sum, error: self.error + (lost + a.mul_add(b, -product)) }
    }

    fn value(self) -> f64 {
        self.sum + self.error
    }
}

/// What raw coefficients lack to be the least squares, where `root`·`root`ᵀ = (XᵀWX)⁻¹.
pub fn correction(
    job: &Job,
    data: Data,
    root: &Mat<f64>,
    coefficients: &[f64],
) -> Result<Col<f64>> {
    // It is kept apart from the coefficients, whose rounding would swamp the last steps.
    let mut correction = Col::zeros(coefficients.len());
    for _ in 0..STEPS {
        correction += root * (root.transpose() * gradient(job, data, coefficients, &correction)?);
    }
    Ok(correction)
}

/// XᵀW times the residuals of the corrected coefficients.
fn gradient(
    job: &Job,
    data: Data,
    coefficients: &[f64],
    correction: &Col<f64>,
) -> Result<Col<f64>> {
    let (size, ones) = (coefficients.len(), &[1.0][..coefficients.len() - data.columns]);
    let mut gradient = vec![Compensated::default(); size];
    for rows in chunks(0..data.y.len(), 4096) {
        job.check(0.0)?;
        for i in rows.filter(|&i| data.weight(i) > 0.0) {
            let row = || ones.iter().chain(data.row(i)).copied();
            let terms = row().zip(coefficients).chain(row().zip(correction.iter()));
            let terms = terms.map(|(x, coefficient)| (x, -coefficient));
            let residual = terms.fold(Compensated { sum: data.y[i], error: 0.0 }, Compensated::add);
            let weighted = data.weight(i) * residual.value();
            gradient.iter_mut().zip(row()).for_each(|(sum, x)| *sum = sum.add((x, weighted)));
        }
    }
    Ok(Col::from_fn(size, |j| gradient[j].value()))
}
