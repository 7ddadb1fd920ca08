tests:
  - {action: github.user.get, expect: allow}
  - {action: github.issues.list, expect: deny}
  - {action: github.issues.list, agent: {roles: [code]}, expect: {verdict: allow, rule: reading}}
  - {action: github.issues.create, agent: {roles: [code]}, expect: deny}
  - {action: github.issues.create, agent: {roles: [issues]}, expect: allow}
  - {action: github.pulls.merge, agent: {roles: [admin]}, expect: {verdict: allow, rule: code-work}}
  - {action: billing.invoices.list, agent: {roles: [code]}, expect: {verdict: deny, code: role_required}}
  - {action: github.pulls.merge, agent: {roles: [admin], goal: triage}, expect: {verdict: deny, code: goal_mismatch}}
