//! Finding the figures that a verdict rests on, by trial.
//!
//! A corner that overturns the verdict is pared down to the few figures that still do so when all others
//! have their own values. Those are then held still, as if they had been measured, and the corners are
//! tried again.

use super::corners;
use super::figures::Figure;
use super::trials::{Reading, Trials};
use crate::error::Result;

/// The most upsets that are sought, and the most in a brief search.
const MOST_UPSETS: [usize; 2] = [4, 2];

/// Figures that overturned a verdict.
#[derive(Clone, Debug)]
pub(crate) struct Upset {
    /// Each with the end of its range that it was at.
    pub figures: Vec<(Figure, f64)>,
    /// The change that they gave, in percent. It is none if a side failed.
    pub percent: Option<f64>,
    /// Whether all other figures had their own values in those runs.
    pub is_alone: bool,
}

/// How the verdict can be overturned, and whether there are further ways. `readings` are of the corners.
pub(super) fn upsets(trials: &Trials, readings: &[Reading], is_brief: bool) -> Result<(Vec<Upset>, bool)> {
    let (figures, judge) = (trials.figures, &trials.judge);
    let mut against: Vec<_> =
        (0..readings.len()).filter(|&at| judge.is_overturned_by(&readings[at])).collect();
    // Unpaired runs can give a verdict by chance, and no figure is to blame for that.
    if against.is_empty() || judge.is_overturned_by(&trials.read(&vec![0.0; figures.len()])?) {
        return Ok((Vec::new(), false));
    }
    against.sort_by(|&a, &b| judge.excess(&readings[b]).total_cmp(&judge.excess(&readings[a])));
    let changes: Vec<_> = readings.iter().map(|reading| reading.change.unwrap_or(judge.own)).collect();
    let effects = corners::effects(figures, &changes);
    let (mut upsets, mut free) = (Vec::new(), (0..figures.len()).collect::<Vec<_>>());
    for index in against {
        let corner = Corner { trials, ends: corners::corner(figures, index) };
        while corner.overturns(&free)? {
            if upsets.len() == MOST_UPSETS[usize::from(is_brief)] {
                return Ok((upsets, true));
            }
            let push = |figure: usize| effects[figure] * corner.ends[figure] * (changes[index] - judge.own);
            let mut suspects = free.clone();
            suspects.sort_by(|&a, &b| push(b).total_cmp(&push(a)));
            let needed = corner.pare(suspects)?;
            free.retain(|figure| !needed.contains(figure));
            upsets.push(Upset {
                figures: needed
                    .iter()
                    .map(|&figure| (figures[figure].clone(), corner.ends[figure]))
                    .collect(),
                percent: corner.read(&needed)?.percent(),
                is_alone: true,
            });
        }
    }
    upsets.sort_by_key(|upset| upset.figures.len());
    Ok((upsets, false))
}

struct Corner<'a> {
    trials: &'a Trials<'a>,
    ends: Vec<f64>,
}

impl Corner<'_> {
    /// The reading with only these figures at their ends. One that was taken before costs no run.
    fn read(&self, moved: &[usize]) -> Result<Reading> {
        let position = |(figure, &end)| if moved.contains(&figure) { end } else { 0.0 };
        self.trials.read(&self.ends.iter().enumerate().map(position).collect::<Vec<_>>())
    }

    fn overturns(&self, moved: &[usize]) -> Result<bool> {
        Ok(self.trials.judge.is_overturned_by(&self.read(moved)?))
    }

    /// A few of the suspects that overturn the verdict, given that all together do. The likeliest come first.
    ///
    /// The last of the shortest run of suspects that will do is needed. The search goes on among those before
    /// it, until the needed ones will do by themselves.
    fn pare(&self, mut suspects: Vec<usize>) -> Result<Vec<usize>> {
        let mut needed = Vec::new();
        while !suspects.is_empty() && (needed.is_empty() || !self.overturns(&needed)?) {
            let (mut too_few, mut enough) = (0, suspects.len());
            while too_few + 1 < enough {
                // The first few suspects are usually enough, so the count doubles before it is bisected.
                let count = (2 * too_few).clamp(1, (too_few + enough) / 2);
                let is_enough = self.overturns(&[&needed, &suspects[..count]].concat())?;
                *(if is_enough { &mut enough } else { &mut too_few }) = count;
            }
            suspects.truncate(enough);
            needed.extend(suspects.pop());
        }
        needed.reverse();
        Ok(needed)
    }
}
