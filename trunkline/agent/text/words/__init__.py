"""The words that bear on turn-taking, in each language that has lists of them."""
