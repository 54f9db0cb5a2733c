name: An order is looked up by the tool
steps:
  - say: Where is my order?
  - expect: order number
  - press: "4521#"
  - expect: tomorrow
