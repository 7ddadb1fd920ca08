# Looks up what retail.yaml needs to know, through the shop's own read tools. Run it with `--name shop`.
session: "{meta.conversation_id}"

tools:
  find_user_id_by_email:
    facts:
      customer: {tool: find_user_id_by_email, args: {email: "{params.email}"}, reason: No customer has that address.}
  find_user_id_by_name_zip:
    facts:
      customer:
        tool: find_user_id_by_name_zip
        args: {first_name: "{params.first_name}", last_name: "{params.last_name}", zip: "{params.zip}"}
        reason: No customer has that name and zip code.

  get_user_details: &about-a-customer
    facts: {customer: "{params.user_id}"}
  modify_user_address: *about-a-customer

  "*_order*":
    resource: order_id
    facts:
      order: {tool: get_order_details, args: {order_id: "{params.order_id}"}, reason: That order was not found.}
      customer: "{facts.order.user_id}"

  modify_pending_order_payment:
    facts:
      methods: &methods {tool: get_user_details, args: {user_id: "{facts.customer}"}, pick: payment_methods}
  return_delivered_order_items:
    facts: {methods: *methods}

  modify_pending_order_items: &swap
    facts:
      methods: *methods
      old_price: &price
        tool: get_item_details
        each: "{params.item_ids}"
        args: {item_id: "{item}"}
        pick: price
        sum: true
        reason: One of the items was not found.
      new_price: {<<: *price, each: "{params.new_item_ids}"}
  exchange_delivered_order_items: *swap
