name: An order number on the keypad
steps:
  - say: I want to check on an order.
  - expect: order number
  - press: "1234#"
  - expect: [I found it, Friday]
    within: 3s
