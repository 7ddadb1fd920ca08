use assent_policy::{Masked, Prepared, Ruling};
use assent_protocol::secrets::mask_text;
use assent_protocol::{Charge, DecisionRecord, Json, Limits, Object, RecordKind, User, Verdict, cut};
use sha2::{Digest, Sha256};
use uuid::Uuid;

/// How much of a value that is too long a record keeps.
const KEPT_START: usize = 1024;

/// The call's values as its record keeps them.
#[derive(Clone)]
pub struct Kept {
    parameters: Object,
    facts: Object,
    rewritten: Option<Object>,
    attributes: Object,
    claims: Object,
    withheld: Vec<String>,
}

impl Kept {
    pub fn new(prepared: &Prepared, limits: &Limits) -> Self {
        let dropped_facts = *prepared.facts().values != prepared.call().facts;
        let mut withheld = Vec::from_iter(dropped_facts.then(|| "facts".to_owned()));
        withheld.extend(prepared.has_secret_resource().then(|| "resource".to_owned()));
        let mut keep = |name, values| keep(name, values, limits, &mut withheld);
        Self {
            parameters: keep("params", prepared.parameters()),
            facts: keep("facts", prepared.facts()),
            rewritten: prepared.is_rewritten().then(|| keep("rewritten", prepared.arguments())),
            attributes: keep("agent.attributes", prepared.attributes()),
            claims: keep("user", prepared.claims()),
            withheld,
        }
    }

    /// Whether a verdict for these values would let a tool run with what `record` says that it may run with.
    pub fn has_the_arguments_of(&self, record: &DecisionRecord) -> bool {
        // A refusal runs nothing, and observe mode runs the call as it was sent.
        !record.verdict.permits() || record.observed.is_some() || self.rewritten == record.rewritten
    }

    pub fn record(
        &self,
        prepared: &Prepared,
        seq: u64,
        decision_id: Uuid,
        ruling: &mut Ruling,
        charges: Vec<Charge>,
    ) -> DecisionRecord {
        let Kept { parameters, facts, rewritten, attributes, claims, withheld } = self.clone();
        let (call, agent, decision) = (prepared.call(), prepared.agent(), &ruling.decision);
        let withheld_any = withheld.iter().any(|name| name.starts_with("params."));
        DecisionRecord {
            kind: RecordKind::Decision,
            seq,
            time: prepared.now(),
            decision_id,
            agent: agent.id.clone(),
            registration: assent_protocol::admin::Agent { attributes, ..(**agent).clone() },
            on_behalf_of: prepared.on_behalf_of(),
            user: call.user.as_ref().map(|user| User { issuer: user.issuer.clone(), sub: user.sub.clone(), claims }),
            action: call.action.clone(),
            resource: prepared.resource().map(str::to_owned),
            parameters,
            facts,
            rewritten: rewritten.filter(|_| decision.verdict == Verdict::Rewrite),
            withheld,
            session: call.session.clone(),
            goal: call.goal.as_deref().map(|goal| mask_text(goal).unwrap_or_else(|| goal.into())),
            // Without the arguments whole, their size could not be worked out again.
            tokens: if withheld_any { Some(prepared.tokens()) } else { call.tokens },
            annotations: call.annotations,
            local: call.local,
            takes_no_rewrite: call.takes_no_rewrite,
            verdict: decision.verdict,
            code: decision.code,
            reason: decision.reason.clone(),
            rule: decision.rule.clone(),
            policy_version: decision.policy_version,
            impact: decision.impact,
            required_context: decision.required_context.clone(),
            observed: decision.observed.clone(),
            approval: decision.approval.clone(),
            meters: std::mem::take(&mut ruling.readings),
            asked_by: std::mem::take(&mut ruling.asks),
            group_refused: ruling.group_refused,
            charges,
            shadow: None,
            shadow_charges: Vec::new(),
            outcome: None,
        }
    }
}

fn keep(part: &str, values: Masked, limits: &Limits, withheld: &mut Vec<String>) -> Object {
    let keep = |(name, value): (&String, &Json)| {
        let is_long = value.size() > limits.recorded_value_bytes;
        if is_long || values.is_secret(name) {
            withheld.push(format!("{part}.{name}"));
        }
        (name.clone(), if is_long { summary(value) } else { value.clone() })
    };
    values.iter().map(keep).collect()
}

/// Of a string's own text, and of any other value's canonical JSON.
fn summary(value: &Json) -> Json {
    let text = value.as_str().map_or_else(|| value.canonical().into(), std::borrow::Cow::from);
    Json::Object(Object::from([
        ("start".into(), cut(&text, KEPT_START).into()),
        ("length".into(), (text.len() as i64).into()),
        ("sha256".into(), Json::String(hex::encode(Sha256::digest(&*text)))),
    ]))
}
