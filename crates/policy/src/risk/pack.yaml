# The risk pack. With `fallback: risk`, it judges the actions that no allow or escalate rule names.
rules:
  - id: risk/irreversible_systemic_prod
    action: "*"
    when: risk.reversibility == "irreversible" && risk.blast_radius == "systemic" && environment == "production"
    effect: deny
    reason: This tool could do anything, and nobody has described it.
  - id: risk/irreversible_broad_prod
    action: "*"
    when: risk.reversibility == "irreversible" && risk.blast_radius == "broad" && environment == "production"
    effect: escalate
    reason: This cannot be undone and reaches many things, so it needs a person.
  - id: risk/protected_asset
    action: "*"
    when: risk.protected && risk.verb != "read"
    effect: escalate
    reason: This changes something protected, so it needs a person.
  - id: risk/authority_change
    action: "*"
    when: risk.authority && environment == "production"
    effect: escalate
    reason: This changes permissions, credentials or deployed code, so it needs a person.
  - id: risk/read_only_internal
    action: "*"
    when: risk.verb == "read" && risk.externality == "internal"
    effect: allow
  - id: risk/default_allow
    action: "*"
    effect: allow

# A policy overrides one of these by defining a meter of the same id.
meters:
  - id: deletions
    action: "*"
    when: risk.verb == "delete"
    window: 1h
    max: 20
    effect: escalate
    reason: More than 20 deletions in an hour need a person.
  - id: external_sends
    action: "*"
    when: risk.externality == "outbound" && risk.verb != "read"
    window: 1h
    max: 50
    effect: escalate
    reason: More than 50 outbound calls in an hour need a person.
  - id: objects
    action: "*"
    when: risk.verb != "read"
    add: risk.count
    window: 1h
    max: 200
    effect: escalate
    reason: Changing more than 200 things in an hour needs a person.
