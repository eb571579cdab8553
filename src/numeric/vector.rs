//! Loops that run on the widest vector instructions of the machine, chosen at run time.
//!
//! Lanes are fixed at eight, and the compiler fuses nothing by itself, so every instruction set
//! gives the same bits.

use std::ops::Range;

use fearless_simd::prelude::*;
use fearless_simd::{Level, dispatch, f64x4, f64x8, u64x8};

const LANES: usize = 8;

/// Compiles an expression once per instruction set and runs the best. Only code that is inlined
/// into the expression is widened.
macro_rules! widened {
    ($body:expr) => {
        fearless_simd::dispatch!(fearless_simd::Level::new(), _ => $body)
    };
}
pub(crate) use widened;

/// A closure that is inlined into the loop that calls it, and so is widened with it.
macro_rules! inlined {
    ($closure:expr) => {{
        #[inline(always)]
        $closure
    }};
}
pub(crate) use inlined;

/// The weighted sum of each segment `bounds[i]..bounds[i + 1]` of `values`.
pub fn segment_sums(values: &[f64], weights: Option<&[f64]>, bounds: &[usize]) -> Vec<f64> {
    let [sums] = dispatch!(Level::new(), simd => {
        sum_segments(simd, values, weights, bounds, false, #[inline(always)] |x, w| [w * x])
    });
    sums
}

/// Each segment's weighted sums of `d` and `d²`, where `d` is the distance from its first value.
pub fn segment_powers(values: &[f64], weights: Option<&[f64]>, bounds: &[usize]) -> [Vec<f64>; 2] {
    dispatch!(Level::new(), simd => {
        sum_segments(simd, values, weights, bounds, true, #[inline(always)] |d, w| [w * d, w * d * d])
    })
}

/// `terms` takes the values, or if `centred` their distances from the first, and is 0 at 0.
#[inline(always)]
fn sum_segments<S: Simd, const K: usize>(
    simd: S,
    values: &[f64],
    weights: Option<&[f64]>,
    bounds: &[usize],
    centred: bool,
    terms: impl Fn(f64x8<S>, f64x8<S>) -> [f64x8<S>; K],
) -> [Vec<f64>; K] {
    // Two copies of the loop, so that weights cost nothing where there are none.
    match weights {
        Some(_) => sum_each(simd, values, weights, bounds, centred, terms),
        None => sum_each(simd, values, None, bounds, centred, terms),
    }
}

#[inline(always)]
fn sum_each<S: Simd, const K: usize>(
    simd: S,
    values: &[f64],
    weights: Option<&[f64]>,
    bounds: &[usize],
    centred: bool,
    terms: impl Fn(f64x8<S>, f64x8<S>) -> [f64x8<S>; K],
) -> [Vec<f64>; K] {
    let count = bounds.len() - 1;
    let mut sums = [(); K].map(|()| vec![0.0; count.next_multiple_of(4)]);
    let weights = weights.map(|weights| &weights[..values.len()]);
    for batch in (0..count).step_by(4) {
        let mut totals = [[f64x4::splat(simd, 0.0); 4]; K];
        for slot in 0..4 {
            let [start, end] = [0, 1].map(|side| bounds[(batch + slot + side).min(count)]);
            let origin = values.get(start).copied().filter(|_| centred).unwrap_or_default();
            let lanes = sum_lanes(simd, values, weights, start..end, origin, &terms);
            for k in 0..K {
                let (low, high) = lanes[k].split();
                totals[k][slot] = low + high;
            }
        }
        for k in 0..K {
            sums[k][batch..batch + 4].copy_from_slice(add_across(totals[k]).as_slice());
        }
    }
    sums.iter_mut().for_each(|sums| sums.truncate(count));
    sums
}

/// One segment's terms, summed lane by lane.
#[inline(always)]
fn sum_lanes<S: Simd, const K: usize>(
    simd: S,
    values: &[f64],
    weights: Option<&[f64]>,
    Range { start: mut at, end }: Range<usize>,
    origin: f64,
    terms: &impl Fn(f64x8<S>, f64x8<S>) -> [f64x8<S>; K],
) -> [f64x8<S>; K] {
    // Sixteen of these clear the lanes beyond a segment's end.
    static MASKS: [u64; 4 * LANES] = {
        let mut masks = [0; 4 * LANES];
        masks.split_at_mut(2 * LANES).0.copy_from_slice(&[u64::MAX; 2 * LANES]);
        masks
    };
    // Adding to −0 changes nothing, so the compiler drops the first addition.
    let mut totals = [f64x8::splat(simd, -0.0); K];
    // Two vectors a round: most small groups then take one, whatever their length.
    loop {
        prefetch(values.as_ptr().wrapping_add(at + values.len()));
        let (x, masks) = (load(simd, values, at), &MASKS[2 * LANES - (end - at).min(2 * LANES)..]);
        let w = match weights {
            Some(weights) => load(simd, weights, at),
            None => [f64x8::splat(simd, 1.0); 2],
        };
        for half in 0..2 {
            let mask = u64x8::from_slice(simd, &masks[half * LANES..][..LANES]);
            let inside = (x[half] - origin).bitcast::<u64x8<S>>() & mask;
            let terms = terms(inside.bitcast(), w[half]);
            for k in 0..K {
                totals[k] += terms[k];
            }
        }
        at += 2 * LANES;
        if at >= end {
            return totals;
        }
    }
}

/// The sum of vector `i`, in lane `i`.
#[inline(always)]
fn add_across<S: Simd>(mut vectors: [f64x4<S>; 4]) -> f64x4<S> {
    for count in [2, 1] {
        for i in 0..count {
            let (even, odd) = vectors[2 * i].deinterleave(vectors[2 * i + 1]);
            vectors[i] = even + odd;
        }
    }
    vectors[0]
}

/// The next block of a column is asked for while this one is summed.
#[inline(always)]
fn prefetch(_values: *const f64) {
    #[cfg(target_arch = "x86_64")]
    for line in [0, LANES] {
        use std::arch::x86_64::{_MM_HINT_T1, _mm_prefetch};
        // SAFETY: every x86-64 has SSE, and a prefetch neither reads nor faults at any address.
        unsafe { _mm_prefetch::<_MM_HINT_T1>(_values.wrapping_add(line).cast()) };
    }
}

#[inline(always)]
fn load<S: Simd>(simd: S, values: &[f64], at: usize) -> [f64x8<S>; 2] {
    let spare;
    let both = match values[at..].first_chunk() {
        Some(both) => both,
        None => {
            spare = padded(&values[at..]);
            &spare
        }
    };
    [f64x8::from_slice(simd, &both[..LANES]), f64x8::from_slice(simd, &both[LANES..])]
}

#[cold]
fn padded(rest: &[f64]) -> [f64; 2 * LANES] {
    std::array::from_fn(|lane| rest.get(lane).copied().unwrap_or_default())
}

/// Σ weight·functions(a, b), where a zero weight gives nothing whatever the functions do.
#[inline(always)]
pub fn weighted_sums<const K: usize>(
    a: &[f64],
    b: &[f64],
    weights: &[f64],
    functions: impl Fn(f64, f64) -> [f64; K],
) -> [f64; K] {
    widened!(sum_weighted(a, b, weights, functions))
}

#[inline(always)]
fn sum_weighted<const K: usize>(
    a: &[f64],
    b: &[f64],
    weights: &[f64],
    functions: impl Fn(f64, f64) -> [f64; K],
) -> [f64; K] {
    const RUN: usize = 64;
    let (mut sums, mut terms) = ([[0.0; LANES]; K], [[0.0; RUN]; K]);
    for ((a, b), weights) in a.chunks(RUN).zip(b.chunks(RUN)).zip(weights.chunks(RUN)) {
        let count = a.len().min(b.len()).min(weights.len());
        for i in 0..count {
            let values = functions(a[i], b[i]);
            for k in 0..K {
                terms[k][i] = if weights[i] == 0.0 { 0.0 } else { weights[i] * values[k] };
            }
        }
        for (sums, terms) in sums.iter_mut().zip(&mut terms) {
            (count..count.next_multiple_of(LANES)).for_each(|i| terms[i] = 0.0);
            for vector in &terms.as_chunks::<LANES>().0[..count.div_ceil(LANES)] {
                (0..LANES).for_each(|lane| sums[lane] += vector[lane]);
            }
        }
    }
    sums.map(|lanes| lanes.iter().sum())
}

/// Adds `function(a, b)` to each of `out`.
#[inline(always)]
pub fn add_each(a: &[f64], b: &[f64], out: &mut [f64], function: impl Fn(f64, f64) -> f64) {
    widened!(add_all(a, b, out, function))
}

#[inline(always)]
fn add_all(a: &[f64], b: &[f64], out: &mut [f64], function: impl Fn(f64, f64) -> f64) {
    for ((out, &a), &b) in out.iter_mut().zip(a).zip(b) {
        *out += function(a, b);
    }
}

/// Repeats each segment's value over its rows.
pub fn repeat_over(per_segment: impl IntoIterator<Item = f64>, bounds: &[usize]) -> Vec<f64> {
    let rows = bounds[bounds.len() - 1];
    // Whole vectors are written; the next segment overwrites the excess.
    let mut repeated = vec![0.0; rows + LANES];
    for (value, &[start, end]) in per_segment.into_iter().zip(bounds.array_windows()) {
        for at in (start..end).step_by(LANES) {
            repeated[at..at + LANES].fill(value);
        }
    }
    repeated.truncate(rows);
    repeated
}

/// Appends `offset + i` for every `i > 0` at which `words` changes. Tells whether they ever fall.
pub fn find_changes(words: &[i64], offset: usize, changes: &mut Vec<u32>) -> bool {
    dispatch!(Level::new(), simd => {
        let mut falls = 0;
        let whole = words.len().saturating_sub(1) / 64 * 64;
        for start in (0..whole).step_by(64) {
            let (window, mut changed) = (&words[start..start + 65], 0);
            for at in (0..64).step_by(LANES) {
                let before = fearless_simd::i64x8::from_slice(simd, &window[at..at + LANES]);
                let after = fearless_simd::i64x8::from_slice(simd, &window[at + 1..at + 1 + LANES]);
                changed |= after.simd_ne(before).to_bitmask() << at;
                falls |= after.simd_lt(before).to_bitmask();
            }
            changes.extend((0..changed.count_ones()).map(|_| {
                let at = changed.trailing_zeros();
                changed &= changed - 1;
                (offset + start + 1) as u32 + at
            }));
        }
        for at in (whole + 1..words.len()).filter(|&at| words[at] != words[at - 1]) {
            changes.push((offset + at) as u32);
            falls |= u64::from(words[at] < words[at - 1]);
        }
        falls != 0
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn segments_of_any_length_match_a_plain_loop() {
        let bounds = [0, 0, 1, 9, 17, 17, 40, 43];
        let values: Vec<f64> = (0..43).map(|i| f64::from(i * i % 17)).collect();
        let weights: Vec<f64> = (0..43).map(|i| f64::from(i % 3 + 1)).collect();
        let sums = segment_sums(&values, Some(&weights), &bounds);
        let [_, squares] = segment_powers(&values, None, &bounds);
        for (i, &[start, end]) in bounds.array_windows().enumerate() {
            let rows = || start..end;
            assert_eq!(sums[i], rows().map(|r| values[r] * weights[r]).sum::<f64>());
            assert_eq!(
                squares[i],
                rows().map(|r| (values[r] - values[start]).powi(2)).sum::<f64>()
            );
        }
    }

    #[test]
    fn changes_are_found_on_both_sides_of_a_vector_boundary() {
        for len in [0, 1, 2, 64, 65, 66, 200] {
            let words: Vec<i64> = (0..len).map(|i| i * i / 150).collect();
            let expected = (1..words.len()).filter(|&i| words[i] != words[i - 1]);
            let mut changes = Vec::new();
            assert!(!find_changes(&words, 5, &mut changes));
            assert_eq!(changes, expected.map(|i| i as u32 + 5).collect::<Vec<_>>());
        }
        assert!(find_changes(&[1, 2, 1], 0, &mut Vec::new()));
    }
}
