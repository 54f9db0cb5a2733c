"""RTP, RTCP, SRTP, DTMF events and their UDP ports."""
