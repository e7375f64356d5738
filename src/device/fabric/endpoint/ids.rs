//! One process's logical endpoint ids: free, reserved in ranges, or associated with an endpoint.

use std::collections::BTreeMap;

use super::{Misuse, Name, misuse};
use crate::engine::Time;

/// An id as a scenario names it: a range, and a position in it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(in crate::device) struct Id {
    pub range: Name,
    pub index: u32,
}

/// What an associated id stands for.
#[derive(Clone, Copy, Debug)]
pub(super) struct Alias {
    pub endpoint: usize,
    pub imported: bool,
    /// Whether the id keeps its range reserved.
    pub holds: bool,
    pub since: Time,
    /// Whether a wait has seen the endpoint ready. Without such a wait, a use is safe only by luck.
    pub seen_ready: bool,
}

#[derive(Debug)]
struct Range {
    count: u32,
    /// Whether the scenario's own handle still holds the range.
    held: bool,
    aliases: BTreeMap<u32, Alias>,
}

#[derive(Debug, Default)]
pub(super) struct Ids(BTreeMap<Name, Range>);

impl Ids {
    pub fn is_reserved(&self, range: Name) -> bool {
        self.0.contains_key(&range)
    }

    pub fn reserve(&mut self, range: Name, count: u32, limit: u32) -> Result<(), Misuse> {
        let taken: u32 = self.0.values().map(|range| range.count).sum();
        if self.is_reserved(range) {
            return Err(misuse(
                "endpoint_id_in_use",
                "is still reserved",
                "release it and destroy its endpoints first",
            ));
        } else if count == 0 || count > limit - taken {
            let cause = format!("asks for {count} ids, and from 1 to {} can be reserved", limit - taken);
            return Err(misuse(
                "endpoint_limit",
                cause,
                "reserve at least one id, and release ranges that are done with",
            ));
        }
        self.0.insert(range, Range { count, held: true, aliases: BTreeMap::new() });
        Ok(())
    }

    /// Drops the scenario's own hold on a range.
    pub fn release(&mut self, name: Name) -> Result<(), Misuse> {
        self.0.get_mut(&name).filter(|range| range.held).ok_or_else(not_reserved)?.held = false;
        self.sweep(name)
    }

    pub fn associate(&mut self, id: Id, alias: Alias) -> Result<(), Misuse> {
        if self.alias(id).is_ok() {
            return Err(misuse(
                "endpoint_id_in_use",
                "already names an endpoint",
                "destroy that endpoint first",
            ));
        }
        let range = self.0.get_mut(&id.range).filter(|range| range.held).ok_or_else(not_reserved)?;
        if id.index >= range.count {
            let cause = format!("lies outside its range of {} ids", range.count);
            return Err(misuse("endpoint_id_not_reserved", cause, format!("reserve {} ids", id.index + 1)));
        }
        range.aliases.insert(id.index, alias);
        Ok(())
    }

    /// Returns an id to its range, and says what it stood for.
    pub fn dissociate(&mut self, id: Id) -> Result<Alias, Misuse> {
        let alias = self.0.get_mut(&id.range).and_then(|range| range.aliases.remove(&id.index));
        let alias = alias.ok_or_else(not_associated)?;
        self.sweep(id.range).map(|()| alias)
    }

    pub fn alias(&mut self, id: Id) -> Result<&mut Alias, Misuse> {
        self.0
            .get_mut(&id.range)
            .and_then(|range| range.aliases.get_mut(&id.index))
            .ok_or_else(not_associated)
    }

    /// Frees a range that has lost its last holder.
    fn sweep(&mut self, name: Name) -> Result<(), Misuse> {
        let range = &self.0[&name];
        if range.held || range.aliases.values().any(|alias| alias.holds) {
            return Ok(());
        }
        if let Some(index) = range.aliases.keys().next() {
            let cause = format!("loses the last hold on its range while id {index} still names an endpoint");
            return Err(misuse(
                "endpoint_id_in_use",
                cause,
                "destroy that endpoint first, or let it hold the range",
            ));
        }
        self.0.remove(&name);
        Ok(())
    }
}

fn not_reserved() -> Misuse {
    misuse("endpoint_id_not_reserved", "is not reserved", "reserve the range first, and release it only once")
}

fn not_associated() -> Misuse {
    misuse(
        "endpoint_missing",
        "names no endpoint",
        "create or import one first, and destroy it after its last use",
    )
}
