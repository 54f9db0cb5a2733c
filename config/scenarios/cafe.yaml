name: A caller in a café
line: cafe
seed: 1
steps:
  - say: Can you tell me what your opening hours are?
  - expect: Monday to Saturday
    within: 3s
