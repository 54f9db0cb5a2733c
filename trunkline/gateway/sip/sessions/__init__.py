"""A SIP call's dialog, from its INVITE to its BYE."""
