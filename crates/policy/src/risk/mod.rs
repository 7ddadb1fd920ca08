//! The impact of a call: from the policy's mapping, the tool's annotations, its name, or else the floor.

mod name;
mod selection;
mod vocabulary;

use assent_protocol::{Annotations, BlastRadius, Call, Externality, Impact, ImpactSource, Object, Reversibility, Verb};

use name::Name;
use selection::Selection;

use crate::index::Index;
use crate::steps::Steps;

/// The built-in policy of `fallback: risk`.
pub const PACK: &str = include_str!("pack.yaml");

/// What a policy says about an action's risk.
#[derive(Clone, Copy, Debug)]
pub struct Mapping {
    pub verb: Verb,
    pub reversibility: Option<Reversibility>,
    pub blast_radius: Option<BlastRadius>,
    pub externality: Option<Externality>,
    pub authority: Option<bool>,
    pub protected: Option<bool>,
}

pub struct Knowledge<'a> {
    pub mapping: Option<Mapping>,
    pub trusts_annotations: bool,
    pub protected: &'a Index<()>,
}

pub fn assess(call: &Call, arguments: &Object, knowledge: &Knowledge, steps: &mut Steps) -> Impact {
    let name = Name::read(&call.action);
    let (mapping, source) = match knowledge.mapping {
        Some(mapping) => (mapping, ImpactSource::Mapping),
        None => guess(name.verb(), call.annotations, knowledge.trusts_annotations),
    };
    let verb = mapping.verb;
    let selection = Selection::of(call.resource.as_deref(), arguments, verb, &name, knowledge.protected, steps);
    let floor = (verb == Verb::Execute).then_some(BlastRadius::Systemic);
    // A change that names nothing may reach everything. Something new, or a message, is one thing.
    let unaimed = if matches!(verb, Verb::Create | Verb::Send) { BlastRadius::Single } else { BlastRadius::Broad };
    Impact {
        verb,
        reversibility: mapping.reversibility.unwrap_or(match verb {
            Verb::Read => Reversibility::Reversible,
            Verb::Create | Verb::Update => Reversibility::Recoverable,
            Verb::Delete | Verb::Send | Verb::Execute => Reversibility::Irreversible,
        }),
        blast_radius: mapping.blast_radius.or(floor).max(selection.radius()).unwrap_or(unaimed),
        externality: mapping.externality.unwrap_or(match verb {
            Verb::Send | Verb::Execute => Externality::Outbound,
            _ => Externality::Internal,
        }),
        count: selection.count(),
        protected: selection.protected || mapping.protected == Some(true),
        authority: mapping.authority.unwrap_or_else(|| verb != Verb::Read && name.concerns_authority()),
        source,
    }
}

fn guess(by_name: Option<Verb>, hints: Annotations, trusted: bool) -> (Mapping, ImpactSource) {
    // MCP gives `destructiveHint` a meaning only for tools that are not read-only.
    let destructive = hints.destructive.filter(|_| hints.read_only != Some(true));
    let writes = hints.read_only == Some(false) || destructive == Some(true);
    let by_name = by_name.filter(|verb| *verb != Verb::Read || !writes);
    let by_hints = match (hints.read_only, destructive, by_name) {
        _ if !trusted => None,
        (Some(true), ..) => Some(Verb::Read),
        (_, Some(true), Some(verb @ (Verb::Update | Verb::Send | Verb::Execute))) => Some(verb),
        (_, Some(true), _) => Some(Verb::Delete),
        (None, Some(false), Some(Verb::Read)) => None,
        (_, Some(false), Some(verb @ (Verb::Create | Verb::Send))) => Some(verb),
        (_, Some(false), _) => Some(Verb::Update),
        _ => None,
    };
    let (verb, source) = match (by_hints, by_name) {
        (Some(verb), _) => (verb, ImpactSource::Annotation),
        (None, Some(verb)) => (verb, ImpactSource::Name),
        (None, None) => (Verb::Execute, ImpactSource::Floor),
    };
    let externality = match hints.open_world {
        Some(true) => Some(Externality::Outbound),
        Some(false) if trusted => Some(Externality::Internal),
        _ => None,
    };
    let reversibility = (destructive == Some(true)).then_some(Reversibility::Irreversible);
    (Mapping { verb, reversibility, blast_radius: None, externality, authority: None, protected: None }, source)
}
