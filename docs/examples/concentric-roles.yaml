# Each ring of roles holds all of the rings inside it. Every agent has `default`.
roles:
  admin: {inherits: [code, issues]}
  code: {inherits: [read]}
  issues: {inherits: [read]}
  read: {inherits: [default]}

systems:
  billing: {roles: [admin]}

goals:
  triage: {actions: ["github.issues.*"]}

rules:
  - {id: who-am-i, action: github.user.get, roles: [default], effect: allow}
  - {id: reading, action: "*", roles: [read], when: risk.verb == "read", effect: allow}
  - {id: issue-work, action: "github.issues.*", roles: [issues], effect: allow}
  - {id: code-work, action: ["github.pulls.*", "github.files.*"], roles: [code], effect: allow}
  - {id: everything, action: "*", roles: [admin], effect: allow}
