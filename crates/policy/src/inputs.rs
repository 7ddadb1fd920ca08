use std::borrow::Cow;
use std::sync::Arc;

use assent_protocol::admin::Agent;
use assent_protocol::{Call, Impact, Object, Word, object_size};

use crate::cel::{Root, Value};
use crate::fields::Reading;
use crate::policy::{Policy, system_of};
use crate::roles::Held;

/// Everything that a condition can read, but for the time and the meters.
#[derive(Clone)]
pub struct Inputs {
    pub policy: Arc<Policy>,
    pub agent: Arc<Agent>,
    pub call: Arc<Call>,
    pub roles: Held,
    pub impact: Impact,
    pub tokens: u64,
    pub params: Value,
    pub facts: Value,
    pub attributes: Value,
    pub user: Option<Value>,
    /// Only if the call has a URL whose path can be read in several ways.
    pub other_readings: Option<Arc<[Reread; 2]>>,
    /// Whether the call is a past one, whose resource held a secret.
    pub lacks_resource: bool,
}

/// The arguments and facts in another reading than as they are written.
pub struct Reread {
    pub reading: Reading,
    pub params: Value,
    pub facts: Value,
}

impl Inputs {
    /// `None` if the call lacks it.
    pub fn get(&self, root: Root, reading: Reading) -> Option<Cow<'_, Value>> {
        let Self { call, impact, .. } = self;
        let other = self.other_readings.as_deref().into_iter().flatten().find(|other| other.reading == reading);
        Some(Cow::Owned(match root {
            Root::Params => return Some(Cow::Borrowed(other.map_or(&self.params, |other| &other.params))),
            Root::Facts => return Some(Cow::Borrowed(other.map_or(&self.facts, |other| &other.facts))),
            Root::AgentAttributes => return Some(Cow::Borrowed(&self.attributes)),
            Root::User => return self.user.as_ref().map(Cow::Borrowed),
            Root::Now => return None,
            Root::Action => call.action.as_str().into(),
            Root::Resource => call.resource.as_deref()?.into(),
            Root::Session => call.session.as_deref()?.into(),
            Root::Goal => self.goal()?.into(),
            Root::System => system_of(&call.action).into(),
            Root::Environment => self.policy.system(&call.action).environment.as_deref().unwrap_or("production").into(),
            Root::Tokens => Value::Number(self.tokens.into()),
            Root::AgentId => self.agent.id.as_str().into(),
            Root::AgentRoles => Value::List(self.policy.roles.names(&self.roles).map(Value::from).collect()),
            Root::Verb => impact.verb.as_str().into(),
            Root::Reversibility => impact.reversibility.as_str().into(),
            Root::BlastRadius => impact.blast_radius.as_str().into(),
            Root::Externality => impact.externality.as_str().into(),
            Root::Count => Value::Number(impact.count.into()),
            Root::Protected => Value::Bool(impact.protected),
            Root::Authority => Value::Bool(impact.authority),
            Root::Source => impact.source.as_str().into(),
        }))
    }

    pub fn goal(&self) -> Option<&str> {
        self.agent.goal.as_deref().or(self.call.goal.as_deref())
    }
}

/// What the interceptor counted, but at least a quarter of the arguments' bytes.
pub fn tokens(call: &Call, arguments: &Object) -> u64 {
    call.tokens.unwrap_or(0).max(object_size(arguments).div_ceil(4) as u64)
}
