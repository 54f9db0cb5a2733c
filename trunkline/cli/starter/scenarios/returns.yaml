name: A question is answered from the FAQ
steps:
  - say: Can I send something back for a refund?
  - expect: thirty days | money back
