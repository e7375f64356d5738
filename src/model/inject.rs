//! Faults to inject between ranks. As model keys, they reach any scenario by `set` or `--set`.

use serde_json::Value;

use super::Model;
use super::key::section;
use super::setting::{Context, Setting, text};
use crate::engine::{Time, units};
use crate::error;

section! {
    Inject "inject" {
        /// `0-1:4` makes the first link from rank 0 towards rank 1 four times slower.
        slow_link: Vec<SlowLink>,
        /// `3:20us` starts rank 3 that much later.
        late_rank: Vec<LateRank>,
        /// `1:0` loses the first notification or engine completion that rank 1 posts.
        lost_completion: Vec<LostCompletion>,
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct SlowLink {
    pub from: u32,
    pub to: u32,
    pub factor: f64,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct LateRank {
    pub rank: u32,
    pub by: Time,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct LostCompletion {
    pub rank: u32,
    /// Which of the rank's posts, counting from 0.
    pub post: u64,
}

/// Something written as `where:what`.
pub(super) trait Injection: Sized {
    const FORM: &'static str;

    fn parse(place: &str, amount: &str) -> Option<Self>;
}

impl Injection for SlowLink {
    const FORM: &'static str = "FROM-TO:FACTOR, with a factor from 1 to 1000";

    fn parse(ranks: &str, factor: &str) -> Option<SlowLink> {
        let (from, to) = ranks.split_once('-')?;
        let factor = factor.parse().ok().filter(|factor| (1.0..=1000.0).contains(factor))?;
        Some(SlowLink { from: from.parse().ok()?, to: to.parse().ok()?, factor })
    }
}

impl Injection for LateRank {
    const FORM: &'static str = "RANK:TIME";

    fn parse(rank: &str, by: &str) -> Option<LateRank> {
        Some(LateRank { rank: rank.parse().ok()?, by: units::time(by).ok()? })
    }
}

impl Injection for LostCompletion {
    const FORM: &'static str = "RANK:POST";

    fn parse(rank: &str, post: &str) -> Option<LostCompletion> {
        Some(LostCompletion { rank: rank.parse().ok()?, post: post.parse().ok()? })
    }
}

/// A JSON list, or items with commas between them.
impl<T: Injection> Setting for Vec<T> {
    const FORM: &'static str = T::FORM;

    fn read(value: &Value, _: &Context) -> Result<Vec<T>, String> {
        let items = text(value).replace(['[', ']', '"', ' '], "");
        let read = |item: &str| {
            let parsed = item.split_once(':').and_then(|(place, amount)| T::parse(place, amount));
            parsed.ok_or_else(|| format!("`{item}` is not of the form {}", T::FORM))
        };
        items.split_terminator(',').map(read).collect()
    }

    fn absent() -> Option<Vec<T>> {
        Some(Vec::new())
    }
}

impl Inject {
    /// How much later than the others a rank starts.
    pub fn lateness(&self, rank: u32) -> Time {
        self.late_rank.iter().filter(|late| late.rank == rank).map(|late| late.by).max().unwrap_or_default()
    }
}

impl Model {
    /// Refuses an injection that would do nothing in a run of so many ranks.
    pub(crate) fn check_injections(&self, ranks: u32) -> error::Result<()> {
        let Inject { slow_link, late_rank, lost_completion } = &self.inject;
        if slow_link.iter().any(|slow| slow.from == slow.to) {
            return Err(self.error("inject.slow_link", "a link joins two different ranks"));
        }
        let highest = [
            ("inject.slow_link", slow_link.iter().map(|slow| slow.from.max(slow.to)).max()),
            ("inject.late_rank", late_rank.iter().map(|late| late.rank).max()),
            ("inject.lost_completion", lost_completion.iter().map(|lost| lost.rank).max()),
        ];
        match highest.into_iter().find(|named| named.1 >= Some(ranks)) {
            Some((key, Some(rank))) => {
                Err(self.error(key, format!("there is no rank {rank}; the last is {}", ranks - 1)))
            }
            _ => Ok(()),
        }
    }
}
