//! Finding the figures that a verdict rests on, by trial, once a corner has gone against it.
//!
//! A corner proves little, since many costs are seldom all at their worst. So the suspects are tried alone at
//! each end. Those that overturn the verdict are held still, as if they had been measured, and the rest are
//! tried together at nearer corners. One that overturns it is pared down to the few figures that it needs.

use super::corners;
use super::figures::Figure;
use super::trials::{Reading, Trials};
use crate::error::Result;
use crate::sim::map_in_parallel;

/// How many suspects are tried alone, and after how many upsets no further combination is sought.
const SUSPECTS: usize = 8;
const ENOUGH_UPSETS: usize = 2;

/// Figures that overturned a verdict.
#[derive(Clone, Debug)]
pub(crate) struct Upset {
    /// Each with its position, from -1 for the fastest end of its range to 1 for the slowest.
    pub figures: Vec<(Figure, f64)>,
    /// The change that they gave, in percent. It is none if a side failed.
    pub percent: Option<f64>,
    /// Whether all other figures had their own values in those runs.
    pub is_alone: bool,
}

#[derive(Default)]
pub(super) struct Search {
    /// The readings that the verdict is judged by.
    pub readings: Vec<Reading>,
    pub upsets: Vec<Upset>,
    /// Whether it may still be overturned when the figures of those are held still.
    pub has_more: bool,
}

impl Search {
    /// `at_corners` has a reading for each corner. A brief search is half as wide, and ends at its first upsets.
    pub fn run(trials: &Trials, at_corners: &[Reading], is_brief: bool) -> Result<Search> {
        let (figures, judge) = (trials.figures, &trials.judge);
        // Unpaired runs can give a verdict by chance, and no figure is to blame for that.
        let own = trials.read(&vec![0.0; figures.len()])?;
        if judge.is_overturned_by(&own) {
            return Ok(Search { readings: vec![own], ..Search::default() });
        }
        let changes: Vec<_> = at_corners.iter().map(|reading| reading.change.unwrap_or(judge.own)).collect();
        let effects = corners::effects(figures, &changes);
        let mut free: Vec<_> = (0..figures.len()).collect();
        free.sort_by(|&a, &b| effects[b].abs().total_cmp(&effects[a].abs()));
        let (mut search, narrowing) = (Search::default(), 1 + usize::from(is_brief));
        search.try_alone(trials, &mut free, SUSPECTS / narrowing)?;
        if search.upsets.is_empty() {
            search.try_together(trials, free, &effects, at_corners.len(), ENOUGH_UPSETS / narrowing)?;
        } else if is_brief {
            search.readings.extend(at_corners);
            search.has_more = true;
        } else {
            search.try_together(&trials.rough(), free, &effects, at_corners.len(), ENOUGH_UPSETS)?;
        }
        Ok(search)
    }

    /// Tries the first `count` of the `free` figures, and takes out those that overturn the verdict.
    fn try_alone(&mut self, trials: &Trials, free: &mut Vec<usize>, count: usize) -> Result<()> {
        let (judge, suspects) = (&trials.judge, free[..count.min(free.len())].to_vec());
        let ends = [-1.0, 1.0].map(|end| Corner { trials, ends: vec![end; trials.figures.len()] });
        let readings = map_in_parallel(2 * suspects.len(), &|at| ends[at % 2].read(&[suspects[at / 2]]))?;
        for (&figure, pair) in suspects.iter().zip(readings.chunks(2)) {
            let against = (0..2).filter(|&end| judge.is_overturned_by(&pair[end]));
            if let Some(end) =
                against.max_by(|&a, &b| judge.excess(&pair[a]).total_cmp(&judge.excess(&pair[b])))
            {
                self.upsets.push(narrowed(ends[end].upset(&[figure])?, trials)?);
                free.retain(|&other| other != figure);
            }
        }
        self.readings.extend(readings);
        Ok(())
    }

    /// Tries the `free` figures at `count` nearer corners.
    fn try_together(
        &mut self,
        trials: &Trials,
        mut free: Vec<usize>,
        effects: &[f64],
        count: usize,
        enough: usize,
    ) -> Result<()> {
        let (judge, reach) = (&trials.judge, corners::near_reach(free.len()));
        let nearer =
            |index| corners::corner(trials.figures, index).into_iter().map(|end| end * reach).collect();
        let corners: Vec<_> = (0..count).map(|index| Corner { trials, ends: nearer(index) }).collect();
        let readings = map_in_parallel(count, &|index| corners[index].read(&free))?;
        let mut against: Vec<_> =
            corners.iter().zip(&readings).filter(|(_, seen)| judge.is_overturned_by(seen)).collect();
        against.sort_by(|a, b| judge.excess(b.1).total_cmp(&judge.excess(a.1)));
        for (corner, seen) in against {
            while !self.has_more && corner.overturns(&free)? {
                if self.upsets.len() >= enough {
                    self.has_more = true;
                    break;
                }
                let shift = seen.change.map_or(0.0, |change| change - judge.own);
                let push = |figure: usize| effects[figure] * corner.ends[figure] * shift;
                free.sort_by(|&a, &b| push(b).total_cmp(&push(a)));
                let needed = corner.pare(free.clone())?;
                free.retain(|figure| !needed.contains(figure));
                self.upsets.push(corner.upset(&needed)?);
                self.readings.push(corner.read(&needed)?);
            }
        }
        self.readings.extend(readings);
        Ok(())
    }
}

/// Halves the group of kernels that an upset names, for as long as just one half overturns the verdict.
fn narrowed(upset: Upset, trials: &Trials) -> Result<Upset> {
    let [(Figure::KernelTimes { names, factor }, end)] = &upset.figures[..] else { return Ok(upset) };
    if names.len() < 2 {
        return Ok(upset);
    }
    let halves = names.chunks(names.len().div_ceil(2));
    let halves: Vec<_> =
        halves.map(|names| Figure::KernelTimes { names: names.to_vec(), factor: *factor }).collect();
    let corner = Corner { trials: &Trials { figures: &halves, ..trials.clone() }, ends: vec![*end; 2] };
    match [corner.overturns(&[0])?, corner.overturns(&[1])?] {
        [first, second] if first == second => Ok(upset),
        [_, second] => narrowed(corner.upset(&[usize::from(second)])?, trials),
    }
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

    fn upset(&self, moved: &[usize]) -> Result<Upset> {
        let figures = moved.iter().map(|&figure| (self.trials.figures[figure].clone(), self.ends[figure]));
        Ok(Upset { figures: figures.collect(), percent: self.read(moved)?.percent(), is_alone: true })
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
