//! From a scenario file to a checked program.

mod params;
mod plain;
mod submit;

use std::collections::BTreeMap;

use super::expr::Expr;
use super::file::{self, Formula, On, ScenarioFile, Step};
use super::flow::Code;
use super::names::Names;
use super::plain::ID;
use super::program::{self, Action, Kernel, Program, Role, Scope, Symbol, Tensor};
use super::{ProgramError, Scenario, Steps, View, body, contents, syntax};
use crate::engine::units::Dimension;
use crate::error::{Result, unknown};
use crate::io::{SourceSpan, SourceSpans};
use crate::model::Model;
use crate::trace::{Parts, TaskKind};

/// Each kind of step, with the other keys that it takes.
const VERBS: &[(&str, &[&str])] = &[
    (
        "submit",
        &[
            "id",
            "in",
            "inout",
            "out",
            "new",
            "no_dep",
            "with",
            "after",
            "wait",
            "retain",
            "blocks",
            "sync_start",
            "early",
            "when",
            "time",
        ],
    ),
    ("dummy", &["id", "in", "inout", "out", "no_dep", "after", "wait", "retain", "early"]),
    ("alloc", &["id"]),
    ("for", &["from", "to", "do"]),
    ("if", &["do", "else"]),
    ("scope", &["manual", "name"]),
    ("let", &[]),
    ("get", &[]),
    ("set", &[]),
    ("delay", &[]),
    ("abort", &[]),
];

struct Compiler<'a> {
    file: &'a ScenarioFile,
    model: &'a Model,
    program: Program,
    names: Names,
    /// The names that bodies see.
    params: Names,
    symbols: BTreeMap<String, Symbol>,
    /// Kernels and the names of dummies, by their index in the program.
    kernels: BTreeMap<(bool, &'a str), u32>,
    /// Ids and allocated tensors that any step sets, with how many indices each takes.
    ids: BTreeMap<&'a str, usize>,
    allocated: BTreeMap<&'a str, usize>,
}

pub(super) fn compile(scenario: &Scenario, model: &Model) -> Result<Program> {
    let mut places = SourceSpans::new(scenario.document.clone());
    let mut names = Names::new(model.clock);
    let (ranks, rounds) = params::define(scenario, &mut names, &mut places)?;
    let program = Program {
        name: scenario.name.clone(),
        ranks,
        rounds,
        kernels: Vec::new(),
        tensors: Vec::new(),
        domains: Vec::new(),
        init: Vec::new(),
        expect: Vec::new(),
        bodies: Vec::new(),
        scopes: vec![Scope {
            name: Some("program".to_owned()),
            manual: false,
            place: places.key(SourceSpan::ROOT, "program"),
        }],
        symbols: Vec::new(),
        places,
        code: Code::default(),
        slots: 0,
    };
    let mut compiler = Compiler {
        file: &scenario.file,
        model,
        program,
        params: names.clone(),
        names,
        symbols: BTreeMap::new(),
        kernels: BTreeMap::new(),
        ids: BTreeMap::new(),
        allocated: BTreeMap::new(),
    };
    match compiler.all() {
        Ok(()) => Ok(Program { slots: compiler.names.slots, ..compiler.program }),
        Err(fault) => Err(compiler.program.error(fault)),
    }
}

/// Which of `verbs` a step is, given its keys. Keys of another verb are refused.
pub(super) fn verb(
    verbs: &[(&'static str, &[&str])],
    given: &[&str],
    places: &mut SourceSpans,
    place: SourceSpan,
) -> Result<&'static str, ProgramError> {
    let mut found = verbs.iter().filter(|(verb, _)| given.contains(verb));
    match (found.next(), found.next()) {
        (Some(&(verb, takes)), None) => {
            match given.iter().find(|&key| ![verb, "description"].contains(key) && !takes.contains(key)) {
                Some(key) => Err(ProgramError::new(
                    places.key(place, key),
                    format!("`{key}` does not go with `{verb}`"),
                )),
                None => Ok(verb),
            }
        }
        (Some((first, _)), Some((second, _))) => Err(ProgramError::new(
            place,
            format!("a step cannot be both `{first}` and `{second}`; make it two steps"),
        )),
        (None, _) => {
            let verbs: Vec<_> = verbs.iter().map(|(verb, _)| *verb).collect();
            Err(ProgramError::new(place, format!("a step needs one of these keys: {}", verbs.join(", "))))
        }
    }
}

pub(super) fn required<'v, T>(
    value: &'v Option<T>,
    verb: &str,
    key: &str,
    place: SourceSpan,
) -> Result<&'v T, ProgramError> {
    value.as_ref().ok_or_else(|| ProgramError::new(place, format!("`{verb}` needs `{key}`")))
}

