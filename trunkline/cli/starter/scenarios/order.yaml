# A simulated caller mishears a word now and then, so expect only a few plain ones.
name: An order is looked up by the tool
steps:
  - say: Where is my order?
  - expect: number
  - press: "4521#"
  - expect: tomorrow
