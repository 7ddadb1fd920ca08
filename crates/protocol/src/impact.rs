use serde::{Deserialize, Serialize};

/// What a call could do. Conditions read it as `risk.*`.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct Impact {
    pub verb: Verb,
    pub reversibility: Reversibility,
    pub blast_radius: BlastRadius,
    pub externality: Externality,
    /// How many things the call touches.
    pub count: u32,
    /// The resource or an id matches the policy's `protected` globs.
    pub protected: bool,
    /// It changes permissions, credentials or deployed code.
    pub authority: bool,
    pub source: ImpactSource,
}

words! {
    Verb { Read = "read", Create = "create", Update = "update", Delete = "delete", Send = "send", Execute = "execute" }
}

words! {
    Reversibility { Reversible = "reversible", Recoverable = "recoverable", Irreversible = "irreversible" }
}

words! {
    BlastRadius { Single = "single", Scoped = "scoped", Broad = "broad", Systemic = "systemic" }
}

words! {
    Externality { Internal = "internal", Outbound = "outbound" }
}

open_words! {
    ImpactSource { Mapping = "mapping", Annotation = "annotation", Name = "name", Floor = "floor" }
}

impl std::fmt::Display for Impact {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let Self { verb, reversibility, blast_radius, externality, count, protected, authority, source } = self;
        write!(f, "{verb}, {reversibility}, {blast_radius}, {externality}")?;
        let extras = [
            (*count > 1, format!("{count} things")),
            (*protected, "protected".into()),
            (*authority, "changes authority".into()),
        ];
        extras.iter().filter(|(applies, _)| *applies).try_for_each(|(_, extra)| write!(f, ", {extra}"))?;
        write!(f, " (by {source})")
    }
}
