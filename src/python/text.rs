use arrow_array::builder::LargeStringBuilder;
use arrow_array::ffi_stream::ArrayStreamReader;
use pyo3::exceptions::{PyIndexError, PyValueError};
use pyo3::prelude::*;
use pyo3::types::{PyCapsule, PyFloat, PyList, PyString};

use super::input::{Input1, Input2};
use super::output::Array;
use crate::batch::Text;

/// Long loops that hold the GIL look for Ctrl-C once in so many rows.
const SIGNAL_ROWS: usize = 1 << 16;

#[pyclass(name = "Text", module = "mpdfit._core", frozen)]
pub struct PyText(pub Text);

#[pymethods]
impl PyText {
    #[staticmethod]
    fn from_arrow(column: &Bound<PyAny>) -> PyResult<Self> {
        let capsule = column.call_method0("__arrow_c_stream__")?.cast_into::<PyCapsule>()?;
        let stream = capsule.pointer_checked(Some(c"arrow_array_stream"))?;
        // SAFETY: by the Arrow PyCapsule interface, a capsule of this name holds a valid stream,
        // which the consumer may move out. The capsule outlives this call.
        let reader = unsafe { ArrayStreamReader::from_raw(stream.as_ptr().cast()) };
        let arrays = reader.and_then(|reader| reader.collect::<Result<Vec<_>, _>>());
        Ok(Self(Text::new(arrays.map_err(|error| PyValueError::new_err(error.to_string()))?)?))
    }

    #[staticmethod]
    fn from_objects(objects: &Bound<PyAny>) -> PyResult<Option<Self>> {
        let mut builder = LargeStringBuilder::new();
        for (row, object) in objects.try_iter()?.enumerate() {
            let object = object?;
            if let Some(text) = object.cast::<PyString>().ok().and_then(|text| text.to_str().ok()) {
                builder.append_value(text);
            } else if object.is_none()
                || object.cast::<PyFloat>().is_ok_and(|number| number.value().is_nan())
            {
                builder.append_null();
            } else {
                return Ok(None);
            }
            if row % SIGNAL_ROWS == 0 {
                objects.py().check_signals()?;
            }
        }
        Ok(Some(Self(Text::built(builder)?)))
    }

    #[staticmethod]
    fn from_code_points(py: Python, points: Input2<u32>) -> PyResult<Option<Self>> {
        let (mut builder, mut text) = (LargeStringBuilder::new(), String::new());
        let width = points.as_array().ncols().max(1);
        for (row, points) in points.as_slice()?.chunks(width).enumerate() {
            text.clear();
            for &point in points {
                let Some(character) = char::from_u32(point) else { return Ok(None) };
                text.push(character);
            }
            builder.append_value(text.trim_end_matches('\0'));
            if row % SIGNAL_ROWS == 0 {
                py.check_signals()?;
            }
        }
        Ok(Some(Self(Text::built(builder)?)))
    }

    #[staticmethod]
    fn from_parts(bytes: Input1<u8>, lengths: Input1<i64>) -> PyResult<Self> {
        Ok(Self(Text::from_parts(bytes.as_slice()?, lengths.as_slice()?)?))
    }

    fn to_parts(&self) -> (Array<u8>, Array<i64>) {
        let (bytes, lengths) = self.0.to_parts();
        (Array(bytes), Array(lengths))
    }

    fn __len__(&self) -> usize {
        self.0.rows()
    }

    fn __getitem__(&self, rows: Input1<i64>) -> PyResult<Self> {
        let mut builder = LargeStringBuilder::new();
        for &row in rows.as_array() {
            builder
                .append_option(self.0.row(row as usize).ok_or_else(|| PyIndexError::new_err(row))?);
        }
        Ok(Self(Text::built(builder)?))
    }

    fn to_list<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyList>> {
        PyList::new(py, self.0.map(0..self.0.rows(), |text| text))
    }
}
