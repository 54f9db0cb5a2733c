"""SIP and SDP as text: bytes to messages and back."""
