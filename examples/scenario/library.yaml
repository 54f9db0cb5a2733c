# A simulated caller that checks the intents example. Start that gateway, and then run:
#
#     .venv/bin/trunkline simulate examples/scenario --target sip:library@127.0.0.1:5060

name: A visitor asks the way
line: mobile
steps:
  - say: Can you tell me your address?
  - expect: station
  - say: That is all, thanks.
  - expect_hang_up
