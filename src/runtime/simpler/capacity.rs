//! Saying why a ring, a pool or a queue can never have room.

use super::SimplerRuntime;
use super::orchestrator::{OpenScope, Resource};
use super::remedy::{self, Remedy};
use super::sizing::Sizes;
use crate::context::Env;
use crate::engine::units::{self, counted};
use crate::io::SourceSpan;
use crate::model::Capacity;
use crate::trace::Diagnostic;
use crate::workload::TaskId;

/// The diagnostics that a larger size can mend.
pub(super) const KINDS: [&str; 6] = [
    "scope_deadlock",
    "flow_control_deadlock",
    "heap_ring_deadlock",
    "dep_pool_overflow",
    "tensormap_overflow",
    "ready_queue_overflow",
];

/// Something that has run out for good.
struct Shortage {
    kind: &'static str,
    capacity: Capacity,
    ring: usize,
    cause: String,
    place: SourceSpan,
    /// A change to the program that would need less.
    rewrite: Option<&'static str>,
}

impl SimplerRuntime<'_> {
    pub(super) fn diagnose_queue_overflow(&self, id: TaskId, env: &Env) -> Diagnostic {
        let cause = format!(
            "{} is ready, and its queue already holds its {}",
            self.name(id, env),
            counted(env.model.rings.ready_queue.into(), "task")
        );
        let shortage = Shortage {
            kind: "ready_queue_overflow",
            capacity: Capacity::ReadyQueue,
            ring: 0,
            cause,
            place: self.tasks[id].place,
            rewrite: Some("make fewer tasks ready at once, as by giving each more blocks"),
        };
        self.advise(shortage, env)
    }

    /// The submit in hand needs more of `resource` than can ever come free.
    pub(super) fn diagnose_capacity(&self, resource: Resource, env: &Env) -> Diagnostic {
        let (ring, submit) = (self.current_ring(), &self.orchestrator.cursor.submit);
        let innermost = &self.orchestrator.scopes[self.orchestrator.scopes.len() - 1];
        let fills_window = !self.on_host && innermost.took.tasks >= self.rings[ring].window - 1;
        let (kind, capacity) = match resource {
            Resource::Window if fills_window => ("scope_deadlock", Capacity::TaskWindow),
            Resource::Window => ("flow_control_deadlock", Capacity::TaskWindow),
            Resource::Heap => ("heap_ring_deadlock", Capacity::Heap),
            Resource::DepPool => ("dep_pool_overflow", Capacity::DepPool),
            Resource::SpillPool => ("dep_pool_overflow", Capacity::SpillPool),
            Resource::TensorMap => ("tensormap_overflow", Capacity::TensorMap),
        };
        let head = match self.on_host || resource == Resource::TensorMap {
            true => self.tasks.iter().min_by_key(|(_, task)| task.order),
            false => self.tasks.head(ring),
        };
        let holder = head.and_then(|(id, _)| self.scope_of(id)).unwrap_or(innermost);
        let scope = env.program.scope_name(holder.index);
        let why = match head {
            None => format!("the task needs {}", units::size(submit.heap)),
            Some(_) if self.on_host => {
                "host_build_graph reclaims nothing, so the whole graph must fit".to_owned()
            }
            Some((id, task)) if task.in_open_scope => format!(
                "its oldest task, {}, can never retire, because scope `{scope}` is still open with {}",
                self.name(id, env),
                counted(holder.took.tasks.into(), "task")
            ),
            Some((id, task)) => format!(
                "its oldest task, {}, can never retire: it {}",
                self.name(id, env),
                self.standing(id, task, env)
            ),
        };
        let size = env.model.sizes(capacity)[ring];
        let owner = if capacity.is_per_ring() { format!("ring {ring}'s") } else { "the".to_owned() };
        let mut cause = format!(
            "{owner} {} of {} has no room for `{}`: {why}",
            capacity.noun(),
            capacity.amount(size),
            env.program.kernels[submit.kernel as usize].name
        );
        let is_reclaimed = !self.on_host && !self.paused;
        if is_reclaimed && resource == Resource::Heap && holder.took.heap + submit.heap <= size {
            cause += ". A block cannot wrap round the heap's end, so not all of the heap can be used";
        } else if is_reclaimed && resource == Resource::DepPool && self.rings[ring].watermark() > 0 {
            cause +=
                ". Retired tasks' entries come back only every 64 tasks, and not just after an allocation";
        }
        let rewrite = match head {
            _ if self.on_host => None,
            _ if self.paused => Some("let the schedulers start before orchestration ends"),
            None => Some("allocate less in one task"),
            Some(_) => Some("split the scope into smaller ones"),
        };
        self.advise(Shortage { kind, capacity, ring, cause, place: submit.place, rewrite }, env)
            .with("ring", ring)
            .with("resource", capacity.name())
            .with("size", size)
            .with("scope", scope)
            .with("scope_tasks", holder.took.tasks)
            .with("head", head.map(|(id, _)| id.to_string()))
    }

    /// The open scope that holds a task.
    fn scope_of(&self, id: TaskId) -> Option<&OpenScope> {
        let position =
            self.orchestrator.held.iter().position(|&held| held == id).filter(|_| !self.on_host)?;
        self.orchestrator.scopes.iter().rfind(|scope| scope.first <= position)
    }

    /// The diagnostic of a shortage, with every size that the whole program needs to get past it.
    fn advise(&self, shortage: Shortage, env: &Env) -> Diagnostic {
        let Shortage { kind, mut capacity, ring, mut cause, place, rewrite } = shortage;
        if capacity == Capacity::SpillPool && env.model.rings.spill_pool.is_none() {
            capacity = Capacity::DepPool;
        }
        let flags = |sizes: &Sizes| {
            let flags = remedy::changes(env.model, sizes).into_iter();
            flags.map(|(key, value)| format!("--set {key}={value}")).collect::<Vec<_>>().join(" ")
        };
        let model = env.model;
        let (needed, fix) = match self.remedy.get_or_init(|| Remedy::find(env)) {
            Remedy::Larger { needed, advised, next_failure } => {
                let needed = needed[capacity][ring].min(advised[capacity][ring]);
                let needed = (needed > model.sizes(capacity)[ring]).then_some(needed);
                if let Some(size) = needed {
                    cause += &format!(". It needs a {} of {}", capacity.noun(), capacity.amount(size));
                }
                if let Some(next) = next_failure {
                    cause += &format!(". With that mended the run gets further, and ends in `{next}`");
                }
                let rewrite = rewrite.map(|rewrite| format!(", or {rewrite}")).unwrap_or_default();
                (needed, Some(flags(advised) + &rewrite))
            }
            Remedy::BeyondChip(needed) => {
                let limit = |other: Capacity| {
                    format!("a {} of at most {}", other.noun(), other.amount(*model.legal_sizes(other).end()))
                };
                let limits: Vec<_> = remedy::beyond_chip(model, needed).into_iter().map(limit).collect();
                cause += &format!(". No size works, as {} takes {}", model.chip_name(), limits.join(" and "));
                (None, rewrite.map(str::to_owned))
            }
            Remedy::TooLong => {
                (None, Some("`tickmesh size-rings` finds sizes for a program this long".to_owned()))
            }
            Remedy::None => (None, None),
        };
        self.error(kind, &cause, place, env).with("size_needed", needed).with("fix", fix)
    }
}
