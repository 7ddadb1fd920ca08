# An agent that answers customers. Tools that are not named here are refused.
roles:
  support: {}

actions:
  refund.execute:
    params:
      amount: {type: number, min: 0.01}
      note: {type: string, optional: true}
  email.send:
    params:
      to: emails
      bcc: {type: emails, optional: true}
      subject: string
      body: string

rules:
  - id: small-refund
    action: refund.execute
    roles: [support]
    when: params.amount <= 100
    effect: allow
  - id: large-refund
    action: refund.execute
    roles: [support]
    when: params.amount > 100 && params.amount <= 1000
    effect: escalate
    reason: Refunds above 100 EUR need a person.
  - id: huge-refund
    action: refund.execute
    when: params.amount > 1000
    effect: deny
    reason: Refunds above 1,000 EUR are not made by an agent.

  - id: everyday-work
    action: [customer.get, refund.get, email.send]
    roles: [support]
    effect: allow
  - id: no-bcc
    action: email.send
    effect: rewrite
    rewrite: [{remove: bcc}]
    reason: Blind copies are removed.
  - id: no-outside-mail-after-customer-data
    action: email.send
    when: meters.customer_reads > 0 && params.to.exists(a, a.domain != "example.com")
    effect: deny
    reason: Customer data was read, so mail stays inside the company.

meters:
  - id: daily_refunds
    action: refund.execute
    add: params.amount
    window: 24h
    max: 500
    effect: escalate
    reason: More than 500 EUR of refunds in a day need a person.
  - id: one_refund_per_payment
    action: refund.execute
    per: [resource]
    max: 1
    release: on_error
    reason: This payment has been refunded already.
  # Kept per agent, not per session, so that reconnecting does not clear it.
  - id: customer_reads
    action: customer.get
    window: 8h
