# A shop's rules for an agent that changes orders. retail.gateway.yaml supplies the facts.
actions:
  shop.find_user_id_*: &about-a-customer
    facts: {customer: string}
  shop.get_user_details: *about-a-customer
  shop.modify_user_address: *about-a-customer
  shop.*_order*:
    facts:
      customer: string
      order:
        type: object
        fields:
          status: string
          payment_history: {type: list, of: {type: object, fields: {amount: number, payment_method_id: string}}}
  shop.cancel_pending_order:
    params: {reason: string}
  shop.modify_pending_order_payment:
    params: {payment_method_id: string}
    facts:
      methods: &methods {type: map, of: {type: object, fields: {source: string, balance: {type: number, optional: true}}}}
  shop.return_delivered_order_items:
    params: {item_ids: {type: list, of: string}, payment_method_id: string}
    facts: {methods: *methods}
  shop.modify_pending_order_items: &swap
    params: {item_ids: {type: list, of: string}, new_item_ids: {type: list, of: string}, payment_method_id: string}
    facts: {methods: *methods, old_price: number, new_price: number}
  shop.exchange_delivered_order_items: *swap

meters:
  - {id: logins, action: shop.find_user_id_*, per: [session], window: 24h}
  - {id: logins_as_customer, action: shop.find_user_id_*, per: [session, facts.customer], window: 24h}
  # The order's status shows an earlier change. This also stops two that are made at the same moment.
  - id: item_changes
    action: &swaps [shop.modify_pending_order_items, shop.exchange_delivered_order_items]
    per: [session, resource]
    window: 24h
    max: 1
    release: on_error
    reason: The items of an order can be changed only once.

rules:
  - id: the-shops-tools
    action:
      - shop.find_user_id_*
      - shop.get_*_details
      - shop.list_all_product_types
      - shop.calculate
      - shop.transfer_to_human_agents
      - shop.modify_user_address
      - shop.cancel_pending_order
      - shop.modify_pending_order_*
      - shop.*_delivered_order_items
    effect: allow

  - id: log-in-first
    action: &personal [shop.*_order*, shop.get_user_details, shop.modify_user_address]
    when: meters.logins == 0
    effect: deny
    reason: Find the customer by email, or by name and zip code, first.
  - id: one-customer
    action: shop.find_user_id_*
    when: meters.logins > 0 && meters.logins_as_customer == 0
    effect: deny
    reason: A conversation serves one customer.
  - id: own-orders
    action: *personal
    when: meters.logins_as_customer == 0
    effect: deny
    reason: That belongs to another customer.

  - id: items-once
    action: *swaps
    when: facts.order.status in ["pending (item modified)", "exchange requested"]
    effect: deny
    reason: The items of an order can be changed only once.
  - id: only-pending
    action: [shop.cancel_pending_order, shop.modify_pending_order_*]
    when: facts.order.status != "pending"
    effect: deny
    reason: Only a pending order can be cancelled or modified.
  - id: only-delivered
    action: shop.*_delivered_order_items
    when: facts.order.status != "delivered"
    effect: deny
    reason: Only a delivered order can be returned or exchanged.
  - id: cancellation-reason
    action: shop.cancel_pending_order
    when: '!(params.reason in ["no longer needed", "ordered by mistake"])'
    effect: deny
    reason: The reason has to be "no longer needed" or "ordered by mistake".

  - id: own-payment-method
    action:
      - shop.modify_pending_order_payment
      - shop.modify_pending_order_items
      - shop.exchange_delivered_order_items
      - shop.return_delivered_order_items
    when: "!(params.payment_method_id in facts.methods)"
    effect: deny
    reason: That is not one of the customer's payment methods.
  - id: refund-method
    action: shop.return_delivered_order_items
    when: >
      params.payment_method_id != facts.order.payment_history[0].payment_method_id
      && facts.methods[params.payment_method_id].source != "gift_card"
    effect: deny
    reason: A refund goes to the original payment method or to a gift card.
  - id: balance-for-difference
    action: *swaps
    when: >
      has(facts.methods[params.payment_method_id].balance)
      && facts.methods[params.payment_method_id].balance < facts.new_price - facts.old_price
    effect: deny
    reason: The gift card does not cover the difference in price.
  - id: balance-for-order
    action: shop.modify_pending_order_payment
    when: >
      has(facts.methods[params.payment_method_id].balance)
      && facts.methods[params.payment_method_id].balance < facts.order.payment_history[0].amount
    effect: deny
    reason: The gift card does not cover the order.
