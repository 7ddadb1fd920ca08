//! The checks that look at who calls what, and at no argument.

use assent_protocol::secrets::mask_text;
use assent_protocol::{Code, Glob, quoted};

use crate::decide::Refusal;
use crate::index::Found;
use crate::inputs::Inputs;
use crate::policy::{Entry, system_of};
use crate::prepare::Setting;
use crate::roles::{Held, admits};

pub fn admit(inputs: &Inputs, setting: &Setting, found: &Found<Entry>) -> Result<(), Refusal> {
    let Inputs { policy, agent, call, roles, impact, .. } = inputs;
    let covers = |globs: &Vec<String>| globs.iter().any(|glob| Glob(glob).matches(&call.action));
    let system_admits = |roles: &Held| admits(policy.system(&call.action).roles.as_deref(), roles);
    let (code, reason) = match inputs.goal().map(|goal| (goal, policy.goals.get(goal))) {
        _ if setting.paused => (Code::Paused, "All agents are paused.".into()),
        _ if agent.paused => (Code::Paused, "This agent is paused.".into()),
        _ if !agent.scopes.as_ref().is_none_or(covers) => {
            (Code::OutOfScope, "The action is outside this agent's scopes.".into())
        }
        _ if agent.verbs.as_ref().is_some_and(|verbs| !verbs.contains(&impact.verb)) => {
            (Code::OutOfScope, format!("This agent may not {}.", impact.verb))
        }
        _ if call.user_token.is_some() => (Code::InvalidContext, "Only the service can verify `user_token`.".into()),
        _ if call.user.is_some() && inputs.user.is_none() => {
            (Code::InvalidContext, "The user's issuer is not among the policy's.".into())
        }
        _ if !system_admits(roles) => {
            (Code::RoleRequired, format!("This agent has no role that opens {}.", quoted(system_of(&call.action))))
        }
        Some((goal, None)) => {
            let masked = mask_text(goal);
            (Code::GoalMismatch, format!("The policy defines no goal {}.", quoted(masked.as_deref().unwrap_or(goal))))
        }
        Some((goal, Some(actions))) if !covers(actions) => {
            (Code::GoalMismatch, format!("The action is outside the goal {}.", quoted(goal)))
        }
        _ if call.action.trim() != call.action || call.action.contains('\0') => {
            (Code::UnknownAction, "The action has white space at an end, or a NUL, which some tools drop.".into())
        }
        _ if !found.is_named && !found.miscased.is_empty() => {
            (Code::UnknownAction, "The action differs from one in the policy only by letter case.".into())
        }
        _ => return Ok(()),
    };
    Err(Refusal::new(code, reason))
}
