//! What `check` says of a schedule.

use super::rules::{Failure, Fault};
use super::timeline::{LOOPS, Timeline};
use super::{Counter, Op, Operand, Rule, Schedule};
use crate::engine::units::counted;
use crate::trace::Diagnostic;

impl Schedule {
    /// The first instruction that is not safe, and then any warnings.
    pub fn check(&self) -> Vec<Diagnostic> {
        let failure = (0..self.code_paths).find_map(|path| {
            let timeline = Timeline::new(self, path);
            let failure = *timeline.failures().first()?;
            let found = timeline.describe(&failure);
            Some(timeline.fix(&failure).into_iter().fold(found, |found, fix| found.with("fix", fix.words)))
        });
        failure.into_iter().chain(self.warnings()).collect()
    }

    /// What the rules that apply have looked at, in words.
    pub fn checked(&self) -> String {
        let subjects = ["local reads", "global reads", "packs", "overwrites of LDS", "uses of SCC"];
        let rules = self.rules.iter().filter(|&&rule| self.bears_on(rule));
        let names: Vec<_> = rules.map(|&rule| subjects[rule as usize]).collect();
        let names = match names.split_last() {
            Some((last, others @ [_, ..])) => format!("{} and {last}", others.join(", ")),
            _ => names.first().unwrap_or(&"no instructions").to_string(),
        };
        let paths =
            if self.code_paths > 1 { format!(" of {} code paths", self.code_paths) } else { String::new() };
        format!("{names} in the main, NGL and NLL loops{paths}")
    }

    /// The faults that the table could have, and that the check would not see.
    pub fn not_checked(&self) -> Vec<&'static str> {
        let left_out = [
            "local reads, as `rules` leaves out `local_read`",
            "loads that finish too late, as `rules` leaves out `global_read`",
            "packs, as `rules` leaves out `pack`",
            "loads that overwrite LDS too early, as `rules` leaves out `lds_overwrite`",
            "instructions that disturb an address increment, as `rules` leaves out `scc`",
        ];
        let left_out = Rule::ALL
            .into_iter()
            .zip(left_out)
            .filter(|(rule, _)| !self.rules.contains(rule) && self.bears_on(*rule));
        let always = [
            "local reads that overwrite registers which an MFMA has yet to use",
            "that each row has as many instructions as the kernel has",
        ];
        let has_swaps =
            self.row_of(Op::WriteSwap).is_some() || self.rows.iter().any(|row| row.name.starts_with("LRS"));
        let swaps =
            has_swaps.then_some("that the swaps of LDS buffers lie between the right reads and loads");
        left_out.map(|(_, limit)| limit).chain(always).chain(swaps).collect()
    }

    /// What a reader must know of how the file was understood.
    pub fn notes(&self) -> Vec<String> {
        let note =
            || format!("the rows imply {}; say so in the file, or say otherwise", self.implied.join(", "));
        Vec::from_iter((!self.implied.is_empty()).then(note))
    }

    /// Whether the table has any instruction that a rule judges.
    fn bears_on(&self, rule: Rule) -> bool {
        let has = |op: fn(Operand) -> Op| Operand::ALL.into_iter().any(|operand| self.count(op(operand)) > 0);
        match rule {
            Rule::LocalRead => has(|operand| Op::LocalRead { operand, next: false }),
            Rule::GlobalRead | Rule::LdsOverwrite => has(Op::GlobalRead),
            Rule::Pack => self.rows.iter().any(|row| row.packing.is_some()),
            Rule::Scc => has(Op::Increment),
        }
    }

    /// What is odd about the table, though it can be judged.
    fn warnings(&self) -> Vec<Diagnostic> {
        let ignored = |(key, meant): &(String, &str)| {
            Diagnostic::warning(
                "ignored_key",
                format!("the key `{key}` was ignored; did you mean `{meant}`?"),
            )
        };
        let mut warnings: Vec<_> = self.misspelt.iter().map(ignored).collect();
        for row in &self.rows {
            let mut warn = |kind, what: &str| {
                let warning = Diagnostic::warning(kind, format!("the row `{}` {what}", row.name));
                warnings.push(warning.with("row", row.name.as_str()));
            };
            if row.is_ordered() && !row.indices.iter().all(|indices| indices.is_sorted()) {
                warn("row_out_of_order", "has an index below the one before it, which TensileLite refuses");
            }
            match row.ops.first() {
                Some(Op::Unknown) => {
                    warn("unchecked_row", "is not one that the rules know, so it only takes issue slots")
                }
                Some(Op::Pack { .. }) if row.packing.is_none() => {
                    let packs = counted(row.ops.len() as u64, "pack");
                    warn(
                        "unchecked_row",
                        &format!(
                            "has {packs}, which do not fit its tiles and its reads, so it only takes issue slots"
                        ),
                    );
                }
                _ => {}
            }
        }
        warnings
    }
}

