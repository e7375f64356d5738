//! Vector and matrix instructions, and plain timed work: what they cost and what they compute.

use smallvec::SmallVec;

use super::block::Site;
use super::hazard::{Guard, Mode};
use super::thread::{Issue, Job, Order};
use super::values::Values;
use super::{Machine, ThreadId};
use crate::engine::Time;
use crate::io::Place;
use crate::model::{Cycles, Model};
use crate::scenario::body::{Function, Operand, Pipe, Step, Work, WorkKind};
use crate::scenario::{Fault, View};
use crate::sim::world::Env;

/// A cube repeat gives 16 x 16 outputs from 32 bytes of the inner axis.
const CUBE_SIDE: u64 = 16;
const CUBE_INNER_BYTES: u64 = 32;

pub(super) struct Labour<'p> {
    work: &'p Work,
    price: Price,
    scalar: Option<f64>,
    /// What it reads and then what it writes, where checks or values need them.
    sites: Vec<Site<'p>>,
}

enum Price {
    Time(Time),
    /// So many repeats on the vector unit (0) or the matrix unit (1).
    Repeats(Cycles, u64, usize),
}

impl<'p> Machine<'p> {
    pub(super) fn work(
        &mut self,
        role: ThreadId,
        work: &'p Work,
        step: &'p Step,
        env: &Env<'p>,
    ) -> Result<(), Fault> {
        let site = |operand: &Operand| self.site(role, operand, env);
        let mut sites = SmallVec::<[Site; 4]>::new();
        for operand in work.reads.iter().chain(&work.writes) {
            sites.push(site(operand)?);
        }
        let (variables, mut scalar) = (self.variables(role), None);
        let price = match &work.kind {
            WorkKind::Timed(time) => Ok(Price::Time(time.time(variables)?)),
            WorkKind::Matmul { transpose } => matmul_price(&sites, *transpose, env.model),
            WorkKind::Vector(function, given) => {
                scalar = given.as_ref().map(|given| given.value(variables)).transpose()?;
                vector_price(*function, scalar.is_some(), &sites, env.model)
            }
        };
        let price = price.map_err(|cause| Fault::new(step.place, cause))?;
        if !matches!(price, Price::Time(Time::ZERO)) {
            self.lane(role).walker.worked();
        }
        let sites = if self.checks || self.values.is_some() { sites.into_vec() } else { Vec::new() };
        self.order(role, work.pipe, Job::Work(Labour { work, price, scalar, sites }), step, env);
        Ok(())
    }

    pub(super) fn labour(
        &mut self,
        id: ThreadId,
        labour: Labour<'p>,
        issue: Issue<'p>,
        env: &mut Env<'p>,
    ) -> Result<(), Fault> {
        if let Some(epoch) = self.tick(id) {
            for (position, site) in labour.sites.iter().enumerate() {
                let mode = if position < labour.work.reads.len() { Mode::Read } else { Mode::Write };
                self.access(id, issue, site, (mode, epoch), Guard::InOrder, env);
            }
        }
        if let Some(values) = &mut self.values {
            labour.compute(values, issue.step.place)?;
        }
        let thread = &mut self.threads[id];
        let runs_on = matches!(thread.orders.front(), Some(Order { job: Job::Work(_), .. }));
        let (was_streaming, is_shared) =
            (std::mem::replace(&mut thread.is_streaming, runs_on), thread.pipe == Pipe::Scalar);
        let end = match labour.price {
            Price::Time(time) => env.now + time,
            Price::Repeats(Cycles { head, slope, tail, key }, repeats, unit) => {
                env.meter.note(key);
                let (clock, busy, mut start) = (env.model.clock, slope.saturating_mul(repeats), env.now);
                if is_shared {
                    let free = &mut self.core_of(id).units[unit];
                    start = start.max(*free);
                    *free = start + clock.time(busy);
                }
                start
                    + clock.time(busy.saturating_add(
                        if was_streaming { 0 } else { head } + if runs_on { 0 } else { tail },
                    ))
            }
        };
        self.record_work(id, issue.step, end, env);
        self.occupy(id, end);
        Ok(())
    }
}

