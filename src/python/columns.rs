//! The one place where arrays enter.

use ndarray::{ArrayView2, Axis, Ix1, Ix2};
use numpy::prelude::*;
use numpy::{Element, PyArrayDyn, PyReadonlyArrayDyn, PyUntypedArray};
use pyo3::exceptions::PyTypeError;
use pyo3::prelude::*;

use super::text::PyText;
use crate::batch::{Censoring, Column, Key, Rows};

macro_rules! numbers {
    ($($variant:ident($type:ty)),*) => {
        /// A borrowed, aligned NumPy array with one or two axes.
        pub enum Numbers<'py> {
            $($variant(PyReadonlyArrayDyn<'py, $type>)),*
        }

        impl<'py> FromPyObject<'_, 'py> for Numbers<'py> {
            type Error = PyErr;

            fn extract(object: Borrowed<'_, 'py, PyAny>) -> PyResult<Self> {
                let array = object.cast::<PyUntypedArray>()?;
                if array.is_aligned() && matches!(array.ndim(), 1 | 2) {
                    $(if let Ok(array) = object.cast::<PyArrayDyn<$type>>() {
                        return Ok(Self::$variant(array.try_readonly()?));
                    })*
                }
                Err(PyTypeError::new_err("expected an aligned array of native numbers"))
            }
        }

        impl Numbers<'_> {
            fn column(&self) -> Column<'_> {
                match self {
                    $(Self::$variant(array) => Column::$variant(lines(array))),*
                }
            }
        }
    };
}

numbers!(F64(f64), F32(f32), I64(i64), I32(i32), I16(i16), I8(i8), U8(u8));

fn lines<'a, T: Element>(array: &'a PyReadonlyArrayDyn<T>) -> ArrayView2<'a, T> {
    let view = array.as_array();
    let flat = view.clone().into_dimensionality::<Ix1>().map(|view| view.insert_axis(Axis(1)));
    flat.or_else(|_| view.into_dimensionality::<Ix2>()).expect("the axes were counted on entry")
}

/// `x`, `weights`, `sizes`, `censored`, `upper`, `entries`, `ages`, the half-lives in one unit of those,
/// and whether invalid rows are skipped.
#[derive(FromPyObject)]
pub struct RowArrays<'py>(
    Numbers<'py>,
    Option<Numbers<'py>>,
    Option<Numbers<'py>>,
    Option<Numbers<'py>>,
    Option<Numbers<'py>>,
    Option<Numbers<'py>>,
    Option<Numbers<'py>>,
    f64,
    bool,
);

impl RowArrays<'_> {
    pub fn rows(&self) -> Rows<'_> {
        let [weights, sizes, flags, upper, entries, ages] =
            [&self.1, &self.2, &self.3, &self.4, &self.5, &self.6]
                .map(|array| array.as_ref().map(Numbers::column));
        let censoring = flags.map(Censoring::Flags).or(upper.map(Censoring::Upper));
        let ages = ages.map(|ages| (ages, self.7));
        Rows { x: self.0.column(), weights, sizes, censoring, entries, ages, skips_invalid: self.8 }
    }
}

#[derive(FromPyObject)]
pub enum KeyArrays<'py> {
    Numbers(Numbers<'py>, Option<Numbers<'py>>),
    Text(Bound<'py, PyText>),
}

pub fn keys<'a>(columns: &'a [KeyArrays]) -> Vec<Key<'a>> {
    let key = |column: &'a KeyArrays| match column {
        KeyArrays::Numbers(words, tags) => {
            Key::Numbers { words: words.column(), tags: tags.as_ref().map(Numbers::column) }
        }
        KeyArrays::Text(text) => Key::Text(&text.get().0),
    };
    columns.iter().map(key).collect()
}
