mod conditions;
mod deciding;
mod editing;
mod fields;
mod loading;
mod meters;
mod properties;
mod risk;
mod spelling;
mod users;
mod work;

use std::sync::Arc;

use assent_protocol::admin::Mode;
use assent_protocol::{Call, Code, Decision, Diagnostic, Limits};
use jiff::Timestamp;

use crate::{Policy, Prepared, Sandbox, Setting};

const NOW: Timestamp = Timestamp::constant(1_799_064_000, 0);

fn load(source: &str) -> Arc<Policy> {
    match Policy::load(source, &Limits::DEFAULT) {
        Ok((policy, _)) => Arc::new(policy),
        Err(errors) => panic!("{}", assent_document::render(&errors, "policy", source)),
    }
}

fn errors(source: &str) -> Vec<Diagnostic> {
    Policy::load(source, &Limits::DEFAULT).err().unwrap_or_else(|| panic!("this loaded:\n{source}"))
}

fn setting(agent: &str) -> Setting {
    Setting::enforcing(serde_json::from_str(agent).unwrap())
}

fn prepare_as(policy: &Arc<Policy>, setting: &Setting, action: &str, context: &str) -> Prepared {
    let body = format!(r#"{{"action_type": "{action}", "context": {context}}}"#);
    policy.prepare(Call::parse(body.as_bytes(), &Limits::DEFAULT).unwrap().into(), setting, NOW)
}

fn prepare(policy: &Arc<Policy>, action: &str, params: &str) -> Prepared {
    prepare_as(policy, &setting(r#"{"id": "a"}"#), action, &format!(r#"{{"parameters": {params}}}"#))
}

fn decision(prepared: &Prepared) -> Decision {
    Sandbox::default().resolve(prepared).0
}

fn code(policy: &Arc<Policy>, action: &str, params: &str) -> Code {
    decision(&prepare(policy, action, params)).code
}

/// A policy that declares `params` for the action `t`, and allows it `when`.
fn allowing(params: &str, when: &str) -> String {
    format!(
        "actions:\n  t:\n    params: {params}\nrules:\n  - id: r\n    action: t\n    effect: allow\n    when: |\n      {when}\n"
    )
}
