tests:
  - {action: docs.search, session: a, tokens: 2001, expect: {verdict: deny, code: budget_exceeded, rule: per_call}}

  - name: results count, and a new session does not escape the day's budget
    steps:
      - {action: docs.search, session: a, tokens: 100, expect: allow}
      - outcome: {ok: true, tokens: 19900}
      - {action: docs.search, session: a, expect: {verdict: deny, code: budget_exceeded, rule: per_session}}
      - {action: docs.search, session: b, tokens: 2000, repeat: 10, expect: allow}
      - {action: docs.search, session: c, tokens: 2000, repeat: 5, expect: allow}
      - {action: docs.search, session: d, expect: {verdict: deny, code: budget_exceeded, rule: per_day}}
      - wait: 25h
      - {action: docs.search, session: d, expect: allow}
