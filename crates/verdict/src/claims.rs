use assent_protocol::{Observed, Verdict};
use serde::{Deserialize, Serialize};

use crate::Bound;

/// What a token says.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Claims {
    /// The tenant's URL.
    pub iss: String,
    /// The agent.
    pub sub: String,
    /// The subject of the user that the agent acts for.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub on_behalf_of: Option<String>,
    /// The decision's id.
    pub jti: String,
    pub iat: i64,
    pub exp: i64,
    pub verdict: Verdict,
    pub policy_version: i32,
    /// The call, if it may run.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub authorization: Option<Bound>,
    /// The call, if it may not. The name differs so that a verifier that forgets to read `verdict` still refuses.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub request: Option<Bound>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub observed: Option<Observed>,
}

impl Claims {
    /// Files `call` under the claim that fits the verdict.
    pub fn about(mut self, call: Bound) -> Self {
        *if self.verdict.permits() { &mut self.authorization } else { &mut self.request } = Some(call);
        self
    }

    pub(crate) fn shrink(&mut self) -> bool {
        self.authorization.as_mut().or(self.request.as_mut()).is_some_and(Bound::shrink)
    }
}
