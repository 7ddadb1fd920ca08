# Gives the desk's MCP tools the names that support-desk.yaml uses.
tools:
  get_customer: {action: customer.get}
  get_refund: {action: refund.get}
  refund_customer: {action: refund.execute, resource: tx}
  send_email: {action: email.send}
