//! The combinations in which all figures are tried at once, each at one end of its range.

use super::figures::Figure;
use crate::engine::Stream;

/// How many corners a verdict of this many seeds is tried at. It is even.
pub(super) fn count(seeds: u32) -> usize {
    2 * seeds.clamp(4, 8) as usize
}

/// Each figure's position at one corner: -1 or 1.
///
/// Corners come in opposite pairs, so each figure is at each end equally often. In the first pair all are
/// fast and then all slow, as between two set-ups. A figure's other ends follow from its name alone, so a
/// saved corner can be run again when other figures have come or gone.
pub(super) fn corner(figures: &[Figure], index: usize) -> Vec<f64> {
    let pair = index as u64 / 2;
    let is_slow = |figure: &Figure| pair > 0 && Stream::named(0, &figure.name(), pair).uniform() < 0.5;
    figures.iter().map(|figure| if is_slow(figure) == index.is_multiple_of(2) { 1.0 } else { -1.0 }).collect()
}

/// How far towards their ends so many figures are moved, when all are moved at once.
///
/// One or two go all the way. At three fifths, the worst of 16 corners is about as far out as the end of a
/// 95% interval of the change, if each range is a 95% interval of its figure.
pub(super) fn near_reach(figures: usize) -> f64 {
    libm::sqrt(2.0 / figures.max(2) as f64).max(0.6)
}

/// How far each figure moves the results at the corners, from the middle of its range to the slow end.
///
/// There are more figures than corners, so figures lend their effects to one another. This only ranks suspects.
pub(super) fn effects(figures: &[Figure], results: &[f64]) -> Vec<f64> {
    let mut effects = vec![0.0; figures.len()];
    for (index, result) in results.iter().enumerate() {
        let ends = corner(figures, index).into_iter();
        effects.iter_mut().zip(ends).for_each(|(effect, end)| *effect += end * result / results.len() as f64);
    }
    effects
}