fn vector_price(
    function: Function,
    with_scalar: bool,
    sites: &[Site],
    model: &Model,
) -> Result<Price, String> {
    let (out, reads) = sites.split_last().expect("it has a result");
    for (position, read) in reads.iter().enumerate() {
        let (given, made) = (read.view.elements(), out.view.elements());
        let (fits, rule) = match position {
            _ if function.reduces() => {
                (given.is_multiple_of(made), "a reduction's result has one for each row")
            }
            0 => (given == made, "they must have as many"),
            _ => (made.is_multiple_of(given), "a second operand has as many, or one for each row"),
        };
        if !fits {
            return Err(format!(
                "`{}` has {given} elements here and `{}` has {made}; {rule}",
                read.name, out.name
            ));
        }
    }
    let bytes = sites.iter().map(|site| site.view.bytes()).max().unwrap_or_default();
    let (cycles, width) = function
        .cost(with_scalar, &model.compute)
        .1
        .zip(model.compute.vector_bytes)
        .expect("the body was checked against the model");
    Ok(Price::Repeats(cycles, bytes.div_ceil(width), 0))
}

/// The rows, inner axis and columns of a product, if the three shapes make one.
fn product([a, b, c]: [&View; 3], transpose: bool) -> Option<[u64; 3]> {
    let (&[m, k], &[rows, columns]) = (&a.shape()[..], &b.shape()[..]) else { return None };
    let (inner, n) = if transpose { (columns, rows) } else { (rows, columns) };
    (inner == k && c.shape()[..] == [m, n]).then(|| [m, k, n].map(u64::from))
}

fn matmul_price(sites: &[Site], transpose: bool, model: &Model) -> Result<Price, String> {
    let views @ [a, b, c] = [0, 1, sites.len() - 1].map(|position| &sites[position].view);
    let Some([m, k, n]) = product(views, transpose) else {
        let how = if transpose { " transposed" } else { "" };
        return Err(format!(
            "a {:?} matrix times a {:?} one{how} does not give {:?}",
            a.shape(),
            b.shape(),
            c.shape()
        ));
    };
    let width = a.dtype.bytes().max(b.dtype.bytes());
    let cycles = if width <= 2 { model.compute.matmul } else { model.compute.matmul_wide };
    let repeats = (m.div_ceil(CUBE_SIDE) * n.div_ceil(CUBE_SIDE))
        .saturating_mul((k * width).div_ceil(CUBE_INNER_BYTES));
    Ok(Price::Repeats(cycles.expect("the body was checked against the model"), repeats, 1))
}

impl Labour<'_> {
    fn compute(&self, values: &mut Values, place: Place) -> Result<(), Fault> {
        let Some((out, reads)) = self.sites.split_last().filter(|_| !matches!(self.price, Price::Time(_)))
        else {
            return Ok(());
        };
        let inputs = reads.iter().map(|site| values.read(site, place)).collect::<Result<Vec<_>, _>>()?;
        let result = match self.work.kind {
            WorkKind::Vector(function, _) => {
                apply(function, &inputs, self.scalar, out.view.elements() as usize)
            }
            _ => {
                let transpose = matches!(self.work.kind, WorkKind::Matmul { transpose: true });
                let sides =
                    product([&reads[0].view, &reads[1].view, &out.view], transpose).unwrap_or_default();
                multiply(&inputs, sides.map(|side| side as usize), transpose)
            }
        };
        values.write(out, &result, false, place)
    }
}

fn apply(function: Function, inputs: &[Vec<f64>], scalar: Option<f64>, length: usize) -> Vec<f64> {
    let Some(first) = inputs.first() else { return scalar.into_iter().collect() };
    let second = |at: usize| scalar.unwrap_or_else(|| inputs[1][at / (length / inputs[1].len())]);
    let row = |at: usize| first[at * (first.len() / length)..][..first.len() / length].iter().copied();
    let element = |at: usize| match function {
        Function::Add => first[at] + second(at),
        Function::Sub => first[at] - second(at),
        Function::Mul => first[at] * second(at),
        Function::Div => first[at] / second(at),
        Function::Max => first[at].max(second(at)),
        Function::Exp => libm::exp(first[at]),
        Function::Convert | Function::Fill => first[at],
        Function::Sum => row(at).sum(),
        Function::RowMax => row(at).fold(f64::NEG_INFINITY, f64::max),
    };
    (0..length).map(element).collect()
}

/// The product of the first two inputs, added to the third if there is one.
fn multiply(inputs: &[Vec<f64>], [m, k, n]: [usize; 3], transpose: bool) -> Vec<f64> {
    let (a, b) = (&inputs[0], &inputs[1]);
    let term = |at: usize, inner: usize| {
        a[at / n * k + inner] * b[if transpose { at % n * k + inner } else { inner * n + at % n }]
    };
    let element = |at| {
        inputs.get(2).map_or(0.0, |sum: &Vec<f64>| sum[at]) + (0..k).map(|inner| term(at, inner)).sum::<f64>()
    };
    (0..m * n).map(element).collect()
}