impl<'a> Compiler<'a> {
    fn all(&mut self) -> Result<(), ProgramError> {
        self.tensors()?;
        self.program.domains = super::domain::compile(&self.file.domains, &self.params, &mut self.program)?;
        self.program.init = contents::compile(&self.file.init, "init", &self.params, &mut self.program)?;
        self.program.expect =
            contents::compile(&self.file.expect, "expect", &self.params, &mut self.program)?;
        self.kernels()?;
        self.names.slots = program::BLOCKS as u32 + 1;
        self.names.expose("rank", program::RANK as u32, Dimension::Number);
        self.names.expose("round", program::ROUND as u32, Dimension::Number);
        self.declare(&self.file.program);
        self.block(&self.file.program, SourceSpan::ROOT, "program")
    }

    fn key(&mut self, parent: SourceSpan, key: &str) -> SourceSpan {
        self.program.places.key(parent, key)
    }

    fn symbol(&mut self, name: &str) -> Symbol {
        if let Some(&symbol) = self.symbols.get(name) {
            return symbol;
        }
        self.program.symbols.push(name.to_owned());
        *self.symbols.entry(name.to_owned()).or_insert(self.program.symbols.len() as Symbol - 1)
    }

    /// Compiles the optional `key` of the step at `place`.
    fn number(
        &mut self,
        value: &Option<Formula>,
        default: i64,
        place: SourceSpan,
        key: &str,
    ) -> Result<Expr, ProgramError> {
        let Some(value) = value else { return Ok(Expr::fixed(default, place)) };
        let place = self.key(place, key);
        self.names.number(&value.0, place)
    }

    fn shape(&mut self, tensor: &file::Tensor, place: SourceSpan) -> Result<Vec<Expr>, ProgramError> {
        let at = self.key(place, "shape");
        let sizes = tensor.shape.iter().enumerate();
        sizes.map(|(axis, size)| self.names.number(&size.0, self.program.places.index(at, axis))).collect()
    }

    fn tensors(&mut self) -> Result<(), ProgramError> {
        let at = self.key(SourceSpan::ROOT, "tensors");
        let mut places = Vec::new();
        for (buffer, (name, tensor)) in self.file.tensors.iter().enumerate() {
            let place = self.key(at, name);
            syntax::name(name).map_err(|cause| ProgramError::new(place, cause))?;
            let view = View::whole(buffer as u64, tensor.dtype, &self.shape(tensor, place)?, &[], place)?;
            let name = self.symbol(name);
            self.program.tensors.push(Tensor { name, view, manual_dep: tensor.manual_dep });
            places.push(place);
        }
        for (index, tensor) in self.file.tensors.values().enumerate() {
            let Some(base) = &tensor.view_of else { continue };
            let place = self.key(places[index], "view_of");
            let owners = self.file.tensors.iter().filter(|(_, tensor)| tensor.view_of.is_none());
            let owners = owners.map(|(name, _)| name);
            let owner = self
                .external(base)
                .ok_or_else(|| ProgramError::new(place, unknown("tensor", base, owners)))?;
            let (own, shared) = (self.program.tensors[index].view, self.program.tensors[owner].view);
            if self.file.tensors[base].view_of.is_some() {
                return Err(ProgramError::new(
                    place,
                    format!("`{base}` is itself a view; name the tensor that owns the memory"),
                ));
            } else if own.bytes() > shared.bytes() {
                return Err(ProgramError::new(
                    place,
                    format!("the view has {} bytes, and `{base}` only {}", own.bytes(), shared.bytes()),
                ));
            }
            self.program.tensors[index].view.buffer = shared.buffer;
        }
        Ok(())
    }

