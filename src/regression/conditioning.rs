//! Columns that nearly determine each other, such as the powers of a calendar year.
//!
//! The products XᵀWX square the condition number, and lose every direction in which the rows spread
//! by under 10⁻⁸. A QR factorisation keeps them (Björck, Numerical Methods for Least Squares
//! Problems, 1996, chapter 2). It costs several times as much, so it serves only where needed.

use faer::linalg::solvers::Solve;
use faer::{Col, ColRef, Mat, MatRef, Side};

use super::Scaling;
use crate::linear::Design;
use crate::runtime::{Error, Job, Result, Status, chunks};

/// Along a direction of length 1, a mean square below this is taken for the rounding of XᵀWX's own
/// null vectors.
pub const NULL: f64 = 1e-24;

/// What XᵀWX is good for, given standardised columns.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Conditioning {
    Good,
    /// Some columns determine others, and XᵀWX holds every other direction well.
    RankDeficient,
    /// The rows spread in some direction, but too little for XᵀWX to hold it.
    Ill,
}

impl Conditioning {
    pub fn of(job: &Job, design: &Design) -> Result<Self> {
        // Further rows can only add spread, so a few blocks clear most designs.
        let stride = design.blocks.len().div_ceil(4 + design.size / 64);
        if stride > 1 && weak_direction(job, design, stride)?.is_none() {
            return Ok(Self::Good);
        }
        let Some(direction) = weak_direction(job, design, 1)? else { return Ok(Self::Good) };
        let mut along = design.predictors(&direction);
        along.iter_mut().for_each(|f| *f *= *f);
        Ok(if design.average(&along) > NULL { Self::Ill } else { Self::RankDeficient })
    }

    pub fn is_ill(job: &Job, design: &Design) -> Result<bool> {
        Ok(Self::of(job, design)? == Self::Ill)
    }
}

/// Inverse iteration on every so many blocks. Three steps keep all of a direction whose mean square
/// is below the padding, and under 10⁻⁹ of one whose mean square is above 10⁻⁷.
fn weak_direction(job: &Job, design: &Design, stride: usize) -> Result<Option<Vec<f64>>> {
    const PADDING: f64 = 1e-10;
    let mut products = design.products(job, stride)? / design.total_weight();
    (0..design.size).for_each(|j| products[(j, j)] += PADDING);
    // Any start will do that is not orthogonal to a simple combination of columns.
    let mut direction = Col::from_fn(design.size, |j| (j as f64 + 2.0).sqrt().sin());
    if let Ok(factor) = products.llt(Side::Lower) {
        for _ in 0..3 {
            factor.solve_in_place(direction.as_mat_mut());
            direction *= PADDING;
        }
    }
    Ok((direction.norm_max() > 1e-10).then(|| direction.iter().copied().collect()))
}

/// The weighted rows, reduced by orthogonal steps to one more row than there are columns. They have
/// the same sums of squares and products.
pub struct Reduced {
    pub x: Mat<f64>,
    pub y: Col<f64>,
    pub total: f64,
    /// For each column, the length that rounding alone may give it.
    rounding: Vec<f64>,
}

impl Reduced {
    pub fn new(job: &Job, design: &Design, y: &[f64], scaling: &Scaling) -> Result<Self> {
        let (size, total) = (design.size, design.total_weight());
        let mut reduced = Mat::zeros(size + 1, size + 1);
        for rows in chunks(0..design.rows(), 4 * size.max(256)) {
            job.check(0.0)?;
            let cell = |i: usize, j: usize| {
                design.weights[i].sqrt() * if j < size { design.row(i)[j] } else { y[i] }
            };
            let new = Mat::from_fn(rows.len(), size + 1, |i, j| cell(rows.start + i, j));
            reduced = Pivoted::new(faer::concat![[reduced], [new]].as_ref()).root();
        }
        // A value was rounded at its raw size, and the errors of the sums add up like a random
        // walk.
        let error = f64::EPSILON * (design.rows() as f64).sqrt().max(8.0) * total.sqrt();
        let sizes = scaling.centres.iter().zip(&scaling.units).map(|(centre, unit)| centre / unit);
        Ok(Self {
            x: reduced.subcols(0, size).to_owned(),
            y: reduced.col(size).to_owned(),
            total,
            rounding: sizes.map(|size| error * size.hypot(1.0)).collect(),
        })
    }

    /// Whether X·`axis`, which has this length, is more than rounding.
    pub fn resolves(&self, axis: ColRef<f64>, length: f64) -> bool {
        length > axis.iter().zip(&self.rounding).map(|(x, error)| x.abs() * error).sum()
    }

    /// Names the first column that those before it determine.
    pub fn refuse_redundant(&self) -> Result<()> {
        let independent = |last: &usize| {
            let axes = Pivoted::new(self.x.subcols(0, last + 1)).inverse_root();
            axes.col_iter().all(|axis| self.resolves(axis, 1.0))
        };
        let columns: Vec<usize> = (0..self.x.ncols()).collect();
        if independent(&(columns.len() - 1)) {
            return Ok(());
        }
        let column = Some(columns.partition_point(independent));
        Err(Error::Refused { status: Status::Singular, column })
    }
}

/// A = Q·T, where T is triangular but for the order of its columns. Without pivoting, the library
/// would drop a column whose remainder is under 16·rows·ε.
pub struct Pivoted(faer::linalg::solvers::ColPivQr<f64>);

impl Pivoted {
    pub fn new(matrix: MatRef<f64>) -> Self {
        Self(matrix.col_piv_qr())
    }

    pub fn q(&self) -> Mat<f64> {
        self.0.compute_thin_Q()
    }

    /// T.
    pub fn root(&self) -> Mat<f64> {
        self.0.thin_R() * self.0.P()
    }

    /// T⁻¹.
    pub fn inverse_root(&self) -> Mat<f64> {
        let triangle = self.0.thin_R();
        let mut inverse = Mat::<f64>::identity(triangle.ncols(), triangle.ncols());
        triangle.solve_upper_triangular_in_place(&mut inverse);
        self.0.P().inverse() * inverse
    }
}
