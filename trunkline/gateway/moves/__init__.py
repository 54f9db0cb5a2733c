"""Moves calls between gateways: from one that is lost, and from one that is stopping."""
