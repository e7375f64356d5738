//! What a capture says of its cores.

use std::collections::BTreeMap;

use super::fields::word;
use crate::trace::{CoreKind, MAX_CLUSTERS};

pub(super) const MAX_CORES: u64 = 3 * MAX_CLUSTERS as u64;

/// The cluster counts of known chips.
const USUAL_CLUSTERS: [u32; 4] = [24, 28, 32, 36];

#[derive(Clone, Default)]
pub(super) struct Cores {
    /// Every core's kind, where the file lists them all.
    pub kinds: Vec<CoreKind>,
    /// The kinds of the cores that the file names, for a file that does not list them all.
    named: BTreeMap<u32, CoreKind>,
    /// Each core's scheduler thread, or -1.
    pub threads: Vec<i16>,
}

pub(super) fn kind(name: &str) -> Result<CoreKind, String> {
    match &*word(name) {
        "aic" => Ok(CoreKind::Aic),
        "aiv" => Ok(CoreKind::Aiv),
        _ => Err(crate::error::unknown("core type", name, ["aic", "aiv"])),
    }
}

/// The kinds of `count` cores, the first `clusters` of which are cubes.
pub(super) fn cubes_first(clusters: u32, count: u32) -> Vec<CoreKind> {
    (0..count).map(|core| if core < clusters { CoreKind::Aic } else { CoreKind::Aiv }).collect()
}

impl Cores {
    /// Notes a core that a row or a lane names.
    pub fn name(&mut self, core: u64, kind: CoreKind) -> Result<u32, String> {
        if core >= MAX_CORES {
            Err(format!("there is no core {}; a chip has at most {MAX_CORES}", core.cast_signed()))
        } else if *self.named.entry(core as u32).or_insert(kind) != kind {
            Err(format!("core {core} is both an AIC and an AIV"))
        } else {
            Ok(core as u32)
        }
    }

    /// `core`, if it has been named.
    pub fn named(&self, core: u64) -> Option<u32> {
        u32::try_from(core).ok().filter(|core| self.named.contains_key(core))
    }

    /// Cubes come first, so the cores that were used bound the number of clusters.
    pub fn infer(&self, notes: &mut Vec<String>) -> Vec<CoreKind> {
        let of = |kind| self.named.iter().filter(move |named| *named.1 == kind).map(|named| *named.0);
        let count = self.named.keys().next_back().map_or(0, |last| last + 1);
        let least = of(CoreKind::Aic).next_back().map_or(0, |last| last + 1).max(count.div_ceil(3));
        let most = of(CoreKind::Aiv).next();
        let fits = |clusters: &u32| (least..=most.unwrap_or(u32::MAX)).contains(clusters);
        let stated = Some(self.threads.len() as u32 / 3).filter(fits);
        let usual = USUAL_CLUSTERS.into_iter().filter(fits).min_by_key(|&usual| Some(usual) != most);
        let clusters = stated.or(usual).or(most).unwrap_or(least);
        if stated.is_none() {
            notes.push(
                "the capture names only the cores that it used, so the number of clusters is inferred".into(),
            );
        }
        let mut kinds = cubes_first(clusters, count.max(3 * clusters));
        for (&core, &kind) in &self.named {
            kinds[core as usize] = kind;
        }
        kinds
    }
}
