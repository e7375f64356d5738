//! Paying the model's costs: noise where a seed is given, and a note of each figure used.

use crate::engine::{Noise, NoisyTime, Stream, Time};
use crate::model::{self, Basis, Cost, KeyId, Model};

/// A stream for each key, so that paying one cost more often leaves the others' draws alone.
type Streams = Box<[Option<Box<NoisyTime>>; KeyId::LIMIT]>;

pub(crate) struct Noted([bool; KeyId::LIMIT]);

pub(crate) struct Meter {
    seed: Option<u64>,
    used: [bool; KeyId::LIMIT],
    /// Who pays now: 0 is the device, and the ranks follow. Each has its own streams, so that none depends on
    /// when the others run.
    payer: usize,
    streams: Streams,
    /// By payer, the streams of those that have paid before and do not pay now.
    set_aside: Vec<Option<Streams>>,
}

impl Meter {
    /// With no seed, every cost is its mean.
    pub fn new(seed: Option<u64>) -> Meter {
        Meter { seed, used: [false; _], payer: 0, streams: no_streams(), set_aside: vec![None] }
    }

    /// Says whose runtime pays from now on. With no rank, it is the device.
    #[inline]
    pub fn charge_to(&mut self, rank: Option<u32>) {
        let payer = rank.map_or(0, |rank| rank as usize + 1);
        if self.seed.is_some() && payer != self.payer {
            self.set_aside.resize(self.set_aside.len().max(payer + 1), None);
            let streams = self.set_aside[payer].take().unwrap_or_else(no_streams);
            self.set_aside[self.payer] = Some(std::mem::replace(&mut self.streams, streams));
            self.payer = payer;
        }
    }

    #[inline(always)]
    pub fn pay(&mut self, cost: Cost) -> Time {
        // A cost of zero assumes nothing, and has no noise.
        if cost.mean == Time::ZERO {
            return Time::ZERO;
        }
        if self.seed.is_none() {
            self.note(cost.key);
            return cost.mean;
        }
        match &mut self.streams[position(cost.key)] {
            Some(noisy) => noisy.draw(),
            None => self.start_noise(cost.mean, cost.spread, cost.key),
        }
    }

    /// Pays a cost `count` times with one draw, as a batch meets one state of the caches.
    #[inline(always)]
    pub fn pay_each(&mut self, cost: Cost, count: u64) -> Time {
        if count == 0 { Time::ZERO } else { self.pay(cost) * count }
    }

    /// Pays a cost with noise that does not depend on the order of payments. `occasion` is any number that tells
    /// this payment from the run's others.
    #[inline]
    pub fn pay_for(&mut self, cost: Cost, occasion: u64) -> Time {
        if cost.mean == Time::ZERO {
            return Time::ZERO;
        }
        self.note(cost.key);
        self.seed.map_or(cost.mean, |seed| cost.mean.scaled(Noise::factor_of(seed, occasion, cost.spread)))
    }

    /// Records that the result rests on a key.
    #[inline(always)]
    pub fn note(&mut self, key: KeyId) {
        self.used[position(key)] = true;
    }

    /// The keys that have been noted so far.
    pub fn noted(&self) -> Noted {
        Noted(self.used)
    }

    /// Takes back the notes that have been made since, for work that was only looked at.
    pub fn forget_since(&mut self, Noted(used): Noted) {
        self.used = used;
    }

    /// Makes the first draw of a cost. Its fields are separate arguments, so that they can stay in registers.
    #[cold]
    fn start_noise(&mut self, mean: Time, spread: f32, key: KeyId) -> Time {
        self.note(key);
        // A key's stream goes by its name, so that a new model key changes no existing stream.
        let name = model::keys().nth(key.0.into()).map_or("", |key| key.name);
        let stream = Stream::named(self.seed.unwrap_or_default(), name, self.payer as u64);
        let noisy = Box::new(NoisyTime::new(mean, Noise::new(stream, spread.into())));
        self.streams[position(key)].insert(noisy).draw()
    }

    /// The keys that the result rests on.
    pub fn used(&self) -> Vec<&'static str> {
        model::keys().zip(&self.used).filter(|(_, used)| **used).map(|(key, _)| key.name).collect()
    }

    /// The keys that were used and are guesses. A cost of zero assumes nothing.
    pub fn assumed(&self, model: &Model) -> Vec<&'static str> {
        let is_guess = |name: &&str| {
            model.entry(name).is_some_and(|entry| entry.basis == Basis::Assumed && entry.value != 0)
        };
        self.used().into_iter().filter(is_guess).collect()
    }
}

#[inline(always)]
fn position(key: KeyId) -> usize {
    // The remainder changes nothing, but spares each payment a check of its bounds.
    usize::from(key.0) % KeyId::LIMIT
}

fn no_streams() -> Streams {
    Box::new([const { None }; _])
}

#[cfg(test)]
mod tests {
    #[test]
    fn every_model_key_has_an_id_of_its_own() {
        assert!(crate::model::keys().count() <= super::KeyId::LIMIT);
    }
}
