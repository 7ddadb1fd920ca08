# `tokens` measures tool traffic: a call's arguments, and the result that its outcome reports.
rules:
  - {id: search, action: "docs.*", effect: allow}

meters:
  # A refused call is never charged, so this total stays at zero and judges each call alone.
  - {id: per_call, when: tokens > 2000, max: 0, reason: One call may take 2000 tokens.}
  - {id: per_session, add: tokens, per: [session], window: 24h, max: 20000, reason: This conversation has used its tokens.}
  - {id: per_day, add: tokens, window: 24h, max: 50000, reason: This agent has used its tokens for the day.}
