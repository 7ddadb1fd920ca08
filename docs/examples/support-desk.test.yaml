agent: {roles: [support]}

tests:
  - name: a small refund goes through
    action: refund.execute
    resource: TX-1
    params: {amount: 40}
    expect: {verdict: allow, rule: small-refund}

  - name: a number in quotes is still a number
    action: refund.execute
    resource: TX-1
    params: {amount: "5000"}
    expect: {verdict: deny, rule: huge-refund}

  - name: a tool that nobody described is refused
    action: contacts.sync
    expect: {verdict: deny, code: unknown_action}

  - name: blind copies are removed
    action: email.send
    params: {to: a@example.org, bcc: b@example.org, subject: Hello, body: Hello}
    expect:
      verdict: rewrite
      params: {to: a@example.org, subject: Hello, body: Hello}

  - name: an approval covers one call, once
    steps:
      - {action: refund.execute, resource: TX-1, params: {amount: 150}, expect: escalate}
      - approval: approve
      - {action: refund.execute, resource: TX-1, params: {amount: 900}, expect: escalate}
      - {action: refund.execute, resource: TX-1, params: {amount: 150}, expect: {verdict: allow, code: approved}}
      - {action: refund.execute, resource: TX-1, params: {amount: 150}, expect: deny}

  - name: a refund that failed can be tried again
    steps:
      - {action: refund.execute, resource: TX-1, params: {amount: 40}, expect: allow}
      - outcome: {ok: false}
      - {action: refund.execute, resource: TX-1, params: {amount: 40}, expect: allow}

  - name: mail stays inside for 8 hours after a customer was read
    steps:
      - {action: customer.get, resource: c_88, expect: allow}
      - {action: email.send, params: {to: a@example.com, subject: Hi, body: Hi}, expect: allow}
      - {action: email.send, params: {to: a@example.org, subject: Hi, body: Hi}, expect: deny}
      - wait: 8h
      - {action: email.send, params: {to: a@example.org, subject: Hi, body: Hi}, expect: allow}