    fn external(&self, name: &str) -> Option<usize> {
        self.program.tensors.binary_search_by(|tensor| self.program.symbol(tensor.name).cmp(name)).ok()
    }

    fn kernels(&mut self) -> Result<(), ProgramError> {
        let at = self.key(SourceSpan::ROOT, "kernels");
        for (name, kernel) in &self.file.kernels {
            let place = self.key(at, name);
            let parts = self.parts(kernel, place)?;
            self.kernels.insert((true, name), self.program.kernels.len() as u32);
            let assumed = self.body_of(name)?.is_none() && kernel.assumed;
            self.program.kernels.push(Kernel { name: name.clone(), parts, assumed });
        }
        Ok(())
    }

    /// The kernel whose body this one runs, and its place. None where a time stands in.
    fn body_of(&mut self, name: &str) -> Result<Option<(&'a file::Kernel, SourceSpan)>, ProgramError> {
        let (kernels, at) = (&self.file.kernels, self.key(SourceSpan::ROOT, "kernels"));
        let (own, mut place) = (&kernels[name], self.key(at, name));
        let mut kernel = own;
        if let Some(like) = &own.like {
            place = self.key(place, "like");
            const RULE: &str =
                "`like` takes the place of a body, and names a kernel that has one and the same `on`";
            let is_usable = |other: &file::Kernel| other.has_body() && other.on == own.on;
            let usable: Vec<_> = kernels.keys().filter(|name| is_usable(&kernels[*name])).collect();
            kernel = match kernels.get(like) {
                Some(other) if is_usable(other) && !own.has_body() => other,
                Some(_) => return Err(ProgramError::new(place, RULE)),
                None if usable.is_empty() => {
                    return Err(ProgramError::new(place, format!("unknown kernel `{like}`; {RULE}")));
                }
                None => return Err(ProgramError::new(place, unknown("kernel", like, usable))),
            };
            place = self.key(at, like);
        }
        Ok(body::is_used(kernel, &self.params, self.model, place)?.then_some((kernel, place)))
    }

    fn parts(&mut self, kernel: &file::Kernel, place: SourceSpan) -> Result<Parts, ProgramError> {
        let at = self.key(place, "cores");
        if kernel.on != On::Mix && !kernel.cores.is_empty() {
            return Err(ProgramError::new(at, "only a `mix` kernel takes `cores`"));
        }
        let mut parts = Parts::default();
        for core in &kernel.cores {
            let part = Parts::NAMES.iter().position(|name| name == core);
            parts.0 |= 1 << part.ok_or_else(|| ProgramError::new(at, unknown("core", core, Parts::NAMES)))?;
        }
        match (kernel.on, &self.model.cores.unit) {
            (On::Mix, Some(unit)) => Err(ProgramError::new(
                place,
                format!(
                    "a `mix` kernel needs cube and vector cores, and model `{}` has only {unit}s",
                    self.model.name()
                ),
            )),
            (On::Mix, None) if kernel.cores.is_empty() => Ok(Parts::ALL),
            (On::Mix, None) if parts.count() >= 2 => Ok(parts),
            (On::Mix, None) => Err(ProgramError::new(at, "a `mix` kernel uses two or three cores")),
            (On::Aic, _) | (_, Some(_)) => Ok(Parts::AIC),
            (_, None) => Ok(Parts::AIV),
        }
    }

    /// Notes every id and allocated tensor first: in a loop, a use can stand above its definition.
    fn declare(&mut self, steps: &'a Steps) {
        let Steps::Listed(steps) = steps else {
            self.ids.entry(ID).or_insert(1);
            return;
        };
        for step in steps {
            let tensors = step.new.keys().chain(step.alloc.iter().flat_map(BTreeMap::keys));
            for tensor in tensors.filter_map(|text| syntax::reference(text).ok()) {
                self.allocated.entry(tensor.name).or_insert(tensor.subscripts.len());
            }
            if let Some(Ok(id)) = step.id.as_deref().map(syntax::reference) {
                self.ids.entry(id.name).or_insert(id.subscripts.len());
            }
            for inner in [&step.scope, &step.r#do, &step.r#else].into_iter().flatten() {
                self.declare(inner);
            }
        }
    }

