//! Communication domains: which ranks form groups, and which tensors they open to one another.

/// The domain of all ranks, which every scenario has.
pub(crate) const WORLD: &str = "world";

#[derive(Clone, Debug)]
pub(crate) struct Domain {
    pub name: String,
    /// Each group's ranks, in rising order.
    pub groups: Vec<Vec<u32>>,
    /// Each rank's place in the domain, if it has one.
    pub memberships: Vec<Option<Membership>>,
    /// The buffers in its window.
    pub window: Vec<u64>,
}

/// A rank's group in a domain, and its position there.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Membership {
    pub group: usize,
    pub member: usize,
}

impl Domain {
    pub fn new(name: &str, ranks: u32, groups: Vec<Vec<u32>>, window: Vec<u64>) -> Domain {
        let mut memberships = vec![None; ranks as usize];
        for (group, ranks) in groups.iter().enumerate() {
            for (member, &rank) in ranks.iter().enumerate() {
                memberships[rank as usize] = Some(Membership { group, member });
            }
        }
        Domain { name: name.to_owned(), groups, memberships, window }
    }

    /// Whether its window lets one rank reach a buffer of another.
    pub fn opens(&self, buffer: u64, rank: u32, peer: u32) -> bool {
        let group = |rank: u32| self.memberships[rank as usize].map(|membership| membership.group);
        self.window.contains(&buffer) && group(rank).is_some() && group(rank) == group(peer)
    }
}