impl Timeline<'_> {
    pub fn row_name(&self, at: usize) -> &str {
        self.all[at].instruction.entry.map_or("MFMA", |(row, _)| &self.schedule.rows[row].name)
    }

    /// "at 3", and in which loop if that is not the subject's own.
    fn place(&self, at: usize, subject: usize) -> String {
        let (index, lap, own) = (self.index(at), self.all[at].lap, self.all[subject].lap);
        match lap.checked_sub(own) {
            None => format!("at {index} of the previous loop"),
            Some(0) => format!("at {index}"),
            Some(1) => format!("at {index} of the next loop"),
            Some(_) => format!("at {index} of the {} loop", LOOPS[lap]),
        }
    }

    /// A failure's kind, and what is wrong with its subject.
    fn explain(&self, &Failure { fault, subject, other }: &Failure) -> (&'static str, String) {
        let named = format!("the {} {}", self.row_name(other), self.place(other, subject));
        let wait_of = |read: usize| self.guarantees[read].map(|wait| self.place(wait, subject));
        let (own_wait, other_wait) = (wait_of(subject).unwrap_or_default(), wait_of(other));
        let needed = |why: &str| format!("is needed by {named}, but {why}");
        let unfinished = match &other_wait {
            Some(wait) => format!("which is sure to be done only at the wait {wait}"),
            None => "which no wait ever covers".to_owned(),
        };
        match fault {
            Fault::NeverGuaranteed => {
                let counter = self.op(subject).counter().map_or("", Counter::name);
                ("never_guaranteed", needed(&format!("no `{counter}` wait ever covers it")))
            }
            Fault::NoBarrier => {
                ("no_barrier", needed("no barrier follows it, so other waves may read the LDS too soon"))
            }
            Fault::GuaranteedLate => {
                ("guaranteed_late", needed(&format!("the first wait that covers it comes later, {own_wait}")))
            }
            Fault::NoBarrierBetween => (
                "no_barrier_between",
                needed(&format!("no barrier lies between there and its wait {own_wait}")),
            ),
            Fault::LoadTooEarly => {
                ("load_too_early", format!("overwrites the LDS that is read by {named}, {unfinished}"))
            }
            Fault::NoBarrierBeforeLoad => (
                "no_barrier_before_load",
                format!(
                    "overwrites the LDS that is read by {named}, and no barrier follows that read's wait {}, so other waves may still be reading",
                    other_wait.unwrap_or_default()
                ),
            ),
            Fault::LoadBeforeIncrement => {
                ("load_before_increment", format!("uses an address that is ready only after {named}"))
            }
            Fault::PackTooEarly if self.op(other).counter().is_some() => {
                ("pack_too_early", format!("needs {named}, {unfinished}"))
            }
            Fault::PackTooEarly => ("pack_too_early", format!("needs {named}, which comes later")),
            Fault::PackTooLate => ("pack_too_late", format!("is needed by {named}, which comes earlier")),
            Fault::PackTooClose { gap, needed: least } => {
                let gap = counted(gap, "issue slot");
                (
                    "pack_too_close",
                    needed(&format!(
                        "the chip needs {least} issue slots between the two, and they may have only {gap}"
                    )),
                )
            }
            Fault::PackPairSplit => (
                "pack_pair_split",
                format!(
                    "leaves its result in a temporary register, which {named} uses before the next pack of its row has"
                ),
            ),
            Fault::SccOverlap => (
                "scc_overlap",
                format!(
                    "changes the scalar condition code, which {named} has set for the next instructions of its row"
                ),
            ),
        }
    }

    fn describe(&self, failure: &Failure) -> Diagnostic {
        let &Failure { fault, subject, other } = failure;
        let (kind, what) = self.explain(failure);
        let (row, index, own) = (self.row_name(subject), self.index(subject), LOOPS[self.all[subject].lap]);
        let path = if self.schedule.code_paths > 1 {
            format!("on code path {}, ", self.path)
        } else {
            String::new()
        };
        let mut found =
            Diagnostic::error(kind, format!("{path}{row} issued at {index} of the {own} loop {what}"))
                .with("verdict", "invalid")
                .with("code_path", self.path)
                .with("row", row)
                .with("entry", self.all[subject].instruction.entry.map(|(_, place)| place))
                .with("issued_at", index)
                .with("loop", own.to_string())
                .with("place", self.schedule.document.locate(&["schedule"]));
        let read = if fault.is_late_read() { subject } else { other };
        if let Some(wait) = self.guarantees[read] {
            found = found.with("guaranteed_at", self.index(wait));
        }
        if !fault.is_late_read() && !matches!(fault, Fault::PackTooLate | Fault::PackTooClose { .. }) {
            return found.with("other_row", self.row_name(other)).with("other_at", self.index(other));
        }
        found = found.with("needed_at", self.index(other));
        match self.op(subject).counter() {
            Some(Counter::Local) => {
                found.with("needed_in_next_loop", self.all[other].lap > self.all[subject].lap)
            }
            _ => found.with("consumer", self.row_name(other)),
        }
    }
}
