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

/// How far each figure moves the results at the corners, from the middle of its range to the slow end.
///
/// There are more figures than corners, so this only ranks suspects. The strongest is taken out of the
/// results before the next is sought, which keeps it from lending its effect to others.
pub(super) fn effects(figures: &[Figure], results: &[f64]) -> Vec<f64> {
    let corners: Vec<_> = (0..results.len()).map(|index| corner(figures, index)).collect();
    let (mut rest, mut effects) = (results.to_vec(), vec![0.0; figures.len()]);
    for _ in 0..results.len() / 2 {
        let effect = |figure: usize| {
            corners.iter().zip(&rest).map(|(corner, result)| corner[figure] * result).sum::<f64>()
                / results.len() as f64
        };
        let found = (0..figures.len()).map(|figure| (figure, effect(figure)));
        let Some((figure, effect)) = found.max_by(|a, b| a.1.abs().total_cmp(&b.1.abs())) else { break };
        effects[figure] += effect;
        rest.iter_mut().zip(&corners).for_each(|(result, corner)| *result -= corner[figure] * effect);
    }
    effects
}
