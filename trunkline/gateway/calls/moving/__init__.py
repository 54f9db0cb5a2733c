"""What a call does so that another gateway can go on with it."""
