//! What an agent can expect of a tool before it has arguments for it.

use serde::de::{DeserializeOwned, Error as _};
use serde::{Deserialize, Deserializer, Serialize};
use serde_json::{Map, Value};

use crate::{Annotations, Impact, Verdict};

#[derive(Debug, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[serde(deny_unknown_fields)]
pub struct Offers {
    /// At most 10,000.
    #[serde(deserialize_with = "objects")]
    pub actions: Vec<Offer>,
}

/// A tool that a server offers.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[serde(deny_unknown_fields)]
pub struct Offer {
    pub action: String,
    #[serde(default, deserialize_with = "object")]
    pub annotations: Annotations,
}

#[derive(Debug, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct Prospects {
    /// In the order of the request.
    pub actions: Vec<Prospect>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct Prospect {
    pub action: String,
    /// False if no call of it could go through, with a person or without. In observe mode it is always true.
    pub possible: bool,
    /// What enforcing gives a valid call on one thing, within its budgets. Null if that depends on the call.
    pub verdict: Option<Verdict>,
    /// Of a call on one thing.
    pub impact: Impact,
}

/// A derived reader would also take a list of the values.
fn object<'de, D: Deserializer<'de>, T: DeserializeOwned>(deserializer: D) -> Result<T, D::Error> {
    T::deserialize(Map::deserialize(deserializer)?).map_err(D::Error::custom)
}

fn objects<'de, D: Deserializer<'de>, T: DeserializeOwned>(deserializer: D) -> Result<Vec<T>, D::Error> {
    Vec::<Value>::deserialize(deserializer)?.into_iter().map(|item| object(item).map_err(D::Error::custom)).collect()
}
