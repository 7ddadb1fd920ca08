const MIB: usize = 1 << 20;

/// The sizes past which input is refused.
#[derive(Clone, Copy, Debug)]
pub struct Limits {
    pub body_bytes: usize,
    /// Of a policy's text, and of the policy after its aliases are expanded.
    pub policy_bytes: usize,
    pub nesting: usize,
    pub rules: usize,
    /// Evaluation steps of one decision.
    pub steps: u64,
    pub action_bytes: usize,
    pub resource_bytes: usize,
    /// Of a session's name, and of a goal's.
    pub session_bytes: usize,
    /// A longer value is recorded as its start, length and digest.
    pub recorded_value_bytes: usize,
    /// Totals that one tenant's meters keep.
    pub meter_keys: u64,
}

impl Limits {
    pub const DEFAULT: Self = Self {
        body_bytes: 8 * MIB,
        policy_bytes: 16 * MIB,
        nesting: 64,
        rules: 50_000,
        steps: 1_000_000,
        action_bytes: 256,
        resource_bytes: 4096,
        session_bytes: 256,
        recorded_value_bytes: 16 * 1024,
        meter_keys: 10_000_000,
    };

    /// Of an identity provider's token.
    pub const TOKEN_BYTES: usize = 32 * 1024;

    /// In one request.
    pub const CALLS: usize = 1000;

    /// The most that `nesting` can be raised to. Values are walked recursively, on ordinary stacks.
    pub const DEEPEST: usize = 256;

    /// For what was accepted once and has to open again, whatever the limits are by then.
    pub const STORED: Self =
        Self { policy_bytes: usize::MAX, nesting: Self::DEEPEST, rules: usize::MAX, ..Self::DEFAULT };
}