    fn block(&mut self, steps: &'a Steps, parent: SourceSpan, key: &str) -> Result<(), ProgramError> {
        let (at, mark) = (self.key(parent, key), self.names.mark());
        match steps {
            Steps::Generated(generator) => self.plain(generator.steps(), at),
            Steps::Listed(steps) => {
                for (index, step) in steps.iter().enumerate() {
                    let place = self.program.places.index(at, index);
                    self.step(step, place)?;
                }
            }
        }
        self.names.leave(mark);
        Ok(())
    }

    fn step(&mut self, step: &'a Step, place: SourceSpan) -> Result<(), ProgramError> {
        let verb = verb(VERBS, &step.given().collect::<Vec<_>>(), &mut self.program.places, place)?;
        let at = self.key(place, verb);
        let action = match step {
            Step { submit: Some(kernel), .. } => self.submit(step, TaskKind::Kernel, kernel, place)?,
            Step { dummy: Some(name), .. } => self.submit(step, TaskKind::Dummy, name, place)?,
            Step { alloc: Some(_), .. } => self.submit(step, TaskKind::Allocation, "alloc", place)?,
            Step { get: Some(region), .. } => Action::Access(self.region(region, Role::In, at)?.into()),
            Step { set: Some(region), .. } => Action::Access(self.region(region, Role::InOut, at)?.into()),
            Step { delay: Some(time), .. } => Action::Delay(self.names.time(&time.0, at)?),
            Step { abort: Some(message), .. } => Action::Abort(message.clone(), at),
            Step { scope: Some(steps), .. } => self.scope(step, steps, place)?,
            Step { r#let: Some(values), .. } => {
                return self.program.code.bind(&mut self.names, &mut self.program.places, values, at);
            }
            Step { r#for: Some(name), .. } => return self.repeat(step, name, place),
            _ => return self.branch(step, place),
        };
        self.program.code.act(action);
        Ok(())
    }

    fn scope(&mut self, step: &'a Step, steps: &'a Steps, place: SourceSpan) -> Result<Action, ProgramError> {
        let manual = self.number(&step.manual, 0, place, "manual")?;
        let manual = manual
            .constant()
            .ok_or_else(|| ProgramError::new(manual.place, "`manual` can use only parameters"))?
            != 0;
        self.open(Scope { name: step.name.clone(), manual, place });
        self.block(steps, place, "scope")?;
        Ok(Action::Close)
    }

    fn open(&mut self, scope: Scope) {
        self.program.code.act(Action::Open(self.program.scopes.len() as u32));
        self.program.scopes.push(scope);
    }

    fn repeat(&mut self, step: &'a Step, name: &str, place: SourceSpan) -> Result<(), ProgramError> {
        required(&step.to, "for", "to", place)?;
        let (from, to) = (self.number(&step.from, 0, place, "from")?, self.number(&step.to, 0, place, "to")?);
        let open = self.program.code.open_loop(&mut self.names, name, from, to, place)?;
        self.block(required(&step.r#do, "for", "do", place)?, place, "do")?;
        self.program.code.close(&mut self.names, open);
        Ok(())
    }

    fn branch(&mut self, step: &'a Step, place: SourceSpan) -> Result<(), ProgramError> {
        let condition = self.number(&step.r#if, 0, place, "if")?;
        let mut open = self.program.code.open_branch(&self.names, condition);
        self.block(required(&step.r#do, "if", "do", place)?, place, "do")?;
        if let Some(steps) = &step.r#else {
            open = self.program.code.open_else(&mut self.names, open);
            self.block(steps, place, "else")?;
        }
        self.program.code.close(&mut self.names, open);
        Ok(())
    }
}
