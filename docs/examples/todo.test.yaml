agent: {roles: [editor], attributes: {email: editor@example.com}}

tests:
  - {action: can_read_todos, expect: allow}
  - {action: can_create_todo, expect: allow}
  - {action: can_create_todo, agent: {roles: [viewer]}, expect: deny}
  - {action: can_update_todo, facts: {ownerID: editor@example.com}, expect: allow}
  - {action: can_update_todo, facts: {ownerID: other@example.com}, expect: deny}
  - {action: can_update_todo, facts: {ownerID: other@example.com}, agent: {roles: [evil_genius]}, expect: allow}
  - {action: can_delete_todo, facts: {ownerID: other@example.com}, agent: {roles: [admin]}, expect: allow}
  - {action: GET, resource: /todos, expect: allow}
  - {action: POST, resource: /todos, expect: allow}
  - {action: DELETE, resource: "/todos/{todoId}", expect: allow}
  - {action: DELETE, resource: "/users/{userId}", expect: deny}
