//! simcore at its fastest: one component, and one event for each task.

use std::cell::RefCell;
use std::rc::Rc;

use serde::Serialize;
use simcore::{Event, EventHandler, Simulation, SimulationContext, cast};
use tickmesh_peers::Scheduler;

#[derive(Clone, Serialize)]
struct Ended {
    task: u32,
}

struct Chip {
    scheduler: Scheduler,
    context: SimulationContext,
}

impl Chip {
    fn fill(&mut self) {
        while let Some((task, duration)) = self.scheduler.dispatch() {
            self.context.emit_self(Ended { task }, duration as f64);
        }
    }
}

impl EventHandler for Chip {
    fn on(&mut self, event: Event) {
        cast!(match event.data {
            Ended { task } => {
                self.scheduler.retire(task, event.time as u64);
                self.fill();
            }
        })
    }
}

fn main() {
    let mut simulation = Simulation::new(0);
    let context = simulation.create_context("chip");
    let chip = Rc::new(RefCell::new(Chip { scheduler: Scheduler::from_arguments(), context }));
    simulation.add_handler("chip", chip.clone());
    chip.borrow_mut().fill();
    simulation.step_until_no_events();
    chip.borrow().scheduler.print();
}
