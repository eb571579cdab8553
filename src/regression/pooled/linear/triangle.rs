//! All that a group's rows say in the linear model: the R of their QR factorisation.

use std::ops::Range;

use crate::linear::Design;
use crate::regression::groups::dot;

/// A column with less than this share of its squared length left is the rounding of the others.
const DEPENDENT: f64 = 1e-26;
/// The number of cases, the rank and the residual sum of squares stand before the rows.
const HEAD: usize = 3;

/// `rank` rows of predictors and a response, whose errors are independent with the noise's sd, and
/// the squares of the `count − rank` errors that no coefficient changes.
#[derive(Clone, Copy)]
pub struct Triangle<'a> {
    pub count: f64,
    pub rank: usize,
    pub squares: f64,
    pub rows: &'a [f64],
}

impl<'a> Triangle<'a> {
    /// The numbers that hold one, for so many coefficients.
    pub fn length(size: usize) -> usize {
        HEAD + size * (size + 1)
    }

    #[inline]
    pub fn read(numbers: &'a [f64], size: usize) -> Self {
        let rank = size.min(numbers[1] as usize);
        Self {
            count: numbers[0],
            rank,
            squares: numbers[2],
            rows: &numbers[HEAD..][..rank * (size + 1)],
        }
    }

    /// The degrees of freedom of `squares`. Weights below 1 can make them negative.
    pub fn freedom(self) -> f64 {
        self.count - self.rank as f64
    }
}

/// Writes the triangle of these rows over zeros, by modified Gram–Schmidt. Sums of products would
/// lose the noise of groups that lie far apart.
#[inline(always)]
pub fn factor(design: &Design, rows: Range<usize>, space: &mut Vec<f64>, out: &mut [f64]) {
    let (size, length) = (design.size, rows.len().max(1).next_multiple_of(8));
    space.clear();
    space.resize((size + 1) * (length + 1), 0.0);
    let (lengths, columns) = space.split_at_mut(size + 1);
    for (place, i) in rows.enumerate() {
        let root = design.weights[i].sqrt();
        for (j, value) in design.row(i).iter().chain([&design.y[i]]).enumerate() {
            columns[j * length + place] = root * value;
        }
        out[0] += design.weights[i];
    }
    lengths
        .iter_mut()
        .zip(columns.chunks(length))
        .for_each(|(own, column)| *own = dot(column, column));
    let mut rank = 0;
    for j in 0..=size {
        let (column, later) = columns[j * length..].split_at_mut(length);
        let squares = dot(column, column);
        if squares <= DEPENDENT * lengths[j] {
            continue;
        } else if j == size {
            out[2] = squares;
            break;
        }
        let row = &mut out[HEAD + rank * (size + 1)..][j..=size];
        row[0] = squares.sqrt();
        for (k, other) in later.chunks_mut(length).enumerate() {
            let slope = dot(column, other) / squares;
            other.iter_mut().zip(&*column).for_each(|(x, along)| *x -= slope * along);
            row[k + 1] = slope * row[0];
        }
        rank += 1;
    }
    out[1] = rank as f64;
}

/// Multiplies the weights of the rows behind a triangle.
pub fn reweigh(numbers: &mut [f64], factor: f64) {
    (numbers[0], numbers[2]) = (factor * numbers[0], factor * numbers[2]);
    numbers[HEAD..].iter_mut().for_each(|entry| *entry *= factor.sqrt());
}

/// Rows that are fitted exactly would make the marginal likelihood unbounded, and to leave them out
/// would move the mean. So they get the typical sd, or if there is none say nothing of the noise.
/// Equal responses are fitted exactly by chance or by rounding, however few they are.
pub fn untie(numbers: &mut [f64], are_equal: bool, typical: Option<f64>) {
    let [count, rank, squares, ..] = numbers else { return };
    match typical {
        _ if *squares > 0.0 => {}
        Some(sd) => {
            *count = if are_equal { count.max(*rank + 1.0) } else { *count };
            *squares = (*count - *rank).max(0.0) * sd * sd;
        }
        None => *count = count.min(*rank),
    }
}
