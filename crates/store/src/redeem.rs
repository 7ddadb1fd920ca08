use assent_protocol::admin::Agent;
use assent_verdict::{Clock, Failure, KeySet, Token, VerifyError};
use sqlx::query;
use uuid::Uuid;

use crate::{Error, Refusal, Result, Store, Tenant};

impl Store {
    /// Uses up a verdict that lets a call through. Returns its decision's id.
    pub async fn redeem(&self, tenant: &Tenant, token: String) -> Result<Uuid> {
        let keys = KeySet::from(&self.jwks(tenant).await?);
        let (size, clock) = (token.len(), Clock { now: self.now().as_second(), leeway: Clock::DEFAULT_LEEWAY });
        let authenticate = move || {
            let token = Token::parse(&token)?;
            let key = keys.get(token.kid());
            token.authenticate(key, clock)
        };
        let verdict = tenant.turns.take_for(size, authenticate).await??;
        let claims = verdict.authorization().map(|_| verdict.claims())?;
        let decision: Uuid = claims
            .jti
            .parse()
            .map_err(|_| Failure::MalformedToken.because("the token's `jti` is not a decision's id"))?;

        let state = query(
            "SELECT t.paused, a.registration FROM tenants t JOIN agents a ON a.tenant = t.id WHERE t.id = $1 AND a.id = $2",
        );
        let state: Option<(bool, Vec<u8>)> = self.reads.first(state.bind(tenant.id).bind(&claims.sub)).await?;
        let is_paused = |(paused, agent): (bool, Vec<u8>)| {
            serde_json::from_slice(&agent).map(|agent: Agent| paused || agent.paused)
        };
        if state.map_or(Ok(true), is_paused)? {
            return Err(Refusal::Invalid.because("paused", "The verdict's agent has been paused or deleted."));
        }
        let insert = query("INSERT INTO redemptions SELECT $1, $2, $3 FROM commit_durably() ON CONFLICT DO NOTHING");
        match self.writes.run(insert.bind(tenant.id).bind(decision).bind(claims.exp * 1_000_000)).await? {
            0 => Err(Failure::Replayed.because("the verdict has been used already").into()),
            _ => Ok(decision),
        }
    }
}

impl From<VerifyError> for Error {
    fn from(VerifyError { failure, message }: VerifyError) -> Self {
        let kind = match failure {
            Failure::MalformedToken | Failure::BadSignature => Refusal::Malformed,
            Failure::UnknownKid => Refusal::NotFound,
            Failure::Replayed => Refusal::Conflict,
            _ => Refusal::Invalid,
        };
        kind.because(failure.code(), message)
    }
}
