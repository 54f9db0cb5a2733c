"""The SNAC decoder, with state carried from frame to frame for a batch of streams."""
