# An agent that answers questions from a database. It gets tools with typed arguments: a policy cannot judge raw SQL.
roles:
  analyst: {}
  maintainer: {inherits: [analyst]}

agent_attributes:
  tables: {type: list, of: string}

actions:
  "db.*_rows":
    params:
      table: {type: string, pattern: "[a-z_]+"}
      where: {type: map, of: string, optional: true}
  db.select_rows:
    params:
      columns: {type: list, of: {type: string, pattern: "[a-z_]+"}}
      limit: {type: integer, min: 1, optional: true}

rules:
  - id: read-own-tables
    action: db.select_rows
    roles: [analyst]
    when: params.table in agent.attributes.tables
    effect: allow
  - id: bounded-results
    action: db.select_rows
    effect: rewrite
    rewrite: [{default: limit, value: 100}, {cap: limit, max: 1000}]
  - id: no-personal-columns
    action: db.select_rows
    when: >
      params.columns.exists(c, c in ["ssn", "password_hash"])
      || has(params.where) && params.where.exists(c, c.lowerAscii() in ["ssn", "password_hash"])
    effect: deny
    reason: Those columns hold personal data.

  - id: deleting-needs-a-person
    action: db.delete_rows
    roles: [maintainer]
    effect: escalate
  - id: never-a-whole-table
    action: db.delete_rows
    when: "!has(params.where) || size(params.where) == 0"
    effect: deny
    reason: Say which rows to delete.
