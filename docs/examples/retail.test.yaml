tests:
  - name: a conversation starts with a login, and serves that customer alone
    steps:
      - {action: shop.get_user_details, session: s, facts: {customer: c1}, expect: {verdict: deny, rule: log-in-first}}
      - &login {action: shop.find_user_id_by_email, session: s, facts: {customer: c1}, expect: allow}
      - {action: shop.get_user_details, session: s, facts: {customer: c1}, expect: allow}
      - {action: shop.get_user_details, session: s, facts: {customer: c2}, expect: {verdict: deny, rule: own-orders}}
      - {<<: *login, facts: {customer: c2}, expect: {verdict: deny, rule: one-customer}}

  - name: a pending order is cancelled only for a listed reason
    steps:
      - *login
      - &cancel
        action: shop.cancel_pending_order
        session: s
        resource: W1
        params: {reason: no longer needed}
        facts: &pending
          customer: c1
          order: &order {status: pending, payment_history: [{amount: 50, payment_method_id: card}]}
          methods: {card: {source: credit_card}, other: {source: paypal}, gift: {source: gift_card, balance: 10}}
          old_price: 50
          new_price: 65
        expect: allow
      - {<<: *cancel, params: {reason: too dear}, expect: {verdict: deny, rule: cancellation-reason}}
      - <<: *cancel
        facts: &delivered {<<: *pending, order: {<<: *order, status: delivered}}
        expect: {verdict: deny, rule: only-pending}

  - name: a refund goes back to where it came from, or to a gift card
    steps:
      - *login
      - &return
        <<: *cancel
        action: shop.return_delivered_order_items
        params: {item_ids: [i1], payment_method_id: gift}
        facts: *delivered
      - {<<: *return, facts: *pending, expect: {verdict: deny, rule: only-delivered}}
      - {<<: *return, params: {item_ids: [i1], payment_method_id: other}, expect: {verdict: deny, rule: refund-method}}
      - {<<: *return, params: {item_ids: [i1], payment_method_id: theirs}, expect: {verdict: deny, rule: own-payment-method}}

  - name: items change once, and a gift card has to cover what it pays for
    steps:
      - *login
      - <<: *cancel
        action: shop.modify_pending_order_payment
        params: {payment_method_id: gift}
        expect: {verdict: deny, rule: balance-for-order}
      - &swap
        <<: *cancel
        action: shop.modify_pending_order_items
        params: &items {item_ids: [i1], new_item_ids: [i2], payment_method_id: card}
      - {<<: *swap, expect: {verdict: deny, rule: item_changes}}
      - {<<: *swap, resource: W2, params: {<<: *items, payment_method_id: gift}, expect: {verdict: deny, rule: balance-for-difference}}
      - <<: *swap
        resource: W3
        facts: {<<: *pending, order: {<<: *order, status: pending (item modified)}}
        expect: {verdict: deny, rule: items-once}
