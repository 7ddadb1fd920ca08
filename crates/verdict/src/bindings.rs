use assent_protocol::{Call, Json, Object, quoted};

use crate::{Bound, Claims, Failure, VerifyError};

/// The call that is about to run, which the verdict has to match.
#[derive(Clone, Debug, Default)]
pub struct Bindings {
    pub action: String,
    pub resource: Option<String>,
    /// All of them: one that is on only one side is a mismatch.
    pub parameters: Object,
    /// Only those given are checked.
    pub facts: Object,
    /// The agent, checked if given.
    pub actor: Option<String>,
    /// The user's subject, checked if given.
    pub on_behalf_of: Option<String>,
}

/// The bindings themselves make no sense, whatever the token is.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct BindingsError(String);

impl Bindings {
    /// Reads `action`, `resource`, `actor`, `on_behalf_of`, `parameters`, `parameters.NAME`, `facts` and `facts.NAME`.
    pub fn from_json(bindings: Json) -> Result<Self, BindingsError> {
        let Json::Object(mut named) = bindings else { return wrong("the bindings must be an object".into()) };
        let Some(Json::String(action)) = named.remove("action") else {
            return wrong("the binding `action` is required, and is a string".into());
        };
        let mut bindings = Self { action, ..Self::default() };
        for (name, value) in named {
            match (name.split_once('.').map_or((name.as_str(), None), |(group, one)| (group, Some(one))), value) {
                (("resource", None), Json::Null) => {}
                (("resource", None), value) => match Call::resource_of(value) {
                    None => return wrong("the binding `resource` must be a string or an integer".into()),
                    resource => bindings.resource = resource,
                },
                (("actor", None), Json::String(actor)) => bindings.actor = Some(actor),
                (("on_behalf_of", None), Json::String(user)) => bindings.on_behalf_of = Some(user),
                (("actor" | "on_behalf_of", None), _) => {
                    return wrong(format!("the binding `{name}` must be a string"));
                }
                (("parameters", one), value) => add(&mut bindings.parameters, &name, one, value)?,
                (("facts", one), value) => add(&mut bindings.facts, &name, one, value)?,
                _ => {
                    let known = "action, resource, parameters, parameters.NAME, facts.NAME, actor and on_behalf_of";
                    return wrong(format!("unknown binding {}: the names are {known}", quoted(&name)));
                }
            }
        }
        Ok(bindings)
    }

    pub(crate) fn check(
        &self,
        Claims { sub: agent, on_behalf_of, .. }: &Claims,
        bound: &Bound,
    ) -> Result<(), VerifyError> {
        let mismatch = |message: String| Failure::BindingMismatch.because(message);
        if bound.action != self.action {
            return Err(mismatch(format!(
                "the verdict is for {}, not {}",
                quoted(&bound.action),
                quoted(&self.action)
            )));
        }
        bound.check_resource(self.resource.as_deref()).map_err(mismatch)?;
        bound.check_parameters(&self.parameters).map_err(mismatch)?;
        bound.check_facts(&self.facts).map_err(mismatch)?;
        if let Some(user) = self.on_behalf_of.as_ref().filter(|user| on_behalf_of.as_ref() != Some(user)) {
            return Err(Failure::ActorMismatch.because(format!("the verdict is not on behalf of {}", quoted(user))));
        }
        match &self.actor {
            Some(actor) if actor != agent => Err(Failure::ActorMismatch.because(format!(
                "the verdict is for the agent {}, not {}",
                quoted(agent),
                quoted(actor)
            ))),
            _ => Ok(()),
        }
    }
}

/// The action, resource and parameters of a call. Facts are left out, as the policy may not have declared them.
impl From<Call> for Bindings {
    fn from(call: Call) -> Self {
        Self { action: call.action, resource: call.resource, parameters: call.parameters, ..Self::default() }
    }
}

fn add(group: &mut Object, binding: &str, one: Option<&str>, value: Json) -> Result<(), BindingsError> {
    let values = match (one, value) {
        (Some(name), value) => Object::from([(name.to_owned(), value)]),
        (None, Json::Object(all)) => all,
        (None, other) => return wrong(format!("the binding `{binding}` must be an object, not {}", other.kind())),
    };
    if values.keys().any(|name| group.contains_key(name)) {
        return wrong(format!("{} is bound twice", quoted(binding)));
    }
    match one {
        Some(_) => values.into_iter().for_each(|(name, value)| _ = group.insert(name, value)),
        None => group.extend(values),
    }
    Ok(())
}

fn wrong<T>(message: String) -> Result<T, BindingsError> {
    Err(BindingsError(message))
}
