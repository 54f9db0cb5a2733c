"""A call's far end: one interface, for SIP, WebRTC, Twilio and AudioSocket."""
