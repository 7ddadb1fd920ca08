# The policy that `assent dev` starts with. Whatever no rule allows is denied.
roles:
  support: {}

actions:
  refund.execute:
    risk: {verb: send}
    params:
      amount: {type: number, min: 0.01}
      note: {type: string, optional: true}

rules:
  - id: small-refund
    action: refund.execute
    roles: [support]
    when: params.amount <= 100
    effect: allow
    reason: Refunds up to 100 go through.

  - id: large-refund
    action: refund.execute
    roles: [support]
    when: params.amount > 100 && params.amount <= 1000
    effect: escalate
    reason: Refunds above 100 need a person.
