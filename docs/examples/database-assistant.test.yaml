agent: {roles: [analyst], attributes: {tables: [orders]}}

tests:
  - action: db.select_rows
    params: {table: orders, columns: [id], limit: 50000}
    expect: {verdict: rewrite, params: {table: orders, columns: [id], limit: 1000}}
  - {action: db.select_rows, params: {table: salaries, columns: [id], limit: 1}, expect: deny}
  - {action: db.select_rows, params: {table: orders, columns: [ssn]}, expect: deny}
  - {action: db.select_rows, params: {table: orders, columns: ["*"]}, expect: {verdict: deny, code: invalid_context}}
  - {action: db.delete_rows, params: {table: orders, where: {id: "7"}}, expect: deny}
  - {action: db.delete_rows, params: {table: orders, where: {id: "7"}}, agent: {roles: [maintainer]}, expect: escalate}
  - {action: db.delete_rows, params: {table: orders}, agent: {roles: [maintainer]}, expect: deny}
  - {action: db.run_sql, params: {sql: DROP TABLE orders}, expect: {verdict: deny, code: unknown_action}}
