name: An order number, spoken with a pause
steps:
  - say: Where is my order?
  - expect: order number
  - say: Four, five,
  - pause: 700ms
  - say: two, one.
  - expect: [I found it, tomorrow]
