//! A part of a run: one use of a primitive, within what the whole was authorized to do.

use serde_json::Value;

use super::{Chain, End, Needs, Run};
use crate::{Call, Code, Error, Library, Object, Result};

/// One use of a primitive by an item that is more than that, such as a workflow.
#[derive(Debug, Clone)]
pub struct Part {
    pub(super) primitive: String,
    pub(super) config: Object,
    pub(super) parameters: Object,
}

impl Part {
    /// `parameters` fill the placeholders in `config`, as a tool's would.
    pub fn new(primitive: &str, config: Object, parameters: Object) -> Self {
        Self { primitive: primitive.into(), config, parameters }
    }
}

impl Needs {
    /// Adds all that `other` needs.
    pub fn add(&mut self, other: &Self) {
        self.permissions.add(&other.permissions);
        self.reads_project |= other.reads_project;
        self.names_project_path |= other.names_project_path;
        let lists = [&mut self.extras, &mut self.caveats, &mut self.bindings];
        for (own, more) in lists.into_iter().zip([&other.extras, &other.caveats, &other.bindings]) {
            let new: Vec<_> = more.iter().filter(|line| !own.contains(line)).cloned().collect();
            own.extend(new);
        }
    }
}

impl Chain {
    /// What `part` [asks for](Self::requests) wherever it runs.
    pub fn requests_of(&self, part: &Part, library: &Library) -> Result<Needs> {
        self.of_part(part, library)?.requests(library)
    }

    /// What `part` would need, with this chain's declared permissions.
    pub fn needs_of(&self, part: &Part, call: &Call) -> Result<Needs> {
        self.of_part(part, &call.library)?.needs(call)
    }
}

impl Run<'_> {
    /// Runs `part`, and returns its `data`. Its [needs](Chain::needs_of) must be among this run's.
    pub fn part(&self, part: Part, call: &Call) -> Result<Value> {
        let chain = self.chain.of_part(&part, &call.library)?;
        let (needs, mut all) = (chain.needs(call)?, self.needs.clone());
        all.add(&needs);
        let facts = |of: &Needs| (of.permissions.clone(), of.reads_project, of.extras.len(), of.bindings.len());
        match &chain.end {
            End::Primitive(primitive) if facts(&all) == facts(&self.needs) => {
                call.note_given(&needs.permissions.secrets);
                primitive.run(&Run { chain: &chain, needs, parameters: part.parameters, resume: None }, call)
            }
            _ => Err(Error::new(Code::Denied, "This would need more than was authorized.", "Call again.")),
        }
    }
}
